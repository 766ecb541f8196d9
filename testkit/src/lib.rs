//! What backpatch's tests and benchmarks share: a scratch folder, the peers, and real programs.
//!
//! Everything here panics when it cannot do its job. A missing peer fails a test; it never skips one.

pub mod freestanding;
pub mod jumps;
pub mod lines;
pub mod links;
pub mod nasm_sources;
pub mod objects;
pub mod peers;
pub mod workloads;
pub mod x86_forms;

mod cache;
mod scratch;

pub use backpatch_base::Target;
pub use cache::cached;
pub use scratch::{Finished, Run, Scratch, backpatch_path, repository};
