# loop has no long form.
# @target i386 x86_64
	.globl _start
_start:
1:	.fill 127, 1, 0x90
	loop 1b	# @error as
