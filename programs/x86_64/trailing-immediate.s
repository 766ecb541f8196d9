# %rip is the end of the instruction, so an immediate after the field changes the addend.
# @target x86_64
# @expect u8 cells = 0, 1, 2, 2, 3, 3, 3, 3, 0
	.globl _start
_start:
	movb $1, cells + 1(%rip)
	movw $0x0202, cells + 2(%rip)
	movl $0x03030303, cells + 4(%rip)
	sub %edi, %edi
	mov $60, %eax
	syscall

	.data
cells:	.space 9
