.data
.byte 1, -1, 'a, 'b', '\n, 0x7f, 0b101, 017
.2byte 0x1234, -2
.4byte 0x12345678, end - start, start + 4, outside, outside - 8
.8byte 0x0123456789abcdef, -1
start:
.balign 16
.octa 0x00112233445566778899aabbccddeeff
.float 1.5, -0.1, 1e10, 0f3
.balign 8
.double 3.141592653589793, 2.2250738585072014e-308, 4.9e-324
.ascii "a\tb\\\"\101\x41", "more"
.asciz "# not a comment; nor a statement", ""
.string16 "wide"
.uleb128 0, 127, 128, 624485, end - start
.sleb128 -1, 63, 64, -129, start - end
.fill 3, 2, 0x0102
.fill 2, 8, 7
.fill later, 1, 9
.space 5, 0xee
.zero 5000
.p2align 3, 0xaa
.byte 1, 2
.balignw 8, 0xbbcc
.byte 1
.p2align 6, 0, 3
.org . + 3, 0x55
end:
later = 4
.data
.byte ~0x80
.2byte ~0x8000
.4byte ~0x80000000, -(0xE85250D6 + 24), outside - 0xc0000000
