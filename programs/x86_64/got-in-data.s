# The byte 0x8b before a GOTPCREL word in data is no opcode, and must stay as it is.
# @target x86_64
# @expect u8 tag = 0x8b, 5
# @golden none
# @xfail bfd-2.40 gold: it rewrites the byte as if it were a mov
	.globl _start
_start:
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .rodata
	.byte 0, 0
tag:	.byte 0x8b, 5
	.long value@GOTPCREL - 4
	.data
	.globl value
value:	.long 0
