//! gcc's MIPS output for each real program, at each level, position-independent and not.

use rstest::rstest;
use testkit::Target;
use testkit::workloads::{LUA, SQLITE, Workload, ZLIB};

#[path = "../peers/mips/build.rs"]
mod build;

#[rstest]
fn objects_agree_and_programs_run(
    #[values(SQLITE, LUA, ZLIB)] workload: Workload,
    #[values(
        (Target::Mips, "-O0 -g"),
        (Target::Mipsel, "-O0 -fno-pic"),
        (Target::Mipsel, "-O2 -g -fPIC"),
        (Target::Mips, "-Os -fno-pic"),
    )]
    build: (Target, &str),
) {
    build::assert_builds(workload, build.0, build.1);
}
