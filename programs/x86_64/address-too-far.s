# One byte before the reach of an address that counts from %rip.
# @target x86_64
# @place .there 0x10000006
# @place .here 0x90000000
# @error ld "range" "truncated" "overflow" "fit" "bounds"
	.section .here, "ax", @progbits
	.globl _start
_start:
	lea there(%rip), %rax

	.section .there, "a", @progbits
there:	.byte 0
