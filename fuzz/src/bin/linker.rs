//! Whatever the linker reads: objects, archives, scripts, control statements and response files.

#![no_main]

use std::sync::LazyLock;

use backpatch::Target;
use backpatch::link::{MemoryFiles, Options, link};
use backpatch::syntax;

static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let source = ".globl _start\n_start: call f\n.weak f\n.data\n.quad _start\n.bss\n.zero 8";
    syntax::assemble("a.s", source, &syntax::Options::new(Target::X86_64)).object.unwrap().elf()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut files = MemoryFiles::default();
    files.add("a.o", OBJECT.clone());
    files.add("input", input.to_vec());
    let lines: &[&[&str]] = match input {
        [0x7f, ..] | [b'!', ..] => {
            &[&["--whole-archive", "input", "-Map=map"], &["input", "-r"], &["input", "--gc-sections"]]
        }
        _ => &[&["a.o", "-T", "input", "-Map=map"], &["a.o", "--control", "input"], &["a.o", "@input"]],
    };
    for options in lines.iter().filter_map(|line| Options::parse(*line, &files).ok()) {
        link(&options, &files).diagnostics.iter().take(3).for_each(|diagnostic| drop(diagnostic.to_string()));
    }
});
