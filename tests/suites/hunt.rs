//! Long runs of `hunt`, and C programs that were written for other purposes.

use rstest::rstest;
use testkit::Target::{I386, Mips, Mipsel, X86_64};
use testkit::{Scratch, Target, freestanding, peers};

#[rstest]
fn a_hundred_thousand_cases_find_nothing_in_our_toolchain(#[values(Mips, Mipsel, I386, X86_64)] target: Target) {
    let finished = Scratch::new().run(&format!("backpatch hunt --target {target} --count 25000")).ok();
    assert!(!finished.stdout.contains("unsupported"), "{}", finished.stdout);
}

#[test]
fn wild_and_lld_14_do_as_the_headers_say() {
    let scratch = Scratch::new();
    scratch.run("backpatch test --shipped -t lld-14").ok();
    scratch.run(&format!("backpatch test --shipped -t wild --ld '{}' --target x86_64", peers::wild().display())).ok();
}

/// Each target and level takes its own share of the programs.
#[rstest]
fn freestanding_torture_programs_behave_as_through_gnu_tools(
    #[values(0, 1, 2, 3)] target: usize,
    #[values(0, 1, 2)] level: usize,
) {
    let mut sources: Vec<_> = peers::gcc_torture().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    let share = sources.iter().skip(target * 3 + level).step_by(12);
    // Only a hosted `main` returns 0 at its closing brace, and many of these count on it.
    let flags = format!("{} -fhosted -fno-builtin", ["-O0", "-O2", "-Os"][level]);
    let compared = share.filter_map(|source| freestanding::compare(source, Target::LINUX[target], &flags));
    assert!(compared.count() > 80);
}
