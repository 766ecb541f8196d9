# The processor sign-extends a LO16, so from 0x8000 on the HI16 must be one higher.
# @target mips mipsel
# @expect $t0 = 0x12340000
# @expect $t1 = 0x12347fff
# @expect $t2 = 0x12350000
# @expect $t3 = 0x12348000
# @expect $t4 = 0
# @expect $t5 = 0xffff8000
	.set noreorder
	.globl __start
__start:
	lui $t0, %hi(below)
	addiu $t1, $t0, %lo(below)
	lui $t2, %hi(above)
	addiu $t3, $t2, %lo(above)
	lui $t4, %hi(wraps)
	addiu $t5, $t4, %lo(wraps)
	li $a0, 0
	li $v0, 4001
	syscall

# @file constants.s
	.globl below, above, wraps
below = 0x12347fff
above = 0x12348000
wraps = 0xffff8000
