# A position-independent jump table holds 32-bit distances from $gp, here of either sign.
# @target mips mipsel
# @place .far 0x70000000
# @expect $t1 = near
# @expect $t2 = far
	.abicalls
	.option pic2
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	lw $t0, %got(table)($gp)
	addiu $t0, $t0, %lo(table)
	lw $t1, 0($t0)
	addu $t1, $t1, $gp
	lw $t2, 4($t0)
	addu $t2, $t2, $gp
near:
	li $a0, 0
	li $v0, 4001
	syscall

	.section .far, "ax", @progbits
far:	nop

	.section .rodata
	.balign 4
table:	.gpword near
	.gpword far
