# The first and last bytes that $gp reaches. Placing a section sets _gp to 0x487ff0.
# @target mips mipsel
# @place .text 0x400000
# @expect $t0 = -0x8000
# @expect $t1 = 0x7fff
	.set noreorder
	.globl __start
__start:
	addiu $t0, $zero, %gp_rel(lowest)
	addiu $t1, $zero, %gp_rel(highest)
	li $a0, 0
	li $v0, 4001
	syscall

# @file ends.s
	.globl lowest, highest
lowest = 0x487ff0 - 0x8000
highest = 0x487ff0 + 0x7fff
