# A thread's variable in 64 bits of data: its offset from the thread pointer, and for a debugger, in its block.
# @target x86_64
# @expect u64 words = -4
# @unsupported gold lld-14 wild: it lacks R_X86_64_TPOFF64 in objects
	.globl _start
_start:
	sub %edi, %edi
	mov $60, %eax
	syscall

	.data
words:	.quad last@tpoff

	.section .debug_loc, "", @progbits
	.quad last@dtpoff

	.section .tbss, "awT", @nobits
	.balign 4
	.globl last
	.space 0x10000
last:	.space 4
