# Each length of li, and delay slots that the assembler fills. Assemblers may differ in code, but not in effect.
# @target mips mipsel
# @expect $t0 = -0x8000
# @expect $t1 = 0xffff
# @expect $t2 = 0x10000
# @expect $t3 = 0x12345678
# @expect exit 55
	.globl __start
__start:
	li $t0, -0x8000
	li $t1, 0xffff
	li $t2, 0x10000
	li $t3, 0x12345678
	li $t4, 0
loop:	addiu $t4, $t4, 1
	addu $a0, $a0, $t4
	blt $t4, 10, loop
	li $v0, 4001
	syscall
