; -f bin
bits 32
start:  jmp end
%if $ - start > 2
        db 'long'
%else
        db 'short'
%endif
        times 200 nop
        jz start
%assign used $ - $$
%rep used % 7
        db 7
%endrep
        times ($ - $$) % 4 + 1 call start
        add ebx, end - last
last:   mov eax, [ebx + end - last]
end:
cpu 8086
bits 16
        jz start
        jnc end
cpu any
%use smartalign
%macro gaps 1
  %assign gap 1
  %rep 18
        alignmode %1
        align 32
        times 32 - gap int3
        align 32
    %assign gap gap + 1
  %endrep
%endmacro
%assign width 16
%rep 3
bits width
        gaps generic
        gaps nop
        gaps k8
        gaps k7
        gaps {p6, nojmp}
  %assign width width * 2
%endrep
        alignmode p6, 4
        int3
        align 256
