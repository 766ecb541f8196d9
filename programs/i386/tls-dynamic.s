# In an executable, the linker rewrites each dynamic sequence to count from the thread pointer.
# @target i386
# @expect esi = thread - 4
# @expect edi = thread - 0x10004
# @expect ebp = -4
# @ignore ecx edx
	.globl _start
_start:
	mov $243, %eax		# set_thread_area
	mov $segment, %ebx
	int $0x80
	mov segment, %eax
	lea 3(, %eax, 8), %eax
	mov %ax, %gs
	call 1f
1:	pop %ebx
	add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ebx
	lea last@tlsgd(, %ebx, 1), %eax
	call ___tls_get_addr@PLT
	mov %eax, %esi
	lea first@tlsldm(%ebx), %eax
	call ___tls_get_addr@PLT
	lea first@dtpoff(%eax), %edi
	lea last@tlsdesc(%ebx), %eax
	call *last@tlscall(%eax)
	mov %eax, %ebp
	sub %ebx, %ebx
	mov $1, %eax
	int $0x80

	.data
segment: .long -1, thread, 0xfffff, 0x51
thread:	.long thread

	.section .tbss, "awT", @nobits
	.balign 4
first:	.space 0x10000
last:	.space 4

# @file unused.s
	.globl ___tls_get_addr
___tls_get_addr:
	ud2
