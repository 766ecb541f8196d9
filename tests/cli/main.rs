//! The binary, as users call it. These tests need no other toolchain.

mod assemble;
mod diff;
mod mips;
mod passes;
mod run;
mod teaching;
mod x86;
