# The target is near, but in the next region: the link must be refused, not truncated.
# @target mips mipsel
# @place .here 0x0fffffe0
# @place .there 0x10000100
# @error ld "range" "truncated" "overflow" "fit" "region"
# @xfail gold lld-14 lld-19: it truncates the target
	.section .here, "ax", @progbits
	.set noreorder
	.globl __start
__start:
	jal there
	nop

	.section .there, "ax", @progbits
there:	nop
