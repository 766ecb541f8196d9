# The length of `li` depends on a value that is defined after it.
# @target mips mipsel
# @relax one-pass optimistic pessimistic sticky
# @passes
# @expect $t1 = -300
# @expect exit 42
# @xfail llvm-mc-19: it loads 0
	.globl __start
__start:
	li $a0, answer
	li $t1, negative
	li $v0, 4001
	syscall
	answer = 42
	negative = -300
