# 0x100 does not fit in a byte.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @error ld "range" "truncated" "overflow" "fit" "bounds"
# @xfail gold: it truncates the value
	.data
	.byte beyond

# @file beyond.s
	.globl beyond
beyond = 0x100
