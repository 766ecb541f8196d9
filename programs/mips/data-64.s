# An 8-byte address in 32-bit code.
# @target mips mipsel
# @expect u64 wide = 0x7fffffff, 0x7ffffff0
	.set noreorder
	.globl __start
__start:
	li $a0, 0
	li $v0, 4001
	syscall

	.data
wide:	.8byte limit, limit - 15

# @file limit.s
	.globl limit
limit = 0x7fffffff
