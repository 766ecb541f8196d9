; -f bin
org 0x7c00
start:  mov si, message
        mov di, buffer
        mov bx, moved
        mov cx, section.high.start
        mov dx, section.last.vstart
        jmp near moved
section .data
message: db 'hello'
section .bss
buffer: resb 100
section high vstart=0x9000 align=16
moved:  jmp moved
        dw $, $$
section middle
        db 1
        dw $
section last vfollows=high valign=32
        dw $
section early follows=.data
        dw $
section .text
        times 64 - ($ - $$) db 0
