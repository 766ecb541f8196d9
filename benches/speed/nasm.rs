//! NASM syntax, beside NASM and yasm.

use std::fmt::Write;

use testkit::Scratch;
use testkit::nasm_sources::{Library, PLAIN, RAV1E};

use crate::measure::Row;

const GOAL: f64 = 4.0;

pub fn rows() -> Vec<Row> {
    let scratch = Scratch::new();
    scratch.write("config.asm", "").write("plain.asm", plain_code());
    let race = |job: &str, arguments: &str, peers: &[&'static str]| {
        let command = |tool: &str| scratch.command(&format!("{tool} {arguments} -o out.o"));
        let peers = peers.iter().map(|&peer| (peer, command(peer))).collect();
        Row::processes(&format!("NASM syntax: {job}"), GOAL, command("backpatch as"), peers)
    };
    let arguments =
        |library: Library, name: &str| library.sources().into_iter().find(|it| it.0.ends_with(name)).unwrap().1;
    vec![
        race("100,000 plain lines", "-f elf64 plain.asm", &["nasm", "yasm"]),
        race("libjpeg-turbo's jchuff-sse2.asm", &arguments(PLAIN[0], "jchuff-sse2.asm"), &["nasm", "yasm"]),
        race("OpenH264's mc_luma.asm", &arguments(PLAIN[2], "mc_luma.asm"), &["nasm", "yasm"]),
        // yasm cannot read this x86inc.asm.
        race("dav1d's cdef_avx2.asm, in x86inc.asm's macros", &arguments(RAV1E, "cdef_avx2.asm"), &["nasm"]),
    ]
}

/// Functions such as a compiler writes, with no macros.
fn plain_code() -> String {
    let mut text = String::from("default rel\nsection .data\ntable: times 64 dq 0\nsection .text\n");
    for number in 0..10_000 {
        let (offset, callee) = (number % 40 * 8, number * 7 % 10_000);
        let body = format!(
            "  push rbx\n  mov rbx, [rdi+{offset}]\n.again:\n  add eax, {number} ; a comment\n  lea rcx, [table+{offset}]\n  \
             cmp dword [rbx+rcx*4], 3\n  jne .again\n  call function_{callee}\n  ret"
        );
        writeln!(text, "function_{number}:\n{body}").unwrap();
    }
    text
}
