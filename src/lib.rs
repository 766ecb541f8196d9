//! An assembler and linker for MIPS and x86.

pub mod reloc;

pub use backpatch_base::diag::Diagnostic;
pub use backpatch_base::{Arch, Endian, Target};
