# A symbol's size from another file, with an addend that takes it to the end of the field.
# @target i386 x86_64
# @source ../support/exit-{arch}.s
# @expect u32 sizes = 0x1234, 0x7fffffff
# @unsupported gold wild: it lacks the SIZE kinds
# @unsupported[i386] lld: it lacks R_386_SIZE32
# @xfail[i386] lld-19 llvm-mc-19: it crashes
	.data
sizes:	.long object@SIZE, object@SIZE + 0x7fffedcb

# @file object.s
	.bss
	.globl object
	.size object, 0x1234
object:	.space 0x1234
