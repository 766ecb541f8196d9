; -f elf32
; -f elf64
struc point
  .x:   resw 1
        alignb 4
  .y:   resd 2
  .tag  resb 3
endstruc
struc frame, -8
  .old: resd 2
endstruc
section .data
first:  istruc point
        at point.x, dw 1
        at .tag, db 'ab'
        iend
        dd point_size, frame.old, frame_size
[section .rodata]
        db 1
__?SECT?__
        db 2
absolute 0x100
port:   resb 4
        times 3 resw 2
next:   resb 1
section .bss align=64
buffer: resq 100
        alignb 16
        resb 1
section .text
        mov eax, [ebx + point.y]
        mov eax, next
        sectalign 32
