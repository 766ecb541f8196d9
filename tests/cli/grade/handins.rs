//! However a submission is packed, its source is what is graded.

use rstest::rstest;
use testkit::Scratch;

use super::{assert_full_marks, causes, grade, score, tiny_course};

const SCRIPT: &str = "#!/bin/sh\necho 1 >input.out\n";
const MAKEFILE: &str = "student: main.o\n\tcc -o student main.o\n";

fn source(answer: u8) -> String {
    format!("#include <stdio.h>\nint main(void) {{ fputs(\"{answer}\", fopen(\"input.out\", \"w\")); }}\n")
}

fn course() -> Scratch {
    let scratch = Scratch::new();
    tiny_course(&scratch, "");
    scratch
}

#[rstest]
fn an_old_build_does_not_stand_in_for_the_source(#[values("Makefile", "notes.txt")] beside: &str) {
    let scratch = course();
    scratch.write("handin/main.c", source(1)).write(&format!("handin/{beside}"), MAKEFILE);
    scratch.run("sh -c 'cd handin && cc -c main.c && cc -o student main.o'").ok();
    scratch.write("handin/main.c", source(2)).run("touch -d 2001-01-01 handin/main.c").ok();
    assert_eq!(causes(&grade(&scratch, "--course course.toml handin")), ["data"]);
    assert_full_marks(&grade(&scratch, "--course course.toml --build '' handin"));
}

#[rstest]
fn a_foreign_binary_is_built_anew(#[values("main.c", "src/main.c")] file: &str) {
    let scratch = course();
    scratch.write(&format!("handin/{file}"), source(1)).write("handin/student", b"\xcf\xfa\xed\xfe");
    assert_full_marks(&grade(&scratch, "--course course.toml handin"));
}

#[rstest]
#[case("a3/student", SCRIPT.to_owned())]
#[case("x/y/student", SCRIPT.to_owned())]
#[case("student", SCRIPT.replace('\n', "\r\n"))]
fn code_is_found_beside_other_files(#[case] file: &str, #[case] script: String) {
    let scratch = course();
    scratch.write(&format!("handin/{file}"), script).write("handin/README", "").write("handin/tests/test_all.py", "");
    assert_full_marks(&grade(&scratch, "--course course.toml handin"));
}

#[test]
fn a_lone_zip_is_opened() {
    let scratch = course();
    scratch.run("backpatch grade gradescope --course course.toml --binary /bin/true -o inner.zip").ok();
    scratch.write("handin/README", "").run("mv inner.zip handin").ok();
    // The file that the command needs is inside that zip.
    let graded =
        grade(&scratch, "--course course.toml --command 'test -f run_autograder && echo 1 >input.out #' handin");
    assert_full_marks(&graded);
}

#[test]
fn having_nothing_to_build_is_said_once() {
    let scratch = Scratch::new();
    let graded = grade(scratch.write("handin/report.pdf", ""), "--course cs241 handin");
    assert_eq!((score(&graded), causes(&graded)), (0.0, vec!["nothing-to-build"]));
    assert!(graded["problems"][0]["detail"].as_str().unwrap().contains("report.pdf"));
}
