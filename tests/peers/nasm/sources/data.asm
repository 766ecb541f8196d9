; -f bin
        db 10, 0x10, 10h, $10, 0ah, 0b11, 11b, 0o17, 17q, 0d12, 1_0, 0bh, 0y1, -128, 255, ~0x80, 'a' + 1,
        db "a\n", `a\n\t\e\x41\101\u00e9\U0001f600\`\\`, ''
        dw 'abc', 'ab' + 1, -1
        dd 'abcde', 1 << 31
        dq 0xffff_ffff_ffff_ffff, -7 / 2, -7 // 2, -7 % 4, -7 %% 4, -8 >> 1, -8 >>> 1, 1 << 65
        db 1 + 2 * 3, 1 | 2 ^ 3 & 4, 1 << 2 + 1, 1 < 2, 2 <= 1, 1 = 1, 1 <> 1, 1 ^^ 1, 0 || 2, !5, 2 <=> 1
        db 1 ? 2 : 3, 0 ? 2 : 0 ? 4 : 5, later ? 6 : 7
        dw 1.5, -0.0, __?Infinity?__
        dd 1., 1e10, 1.5e-40, 0x1.8p1, 0b1.1, 0o7.4p2, __?QNaN?__, -__?SNaN?__, __?float32?__(-2.5)
        dq 3.141_592_653_589_793, __?float80m?__(1.0), __?float80e?__(1.0)
        dt 1.25, __?NaN?__, -1234p
        do 0.1
        db 1.0, -0.0, 0.3, 0.002, 240.0, 1.0625, __?NaN?__
        dw __?bfloat16?__(3.14159)
        dw __?utf16?__('é𝄞'), 0
        db __?utf32be?__('a')
        db 3 dup 1, 2 dup (2, 'ab', 2 dup 3), %(4, 5), word (6, 7), dword 8
        dw $, $, $ - $$
        times 3 dw $
        times 2 jmp target
        times 2 db 1, 2
        times 0 nop
        times 3 rep movsb
target: align 8
        db 1
        align 4, db 0xcc
        db 2, 3
        align 8, dw 0x1234
        incbin "input.asm", 2, 6
later   equ 2
rb      db 1
$eax:   dw $eax, rb
outer:
.inner: dw .inner, outer.inner, .after
value   equ 5
.after: dw outer.after
