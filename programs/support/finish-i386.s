	.globl finish
finish:
	mov $1, %eax
	int $0x80
