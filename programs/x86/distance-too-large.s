# A distance of 128 does not fit in a signed byte.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @place .fields 0x600000
# @place .anchor 0x600080
# @error ld "range" "truncated" "overflow" "fit" "bounds"
# @xfail gold: it truncates the value
	.section .fields, "ax", @progbits
	.byte anchor - .

# @file anchor.s
	.section .anchor, "ax", @progbits
	.globl anchor
anchor:	.byte 0
