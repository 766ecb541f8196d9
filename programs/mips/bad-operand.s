# A shift amount has five bits.
# @target mips mipsel
	.set noreorder
	.globl __start
__start:
	sll $t0, $t0, 32	# @error as
