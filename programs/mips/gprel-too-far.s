# The first byte that $gp does not reach. Placing a section sets _gp to 0x487ff0.
# @target mips mipsel
# @place .text 0x400000
# @error ld "range" "truncated" "overflow" "fit"
	.set noreorder
	.globl __start
__start:
	addiu $t0, $gp, %gp_rel(beyond)

# @file beyond.s
	.globl beyond
beyond = 0x487ff0 + 0x8000
