# The rarer 64-bit ways to a GOT slot, and a 64-bit size.
# @target x86_64
# @expect r8 = function
# @expect r9 = function
# @expect r10 = 0x100000000
# @ignore rbx
# @unsupported gold lld mold wild llvm-mc: it lacks these kinds
	.globl _start
_start:
	lea _GLOBAL_OFFSET_TABLE_(%rip), %rbx
	movabs $function@GOTPLT, %rax
	mov (%rbx, %rax), %r8
	lea distance(%rip), %rax
	add (%rax), %rax
	mov (%rax), %r9
	movabs $function@SIZE + 0xffffffff, %r10
	sub %edi, %edi
	mov $60, %eax
	syscall

	.section .rodata
distance:
	.quad function@GOTPCREL

# @file function.s
	.globl function
	.size function, 1
function:
	ret
