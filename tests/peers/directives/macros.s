.data
.macro pair first, second=7
  .byte \first, \second
label\@: .4byte label\@
.endm
pair 1
pair 2, 3
pair 4 5
pair second=1, first=2
PAIR 1 + 2, (3 * 4)
.macro list kind:req, values:vararg
  .\kind \values
.endm
list 2byte, 1, 2, 3
.macro count from, to
  .byte \from
  .if \from < \to
    count "(\from + 1)", \to
  .else
    .exitm
  .endif
  .byte 0xff
.endm
count 1, 4
.macro define name
  .macro \name\()_made
    .asciz "\name"
  .endm
.endm
define inner
inner_made
.purgem pair
.macro pair
.endm
i = 0
.rept 3
  .rept 2
    .byte i
    i = i + 1
  .endr
.endr
.irp value, 1, 2 3
  .byte \value * 2
.endr
.irpc digit, 123
  .byte \digit
.endr
.ifdef i
  .byte 1
.elseif 1
  .byte 2
.endif
.ifndef missing
  .ifc a, b
    .err
  .elseif 0
    .if 1
      .err
    .endif
  .else
    .byte 3
  .endif
.endif
.ifb
  .byte 4
.endif
.ifeqs "a", "a"
  .byte 5
.endif
.macro early
  .rept 3
    .byte 1
    .exitm
  .endr
  .irp value, 2, 3
    .byte \value
    .if 1
      .exitm
    .endif
  .endr
  .byte 9, \@
.endm
early
early
.irp value, 1 -2 3
  .byte \value
.endr
.macro spaced first second=7
  .ascii "\first|\second"
  .ifc \first,1+2
    .byte 6
  .endif
.endm
spaced 1 -2
spaced 1 + 2
spaced 5 (2)
spaced (1 + 2), a | b
.irp value, 1 * 2
  .ascii "\value;"
.endr
