# The step budget ends a loop.
# @target mips mipsel i386 x86_64
# @steps 1000
# @source[mips,mipsel] ../support/spin-mips.s
# @source[i386,x86_64] ../support/spin-x86.s
# @expect stop step-limit at spin
