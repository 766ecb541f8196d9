# Distances in data and in instruction pairs, of either sign and with a carry.
# @target mips mipsel
# @place .before 0x500000
# @place .site 0x600000
# @place .after 0x608000
# @expect $t0 = 0x8000
# @expect u32 distances = 0x7ff0, -0x100014, 0x7fffffff
# @unsupported llvm-mc: its .reloc lacks these kinds
	.set noreorder
	.globl __start
__start:
	jal site
	nop
	li $a0, 0
	li $v0, 4001
	syscall

	.section .site, "ax", @progbits
	.reloc site, R_MIPS_PCHI16, after
	.reloc low, R_MIPS_PCLO16, after
site:	lui $t0, 0
low:	addiu $t0, $t0, 4
	jr $ra
	nop
distances:
	.word after - ., before - ., after + 0x7fff8017 - .

# @file ends.s
	.globl before, after
	.section .before, "a", @progbits
before:	.word 0
	.section .after, "ax", @progbits
after:	.word 0
