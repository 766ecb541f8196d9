//! C without its library, through our whole toolchain and through GNU's.

use std::path::Path;

use crate::peers::{gnu, qemu};
use crate::{Scratch, Target, cached};

const RUNTIME: &str = include_str!("../workloads/runtime.c");

/// Compiles `source` to assembly at `level`, such as `-O2`. Asserts that `backpatch run` on that assembly gives
/// the exit code and output that GNU as, GNU ld and qemu-user give, and returns them. There is nothing to
/// compare if GNU's tools cannot build the program without a library, or if their build crashes or hangs.
#[track_caller]
pub fn compare(source: &Path, target: Target, level: &str) -> Option<(i32, String)> {
    let abi = if matches!(target, Target::Mips | Target::Mipsel) { "-mno-abicalls" } else { "" };
    let gcc = format!("{} -w -ffreestanding -fno-pic -fno-pie {abi}", gnu(target, "gcc"));
    let scratch = Scratch::new();
    let runtime = cached(&format!("runtime/{target}-{}", RUNTIME.len()), |folder| {
        scratch
            .write("runtime.c", RUNTIME)
            .run(&format!("{gcc} -O1 -S runtime.c -o '{}/runtime.s'", folder.display()))
            .ok();
    });
    scratch.write("runtime.s", std::fs::read(runtime.join("runtime.s")).unwrap());
    let steps = [
        format!("{gcc} {level} -S '{}' -o a.s", source.display()),
        format!("{gcc} -static -no-pie -nostdlib a.s runtime.s -o gnu"),
    ];
    steps.iter().try_for_each(|step| (scratch.run(step).code == Some(0)).then_some(()))?;
    let theirs = scratch.run(&format!("timeout --signal=KILL 20 {} gnu", qemu(target)));
    let theirs = (theirs.code?, theirs.stdout);
    let ours = scratch.run(&format!("backpatch run --target {target} a.s runtime.s"));
    assert_eq!(
        (ours.code, &ours.stdout),
        (Some(theirs.0), &theirs.1),
        "{} {target} {level}\n{}",
        source.display(),
        ours.stderr
    );
    Some(theirs)
}
