# The last addresses that a branch reaches in another section, forwards and back.
# @target mips mipsel
# @place .behind 0x5e0008
# @place .middle 0x600000
# @place .ahead 0x620000
# @expect exit 3
	.set noreorder
	.globl __start
__start:
	j middle
	li $a0, 0

	.section .middle, "ax", @progbits
middle:	bal ahead
	nop
	b behind
	nop

# @file ends.s
	.set noreorder
	.globl ahead, behind
	.section .ahead, "ax", @progbits
ahead:	jr $ra
	addiu $a0, $a0, 1

	.section .behind, "ax", @progbits
	break
behind:	addiu $a0, $a0, 2
	li $v0, 4001
	syscall
