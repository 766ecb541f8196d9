# Calls with addends, and one whose distance of over 2 GiB wraps round the address space.
# @target i386
# @place .far 0x90000000
# @expect exit 7
	.globl _start
_start:
	sub %ebx, %ebx
	call centre + 1
	call centre@PLT
	call far
	mov %ebx, %ecx
	sub %eax, %eax
	mov $1, %eax
	int $0x80

# @file callees.s
	.globl centre, far
centre:	inc %ebx
	inc %ebx
	ret
	.section .far, "ax", @progbits
far:	add $4, %ebx
	ret
