# Every use of the GOT. A linker may rewrite each load, but not its result.
# @target i386
# @expect ecx = value
# @expect edx = value + 0x7f000000
# @expect esi = value + 1
# @expect edi = value
# @expect ebp = 7
	.globl _start
_start:
	call 1f
1:	pop %ebx
	add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ebx
	mov value@GOT(%ebx), %ecx
	lea value@GOTOFF + 0x7f000000(%ebx), %edx
	mov $1, %esi
	add value@GOT(%ebx), %esi
	push value@GOT(%ebx)
	pop %edi
	call *function@GOT(%ebx)
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

# @file targets.s
	.globl function, value
function:
	mov $7, %ebp
	ret
	.data
value:	.long 0
