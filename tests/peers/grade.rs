//! `backpatch grade` on GNU's tools as students, and on a student in each language.

use rstest::rstest;
use testkit::{Run, Scratch, Target, peers};

const COURSE: &str = "format = 1\nname = 'One word'\ntool = 'assembler'\ntarget = 'mips'\nsubmission.program = 'asm'\n\
        call.extension = 's'\noutput = [{ layout = '{text}', word = \"{hex}\\n\" }]\nmarks.generated = false\n\
        tests = [{ topic = 'own', inputs = 'one.s' }]\nlimits.seconds = 120\n";

fn grade(course: &str, script: &str) -> testkit::Finished {
    Scratch::new()
        .write("handin/run.sh", script)
        .run(&format!("backpatch grade --course {course} --command 'sh run.sh' handin"))
        .ok()
}

#[rstest]
fn gnu_gets_full_marks(
    #[values(Target::Mips, Target::I386, Target::X86_64)] target: Target,
    #[values("as", "ld")] tool: &str,
) {
    grade(&format!("elf-{tool}-{target}"), &format!("exec {} \"$@\"", peers::gnu(target, tool)))
        .says("handin: 100 of 100");
}

#[test]
fn another_choice_of_encodings_passes() {
    grade("elf-as-x86_64", "exec llvm-mc-19 -filetype=obj -mc-relax-all \"$@\"").says("handin: 100 of 100");
}

#[rstest]
#[case("elf-as-x86_64", "sed -i s/sarq/shrq/ $3; exec as \"$@\"", "`sar` is encoded wrongly")]
#[case("elf-as-x86_64", "sed -i 's/,8)/,4)/' $3; exec as \"$@\"", "an address with a scale")]
#[case("elf-as-x86_64", "sed -i s/r9d/ecx/ $3; exec as \"$@\"", "mishandled as a 32-bit operand")]
#[case("elf-as-mips", "sed -i /globl/d $3; exec mips-linux-gnu-as \"$@\"", "the symbol table is wrong")]
#[case("elf-ld-x86_64", "exec ld --allow-multiple-definition \"$@\"", "a duplicate symbol is accepted")]
#[case(
    "elf-ld-x86_64",
    r"ld $* && LC_ALL=C sed -i 's/\xe8\xf2/\xe8\xef/' $2",
    "a relocation is applied wrongly: R_X86_64_PLT32"
)]
fn a_spoilt_tool_is_caught(#[case] course: &str, #[case] script: &str, #[case] words: &str) {
    grade(course, script).says(words);
}

#[test]
fn a_linker_is_tried_at_a_second_address() {
    let scratch = Scratch::new();
    scratch.write(
        "course.toml",
        scratch.run("backpatch grade init elf-ld-i386").ok().stdout.replace("# address_arguments", "address_arguments"),
    );
    scratch
        .write("right/run.sh", "exec i686-linux-gnu-ld \"$@\"")
        .write("fixed/run.sh", "exec i686-linux-gnu-ld \"$@\" -Ttext=0x400000");
    scratch
        .run("backpatch grade --course course.toml --command 'sh run.sh' right fixed")
        .ok()
        .says("right: 100 of 100")
        .says("from the wrong base");
}

#[rstest]
#[case("asm.c", "#include <stdio.h>\nint main(void) { puts(\"1\"); }")]
#[case("asm.cpp", "#include <iostream>\nint main() { std::cout << 1; }")]
#[case("asm.py", "print(1)")]
#[case("Asm.java", "public class Asm { public static void main(String[] arguments) { System.out.println(1); } }")]
#[case("asm.rs", "fn main() { println!(\"1\"); }")]
#[case("src/main.rs", "fn main() { println!(\"1\"); }")]
fn each_language_builds_and_runs_contained(#[case] file: &str, #[case] source: &str) {
    let scratch = Scratch::new();
    scratch.write("course.toml", COURSE).write("one.s", ".word 1\n").write(&format!("handin/{file}"), source);
    if file.starts_with("src/") {
        scratch.write("handin/Cargo.toml", "[package]\nname = \"mine\"\nedition = \"2021\"\nversion = \"0.1.0\"\n");
    }
    scratch.run("backpatch grade --course course.toml handin").ok().says("handin: 100 of 100");
}

#[rstest]
#[case("java Asm.java", "System.out.println(1);", "handin: 100 of 100")]
#[case("java Asm", "System.out.println(1);", "handin: 100 of 100")]
#[case("java Asm", "oops", "the build failed")]
#[case("java Asm", "throw new IllegalStateException();", "the program crashes")]
fn a_command_gets_the_build_that_it_needs(#[case] command: &str, #[case] body: &str, #[case] words: &str) {
    let scratch = Scratch::new();
    let source = format!("public class Asm {{ public static void main(String[] arguments) {{ {body} }} }}");
    scratch.write("course.toml", COURSE).write("one.s", ".word 1\n").write("handin/Asm.java", source);
    scratch.run(&format!("backpatch grade --course course.toml --command '{command}' handin")).ok().says(words);
}

#[test]
fn the_gradescope_zip_grades_a_submission() {
    let scratch = Scratch::new();
    scratch.write("course.toml", COURSE).write("one.s", ".word 1\n").write("autograder/submission/asm.py", "print(1)");
    // A small stand-in keeps the test quick; the real binary takes its place below.
    scratch.run("backpatch grade gradescope --course course.toml --binary /bin/true").ok();
    scratch.run("unzip -q autograder.zip -d autograder/source").ok();
    std::fs::copy(testkit::backpatch_path(), scratch.path("autograder/source/bin/backpatch")).unwrap();
    scratch.write("autograder/results/results.json", "");
    scratch.command("sh autograder/source/run_autograder").env("AUTOGRADER", scratch.path("autograder")).finish().ok();
    let results: serde_json::Value = serde_json::from_slice(&scratch.read("autograder/results/results.json")).unwrap();
    assert_eq!((&results["score"], &results["tests"][0]["status"]), (&100.0.into(), &"passed".into()));

    scratch.run("sh -c 'cd autograder && zip -qr ../handin.zip submission'").ok();
    scratch.run("backpatch grade --course course.toml handin.zip").ok().says("handin: 100 of 100");
}
