# Bytes that are no instruction.
# @target i386 x86_64
# @expect stop reserved-instruction at culprit
	.globl _start
_start:
	nop
culprit:
	ud2
