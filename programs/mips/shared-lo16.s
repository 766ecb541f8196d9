# Two HI16 learn their addend from one LO16, whose half is negative: both take the carry.
# @target mips mipsel
# @place .values 0x507fe0
# @expect exit 42
# @expect $t0 = 0x510000
# @expect $t1 = 0x510000
	.set noreorder
	.globl __start
__start:
	lui $t0, %hi(value)
	lui $t1, %hi(value)
	lw $a0, %lo(value)($t0)
	li $v0, 4001
	syscall

	.section .values, "aw", @progbits
	.space 0x20
value:	.word 42
