# One byte past a call's reach.
# @target x86_64
# @place .here 0x10000000
# @place .there 0x90000005
# @error ld "range" "truncated" "overflow" "fit" "bounds"
	.section .here, "ax", @progbits
	.globl _start
_start:
	call there

# @file there.s
	.section .there, "ax", @progbits
	.globl there
there:	ret
