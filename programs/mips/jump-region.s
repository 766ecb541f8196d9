# A jump reaches all of the 256 MiB region that holds its delay slot, from the first word to the last.
# @target mips mipsel
# @place .edge 0x0ffffffc
# @place .last 0x1ffffff8
# @expect exit 7
	.set noreorder
	.globl __start
__start:
	la $t9, edge
	jr $t9
	li $a0, 0

	.section .edge, "ax", @progbits
edge:	jal last
first:	addiu $a0, $a0, 1
	addiu $a0, $a0, 2
	li $v0, 4001
	syscall

# @file last.s
	.set noreorder
	.section .last, "ax", @progbits
	.globl last
last:	jr $ra
	addiu $a0, $a0, 4
