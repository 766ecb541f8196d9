//! The linker, as a whole process, on the command line that gcc gives it.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use testkit::peers::{gnu, link_arguments, wild};
use testkit::workloads::SQLITE;
use testkit::{Run, Scratch, Target, backpatch_path, cached};

use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (target, goal) in [(Target::X86_64, 2.0), (Target::Mips, 3.0)] {
        rows.extend(race(
            &format!("Link static SQLite, {target}"),
            goal,
            target,
            &SQLITE.compile(target, "-O2").objects,
        ));
    }
    for count in [1000, 4000] {
        let job = format!("Link {count} objects with debug information, x86_64");
        rows.extend(race(&job, 1.0, Target::X86_64, &many_objects(count)));
    }
    rows
}

fn race(job: &str, goal: f64, target: Target, objects: &[PathBuf]) -> [Row; 2] {
    let scratch = Scratch::new();
    let driver: Vec<_> = objects.iter().map(|path| path.to_str().unwrap()).chain(["-static", "-lm"]).collect();
    let arguments = link_arguments(target, &scratch.path(""), &driver);
    let command = |(name, program, flags): &(&str, PathBuf, &[&str])| {
        let mut command = Command::new(program);
        command.args(*flags).args(&arguments).args(["-o", name]).current_dir(scratch.path(""));
        command
    };
    let ours = ("ours", backpatch_path(), &["ld"][..]);
    // Left to fork, wild and mold return before they have finished.
    let peers: [(_, _, &[_]); _] = match target {
        Target::X86_64 => [("wild", wild(), &["--no-fork"]), ("mold", "mold".into(), &["--no-fork"])],
        _ => [("gold", gnu(target, "ld.gold").into(), &[]), ("lld", "ld.lld-19".into(), &["-z", "execstack"])],
    };
    let time = Row::processes(job, goal, command(&ours), peers.iter().map(|peer| (peer.0, command(peer))).collect());
    let memory = peers.iter().map(|peer| Row::memory(job, &command(&ours), (peer.0, &command(peer))));
    [time, memory.min_by(|a, b| a.ratio.total_cmp(&b.ratio)).unwrap()]
}

/// A chain of units, each calling the next. One is compiled, and the rest are copies with other numbers.
fn many_objects(count: usize) -> Vec<PathBuf> {
    let folder = cached(&format!("many-objects/{count}"), |folder| {
        let scratch = Scratch::new();
        let mut unit = "#include <stdio.h>\n#include <stdlib.h>\n".to_owned();
        for n in 0..20 {
            let body = format!("return s->left > {n} ? printf(\"unitAAAAA says {n}\") : unitBBBBB_{n}(s->next)");
            writeln!(unit, "struct unitAAAAA_state{n} {{ int left; void *next; FILE *file; }};").unwrap();
            writeln!(unit, "int unitBBBBB_{n}(void *);\nint unitAAAAA_{n}(struct unitAAAAA_state{n} *s) {{ {body}; }}")
                .unwrap();
        }
        scratch.write("unit.c", unit).run("gcc -O2 -g -ffunction-sections -c unit.c").ok();
        let template = scratch.read("unit.o");
        for number in 0..count {
            let mut object = template.clone();
            for (placeholder, number) in [("AAAAA", number), ("BBBBB", (number + 1) % count)] {
                for at in memchr::memmem::find_iter(&template, format!("unit{placeholder}").as_bytes()) {
                    object[at + 4..at + 9].copy_from_slice(format!("{number:05}").as_bytes());
                }
            }
            std::fs::write(folder.join(format!("{number}.o")), object).unwrap();
        }
        // All of it is used, so that a linker which drops unused code by default has the same work.
        let calls: String = (0..20).map(|n| format!("unit00000_{n}(0);")).collect();
        scratch.write("main.c", format!("int main(void) {{ {calls} }}"));
        scratch.command("gcc -w -c main.c -o").arg(folder.join(format!("{count}.o"))).finish().ok();
    });
    (0..=count).map(|number| folder.join(format!("{number}.o"))).collect()
}
