//! Comparisons with other people's tools: `make test-peers`.
mod x86;

mod directives;
