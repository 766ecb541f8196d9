# In Intel syntax a bare symbol is memory, and `offset` makes it an immediate.
# @target i386
# @unsupported llvm-mc: it lacks `OFFSET FLAT:`
# @expect exit 42
	.intel_syntax noprefix
	.globl _start
_start:
	mov ecx, 2
	mov ebx, table
	add ebx, DWORD PTR table[ecx*4]
	mov edx, OFFSET FLAT:table
	movzx eax, byte ptr [edx + ecx*2]
	add ebx, eax
	mov eax, 1
	int 0x80

	.data
table:	.long 2, 0x10a, 30
