# An immediate and a displacement that are differences of labels, around a jump that grows.
# @target x86_64
# @relax one-pass optimistic pessimistic sticky
# @passes
# @expect exit 42
	.globl _start
_start:
	lea table(%rip), %rsi
	mov last - table(%rsi), %edi
	jmp far
	.fill 128, 1, 0xcc
far:
	add $last - table, %edi
	mov $60, %eax
	syscall

	.data
table:	.fill 8
last:	.long 34
