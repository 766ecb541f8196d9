	.globl __start
__start:
	li $a0, 1
	la $a1, text
	li $a2, 6
	li $v0, 4004	# write
	syscall
	li $a0, 0
	li $v0, 4001	# exit
	syscall

	.data
text:	.ascii "hello\n"
