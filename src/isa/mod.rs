//! Instruction sets: their tables and encoders.

pub mod mips;
