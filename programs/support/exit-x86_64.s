	.globl _start
_start:
	sub %edi, %edi
	mov $60, %eax
	syscall
