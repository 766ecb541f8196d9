# Each jump reaches only if the other is short too, which only a short start finds.
# @target i386
# @relax one-pass optimistic pessimistic sticky
# @passes
# @expect exit 2
	.globl _start
_start:
	xor %ebx, %ebx
again:
	inc %ebx
	.fill 96, 1, 0x90
	cmp $2, %ebx
	je done
	.fill 24, 1, 0x90
	jmp again
	.fill 101, 1, 0xcc
done:
	mov $1, %eax
	int $0x80
