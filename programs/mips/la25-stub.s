# Plain code calls position-independent code, so the linker must add a stub that sets $t9.
# @target mips mipsel
# @expect exit 42
# @expect $t9 = fetch
	.abicalls
	.option pic0
	.set noreorder
	.globl __start
__start:
	jal fetch
	nop
	li $v0, 4001
	syscall

# @file fetch.s
	.abicalls
	.option pic2
	.set mips2
	.set noreorder
	.space 16
	.globl fetch, value
	.ent fetch
fetch:	.cpload $t9
	lw $t0, %got(value)($gp)
	jr $ra
	lw $a0, 0($t0)
	.end fetch

	.data
value:	.word 42
