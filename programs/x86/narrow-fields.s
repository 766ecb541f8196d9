# The largest values of 8 and 16 bits. Their neighbours must stay as they are.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u8 fields = 0xff, 0x5a, 0xff, 0xff, 0x5a, 0xff
	.data
fields:	.byte top8, 0x5a
	.word top16
	.byte 0x5a, middle + 0x7f

# @file tops.s
	.globl middle, top8, top16
middle = 0x80
top8 = 0xff
top16 = 0xffff
