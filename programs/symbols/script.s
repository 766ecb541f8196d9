# A script's addresses and symbols, and a definition on the command line.
# @target mips mipsel i386 x86_64
# @source ../support/exit-{arch}.s
# @script layout.ld
# @ld-flags --defsym given=0x1234
# @expect u32 table = 0x508000, 0x508010, 0x1234, 16
# @unsupported mold wild: it lacks full scripts
	.section .table, "aw", @progbits
table:	.long table, table_end, given, table_size

# @file layout.ld
SECTIONS {
	.text 0x400000 : { *(.text) }
	.table 0x508000 : { *(.table) table_end = .; }
	table_size = SIZEOF(.table);
	/DISCARD/ : { *(.MIPS.abiflags) *(.reginfo) }
}
