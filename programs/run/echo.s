# Reads its input, and writes it to both streams.
# @target mips mipsel
# @stdin "one\ntwo\xff"
# @expect stdout "one\ntwo\xff"
# @expect stderr "one"
# @expect u8 buffer + 4 = "two"
	.set noreorder
	.globl __start
__start:
	li $a0, 0
	la $a1, buffer
	li $a2, 64
	li $v0, 4003
	syscall
	move $a2, $v0
	li $a0, 1
	li $v0, 4004
	syscall
	li $a2, 3
	li $a0, 2
	li $v0, 4004
	syscall
	li $a0, 0
	li $v0, 4001
	syscall

	.bss
buffer:	.space 64
