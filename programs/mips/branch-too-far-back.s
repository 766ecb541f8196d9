# One word before a branch's reach.
# @target mips mipsel
# @place .there 0x5e0000
# @place .here 0x600000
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
