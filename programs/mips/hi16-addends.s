# An addend is split over both fields, and the carry depends on the whole sum.
# @target mips mipsel
# @expect $t0 = anchor + 0x7fff
# @expect $t1 = anchor + 0x8000
# @expect $t2 = anchor - 1
# @expect $t3 = anchor - 0x8001
# @expect $t4 = anchor + 0x7fff8000
# @expect $t5 = nearby - 0x18000
	.set noreorder
	.globl __start
__start:
	lui $t0, %hi(anchor + 0x7fff)
	addiu $t0, $t0, %lo(anchor + 0x7fff)
	lui $t1, %hi(anchor + 0x8000)
	addiu $t1, $t1, %lo(anchor + 0x8000)
	lui $t2, %hi(anchor - 1)
	addiu $t2, $t2, %lo(anchor - 1)
	lui $t3, %hi(anchor - 0x8001)
	addiu $t3, $t3, %lo(anchor - 0x8001)
	lui $t4, %hi(anchor + 0x7fff8000)
	addiu $t4, $t4, %lo(anchor + 0x7fff8000)
	lui $t5, %hi(nearby - 0x18000)
	addiu $t5, $t5, %lo(nearby - 0x18000)
	li $a0, 0
	li $v0, 4001
	syscall

	.data
	.space 0x24
nearby:	.word 0

# @file anchor.s
	.data
	.globl anchor
anchor:	.word 0
