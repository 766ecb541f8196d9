# The smallest useful test: the golden holds its output, registers and encodings.
# @target x86_64
	.globl _start
_start:
	mov $1, %eax
	mov $1, %edi
	lea greeting(%rip), %rsi
	mov $13, %edx
	syscall
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .rodata
greeting:
	.ascii "Hello, world\n"
