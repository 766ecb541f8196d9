//! Grades students' assemblers and linkers, and says what is wrong with each.
//!
//! A [`Course`] file becomes an [`Assignment`]: a list of tests, each with its expected result. A [`Grader`]
//! builds a submission in a sandbox, runs the tests, blames each failure on a [`Cause`], and gives a
//! [`Graded`] from which hidden tests have already been removed. Every report is made from that alone.

mod assignment;
mod blame;
mod candidate;
mod cause;
mod check;
mod class;
mod course;
mod elf;
mod format;
mod grader;
mod link;
mod mips;
mod own;
mod package;
pub mod report;
mod results;
mod submission;
mod test;
mod tidy;
mod unpack;
mod verdict;

pub use assignment::Assignment;
pub use cause::Cause;
pub use check::{Checked, check};
pub use class::{Entrant, Journal, entrants};
pub use course::{Course, MORE_TO_SET, PRESETS, Strictness, Submission, preset};
pub use grader::Grader;
pub use package::gradescope_zip;
pub use results::{Fingerprint, Graded, Points, Problem, Results, Status, TestResult};
