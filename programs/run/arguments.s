# Exits with the first byte of its second argument.
# @target i386
# @args first "* second"
# @expect exit 42
# @expect ecx = 3
	.globl _start
_start:
	mov (%esp), %ecx
	mov 12(%esp), %ebx
	movzbl (%ebx), %ebx
	mov $1, %eax
	int $0x80
