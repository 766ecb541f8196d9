# In an executable, the linker rewrites each dynamic sequence to count from the thread pointer.
# @target x86_64
# @expect rbx = thread - 4
# @expect r12 = thread - 0x10004
# @expect r13 = thread - 4
# @expect rbp = -4
	.globl _start
_start:
	mov $158, %eax		# arch_prctl(ARCH_SET_FS, thread)
	mov $0x1002, %edi
	mov $thread, %esi
	syscall
	.byte 0x66
	lea last@tlsgd(%rip), %rdi
	.byte 0x66, 0x66, 0x48
	call __tls_get_addr@PLT
	mov %rax, %rbx
	lea first@tlsld(%rip), %rdi
	call __tls_get_addr@PLT
	lea first@dtpoff(%rax), %r12
	lea last@dtpoff(%rax), %r13
	lea last@tlsdesc(%rip), %rax
	call *last@tlscall(%rax)
	mov %rax, %rbp
	sub %edi, %edi
	mov $60, %eax
	syscall

	.data
thread:	.quad thread

	.section .tbss, "awT", @nobits
	.balign 4
first:	.space 0x10000
last:	.space 4

# @file unused.s
	.globl __tls_get_addr
__tls_get_addr:
	ud2
