//! The long outside suites: `make test-suites`.

mod gas_mips;
mod torture;
mod hunt;
mod x86;
