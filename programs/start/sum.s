# Adds up a table that another file defines. No --bless can override an expectation.
# @target mips mipsel
# @expect exit 42
# @expect $t0 = table + 12
# @record u32 total 1
	.set noreorder
	.globl __start
__start:
	la $t0, table
	addiu $t1, $t0, 12
1:	lw $t2, 0($t0)
	addiu $t0, $t0, 4
	bne $t0, $t1, 1b
	addu $a0, $a0, $t2
	sw $a0, total
	li $v0, 4001
	syscall

	.data
total:	.word 0

# @file table.s
	.data
	.globl table
table:	.word 50, -10, 2
