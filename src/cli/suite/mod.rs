//! `backpatch test`, `hunt`, `results` and `init`: the commands that judge a toolchain.

pub mod hunt;
pub mod init;
pub mod results;
pub mod test;

mod reports;
mod tools;
