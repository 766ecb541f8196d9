//! What each instruction set adds to linking.

pub mod mips;
pub mod mips_abi;
pub mod x86;
