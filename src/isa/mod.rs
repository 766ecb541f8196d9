//! Instruction sets: their tables and encoders.

pub mod mips;
pub mod x86;
