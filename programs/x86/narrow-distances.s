# The ends of distances of 8 and 16 bits. The fields lie at 0x608000, 0x608001, 0x608002 and 0x608004.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @place .behind 0x600004
# @place .fields 0x608000
# @place .ahead 0x60807f
# @expect u8 fields = 127, -128
# @expect u16 fields + 2 = 0x7fff, -0x8000
	.section .fields, "ax", @progbits
fields:	.byte just_ahead - ., just_behind - .
	.word far_ahead - ., far_behind - .

# @file ends.s
	.globl far_behind, just_behind, just_ahead, far_ahead
	.section .behind, "ax", @progbits
far_behind:
	.space 0x7f7d
just_behind:
	.byte 0
	.section .ahead, "ax", @progbits
just_ahead:
	.space 0x7f82
far_ahead:
	.byte 0
