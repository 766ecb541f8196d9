# What the GOT holds for each model in an executable, which is module 1.
# @target mips mipsel
# @expect $s0 = -0x6ff8
# @expect $s1 = 1
# @expect $s2 = -0x7ff8
# @expect $s3 = 1
# @expect $s4 = 0
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	lw $s0, %gottprel(third)($gp)
	addiu $a0, $gp, %tlsgd(third)
	lw $s1, 0($a0)
	lw $s2, 4($a0)
	addiu $a0, $gp, %tlsldm(third)
	lw $s3, 0($a0)
	lw $s4, 4($a0)
	li $a0, 0
	li $v0, 4001
	syscall

	.section .tdata, "awT", @progbits
	.word 1, 2
third:	.word 3
