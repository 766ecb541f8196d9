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
