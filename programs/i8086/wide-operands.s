# 32-bit operands, addresses and stack slots in 16-bit code, and a call that needs R_386_PC16.
# @target i8086
# @place .text 0x7c00
# @expect dx = 0x1234
# @expect cx = 4
	.code16
	.globl _start
_start:
	mov $value, %ebx
	mov (%ebx), %edx
	call upper_half
	mov %sp, %cx
	.code16gcc
	push $0
	sub %sp, %cx
	pop %eax
	hlt
value:	.long 0x12345678

# @file callee.s
	.code16
	.globl upper_half
upper_half:
	shr $16, %edx
	ret
