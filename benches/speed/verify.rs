//! `verify` beside wild's linker-diff, and its growth with the number of relocations.

use testkit::links::Linker;
use testkit::peers::{link_arguments, linker_diff};
use testkit::workloads::SQLITE;
use testkit::{Run, Scratch, Target};

use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let mut rows = vec![sqlite()];
    rows.extend(growth());
    rows
}

fn sqlite() -> Row {
    let (scratch, target) = (Scratch::new(), Target::X86_64);
    let objects = SQLITE.compile(target, "-O2").objects;
    let driver: Vec<_> = objects.iter().map(|path| path.to_str().unwrap()).chain(["-static", "-lm"]).collect();
    let arguments = link_arguments(target, &scratch.path(""), &driver).join(" ");
    let wild = format!("{} {arguments} --write-layout -o wild.out", Linker::Wild.command(&scratch, target));
    scratch.command(&wild).finish().ok();
    scratch.run(&format!("ld.bfd {arguments} --gc-sections -o reference.out")).ok();
    let mut ours = scratch.command(&format!("backpatch verify --image wild.out -- {arguments}"));
    // linker-diff ends with a failure whenever the two linkers differ in any way.
    let mut peer =
        scratch.command(&format!("{} --wild-defaults --ref reference.out wild.out", linker_diff().display()));
    Row::race(
        "verify static SQLite, x86_64",
        2.0,
        &mut || _ = ours.finish().ok(),
        &mut [("linker-diff", &mut || _ = peer.finish())],
    )
}

/// Ten times the relocations may cost ten times as much, with a fifth to spare for the caches.
fn growth() -> [Row; 2] {
    let scratch = Scratch::new();
    let verify = |count: usize| {
        let functions: String = (0..count / 10).map(|index| format!("f{index}:\n.rept 10\ncall g\n.endr\n")).collect();
        scratch.write("a.s", format!(".globl _start, g\n_start:\n{functions}.section .far,\"ax\"\ng: ret\n"));
        scratch.run(&format!("as a.s -o {count}.o")).ok();
        scratch.run(&format!("ld.bfd {count}.o -o {count}")).ok();
        scratch.command(&format!("backpatch verify --image {count} -- {count}.o"))
    };
    let (mut large, mut small) = (verify(1_000_000), verify(100_000));
    let job = "verify 1,000,000 relocations";
    let memory = Row::memory(job, &large, ("100,000:", &small));
    let mut ten_small = || (0..10).for_each(|_| _ = small.finish().ok());
    let time = Row::race(job, 0.8, &mut || _ = large.finish().ok(), &mut [("10 runs on 100,000:", &mut ten_small)]);
    [time, Row { goal: 0.1, ..memory }]
}
