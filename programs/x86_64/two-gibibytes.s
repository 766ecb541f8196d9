# The farthest call forwards, and the farthest address back.
# @target x86_64
# @place .low 0x1000000c
# @place .middle 0x90000000
# @place .high 0x110000004
# @expect rbx = low
# @expect exit 42
# @expect u64 distances = -0x80000001, 0x7fffffef
	.globl _start
_start:
	mov $middle, %eax
	call *%rax
	mov $60, %eax
	syscall

	.section .middle, "ax", @progbits
middle:	call high
	lea low(%rip), %rbx
	ret
distances:
	.quad low - ., high - .

# @file ends.s
	.globl low, high
	.section .low, "a", @progbits
low:	.byte 0
	.section .high, "ax", @progbits
high:	mov $42, %edi
	ret
