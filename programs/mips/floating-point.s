# Single and double precision. A double's halves lie in the same registers in either byte order.
# @target mips mipsel
# @expect $f4 = 3.75
# @expect $f6 = 0
# @expect $f7 = 0x400e0000
# @expect u64 result = 3.75
	.set mips2
	.set noreorder
	.globl __start
__start:
	la $t0, operands
	lwc1 $f0, 0($t0)
	lwc1 $f2, 4($t0)
	add.s $f4, $f0, $f2
	cvt.d.s $f6, $f4
	sdc1 $f6, 8($t0)
	c.lt.s $f0, $f2
	li $a0, 0
	li $v0, 4001
	syscall

	.data
	.align 3
operands: .float 1.5, 2.25
result:	.double 0
