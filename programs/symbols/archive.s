# Members are loaded only when needed, in any order, and never for a weak reference.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @archive libparts.a second.s unused.s first.s
# @expect u32 table = first, 0
# @expect u32 first = second
	.data
	.weak optional
table:	.long first, optional

# @file first.s
	.data
	.globl first
first:	.long second

# @file second.s
	.data
	.globl second
second:	.long 2

# @file unused.s
	.data
	.globl optional
optional: .long never_defined
