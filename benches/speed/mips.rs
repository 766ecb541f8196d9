//! Assembling what gcc writes for MIPS, beside GNU as and llvm-mc.

use std::fs;

use testkit::workloads::{LUA, SQLITE, Workload};
use testkit::{Scratch, Target};

use crate::measure::Row;

const TEN_LINES: &str = ".globl __start\n.text\n__start:\nli $a0, 1\nla $a1, text\nli $a2, 3\nli $v0, 4004\nsyscall\n.data\ntext: .ascii \"hi\\n\"\n";

pub fn rows() -> Vec<Row> {
    let read = |workload: Workload, name: &str| {
        let files = workload.compile(Target::Mips, "-O2").assembly;
        fs::read_to_string(files.iter().find(|path| path.ends_with(name)).unwrap()).unwrap()
    };
    let (sqlite, ordinary) = (read(SQLITE, "sqlite3.s"), read(LUA, "lvm.s"));
    let mut rows = Vec::new();
    for (name, source, goal) in
        [("SQLite", &*sqlite, 10.0), ("Lua's lvm.c", &ordinary, 3.0), ("a small program", TEN_LINES, 1.0)]
    {
        let job = format!("MIPS: assemble {name}, {} lines", source.lines().count());
        let scratch = Scratch::new();
        // llvm-mc refuses two of gcc's directives.
        let for_llvm = source.replace(".module\tarch=", "# ").replace("\t.half\t", "\t.2byte\t");
        scratch.write("a.s", source).write("llvm.s", for_llvm);
        let ours = || scratch.command("backpatch as --target mips -mips32r2 a.s -o ours.o");
        let gnu = || scratch.command("mips-linux-gnu-as -mips32r2 a.s -o gnu.o");
        let llvm = scratch.command("llvm-mc-19 -triple=mips-linux-gnu -mcpu=mips32r2 -filetype=obj llvm.s -o llvm.o");
        rows.push(Row::processes(&job, goal, ours(), vec![("GNU as", gnu()), ("llvm-mc", llvm)]));
        if name == "SQLite" {
            rows.push(Row::memory(&job, &ours(), ("GNU as", &gnu())));
        }
    }
    rows
}
