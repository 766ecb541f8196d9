# With no base register, the field is the slot's address and not its offset.
# @target i386
# @expect ecx = value
# @xfail mold-1.10: it writes the offset
	.globl _start
_start:
	mov value@GOT, %ecx
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

	.data
	.globl value
value:	.long 0
