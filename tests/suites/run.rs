//! Large programs and gcc's self-checking ones, under `backpatch run` and under qemu-user.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;

use rayon::prelude::*;
use rstest::rstest;
use testkit::Scratch;
use testkit::Target::{self, I386, Mips, Mipsel, X86_64};
use testkit::peers::{gcc_torture, gnu, qemu};
use testkit::workloads::{LUA, SQLITE, Workload};

#[rstest]
fn real_programs_print_what_they_do_under_qemu(
    #[values(SQLITE, LUA)] workload: Workload,
    #[values(Mips, Mipsel, I386, X86_64)] target: Target,
) {
    let program = workload.executable(target);
    for runner in ["backpatch run", &qemu(target)] {
        assert_eq!(Scratch::new().run(&format!("{runner} '{}'", program.display())).ok().stdout, workload.prints);
    }
}

/// Each target takes every twelfth program, from a start of its own.
#[rstest]
fn torture_programs_behave_as_under_qemu(#[values(Mips, Mipsel, I386, X86_64)] target: Target) {
    let folders = [gcc_torture(), gcc_torture().join("ieee")];
    let mut sources: Vec<_> =
        folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    let sample: Vec<_> = sources.iter().skip(target as usize).step_by(12).collect();
    let compare = |source: &&std::path::PathBuf| {
        let scratch = Scratch::new();
        let built = scratch.run(&format!("{} -O1 -w -static '{}' -lm", gnu(target, "gcc"), source.display()));
        let behaviour = |line: &str| {
            let output = scratch.command(line).output().unwrap();
            (output.status.code().or(output.status.signal().map(|signal| 128 + signal)), output.stdout)
        };
        let theirs = format!("prlimit --core=0 timeout 60 {} a.out", qemu(target));
        (built.code == Some(0)).then(|| {
            (behaviour("backpatch run --dir . a.out") != behaviour(&theirs)).then(|| source.display().to_string())
        })
    };
    let results: Vec<_> = sample.par_iter().filter_map(compare).collect();
    let different: Vec<_> = results.iter().flatten().collect();
    let counts = (results.len() - different.len(), results.len(), sample.len() - results.len());
    writeln!(
        io::stdout(),
        "{target}: {} of {} programs agree; gcc does not build {} others",
        counts.0,
        counts.1,
        counts.2
    )
    .unwrap();
    assert!(different.is_empty() && results.len() > sample.len() * 9 / 10, "{different:#?}");
}
