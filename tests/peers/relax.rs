//! The size of our jumps beside other assemblers'.

use rstest::rstest;
use testkit::Scratch;
use testkit::jumps::{Dialect, Shape, source};

#[rstest]
fn no_peer_makes_smaller_code(#[values(Shape::Random, Shape::Mixed)] shape: Shape, #[values(1, 2, 3)] seed: u64) {
    let scratch = Scratch::new();
    scratch
        .write("a.asm", source(shape, 5000, seed, Dialect::Nasm))
        .write("a.s", source(shape, 5000, seed, Dialect::Gnu));
    let output = |command: &str| {
        scratch.run(command).ok();
        scratch.read("out")
    };
    scratch.run("as --32 a.s -o gnu.o").ok();
    let gnu = output("objcopy -O binary gnu.o out");
    assert!(output("backpatch as --target i386 --format bin a.s -o out") == gnu, "the default should be GNU's choices");
    let mut smallest = output("fasm a.asm out").len().min(output("yasm a.asm -o out").len());
    match scratch.run("nasm a.asm -o out") {
        nasm if nasm.code == Some(0) => smallest = smallest.min(scratch.read("out").len()),
        nasm => drop(nasm.says("giving up")),
    }
    assert!(output("backpatch as --target i386 --format bin --relax optimistic a.s -o out").len() <= smallest);
}

#[test]
fn the_manual_has_the_sizes_that_the_assemblers_give() {
    let scratch = Scratch::new();
    let ours = |flags: &str| format!("backpatch as --target i386 --format bin a.s -o out {flags}");
    let strategies = [
        "--relax optimistic",
        "--relax sticky",
        "--relax pessimistic",
        "--relax pessimistic --max-passes 4",
        "--relax pessimistic --max-passes 3",
        "--relax pessimistic --max-passes 2",
        "--relax one-pass",
        "--relax optimistic --no-short-jumps",
        "--relax optimistic --no-short-immediates",
    ];
    let peers = [
        ("fasm", "fasm a.asm out"),
        ("yasm", "yasm a.asm -o out"),
        ("GNU as", "sh -c 'as --32 a.s && objcopy -O binary a.out out'"),
    ];
    let ours = strategies.map(|flags| (format!("`{flags}`"), ours(flags)));
    let rows = ours.into_iter().chain(peers.map(|(name, command)| (name.to_owned(), command.to_owned()))).map(
        |(name, command)| {
            let [random, mixed] = [(Shape::Random, 10_000), (Shape::Mixed, 20_000)].map(|(shape, count)| {
                scratch
                    .write("a.asm", source(shape, count, 1, Dialect::Nasm))
                    .write("a.s", source(shape, count, 1, Dialect::Gnu));
                scratch.run(&command).ok();
                scratch.read("out").len()
            });
            format!("| {name} | {random} | {mixed} |\n")
        },
    );
    let table: String = rows.collect();
    assert!(include_str!("../../docs/passes.md").contains(&table), "docs/passes.md should have:\n{table}");
}
