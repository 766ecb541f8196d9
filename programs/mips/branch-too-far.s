# One word past a branch's reach.
# @target mips mipsel
# @place .here 0x600000
# @place .there 0x620004
# @error ld "range" "truncated" "overflow" "fit"
	.section .here, "ax", @progbits
	.set noreorder
	.globl __start
__start:
	b there
	nop

# @file there.s
	.section .there, "ax", @progbits
	.globl there
there:	nop
