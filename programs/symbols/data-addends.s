# Addresses in data, with addends of either sign, in a field that is not aligned.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u32 table + 1 = anchor, anchor - 1, anchor + 0x7f000000, local - 0x1000
# @record u32 table + 1 4
	.data
table:	.byte 0
	.4byte anchor, anchor - 1, anchor + 0x7f000000, local - 0x1000
local:	.byte 0

# @file anchor.s
	.data
	.globl anchor
anchor:	.byte 0
