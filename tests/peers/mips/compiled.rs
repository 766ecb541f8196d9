//! Real programs, built by gcc with us as its assembler.

use rstest::rstest;
use testkit::workloads::{LUA, SQLITE, Workload, ZLIB};
use testkit::{Scratch, Target, objects, peers};

use super::build::assert_builds;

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

#[rstest]
fn exceptions_templates_atomics_and_thread_local_data_agree(
    #[values("-O0 -fPIC -ffunction-sections", "-O2 -g -fno-pic")] flags: &str,
    #[values(Target::Mips, Target::Mipsel)] target: Target,
) {
    let source = "
        static __thread int table[100];
        struct Base { virtual ~Base() {} virtual int step(int) = 0; };
        template <int N> struct Counter : Base {
            int count;
            int step(int by) { if (by < 0) throw by; return __sync_fetch_and_add(&count, table[by + N]); }
        };
        int use(Base &);
        int run(int by) {
            Counter<1> one; Counter<40> other;
            try { table[by] = use(one) + use(other); } catch (int) { return -1; }
            return __sync_val_compare_and_swap(&one.count, 1, by);
        }";
    let (scratch, compiler) = (Scratch::new(), peers::gnu(target, "g++"));
    scratch.write("a.cc", source).link_tool("bin/as");
    scratch.run(&format!("{compiler} {flags} -c a.cc -o theirs.o")).ok();
    scratch.run(&format!("{compiler} {flags} -B bin -c a.cc -o ours.o")).ok();
    objects::assert_same(flags, &scratch.read("ours.o"), &scratch.read("theirs.o"));
}
