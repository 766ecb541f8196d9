//! Comparisons with other people's tools: `make test-peers`.

mod directives;
mod grade;
mod link;
mod manual;
mod mips;
mod mld;
mod nasm;
mod relax;
mod run;
mod spim;
mod suite;
mod verify;
mod x86;
