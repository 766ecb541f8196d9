	.globl finish
finish:
	mov $60, %eax
	syscall
