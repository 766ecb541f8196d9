# Data, and the loads that take it apart, in both byte orders.
# @target mips mipsel
# @expect[mips] u8 word = 0x12, 0x34, 0x56, 0x78
# @expect[mipsel] u8 word = 0x78, 0x56, 0x34, 0x12
# @expect[mips] $t1 = 0x1234
# @expect[mipsel] $t1 = 0x5678
# @expect[mips] $t2 = 0x345678fe
# @expect[mipsel] $t2 = 0xdc123456
# @record u8 word 6
	.set noreorder
	.globl __start
__start:
	la $t0, word
	lhu $t1, 0($t0)
	ulw $t2, 1($t0)
	li $a0, 0
	li $v0, 4001
	syscall

	.data
word:	.word constant
	.2byte 0xfedc

# @file constant.s
	.globl constant
constant = 0x12345678
