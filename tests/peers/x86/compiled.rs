//! What gcc writes for real programs.

use std::fs;

use rstest::rstest;
use testkit::workloads::{LUA, SQLITE, Workload, ZLIB};
use testkit::{Run, Scratch, Target, objects, peers};

#[rstest]
#[case::sqlite(SQLITE, "-O2")]
#[case::lua(LUA, "-Os -fno-pic -fno-pie")]
#[case::zlib(ZLIB, "-O0 -g -fPIC")]
#[case::zlib_in_intel_syntax(ZLIB, "-O2 -masm=intel -fcf-protection -fno-plt")]
fn objects_match_and_run(
    #[values(Target::I386, Target::X86_64)] target: Target,
    #[case] workload: Workload,
    #[case] flags: &str,
) {
    let compiled = workload.compile(target, flags);
    let scratch = Scratch::new();
    let mut link = scratch.command(&format!("{} -static -o program", peers::gnu(target, "gcc")));
    for (number, (source, theirs)) in compiled.assembly.iter().zip(&compiled.objects).enumerate() {
        let object = format!("{number}.o");
        scratch.command(&format!("backpatch as --target {target} -o {object}")).arg(source).finish().ok();
        objects::assert_same(&source.to_string_lossy(), &scratch.read(&object), &fs::read(theirs).unwrap());
        link.arg(object);
    }
    link.arg("-lm").finish().ok();
    assert_eq!(scratch.run(&format!("{} ./program", peers::qemu(target))).ok().stdout, workload.prints);
}
