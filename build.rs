//! Generates the tables that are too slow to build at start-up.

#[path = "build/x86/mod.rs"]
mod x86;

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // The binary embeds programs/ and golden/, and only this makes cargo notice a new file there.
    for input in ["build.rs", "build", "src/isa/x86/form.rs", "programs", "golden"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("x86_forms.rs"), x86::index())
}
