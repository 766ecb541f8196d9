# A call through the GOT to a function that finds $gp from its own address.
# The linker may turn a hinted jalr into bal, but not one that links another register.
# @target mips mipsel
# @expect exit 42
# @expect $s1 = returned
	.abicalls
	.set mips2
	.set noreorder
	.globl __start
__start:
	lui $gp, %hi(_gp)
	addiu $gp, $gp, %lo(_gp)
	lw $t9, %call16(fetch)($gp)
	.reloc 1f, R_MIPS_JALR, fetch
1:	jalr $t9
	nop
	lw $t9, %call16(leaf)($gp)
	.reloc 2f, R_MIPS_JALR, leaf
2:	jalr $s1, $t9
	nop
returned:
	li $v0, 4001
	syscall

# @file callees.s
	.abicalls
	.set mips2
	.set noreorder
	.globl fetch, leaf, value
	.ent fetch
fetch:	.cpload $t9
	lw $t0, %got(value)($gp)
	jr $ra
	lw $a0, 0($t0)
	.end fetch

	.type leaf, @function
leaf:	jr $s1
	addiu $a0, $a0, 2

	.data
value:	.word 40
