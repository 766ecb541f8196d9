//! Generates the tables that are too slow to build at start-up.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
