# The thread pointer lies at the end of the block, rounded up to its alignment: here 0x10020 bytes in.
# @target i386
# @expect ecx = -0x10020
# @expect edx = -0x20
# @expect esi = -0x20
# @expect edi = -0x10020
# @xfail gold: an internal error
	.globl _start
_start:
	call 1f
1:	pop %ebx
	add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ebx
	mov $first@ntpoff, %ecx
	mov $last@ntpoff, %edx
	mov last@indntpoff, %esi
	mov first@gotntpoff(%ebx), %edi
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

	.section .tbss, "awT", @nobits
	.balign 32
first:	.space 0x10000
last:	.space 4
