# The linker must load constants without the right to write them.
# @target i386 x86_64
# @expect stop protected at culprit
	.globl _start
_start:
culprit:
	movl $1, constant

	.section .rodata
constant:
	.long 0
