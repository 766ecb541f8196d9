# The large code model counts from the GOT in 64 bits, so it reaches past 4 GiB.
# @target x86_64
# @place .far 0x200000000
# @xfail wild-0.10: it ignores the address asked for .got
# @expect r8 = far
# @expect r9 = far
# @expect r10 = far
# @expect r12 = far
# @expect r13 = 0
# @ignore rbx
	.globl _start
_start:
1:	lea 1b(%rip), %rbx
	movabs $_GLOBAL_OFFSET_TABLE_ - 1b, %rax
	add %rax, %rbx
	lea _GLOBAL_OFFSET_TABLE_(%rip), %r13
	sub %rbx, %r13
	movabs $far@GOTOFF, %r8
	add %rbx, %r8
	movabs $far@GOT, %rax
	mov (%rbx, %rax), %r9
	movabs $far@PLTOFF, %r10
	add %rbx, %r10
	mov far@GOT(%rbx), %r12
	sub %edi, %edi
	mov $60, %eax
	syscall

# @file far.s
	.section .far, "ax", @progbits
	.globl far
far:	ret
