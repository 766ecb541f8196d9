# Two global definitions of one name.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @error ld "twin"
	.data
	.globl twin
twin:	.long 1

# @file other.s
	.data
	.globl twin
twin:	.long 2
