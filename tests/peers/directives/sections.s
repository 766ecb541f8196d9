.file "sections.c"
.data 2
.byte 3
.data
first: .byte 1
.subsection 1
.byte 2
.4byte first, local_common, shared, weak_undefined, weak_alias, hidden
.section .rodata.str1.1, "aMS", @progbits, 1
.Lhello: .string "hello"
.Lworld: .string "world"
.section .data.rel.ro, "aw"
.4byte .Lworld, .Lworld + 2, optional, .rodata.str1.1
.pushsection .tdata, "awT", @progbits
thread_local: .4byte 1
.popsection
.byte 9
.section .data.once, "awG", @progbits, once, comdat
.weak once
once: .byte 1
.section .data.once, "awG", @progbits, other, comdat
.byte 2
.previous
.byte 3
.section .data.twin, "aw", @progbits, unique, 1
.byte 4
.section .data.follower, "awo", @progbits, first
.byte 5
.section .init_array, "aw"
.section .note.example, "a", @note
.bss
.zero 100000
.globl hidden
.hidden hidden
.type hidden, @object
hidden: .zero 4
.size hidden, . - hidden
.comm shared, 100, 16
.local local_common
.comm local_common, 24, 8
.lcomm large, 64
.weak weak_undefined, weak_alias
.set weak_alias, hidden
.weakref optional, never_named
.globl absolute
absolute = 0x1234
.ident "an example"
