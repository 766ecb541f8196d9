# A module number in data. An executable is module 1.
# @target mips mipsel
# @expect u32 module = 1
# @golden none
# @unsupported gold lld llvm-mc: it knows this kind only as a dynamic relocation
# @xfail bfd-2.40: an internal error
	.set noreorder
	.globl __start
__start:
	li $a0, 0
	li $v0, 4001
	syscall

	.data
	.reloc module, R_MIPS_TLS_DTPMOD32, variable
module:	.word 0

	.section .tdata, "awT", @progbits
	.globl variable
variable: .word 0
