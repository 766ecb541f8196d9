	.globl _start
_start:
spin:	jmp spin
