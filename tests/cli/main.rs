//! The binary, as users call it. These tests need no other toolchain.
