# A jump's field holds its addend in words. For a global symbol it is signed.
# @target mips mipsel
# @expect exit 7
	.set noreorder
	.globl __start
__start:
	jal centre + 8
	li $a0, 0
	jal centre - 8
	nop
	j finish
	nop

	.section .text.finish, "ax", @progbits
	break
finish:	addiu $a0, $a0, 4
	li $v0, 4001
	syscall

# @file centre.s
	.set noreorder
	.globl centre
	jr $ra
	addiu $a0, $a0, 1
centre:	break
	nop
	jr $ra
	addiu $a0, $a0, 2
