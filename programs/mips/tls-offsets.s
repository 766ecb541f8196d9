# The thread pointer lies 0x7000 into the block and a module's pointer 0x8000. Each pair is tried at its carry.
# @target mips mipsel
# @expect $t0 = -0x7000
# @expect $t1 = 0x8000
# @expect $t2 = -0x8000
# @expect $t3 = 0x8000
# @expect u32 words = 0x8000, 0x8000
	.set noreorder
	.globl __start
__start:
	lui $t0, %tprel_hi(first)
	addiu $t0, $t0, %tprel_lo(first)
	lui $t1, %tprel_hi(at_f000)
	addiu $t1, $t1, %tprel_lo(at_f000)
	lui $t2, %dtprel_hi(first)
	addiu $t2, $t2, %dtprel_lo(first)
	lui $t3, %dtprel_hi(at_10000)
	addiu $t3, $t3, %dtprel_lo(at_10000)
	li $a0, 0
	li $v0, 4001
	syscall

	.data
words:	.tprelword at_f000
	.dtprelword at_10000

	.section .tbss, "awT", @nobits
first:	.space 0xf000
at_f000: .space 0x1000
at_10000: .space 4
