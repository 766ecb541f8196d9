# With offsets of 32 bits, a GOT can outgrow 64 KiB. Its far slots need the carry.
# @target mips mipsel
# @golden none
# @expect exit 0
# @expect $s0 = 0
# @expect $t9 = finish
	.macro slot
	.pushsection .data
	.globl item\@
item\@: .byte 0
	.popsection
	lui $t0, %got_hi(item\@)
	addu $t0, $t0, $gp
	lw $t0, %got_lo(item\@)($t0)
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
	lui $gp, %hi(__gnu_local_gp)
	addiu $gp, $gp, %lo(__gnu_local_gp)
	la $t1, items
	.rept 16400
	slot
	.endr
	lui $t9, %call_hi(finish)
	addu $t9, $t9, $gp
	lw $t9, %call_lo(finish)($t9)
	jr $t9
	nop

	.globl finish
finish:
	li $a0, 0
	li $v0, 4001
	syscall
