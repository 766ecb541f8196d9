//! Builds a real program with gcc, and with us as its assembler.

use std::fs;

use testkit::workloads::Workload;
use testkit::{Run, Scratch, Target, objects, peers};

/// Asserts that the objects are those of GNU as, and that the program runs.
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
