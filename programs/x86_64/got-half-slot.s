# A load of the upper half of a GOT slot cannot be rewritten to use the address.
# @target x86_64
# @expect rdx = 0
# @unsupported mold: it refuses any addend but -4
# @xfail wild-0.10: it rewrites the load
	.globl _start
_start:
	mov value@GOTPCREL + 4(%rip), %edx
	sub %edi, %edi
	mov $60, %eax
	syscall

	.data
	.globl value
value:	.long 0
