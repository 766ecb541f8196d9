	jmp a		# Just in reach, until the next jump grows.
	jmp b
	.fill 125, 1, 0x90
a:	.fill 8, 1, 0x90
b:	ret
