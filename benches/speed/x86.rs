//! Assembling what gcc writes for x86, beside GNU as and llvm-mc.

use std::fs;

use testkit::workloads::{LUA, SQLITE};
use testkit::{Scratch, Target, peers};

use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let jobs = [
        (SQLITE, "sqlite3.s", Target::X86_64, "-O2", 4.0),
        (SQLITE, "sqlite3.s", Target::X86_64, "-O2 -g", 4.0),
        (SQLITE, "sqlite3.s", Target::I386, "-O2", 2.0),
        (LUA, "lvm.s", Target::X86_64, "-O2", 2.0),
        (LUA, "lvm.s", Target::X86_64, "-O2 -masm=intel", 2.0),
        (LUA, "lstring.s", Target::X86_64, "-O2", 2.0),
    ];
    let mut rows = Vec::new();
    for (workload, file, target, flags, goal) in jobs {
        let files = workload.compile(target, flags).assembly;
        let source = fs::read_to_string(files.iter().find(|path| path.ends_with(file)).unwrap()).unwrap();
        let job = format!("{target}: assemble {file} from `gcc {flags}`, {} lines", source.lines().count());
        let scratch = Scratch::new();
        scratch.write("a.s", source);
        let ours = || scratch.command(&format!("backpatch as --target {target} a.s -o ours.o"));
        let gnu = || scratch.command(&format!("{} a.s -o gnu.o", peers::gnu(target, "as")));
        let mut peers = vec![("GNU as", gnu())];
        // llvm-mc reads neither gcc's location views nor its Intel syntax.
        if flags == "-O2" {
            let llvm = format!("llvm-mc-19 -triple={} -filetype=obj a.s -o llvm.o", target.triple());
            peers.push(("llvm-mc", scratch.command(&llvm)));
        }
        rows.push(Row::processes(&job, goal, ours(), peers));
        if file == "sqlite3.s" && target == Target::X86_64 {
            rows.push(Row::memory(&job, &ours(), ("GNU as", &gnu())));
        }
    }
    rows
}
