//! The shipped programs and goldens, confirmed by other people's tools.

use std::fs;

use backpatch_harness::image::Image;
use backpatch_harness::run::{self, Options, Register, RegisterClass, Stop};
use backpatch_harness::suite::{Selection, Suite};
use rstest::rstest;
use testkit::Target::{I386, Mips, Mipsel, X86_64};
use testkit::{Run, Scratch, Target, freestanding, peers, repository};

/// GNU's tools give the goldens on our emulator. qemu-user then runs the same images, and must end with the same
/// exit code, output and registers.
#[test]
fn gnu_as_gnu_ld_and_qemu_confirm_the_goldens() {
    let scratch = Scratch::new();
    scratch.run("backpatch test --shipped -t gnu --strict-encodings --keep kept").ok();
    let suite =
        Suite::load(&repository().join("programs"), &repository().join("golden"), &Selection::default()).unwrap();
    let mut confirmed = 0;
    for (program, recipe) in
        suite.tests().filter(|(_, recipe)| recipe.needs_golden() && recipe.start.registers.is_empty())
    {
        let (name, target, start) = (&program.name, recipe.target, &recipe.start);
        let path = format!("kept/gnu/{name}.{target}/image.elf");
        // NASM's syntax has no image here, and qemu-user has no step budget and no real mode.
        let is_for_qemu = start.max_steps.is_none() && target != testkit::Target::I8086;
        let Some(image) = fs::read(scratch.path(&path)).ok().filter(|_| is_for_qemu) else { continue };
        let arguments = start.arguments.iter().map(|argument| argument.clone().into_bytes()).collect();
        let ours = run::execute(
            &Image::from_elf(&image).unwrap(),
            &Options { stdin: start.stdin.clone(), arguments, ..Options::default() },
        )
        .unwrap();
        let mut qemu = scratch
            .write("stdin", &start.stdin)
            .command(&format!("{} -singlestep -d cpu,nochain -D log {path}", peers::qemu(target)));
        let theirs = qemu.args(&start.arguments).stdin(fs::File::open(scratch.path("stdin")).unwrap()).finish();
        let code = if let Stop::Exited(code) = ours.stop { Some(code.into()) } else { None };
        assert_eq!(
            (code, String::from_utf8_lossy(&ours.stdout)),
            (theirs.code, theirs.stdout.into()),
            "{name}:{target}"
        );
        let log = String::from_utf8(scratch.read("log")).unwrap();
        let is_comparable = |&(register, value): &(Register, u128)| {
            // The processor's `syscall` overwrites these two, and qemu-user's does not.
            let is_clobbered = target == X86_64 && matches!(register.name(), "rcx" | "r11");
            let is_in_stack = (value as u64).abs_diff(ours.initial_stack) < 1 << 20;
            register.class() == RegisterClass::General && !is_clobbered && !is_in_stack
        };
        for (register, value) in ours.registers.iter().filter(|register| is_comparable(register) && !recipe.has_c()) {
            let logged = last_value(&log, register).unwrap_or_else(|| panic!("no {register} in the log of {name}"));
            // qemu starts an i386 process with the stack's address in some registers, where Linux puts 0.
            assert!(
                logged == value || value == 0 && first_value(&log, register) == Some(logged),
                "{name}:{target}: {register} is {value:#x}, not {logged:#x}"
            );
        }
        confirmed += 1;
    }
    assert!(confirmed > 100, "{confirmed}");
}

/// The values of `register` in qemu's dumps of the processor, one before each instruction.
fn logged_values(log: &str, register: Register) -> impl DoubleEndedIterator<Item = u128> {
    let label = match (register.target(), register.name()) {
        (Mips | Mipsel, "zero") => " r0 ".to_owned(),
        (Mips | Mipsel, "fp") => " s8 ".to_owned(),
        (Mips | Mipsel, name) => format!(" {name} "),
        (_, name) => format!("{:3}=", name.to_uppercase()),
    };
    log.lines().filter_map(move |line| u128::from_str_radix(line.split_once(&label)?.1.split(' ').next()?, 16).ok())
}

fn first_value(log: &str, register: Register) -> Option<u128> {
    logged_values(log, register).next()
}

fn last_value(log: &str, register: Register) -> Option<u128> {
    logged_values(log, register).next_back()
}

#[rstest]
fn each_preset_does_as_the_headers_say(#[values("backpatch", "gold", "llvm-19", "mold", "nasm", "yasm")] preset: &str) {
    let finished = Scratch::new().run(&format!("backpatch test --shipped --verbose -t {preset}")).ok();
    assert!(!finished.stdout.contains("no compiler"), "{}", finished.stdout);
}

#[test]
fn a_tool_for_one_target_leaves_the_others_unsupported() {
    let scratch = Scratch::new();
    for (tool, code) in [("--as mips-linux-gnu-as", 2), ("--ld mips-linux-gnu-ld", 1)] {
        scratch.run(&format!("backpatch test --shipped symbols/weak {tool}")).ok().says("1 pass, 3 unsupported");
        scratch.run(&format!("backpatch test --shipped symbols/weak {tool} --target i386")).exits(code);
    }
}

#[rstest]
fn c_behaves_as_through_gnu_tools_and_qemu(
    #[values(Mips, Mipsel, I386, X86_64)] target: Target,
    #[values("-O0", "-O2", "-Os")] level: &str,
) {
    let (code, output) =
        freestanding::compare(&repository().join("testkit/workloads/freestanding.c"), target, level).unwrap();
    assert!(code == 42 && output.ends_with(" 1414213\n"), "{code} {output}");
}

#[test]
fn a_hunt_finds_that_lld_truncates_a_jump_and_the_reproducer_shows_it() {
    let scratch = Scratch::new();
    let hunt = "backpatch hunt --target mips --as mips-linux-gnu-as --ld ld.lld-19 --count 100 --json";
    let results = backpatch_harness::report::Results::from_json(&scratch.run(hunt).exits(1).stdout).unwrap();
    let finding = results.failures().find(|entry| entry.program == "jal-accepted-out-of-reach").unwrap();
    let folder = finding.file.as_deref().unwrap().rsplit_once('/').unwrap().0;
    let dump = scratch.run(&format!("sh {folder}/reproduce.sh")).ok().stdout;
    assert!(dump.lines().any(|line| line.contains("\tjal\t") && !line.contains("<sym0>")), "{dump}");
    scratch.run(&format!("backpatch test --programs {folder} -t lld-19")).exits(1);
    scratch.run(&format!("backpatch test --programs {folder}")).ok();
}
