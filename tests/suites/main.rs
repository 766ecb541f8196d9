//! The long outside suites: `make test-suites`.
