# 2^32 does not zero-extend from 32 bits.
# @target x86_64
# @error ld "range" "truncated" "overflow" "fit" "bounds"
	.globl _start
_start:
	mov $beyond, %eax

# @file beyond.s
	.globl beyond
beyond = 0x100000000
