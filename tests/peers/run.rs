//! `backpatch run` beside qemu-user, on programs that GNU's tools built.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rayon::prelude::*;
use rstest::rstest;
use testkit::Target::{self, I386, Mips, Mipsel, X86_64};
use testkit::peers::{gnu, qemu, sysroot};
use testkit::workloads::ZLIB;
use testkit::{Scratch, repository};

/// The exit code as a shell gives it, and standard output.
fn behaviour(scratch: &Scratch, mut command: Command) -> (i32, String) {
    let output = command.stdin(File::open(scratch.write("input", "one\ntwo").path("input")).unwrap()).output().unwrap();
    let code = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
    (code, String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs `program` both ways, and gives what both did.
fn agreed(scratch: &Scratch, target: Target, program: &str) -> (i32, String) {
    let root = sysroot(target);
    let theirs = format!("prlimit --core=0 {} -L {root} -E LD_LIBRARY_PATH=/lib {program} 'a b' c", qemu(target));
    let theirs = behaviour(scratch, scratch.command(&theirs));
    let ours = format!("backpatch run --sysroot {root} --dir . {program} -- 'a b' c");
    assert_eq!(behaviour(scratch, scratch.command(&ours)), theirs, "{}", scratch.run(&ours).stderr);
    theirs
}

#[rstest]
#[case::process("process", 3, "[a b][c] 8 4096 0.141120")]
#[case::files("files", 0, "Directory not empty")]
#[case::threads("threads", 0, "80000 80000 1")]
#[case::signals("signals", 134, "9\nfault 2\nraised -6\ncaught\ncaught\ncaught\ncaught")]
fn glibc_programs_behave_as_under_qemu(
    #[case] name: &str,
    #[case] code: i32,
    #[case] prints: &str,
    #[values(Mips, Mipsel, I386, X86_64)] target: Target,
    #[values("-static", "-pie")] linking: &str,
) {
    let (scratch, source) = (Scratch::new(), repository().join(format!("tests/peers/guests/{name}.c")));
    scratch.run(&format!("{} -O1 -w -fPIE {linking} '{}' -lm -o program", gnu(target, "gcc"), source.display())).ok();
    let (found, output) = agreed(&scratch, target, "program");
    assert!(found == code && output.contains(prints), "{found}: {output}");
}

#[rstest]
fn zlib_prints_what_it_does_under_qemu(#[values(Mips, Mipsel, I386, X86_64)] target: Target) {
    let program = ZLIB.executable(target);
    assert_eq!(agreed(&Scratch::new(), target, &format!("'{}'", program.display())), (0, ZLIB.prints.to_owned()));
}

#[rstest]
fn exceptions_unwind_through_shared_libraries(#[values(Mips, X86_64)] target: Target) {
    let scratch = Scratch::new();
    scratch.write("a.cc", "extern \"C\" int puts(const char *);\nint main() { try { throw 5; } catch (int code) { puts(\"caught\"); return code; } }");
    scratch.run(&format!("{} a.cc -o program", gnu(target, "g++"))).ok();
    assert_eq!(agreed(&scratch, target, "program"), (5, "caught\n".to_owned()));
}

#[test]
fn time_and_randomness_come_from_the_seed() {
    let source = r#"
        #include <stdio.h>
        #include <sys/random.h>
        #include <time.h>
        int main(void) {
          unsigned asked, device;
          getrandom(&asked, 4, 0);
          fread(&device, 4, 1, fopen("/dev/urandom", "r"));
          printf("%u\n%u\n%ld\n%ld %p\n", asked, device, (long)time(0), (long)clock(), (void *)&asked);
        }"#;
    Target::LINUX.into_par_iter().for_each(|target| {
        let scratch = Scratch::new();
        scratch.write("a.c", source).run(&format!("{} -static a.c", gnu(target, "gcc"))).ok();
        let [first, again, other] =
            [1, 1, 2].map(|seed| scratch.run(&format!("backpatch run --seed {seed} a.out")).ok().stdout);
        assert_eq!(first, again);
        assert!(first.lines().zip(other.lines()).take(3).all(|(first, other)| first != other), "{first}{other}");
    });
}

#[test]
fn a_guest_stays_inside_the_folder_that_it_is_given() {
    let source = r#"
        #include <stdio.h>
        #include <sys/stat.h>
        int main(int count, char **paths) {
          for (int i = 1; i < count; i++)
            printf("%d%d%d%d ", !!fopen(paths[i], "r"), !!fopen(paths[i], "a"), !rename(paths[i], paths[i]), !stat(paths[i], &(struct stat){0}));
        }"#;
    let scratch = Scratch::new();
    scratch.write("a.c", source).write("given/inside", "").write("outside", "kept").write("root/library", "kept");
    scratch.run("gcc -static a.c").ok();
    std::os::unix::fs::symlink(scratch.path(""), scratch.path("given/absolute")).unwrap();
    std::os::unix::fs::symlink("..", scratch.path("given/relative")).unwrap();
    let outside = scratch.path("outside");
    let paths = format!(
        "inside /library ../outside /data/../outside absolute/outside relative/outside /../outside '{}'",
        outside.display()
    );
    let granted = scratch.run(&format!("backpatch run --dir given --sysroot root a.out -- {paths}")).ok();
    assert_eq!(granted.stdout, format!("1111 1001 {}", "0000 ".repeat(6)));
    let plain = scratch.run("backpatch run a.out -- outside").ok().says("could not open outside").says("--dir");
    assert_eq!(plain.stdout, "0000 ");
}

#[rstest]
fn a_fault_in_c_names_its_line(#[values(Mips, Mipsel, I386, X86_64)] target: Target) {
    let scratch = Scratch::new();
    scratch.write("a.c", "int deep(int n) { return deep(n + 1) + 1; }\nint main(int count, char **_) {\n  return count > 1 ? deep(0) : *(int *)8;\n}");
    scratch.run(&format!("{} -g -w a.c", gnu(target, "gcc"))).ok();
    let run = format!("backpatch run --sysroot {} a.out", sysroot(target));
    scratch.run(&run).exits(139).says("load from unmapped address 0x8").says("a.c:3").says("<main+");
    scratch.run(&format!("{run} -- deep")).exits(139).says("the stack has overflowed").says("a.c:1");
    scratch.run("backpatch run a.out").exits(2).says("--sysroot");
}
