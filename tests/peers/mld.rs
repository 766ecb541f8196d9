//! The encoding library's example, under qemu-user.

use std::process::Command;

use testkit::peers::qemu;
use testkit::{Run, Scratch, Target, repository};

#[test]
fn the_example_linker_writes_the_same_program_for_every_target() {
    let scratch = Scratch::new();
    let expected: String = (1..=10).map(|n| format!("{n}! = {}\n", (1..=n).product::<u32>())).collect();
    for target in Target::LINUX {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["run", "--quiet", "--example", "mld", "--", "--target", target.name(), "-o"])
            .arg(scratch.path("program"));
        cargo.current_dir(repository()).finish().ok();
        assert_eq!(scratch.run(&format!("{} program", qemu(target))).ok().stdout, expected, "{target}");
        let symbols = scratch.run("nm program").ok().stdout;
        assert!(symbols.contains("factorial") && !symbols.contains("square"), "{symbols}");
    }
}
