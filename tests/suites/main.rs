//! The long outside suites: `make test-suites`.

mod gas_mips;
mod x86;
mod torture;
