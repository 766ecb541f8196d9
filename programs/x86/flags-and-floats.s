# The flags after a signed overflow, and the SSE and x87 registers.
# @target i386 x86_64
# @source ../support/finish-{arch}.s
# @expect eflags = 0xa96
# @expect xmm0 = 3.75
# @expect st0 = 0x4000f000000000000000
	.globl _start
_start:
	movsd left, %xmm0
	addsd right, %xmm0
	fldl left
	faddl right
	mov $0x7fffffff, %edx
	add $1, %edx
	jmp finish

	.data
left:	.double 1.5
right:	.double 2.25
