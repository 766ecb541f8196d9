        .section .vectors, "a"
        .long reset, stack_top
        .text
        .globl reset
reset:  .long table, provided, __load_start_two, __load_stop_one, value, first, second
        .section .table.b, "a"
        .long 2
        .section .table.a, "a"
        .long 1
        .data
value:  .long 42, zeros
        .section .more, "aw"
more:   .long 43
        .section .one, "a"
first:  .long 1, 1, 1
        .section .two, "a"
second: .long 2
        .section .gone, "a"
        .long missing
        .comm zeros, 100, 4
