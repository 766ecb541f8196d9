//! MIPS in GNU syntax, against GNU as.

mod build;
mod compiled;
mod duel;
mod generate;
mod random;
mod relaxed;
mod rows;
