# Small data is reached from $gp.
# @target mips mipsel
# @expect $t0 = small
# @expect $t1 = 5
# @expect $t2 = shared + 4
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	addiu $t0, $gp, %gp_rel(small)
	lw $t1, %gp_rel(small + 4)($gp)
	addiu $t2, $gp, %gp_rel(shared + 4)
	li $a0, 0
	li $v0, 4001
	syscall

	.section .sdata, "aw", @progbits
small:	.word 4, 5

# @file shared.s
	.section .sdata, "aw", @progbits
	.globl shared
shared:	.word 6, 7
