# An address in a displacement and an immediate of one instruction, at the ends of 32 bits.
# @target i386
# @expect u32 cell + 4 = 0xffffffff
# @expect ecx = cell - 0x7fffffff
# @expect edx = 0x80000000
	.globl _start
_start:
	movl $top, cell + 4
	lea cell - 0x7fffffff, %ecx
	mov $top - 0x7fffffff, %edx
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

	.data
cell:	.long 0, 0

# @file top.s
	.globl top
top = 0xffffffff
