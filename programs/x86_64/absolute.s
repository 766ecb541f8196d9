# 32 takes what zero-extends, 32S what sign-extends, and 64 anything.
# @target x86_64
# @expect rbx = 0xffffffff
# @expect rdx = 0x7fffffff
# @expect rsi = -0x80000000
# @expect r8 = 0x80000000fffffffe
# @expect u64 cell = cell + 0x123456789a
	.globl _start
_start:
	mov $top, %ebx
	mov $top - 0x80000000, %rdx
	mov $bottom, %rsi
	movabs $top + 0x7fffffffffffffff, %r8
	sub %edi, %edi
	mov $60, %eax
	syscall

	.data
cell:	.quad cell + 0x123456789a

# @file ends.s
	.globl top, bottom
top = 0xffffffff
bottom = -0x80000000
