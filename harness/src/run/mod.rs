//! Runs an image on Unicorn.
#![expect(dead_code)]

mod options;
mod outcome;
mod registers;

pub use options::{Machine, Options, Simulator, Teaching};
pub use outcome::{Access, Executed, Outcome, Step, Stop};
pub use registers::{Register, RegisterClass, Registers};
