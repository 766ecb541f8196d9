# Pairs that overlap, and a LO16 that comes before its HI16: the assembler must put them in order.
# @target mips mipsel
# @place .values 0x507ff0
# @expect $s0 = 1
# @expect $s1 = 2
# @expect $s2 = 3
	.set noreorder
	.globl __start
__start:
	lui $t0, %hi(first)
	lui $t1, %hi(second)
	lw $s0, %lo(first)($t0)
	b 2f
	lw $s1, %lo(second)($t1)
1:	lw $s2, %lo(third)($t2)
	li $a0, 0
	li $v0, 4001
	syscall
2:	b 1b
	lui $t2, %hi(third)

	.section .values, "aw", @progbits
first:	.word 1
	.space 12
second:	.word 2
	.space 0x10000
third:	.word 3
