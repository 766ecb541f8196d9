	.set noreorder
	.globl __start
__start:
spin:	b spin
	nop
