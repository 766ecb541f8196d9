# A GOT of 16,000 slots, so that offsets from $gp span nearly all of their signed 16 bits.
# @target mips mipsel
# @golden none
# @expect exit 0
# @expect $s0 = 0
	.macro slot
	.pushsection .data
	.globl item\@
item\@: .byte 0
	.popsection
	lw $t0, %got(item\@)($gp)
	xor $t0, $t0, $t1
	or $s0, $s0, $t0
	addiu $t1, $t1, 1
	.endm

	.data
items:
	.text
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	la $t1, items
	.rept 16000
	slot
	.endr
	li $a0, 0
	li $v0, 4001
	syscall
