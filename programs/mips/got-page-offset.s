# The forms of the newer ABIs: a page and an offset on each side of the carry, and a plain slot.
# @target mips mipsel
# @place .values 0x507ffc
# @expect $t0 = below
# @expect $t1 = above
# @expect $t2 = shared
# @xfail lld-14 lld-19: an internal error
	.section .values, "aw", @progbits
below:	.word 1
above:	.word 2
	.globl shared
shared:	.word 3

	.text
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	lw $t0, %got_page(below)($gp)
	addiu $t0, $t0, %got_ofst(below)
	lw $t1, %got_page(above)($gp)
	addiu $t1, $t1, %got_ofst(above)
	lw $t2, %got_disp(shared)($gp)
	li $a0, 0
	li $v0, 4001
	syscall
