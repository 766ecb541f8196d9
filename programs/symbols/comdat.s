# Of two groups with one signature, the first is kept and serves both files.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @xfail wild-0.10: it keeps the bytes of the second copy too
# @expect u32 once = 1
# @expect u32 pointer = once
	.section .data.once, "awG", @progbits, once, comdat
	.globl once
once:	.long 1

# @file other.s
	.section .data.once, "awG", @progbits, once, comdat
	.globl once
once:	.long 2
	.data
pointer: .long once
