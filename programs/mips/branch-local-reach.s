# The assembler resolves these itself: offsets of 0x7fff and -0x8000 words.
# @target mips mipsel
# @expect exit 2
	.set noreorder
	.globl __start
__start:
	b far
	li $a0, 0
back:
	li $v0, 4001
	syscall
	.space 0x1fff0
far:	addiu $a0, $a0, 2
	b back
	nop
