# Link it with .far in another 256 MiB region, and the jump cannot reach.
	.globl __start
__start:
	jal far

	.section .far, "ax"
far:	jr $ra
