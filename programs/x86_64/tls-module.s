# A module number in data. An executable is module 1.
# @target x86_64
# @source ../support/exit-{arch}.s
# @expect u64 module = 1
# @golden none
# @unsupported gold lld mold wild: it knows this kind only as a dynamic relocation
# @xfail bfd-2.40: it writes an address
	.data
	.reloc module, R_X86_64_DTPMOD64, variable
module:	.quad 0

	.section .tdata, "awT", @progbits
	.globl variable
variable:
	.long 0
