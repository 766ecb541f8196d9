# COPY's own RDREC and WRREC give way to READ and WRITE from UTLIB, by control statements alone.
# @target x86_64
# @archive libUTLIB.a read.s write.s
# @ld-flags -L. --control swap.txt
# @uses swap.txt
# @stdin "one record\n"
# @expect stdout "one record\n"
# @expect exit 0
# @unsupported bfd gold lld mold wild: it has no control statements
	.globl _start, RDREC, WRREC
_start:
	mov $buffer, %esi
	mov $64, %edx
	call RDREC
	mov %eax, %edx
	call WRREC
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .text.RDREC, "ax"
RDREC:	ud2

	.section .text.WRREC, "ax"
WRREC:	ud2

	.bss
buffer:	.space 64

# @file read.s
	.globl READ
READ:	mov $0, %edi
	mov $0, %eax
	syscall
	ret

# @file write.s
	.globl WRITE
WRITE:	mov $1, %edi
	mov $1, %eax
	syscall
	ret

# @file swap.txt
INCLUDE READ(UTLIB), WRITE(UTLIB)
DELETE RDREC, WRREC
CHANGE RDREC, READ
CHANGE WRREC, WRITE
