# HI and LO, from registers that the header sets.
# @target mips mipsel
# @set $s0 = -7
# @set $s1 = 0x40000001
# @expect $t0 = -2
# @expect $t1 = 0x3ffffff9
# @expect hi = -1
# @expect lo = -3
	.set noreorder
	.globl __start
__start:
	mult $s0, $s1
	mfhi $t0
	mflo $t1
	li $t2, 2
	nop
	div $zero, $s0, $t2
	li $a0, 0
	li $v0, 4001
	syscall
