	.globl _start
_start:
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80
