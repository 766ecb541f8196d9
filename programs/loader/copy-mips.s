# COPY's own RDREC and WRREC give way to READ and WRITE from UTLIB, by control statements alone.
# @target mips mipsel
# @archive libUTLIB.a read.s write.s
# @ld-flags -L. --control swap.txt
# @uses swap.txt
# @stdin "one record\n"
# @expect stdout "one record\n"
# @expect exit 0
# @unsupported bfd gold lld mold wild: it has no control statements
	.globl __start, RDREC, WRREC
__start:
	la $a1, buffer
	li $a2, 64
	jal RDREC
	move $a2, $v0
	jal WRREC
	li $a0, 0
	li $v0, 4001
	syscall

	.section .text.RDREC, "ax"
RDREC:	break

	.section .text.WRREC, "ax"
WRREC:	break

	.bss
buffer:	.space 64

# @file read.s
	.globl READ
READ:	li $a0, 0
	li $v0, 4003
	syscall
	jr $ra

# @file write.s
	.globl WRITE
WRITE:	li $a0, 1
	li $v0, 4004
	syscall
	jr $ra

# @file swap.txt
INCLUDE READ(UTLIB), WRITE(UTLIB)
DELETE RDREC, WRREC
CHANGE RDREC, READ
CHANGE WRREC, WRITE
