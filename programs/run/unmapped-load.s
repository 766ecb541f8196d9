# A fault names its instruction and its address.
# @target mips mipsel
# @expect stop unmapped at culprit
	.set noreorder
	.globl __start
__start:
	li $t0, 16
culprit:
	lw $t1, 0($t0)
