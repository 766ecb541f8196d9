//! Right links raise no alarm, and leave nothing unverified.

use rstest::rstest;
use testkit::Scratch;
use testkit::Target::{self, I386, Mips, Mipsel, X86_64};
use testkit::links::Linker;
use testkit::peers::gnu;

use super::{linkers, program};

fn can_link(linker: Linker, target: Target, mode: &str) -> bool {
    match mode {
        "-static-pie" => !matches!(target, Mips | Mipsel) && !matches!(linker, Linker::Gold | Linker::Ours),
        "-pie" | "-no-pie" | "-shared" => linker != Linker::Ours,
        _ => !mode.contains("--icf") || !matches!(linker, Linker::Bfd | Linker::Ours),
    }
}

#[rstest]
fn a_c_program_in_every_mode(
    #[values(Mips, Mipsel, I386, X86_64)] target: Target,
    #[values("-static", "-pie", "-no-pie", "-shared", "-static-pie -Wl,--gc-sections", "-r")] mode: &str,
) {
    let (scratch, gcc) = (Scratch::new(), gnu(target, "gcc"));
    // mold 1.10 garbles the debug strings of a partial link.
    let debug = if mode == "-r" { "" } else { "-g" };
    scratch.run(&format!("{gcc} -O2 {debug} -fPIC -c {} -o a.o", program("features.c"))).ok();
    let kind = mode.split(' ').next().unwrap();
    let chosen = linkers(target)
        .filter(|&linker| can_link(linker, target, kind) && (linker == Linker::Lld14) == (target == Mipsel));
    for linker in chosen {
        let link = format!("{gcc} -B{} {mode} a.o", linker.install(&scratch, target));
        scratch.run(&format!("backpatch verify -- {link}")).ok().says(" 0 unverified");
        if mode != "-r" {
            scratch.run(&format!("{} a.out", gnu(target, "strip"))).ok();
            scratch.run(&format!("backpatch verify --image a.out -- {link}")).ok();
        }
    }
}

#[rstest]
#[case(X86_64, "-pie")]
#[case(Mips, "-no-pie")]
#[case(I386, "-static -Wl,--gc-sections,--icf=all")]
fn a_cpp_program_that_throws(#[case] target: Target, #[case] mode: &str) {
    let (scratch, compiler) = (Scratch::new(), gnu(target, "g++"));
    scratch.run(&format!("{compiler} -O1 -g -ffunction-sections -c {} -o a.o", program("throws.cc"))).ok();
    for linker in linkers(target).filter(|&linker| can_link(linker, target, mode)) {
        scratch.run(&format!("backpatch verify -- {compiler} -B{} {mode} a.o", linker.install(&scratch, target))).ok();
    }
}

#[rstest]
fn a_script_with_wrap_defsym_a_thin_archive_and_a_response_file(
    #[values(Mips, X86_64)] target: Target,
    #[values(Linker::Bfd, Linker::Lld19, Linker::Ours)] linker: Linker,
) {
    let (scratch, gcc) = (Scratch::new(), gnu(target, "gcc"));
    let flags = if target == Mips { "-O1 -fno-pic -mno-abicalls" } else { "-O1 -fno-pic" };
    scratch.write("work.c", "int work(void) { return 7; }");
    scratch.run(&format!("{gcc} {flags} -c work.c {}", program("firmware.c"))).ok();
    scratch.run("ar rcsT libwork.a work.o").ok();
    scratch.write(
        "flags",
        format!(
            "-T {} -e reset\r\n--wrap work firmware.o --start-group -L. -lwork --end-group",
            program("firmware.ld")
        ),
    );
    let link = linker.command(&scratch, target);
    scratch.run(&format!("backpatch verify -- {link} @flags --defsym given=reset+4")).ok();
    scratch
        .run(&format!("backpatch verify --image a.out -- {link} @flags --defsym given=reset+8"))
        .exits(1)
        .says("given");
}

#[test]
fn clang_and_a_compilation_pass_through() {
    let scratch = Scratch::new();
    scratch
        .run(&format!("backpatch verify -- gcc -c {} -o a.o", program("features.c")))
        .ok()
        .says("nothing was checked");
    scratch.run("backpatch verify -- clang-19 a.o").ok().says("the link is right");
    scratch.run("backpatch verify -- gcc a.o missing.o").exits(2);
}
