# Commons of one name are one object, and a definition beats them.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u32 ours = shared, initialised
# @expect u32 theirs = shared + 60
# @expect u32 shared + 60 = 0
# @expect u32 defined = 7
# @xfail mold-1.10: it takes the first size and alignment, not the greatest
	.comm shared, 4, 4
	.comm defined, 4, 4
	.data
ours:	.long shared, defined

# @file other.s
	.comm shared, 64, 32
	.data
	.globl defined
theirs:	.long shared + 60
initialised:
defined: .long 7
