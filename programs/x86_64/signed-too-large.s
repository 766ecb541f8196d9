# 2^31 fits in 32 bits, but would come back negative.
# @target x86_64
# @error ld "range" "truncated" "overflow" "fit" "bounds"
	.globl _start
_start:
	mov $beyond, %rax

# @file beyond.s
	.globl beyond
beyond = 0x80000000
