//! Real programs, built by gcc with us as its assembler.

use std::fs;

use rstest::rstest;
use testkit::workloads::{LUA, SQLITE, Workload, ZLIB};
use testkit::{Run, Scratch, Target, objects, peers};

#[rstest]
#[case(SQLITE, Target::Mips, "-O2")]
#[case(LUA, Target::Mips, "-O0 -g")]
#[case(LUA, Target::Mipsel, "-Os -fno-pic")]
#[case(ZLIB, Target::Mips, "-O0 -fno-pic")]
#[case(ZLIB, Target::Mipsel, "-O2 -g -fPIC")]
#[case(ZLIB, Target::Mips, "-O1 -march=mips1 -mfp32 -mno-explicit-relocs")]
#[case(ZLIB, Target::Mipsel, "-Os -g -march=mips2 -mxgot -fPIC -fno-delayed-branch")]
fn gcc_builds_the_same_objects_and_they_run(#[case] workload: Workload, #[case] target: Target, #[case] flags: &str) {
    assert_builds(workload, target, flags);
}

pub fn assert_builds(workload: Workload, target: Target, flags: &str) {
    let (compiled, scratch, gcc) = (workload.compile(target, flags), Scratch::new(), peers::gnu(target, "gcc"));
    scratch.link_tool("bin/as").command(&format!("{gcc} -B bin {flags} -c")).args(&compiled.assembly).finish().ok();
    let built: Vec<_> =
        compiled.objects.iter().map(|theirs| scratch.path(theirs.file_name().unwrap().to_str().unwrap())).collect();
    // Each assembler encodes the line table in its own way, so that is compared by its meaning.
    let is_compared = |name: &str| {
        ![".debug_line", ".debug_line_str"].contains(&name) && (name.starts_with(".debug") || name == ".pdr")
    };
    for (ours, theirs) in built.iter().zip(&compiled.objects) {
        let found = objects::differences_also_in(&fs::read(ours).unwrap(), &fs::read(theirs).unwrap(), &is_compared);
        assert!(found.is_empty(), "{}:\n{}", theirs.display(), found.join("\n"));
        if flags.contains("-g") {
            let [ours, theirs] = [ours, theirs].map(|object| {
                let table = scratch
                    .command(&format!("{} -W --debug-dump=decodedline", peers::gnu(target, "readelf")))
                    .arg(object)
                    .finish()
                    .ok();
                let rows = table.stdout.lines().filter(|row| row.contains(" 0x"));
                rows.map(|row| row.rsplit('/').next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "))
                    .collect::<Vec<_>>()
            });
            assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
            assert_eq!(ours.len(), theirs.len());
        }
    }
    scratch.command(&format!("{gcc} -static -o program")).args(&built).arg("-lm").finish().ok();
    assert_eq!(scratch.run(&format!("{} program", peers::qemu(target))).ok().stdout, workload.prints);
}
