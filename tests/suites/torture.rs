//! gcc's self-checking programs, built with our assembler and linker together.

use std::io::{self, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use rstest::rstest;
use testkit::Scratch;
use testkit::Target::{self, I386, Mips, Mipsel, X86_64};
use testkit::peers::{gcc_torture, gnu, qemu};

/// GNU's tools get a program only if it fails with ours.
#[rstest]
fn programs_pass_wherever_they_pass_with_gnu_tools(#[values(Mips, Mipsel, I386, X86_64)] target: Target) {
    let mut sources: Vec<_> = gcc_torture().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    let tools = Scratch::new();
    tools.link_tool("as").link_tool("ld");
    let passes = |source: &PathBuf, flags: &str| {
        let scratch = Scratch::new();
        let build =
            format!("{} {flags} -O2 -w -static -fno-use-linker-plugin '{}' -lm", gnu(target, "gcc"), source.display());
        let run = format!("prlimit --core=0 timeout 120 {} a.out", qemu(target));
        [build, run].iter().all(|line| scratch.run(line).code == Some(0))
    };
    let ours = format!("-B '{}'", tools.path("").display());
    tools.run(&format!("{} {ours} -Wl,--version", gnu(target, "gcc"))).says("backpatch");
    let failing: Vec<_> = sources.par_iter().filter(|source| !passes(source, &ours)).collect();
    let ours_alone: Vec<_> = failing.par_iter().filter(|source| passes(source, "")).collect();
    let (all, passing) = (sources.len(), sources.len() - failing.len());
    writeln!(io::stdout(), "{target}: {passing} of {all} pass; GNU's tools pass {} of the rest", ours_alone.len())
        .unwrap();
    assert!(ours_alone.is_empty() && passing > all * 9 / 10, "{ours_alone:#?}");
}
