/* Code in ROM, data copied to RAM, an overlay, and most of the expression language. */
ENTRY(reset)
MEMORY {
    rom (rx)  : ORIGIN = 0x100000, LENGTH = 64K
    ram (!rx) : org = ORIGIN(rom) + 1M, len = 0x4000
}
REGION_ALIAS("CODE", rom)
stack_size = DEFINED(stack_size) ? stack_size : 0x200;
SECTIONS {
    .vectors : { KEEP(*(.vectors)) LONG(data_load) SHORT(0x1234) BYTE(5) . = 0x20; } > CODE =0xdeadbeef
    .text : ALIGN(64) { text_start = .; *(.text .text.*) . = ALIGN(32); text_end = .; } > CODE =0
    .table : { table = .; KEEP(*(SORT(.table.*))) FILL(0xab) . += 6; offset = 4; whole = ABSOLUTE(.); } > CODE
    .data : { data_start = .; *(.data) . = ALIGN(16); data_end = .; } > ram AT> rom
    data_load = LOADADDR(.data);
    .more : { *(.more) } > ram AT> rom
    .bss (NOLOAD) : { bss_start = .; *(.bss) *(COMMON) *(.scommon) bss_end = .; } > ram
    .stack : { . = ALIGN(16); . += stack_size; stack_top = .; } > ram
    OVERLAY 0x300000 : AT(0x108000) { .one { *(.one) } .two { *(.two) } }
    after_overlay = .;
    PROVIDE(provided = SIZEOF(.text) + ALIGNOF(.text));
    PROVIDE(unused = 1);
    mixed = (text_end - text_start) * 3 / 2 % 1000 | 1 << 12 & ~0xf;
    rounded = ALIGN(data_end + 1, 0x100) + MAX(3, LOG2CEIL(1000)) - MIN(1, 2);
    masked = (. + 0xfff) & ~0xfff;
    ram_end = ORIGIN(ram) + LENGTH(ram);
    ASSERT(stack_top <= ram_end, "the stack does not fit")
    /DISCARD/ : { *(.MIPS.abiflags) *(.reginfo) *(.note*) *(.gone) }
}
