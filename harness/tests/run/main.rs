//! The runner, on machine code written out by hand. Each fault of Unicorn's has a test here.

mod code;
mod mips;
mod random;
mod teaching;
mod workers;
mod x86;
