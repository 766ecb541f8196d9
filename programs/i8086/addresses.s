# Each 16-bit address form reads another bit, and the absolute ones need R_386_16.
# @target i8086
# @place .text 0x7c00
# @expect ax = 0xff
	.code16
	.globl _start
_start:
	mov $bits, %bx
	lea 4(%bx), %bp
	mov $1, %si
	mov $2, %di
	mov (%bx), %al
	add (%bx,%si), %al
	add (%bx,%di), %al
	add -1(%bp), %al
	add (%bp), %al
	add (%bp,%si), %al
	add (%bp,%di), %al
	add bits+5(%di), %al
	mov $0, %ah
	hlt
bits:	.byte 1, 2, 4, 8, 16, 32, 64, 128
