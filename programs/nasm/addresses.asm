; Absolute and relative addresses, and the encodings of jumps, in NASM's syntax.
; @target x86_64
; @expect rbx = table + 8
; @expect rdx = table - 1
; @expect u64 table = 42, callee
; @expect exit 42
	default rel
	global _start
	extern callee
	section .text
_start:	lea rbx, [table + 8]
	mov edx, table - 1
	call callee
	mov dword [table], 42
	jmp .done
	times 128 int3
.done:	mov edi, [table]
	mov eax, 60
	syscall

	section .data
table:	dq 0, callee

; @file callee.asm
	global callee
	section .text
callee:	ret
