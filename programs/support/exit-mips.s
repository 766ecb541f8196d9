	.set noreorder
	.globl __start
__start:
	li $a0, 0
	li $v0, 4001
	syscall
