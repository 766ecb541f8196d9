# Loads through the GOT. A linker may rewrite each, but not its result.
# @target x86_64
# @expect r8 = value
# @expect r9 = value + 1
# @expect rbx = value
# @expect rsi = value
# @expect rbp = 7
	.globl _start
_start:
	mov value@GOTPCREL(%rip), %r8
	mov $1, %r9d
	add value@GOTPCREL(%rip), %r9
	mov value@GOTPCREL(%rip), %ebx
	push value@GOTPCREL(%rip)
	pop %rsi
	call *function@GOTPCREL(%rip)
	sub %edi, %edi
	mov $60, %eax
	syscall

# @file targets.s
	.globl function, value
function:
	mov $7, %ebp
	ret
	.data
value:	.long 0
