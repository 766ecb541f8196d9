//! The long outside suites: `make test-suites`.

mod gas_mips;
mod hunt;
mod torture;
mod verify;
mod x86;
