# A pair names a merged string that lies past 0x8000 in its input section, and so has a negative LO16.
# @target mips mipsel
# @expect exit 42
	.set noreorder
	.globl __start
__start:
	lui $t0, %hi($Lstar)
	lbu $a0, %lo($Lstar)($t0)
	li $v0, 4001
	syscall

	.section .rodata.str1.1, "aMS", @progbits, 1
	.rept 9000
	.asciz "pad"
	.endr
$Lstar:	.asciz "*star"
