# Immediates and displacements that are label differences, on both sides of the 8-bit limit.
# @target x86_64
# @expect exit 10
	.globl _start
_start:
	mov $256, %edi
	sub $last - first, %edi
	sub $beyond - first, %edi
	lea first(%rip), %rsi
	add last - first(%rsi), %dil
	add beyond - first(%rsi), %dil
	mov $60, %eax
	syscall

	.data
first:	.skip 127
last:	.byte 4
beyond:	.byte 5
