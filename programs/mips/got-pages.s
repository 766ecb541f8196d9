# For a local symbol the GOT holds a page, rounded as a HI16 is; for a global one, the address.
# @target mips mipsel
# @place .values 0x507ffc
# @expect $t0 = 0x500000
# @expect $t1 = below
# @expect $t2 = 0x510000
# @expect $t3 = above
# @expect $t4 = shared
	.section .values, "aw", @progbits
below:	.word 1
above:	.word 2

	.text
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	lw $t0, %got(below)($gp)
	addiu $t1, $t0, %lo(below)
	lw $t2, %got(above)($gp)
	addiu $t3, $t2, %lo(above)
	lw $t4, %got(shared)($gp)
	li $a0, 0
	li $v0, 4001
	syscall

# @file shared.s
	.data
	.globl shared
shared:	.word 3
