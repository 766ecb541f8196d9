# The thread pointer lies at the end of the block, rounded up to its alignment: here 0x10020 bytes in.
# @target x86_64
# @expect rbx = -0x10020
# @expect rdx = 0x7fffffdf
# @expect r8 = -0x20
# @expect r12 = -0x1001f
	.globl _start
_start:
	mov $first@tpoff, %rbx
	mov $last@tpoff + 0x7fffffff, %rdx
	mov last@gottpoff(%rip), %r8
	mov $1, %r12d
	add first@gottpoff(%rip), %r12
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .tbss, "awT", @nobits
	.balign 32
first:	.space 0x10000
last:	.space 4
