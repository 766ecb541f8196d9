# A relocation that patches nothing still keeps its target from --gc-sections.
# @target mips mipsel i386 x86_64
# @ld-flags --gc-sections
# @source ../support/exit-{arch}.s
# @expect u32 root = 0x5a5a5a5a
# @expect u32 kept = 7
	.section .init_array, "aw", @init_array
	.reloc root, BFD_RELOC_NONE, kept
root:	.long 0x5a5a5a5a, 0

	.section .data.kept, "aw", @progbits
	.globl kept
kept:	.long 7
