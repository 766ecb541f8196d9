# 0x10000 does not fit in two bytes.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @error ld "range" "truncated" "overflow" "fit" "bounds"
# @xfail gold: it truncates the value
	.data
	.word beyond

# @file beyond.s
	.globl beyond
beyond = 0x10000
