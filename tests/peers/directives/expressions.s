.data
.4byte 1 + 2 * 3, (1 + 2) * 3, 7 / 2, -7 / 2, 7 % 4, 1 << 4 + 1, 256 >> 4
.4byte 6 & 3 + 1, 6 | 1 * 2, 6 ^ 3, ~5, !5, !0, 12 ! 1, - - 3
.4byte 1 < 2, 2 <= 1, 3 == 3, 3 != 3, 3 <> 4, 1 && 2, 0 || 0, 1 + 1 == 2
one: .4byte two - one, (two - one) / 4, three - two, three > one
.balign 32
two: .4byte . - one, 1f - 1f, 2f - .
1: .byte 0
2: .4byte 0, 1b - 2b
1: .4byte 1b - 2b, counter
.set counter, 1
.4byte counter
counter = counter + 1
.4byte counter
.eqv twice, counter * 2
counter = 10
.4byte twice, "quoted name"
.equiv alias, one + 8
.4byte alias /* a comment */ , 5 /* one
  over two lines */
three: .byte 1; .byte 2 # a comment
