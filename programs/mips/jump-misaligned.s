# A jump cannot hold the low two bits of its target.
# @target mips mipsel
# @error ld "align" "multiple"
# @xfail gold lld-14 lld-19: it drops the low bits
	.set noreorder
	.globl __start
__start:
	jal odd
	nop

# @file odd.s
	.globl odd
	.2byte 0
odd:	.2byte 0
