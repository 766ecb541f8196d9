//! MIPS I to MIPS32r2.
//!
//! Every instruction is one 32-bit word with its registers in fixed fields, so a form is its fixed
//! bits and a list of [`Operand`]s. Only 16 bits are left for a constant, and an address takes two
//! instructions. The instruction after a branch, in its delay slot, runs before the branch takes
//! effect; and early processors do not wait for a load or a coprocessor. [`Pipeline`] hides both.

mod barriers;
mod far_branch;
mod hazard;
mod instruction;
mod level;
mod operand;
mod pipeline;
mod register;
mod row;
mod table;

pub use barriers::Barriers;
pub use far_branch::FarBranches;
pub use instruction::{Half, Instruction};
pub use level::{Isa, IsaSet};
pub use operand::{Class, Operand, OutOfRange};
pub use pipeline::{Effort, Pipeline, form_of};
pub use register::{Gpr, Register};
pub use row::{Op, Row, Traits, Uses};
pub(crate) use table::with_instructions;
