MEMORY {
  rom (rx) : ORIGIN = 0x400000, LENGTH = 64K
  ram (rw) : ORIGIN = 0x507ff0, LENGTH = 64K
}
SECTIONS {
  .text : { KEEP(*(.text*)) *(.rodata*) . = ALIGN(4); LONG(0x12345678) } > rom
  .data : { data_start = .; *(.data*) . = ALIGN(16); data_end = .; } > ram AT > rom
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > ram
  PROVIDE(stack_top = ORIGIN(ram) + LENGTH(ram));
  data_size = data_end - data_start;
  /DISCARD/ : { *(.MIPS.abiflags) *(.reginfo) *(.note*) *(.eh_frame) }
}
