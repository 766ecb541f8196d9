//! Comparisons with other people's tools: `make test-peers`.

mod directives;
mod mips;
mod x86;
