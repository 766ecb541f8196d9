# Sun's forms give the distance down from the thread pointer.
# @target i386
# @expect ecx = 0x10004
# @expect edx = 4
# @unsupported lld mold: it lacks these kinds
	.globl _start
_start:
	call 1f
1:	pop %ebx
	add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ebx
	mov $first@tpoff, %ecx
	mov last@gottpoff(%ebx), %edx
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

	.section .tbss, "awT", @nobits
	.balign 4
first:	.space 0x10000
last:	.space 4
