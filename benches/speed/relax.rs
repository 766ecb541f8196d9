//! Choosing between short and long jumps.

use testkit::Scratch;
use testkit::jumps::{Dialect, Shape, source};

use crate::measure::Row;

pub fn rows() -> Vec<Row> {
    let scratch = Scratch::new();
    let row = |job: &str, shape, count, goal, peers: &[&'static str]| {
        scratch
            .write("a.asm", source(shape, count, 7, Dialect::Nasm))
            .write("a.s", source(shape, count, 7, Dialect::Gnu));
        let peer = |name: &&'static str| match *name {
            "fasm" => (*name, scratch.command("fasm -m 500000 a.asm theirs")),
            "yasm" => (*name, scratch.command("yasm a.asm -o theirs")),
            _ => (*name, scratch.command("as --32 a.s -o theirs")),
        };
        let ours = scratch.command("backpatch as --target i386 --format bin a.asm -o ours");
        Row::processes(job, goal, ours, peers.iter().map(peer).collect())
    };
    vec![
        row("as, 200,000 random jumps", Shape::Random, 200_000, 4.0, &["fasm", "GNU as"]),
        row("as, 200,000 jumps and label differences", Shape::Mixed, 200_000, 2.0, &["fasm"]),
        row("as, a chain of 10,000 growing jumps", Shape::Chain, 10_000, 2.0, &["yasm"]),
        row("as, a chain of 100,000", Shape::Chain, 100_000, 2.0, &["yasm"]),
    ]
}
