# A program can also be one that a tool must refuse.
# @target mips mipsel i386 x86_64
# @error ld "nowhere"
	.globl _start
_start:
	.long nowhere
