; Macros, a structure and a table built by the preprocessor, in 32-bit and 64-bit code.
; @target i386 x86_64
; @unsupported yasm: it lacks `__?BITS?__`
; @expect u32 squares = 0, 1, 4, 9, 16
; @expect exit 37
struc record
.key:	resb 1
	alignb 4
.value:	resd 1
endstruc

%macro exit 1
  %if __?BITS?__ == 64
	mov edi, %1
	mov eax, 60
	syscall
  %else
	mov ebx, %1
	mov eax, 1
	int 0x80
  %endif
%endmacro

%macro add_all 2
	mov ecx, %2
%%next:	add eax, [%1 + ecx * 4 - 4]
	dec ecx
	jnz %%next
%endmacro

	global _start
	section .text
_start:	mov eax, [seven + record.value]
	add_all squares, count
	exit eax

	section .data
squares:
%assign n 0
%rep 5
	dd n * n
  %assign n n + 1
%endrep
count	equ ($ - squares) / 4
seven:	istruc record
	at record.value, dd 7
	iend
