//! The MARS and SPIM dialects.

use rstest::rstest;
use testkit::{Finished, Scratch};

fn assemble(syntax: &str, section: &str, source: &str) -> Finished {
    Scratch::new()
        .write("a.asm", source)
        .run(&format!("backpatch as --syntax {syntax} --format hex --section {section} a.asm -o -"))
}

fn words(finished: Finished) -> String {
    finished.ok().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn expansions_are_those_of_mars() {
    let rows: Vec<_> =
        include_str!("teaching/mars-words.txt").lines().filter_map(|row| row.split_once(" = ")).collect();
    assert!(rows.len() > 150);
    for (line, expected) in rows {
        let source = format!(".data\n.space 0x8004\nfar: .word 0\n.text\nstart: {line}\n");
        assert_eq!(words(assemble("mars", ".text", &source)), expected, "{line}");
    }
}

#[rstest]
#[case::a_word_takes_its_label_along("mars", ".asciiz \"a\"\nw:\n.word w", "00000061 10010004")]
#[case::no_alignment("mars", ".byte 1\n.align 0\n.half 2\n.byte 3", "03000201")]
#[case::lists("mars", ".word 1 2,\n3\n.half 7:2", "00000001 00000002 00000003 00070007")]
#[case::octal("mars", ".word 010", "00000008")]
#[case::decimal("spim", ".word 010", "0000000a")]
#[case::reals("mars", ".float -1.5\n.double 2", "bfc00000 00000000 00000000 40000000")]
#[case::constants("spim", "N = 5; .word N+1, M; M = 7", "00000006 00000007")]
#[case::mars_escapes("mars", r##".ascii "\\#\q\0""##, "0071235c")]
#[case::spim_escapes("spim", r#".ascii "\101\X42\q""#, "715c4241")]
fn data_is_laid_out_as_in_the_simulator(#[case] syntax: &str, #[case] data: &str, #[case] expected: &str) {
    assert_eq!(words(assemble(syntax, ".data", &format!(".data\n{data}\n.text\nmain: nop"))), expected);
}

#[test]
fn macros_are_chosen_by_their_arguments_and_have_labels_of_their_own() {
    let with_macros = ".eqv COUNTER $t0\n.macro spin\nagain: bnez COUNTER, again\n.end_macro\n\
                       .macro spin(%n)\nli COUNTER, %n\nspin\n.end_macro\nspin(3)\nspin 4";
    let without = "li $t0, 3\na: bnez $t0, a\nli $t0, 4\nb: bnez $t0, b";
    assert_eq!(words(assemble("mars", ".text", with_macros)), words(assemble("mars", ".text", without)));
}

#[test]
fn labels_belong_to_their_file_unless_they_are_global() {
    let scratch = Scratch::new();
    scratch
        .write("a.asm", "loop: j loop\nj shared")
        .write("b.asm", ".globl shared\nloop: j loop\nshared: nop\nprivate: nop");
    let finished = scratch.run("backpatch as --syntax mars --format hex a.asm b.asm -o -");
    assert_eq!(words(finished), "08100000 08100003 08100002 00000000 00000000");
    scratch
        .write("a.asm", "j private")
        .run("backpatch as --syntax mars a.asm b.asm")
        .exits(1)
        .says("`private` is not defined");
}

#[rstest]
#[case("mars", "N = 5", "write `.eqv N value`")]
#[case("mars", "nop; nop", "--syntax spim")]
#[case("mars", "addi $a0, 2", "two operands")]
#[case("mars", "li.s $f0, 1.5", "MARS has no instruction `li.s`")]
#[case("mars", "lw $a0, main-4", "label+-4")]
#[case("mars", "li $a0, 2*3", "no arithmetic")]
#[case("mars", "add $t0, $t1, $t10", "`$t10` is not a register")]
#[case("mars", "add t0, t1, t2", "did you mean `$t0`?")]
#[case("mars", "sycall", "did you mean `syscall`?")]
#[case("mars", "sll $t0, $t0, 32", "32 is outside the range 0 to 31")]
#[case("mars", "lw $t0, $t1", "`lw $reg, number($reg)`")]
#[case("mars", "j mian", "did you mean `main`?")]
#[case("mars", ".word 1", "put `.data` before it")]
#[case("mars", ".data\nadd $t0, $t0, $t0", "put `.text` before it")]
#[case("mars", ".data\nvalue .word 1", "a label ends with `:`")]
#[case("mars", ".data\n.space 2000000000", "limit of 256 MiB")]
#[case("mars", ".macro m\nm\n.end_macro\nm", "limit of 200 levels")]
#[case("mars", ".eqv A B\n.eqv B A\nj A", "itself")]
#[case("spim", ".eqv N 5", "--syntax mars")]
#[case("spim", "subi $t0, $t0, 1", "SPIM has no instruction `subi`")]
#[case("spim", "addi $a0, $0, 0xffff", "65535 is outside the range")]
#[case("spim", "andi $a0, $a0, -1", "-1 is outside the range")]
#[case("spim", "NOP", "capitals")]
#[case("spim", ".data\n.word 1\n2", "without a directive")]
fn what_the_simulator_refuses_is_refused_with_a_tip(#[case] syntax: &str, #[case] source: &str, #[case] tip: &str) {
    assemble(syntax, ".text", &format!("main:\n{source}")).exits(1).says(tip);
}
