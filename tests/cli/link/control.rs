//! Loader control statements, from each place that they can stand.

use rstest::rstest;
use testkit::Scratch;
use testkit::Target::X86_64;

use super::{EXIT, calling, function, objects, refused, returning, runs};

const STATEMENTS: [&str; 4] =
    ["INCLUDE READ(UTLIB), WRITE(UTLIB)", "DELETE RDREC, WRREC", "CHANGE RDREC, READ", "CHANGE WRREC, WRITE"];

/// COPY exits with 2 when it uses its own routines, and with 42 when it uses the library's.
fn copy_program() -> Scratch {
    let copy = function("_start", &format!("call RDREC; call WRREC; {EXIT}"))
        + &returning("RDREC", 1)
        + &function("WRREC", "inc %eax");
    let embedded: String = STATEMENTS.iter().map(|statement| format!(".loader \"{statement}\"\n")).collect();
    let sources = [
        ("copy", &*copy),
        ("in", &returning("READ", 40)),
        ("WRITE", &function("WRITE", "add $2, %eax")),
        ("embedded", &embedded),
    ];
    let scratch = objects(X86_64, &sources);
    scratch.run("backpatch ar rcs libUTLIB.a in.o WRITE.o").ok();
    let saved_by_windows = format!("\u{feff}# swap\r\n{}", STATEMENTS.join("\r\n"));
    scratch.write("control", saved_by_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch
}

#[rstest]
#[case("copy.o", 2)]
#[case("copy.o --control control", 42)]
#[case("control copy.o", 42)]
#[case(&format!("copy.o '{}'", STATEMENTS.join("' '")), 42)]
#[case("copy.o embedded.o", 42)]
#[case("copy.o 'LIBRARY UTLIB' 'DELETE RDREC' 'CHANGE RDREC,READ'", 41)]
fn library_routines_replace_the_programs_own(#[case] arguments: &str, #[case] code: i32) {
    assert_eq!(runs(&copy_program(), arguments, code).stderr, "");
}

#[test]
fn mistakes_are_named() {
    let scratch = copy_program();
    refused(&scratch, "copy.o 'INCLUDE WRIT(UTLIB)'").says("did you mean `WRITE`?");
    refused(&scratch, "copy.o 'LIBRARY NONE'").says("cannot find the library NONE");
    refused(&scratch, "copy.o 'DELETE RDREC'").says("which a DELETE statement removes");
    refused(&scratch, "copy.o 'CHANGE RDREC,a' 'CHANGE RDREC,b'").says("already changed");
    runs(&scratch, "copy.o 'DELETE RDRECC'", 2).says("did you mean `RDREC`?");
}

#[test]
fn library_comes_first_even_when_a_member_names_it() {
    let helper = function("helper", "call f") + ".loader \"LIBRARY mine.a\"";
    let scratch = objects(
        X86_64,
        &[("a", &calling("helper")), ("helper", &helper), ("usual", &returning("f", 1)), ("mine", &returning("f", 42))],
    );
    scratch.run("backpatch ar rcs usual.a helper.o usual.o").ok();
    scratch.run("backpatch ar rcs mine.a mine.o").ok();
    runs(&scratch, "a.o usual.a", 42);
}

#[test]
fn nocall_leaves_a_name_unresolved() {
    let scratch = objects(
        X86_64,
        &[
            ("a", &function("_start", &format!("mov $plot+42, %eax; {EXIT}"))),
            ("plot", &function("plot", "call absent")),
        ],
    );
    scratch.run("backpatch ar rcs lib.a plot.o").ok();
    refused(&scratch, "a.o lib.a").says("`absent`");
    runs(&scratch, "a.o lib.a 'NOCALL plot'", 42);
}
