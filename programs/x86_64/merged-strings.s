# A reference from %rip has an addend of -4, which must not move it into the string before.
# @target x86_64
# @expect ebx = 0x75
# @expect edx = 0x69
# @expect esi = 0x72
	.globl _start
_start:
	lea .Lsecond(%rip), %rax
	movzbl (%rax), %ebx
	movzbl .Lsecond + 2(%rip), %edx
	mov $.Lfirst, %eax
	movzbl (%rax), %esi
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .rodata.str1.1, "aMS", @progbits, 1
.Lfirst: .asciz "repeated"
.Lsecond: .asciz "unique"

# @file other.s
	.section .rodata.str1.1, "aMS", @progbits, 1
	.asciz "repeated"
	.asciz "not unique"
