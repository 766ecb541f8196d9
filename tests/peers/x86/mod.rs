//! x86 in GNU syntax, beside GNU as.

mod compiled;
mod features;
mod sweep;
