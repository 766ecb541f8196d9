; Each repeat of a relocated item has its own offset, and a position-independent address counts from the GOT.
; @target i386
; @expect u32 table = anchor + 4, anchor + 4, anchor + 4
; @expect ecx = anchor
; @expect exit 0
	global _start
	extern _GLOBAL_OFFSET_TABLE_
	section .text
_start:	call .here
.here:	pop ebx
	add ebx, _GLOBAL_OFFSET_TABLE_ + $$ - .here wrt ..gotpc
	lea ecx, [ebx + anchor wrt ..gotoff]
	sub ebx, ebx
	mov eax, 1
	int 0x80

	section .data
table:	times 3 dd anchor + 4
anchor:	dd 0
