# Jumps just within and just past a byte's reach, and one that grows only because another does.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u8 within = 0xeb, 127
# @expect u8 beyond = 0xe9, 128
# @expect u8 pushed = 0x0f, 0x84, 130
# @expect u8 back_within = 0xeb, -128
# @expect u8 back_beyond = 0xe9, 0x7c, 0xff
within:	jmp 1f
	.fill 127, 1, 0xcc
1:
beyond:	jmp 2f
	.fill 128, 1, 0xcc
2:
pushed:	je 3f
	jmp within
	.fill 125, 1, 0xcc
3:	.fill 126, 1, 0xcc
back_within:
	jmp 3b
4:	.fill 127, 1, 0xcc
back_beyond:
	jmp 4b
