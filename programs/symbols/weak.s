# A global definition beats a weak one, even within the weak one's file. An undefined weak symbol is 0.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u32 table = strong, alone, 0, 8
	.data
	.weak beaten, alone, absent
table:	.long beaten, alone, absent, absent + 8
beaten:	.long 1
alone:	.long 2

# @file strong.s
	.data
	.globl beaten
strong:
beaten:	.long 3
