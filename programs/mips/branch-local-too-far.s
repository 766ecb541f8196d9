# An offset of 0x8000 words does not fit.
# @target mips mipsel
# @error as "range" "reach"
	.set noreorder
	.globl __start
__start:
	bnez $sp, far
	.space 0x20000
far:	nop
