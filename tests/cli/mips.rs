//! MIPS in GNU syntax: messages, refusals and flat output. The bytes are checked in tests/peers.

use rstest::rstest;
use testkit::{Finished, Scratch};

fn assemble(source: &str, flags: &str) -> (Scratch, Finished) {
    let scratch = Scratch::new();
    let finished = scratch.write("a.s", source).run(&format!("backpatch as --target mips {flags} a.s -o out"));
    (scratch, finished)
}

#[rstest]
#[case("addi $t0, $t1, 70000", "a.s:1:16", "70000 is outside the range -32768 to 32767")]
#[case("sll $t0, $t1, 32", "a.s:1:15", "32 is outside the range 0 to 31")]
#[case("lui $t0, 0x12345", "a.s:1:10", "0 to 65535")]
#[case("li $t0, 0x123456789", "a.s:1:9", "-2147483648 to 4294967295")]
#[case("adiu $t0, $t1, 1", "a.s:1:1", "did you mean `addiu`?")]
#[case("addu $t0, $t1, $t10", "a.s:1:16", "unknown register `$t10`")]
#[case("lw $t0, 4($spp)", "a.s:1:11", "did you mean `$sp`?")]
#[case("lw $t0, ($t10)", "a.s:1:10", "unknown register `$t10`")]
#[case("jr $32", "a.s:1:4", "unknown register `$32`")]
#[case("move $t0, t1", "a.s:1:11", "did you mean `$t1`?")]
#[case("li $t0, 4 + $t1", "a.s:1:13", "a register cannot be part of an expression")]
#[case("add.s $f0, $f2, $t0", "a.s:1:17", "expected a floating-point register")]
#[case("mult $t0", "a.s:1:6", "needs another operand")]
#[case("mflo $t0, $t1", "a.s:1:11", "takes no more operands")]
#[case("move $t0 $t1", "a.s:1:10", "expected `,`")]
#[case("lui $t0, %hii(x)", "a.s:1:11", "did you mean `%hi`?")]
#[case("seb $t0, $t1", "a.s:1:1", "`seb` needs mips32r2, but the ISA here is mips1")]
#[case("c.eq.s $fcc1, $f0, $f2", "a.s:1:1", "this form of `c.eq.s` needs mips32")]
#[case(".set mips32\nrfe", "a.s:2:1", "exists only up to mips2")]
#[case(".set softfloat\nadd.s $f0, $f2", "a.s:2:1", "needs an FPU")]
#[case("daddu $2, $3, $4", "a.s:1:1", "64-bit MIPS")]
#[case("balc x", "a.s:1:1", "Release 6")]
#[case(".set mips16", "a.s:1:6", "MIPS16")]
#[case(".set micromips", "a.s:1:6", "microMIPS")]
#[case(".set mips64r2", "a.s:1:6", "64-bit MIPS")]
#[case(".module arch=mips32r6", "a.s:1:9", "Release 6")]
#[case(".set noat\nsw $t0, far", "a.s:2:1", "needs `$at`")]
#[case(".set noat\nla $t0, far($t0)", "a.s:2:1", "needs `$at`")]
#[case("li $t0, later\nlater = 0x8000", "a.s:1:9", "--relax optimistic")]
#[case("ori $t0, later\nlater = 0x10000", "a.s:1:10", "65536 is outside the range")]
#[case("beqz $t0, far\n.space 0x20000\nfar:", "a.s:1:1", "bytes away")]
#[case("j 0x400002", "a.s:1:1", "not aligned")]
#[case("jalr $t0, $t0", "a.s:1:6", "return address")]
#[case(".half outer", "a.s:1:7", "`outer` is not defined")]
#[case("nop\n.module fp=xx", "a.s:2:9", "must come before")]
#[case(".abicalls\nlw $t0, x+0x8000", "a.s:2:1", "-32768 to 32767")]
#[case(".macro put r\nsw \\r, 0($sp)\n.endm\nput $f0", "a.s:2:4", "in this expansion of `put`")]
fn an_error_has_its_place_and_cause(#[case] source: &str, #[case] place: &str, #[case] cause: &str) {
    assemble(source, "").1.exits(1).says(place).says(cause);
}

#[rstest]
#[case("move $at, $t0", "write `.set noat`")]
#[case(".set noreorder\nb .\nli $t0, 0x12345", "only the first is in the delay slot")]
#[case(".set noreorder\nb .\nlw $t0, later\n.data\nlater:", "only the first is in the delay slot")]
#[case(".set noreoder", "did you mean `noreorder`?")]
#[case("add.d $f1, $f2, $f4", "should be even")]
#[case("li $a0, text\n.data\ntext:", "use `la`")]
#[case("div $t0, $t1, 0", "divides by zero")]
fn a_doubtful_statement_is_assembled_with_a_warning(#[case] source: &str, #[case] advice: &str) {
    assemble(source, "").1.ok().says("warning").says(advice);
}

#[rstest]
#[case("-mips64", "64-bit MIPS")]
#[case("-mabi=n32", "64-bit MIPS")]
#[case("-march mips32r6", "Release 6")]
#[case("-mips16", "MIPS16")]
#[case("-mmicromips", "microMIPS")]
#[case("-mdsp", "`dsp` extension")]
#[case("-mfix-24k", "errata")]
#[case("-mips2 -march=24kc", "conflicts")]
#[case("-KPIC -G8", "`-G` cannot be used")]
#[case("-mfp64", "needs mips32r2")]
#[case("--relax-brunch", "did you mean `--relax-branch`?")]
fn a_flag_that_cannot_be_honoured_is_refused(#[case] flags: &str, #[case] cause: &str) {
    let (scratch, finished) = assemble("nop", flags);
    assert_ne!(finished.says(cause).code, Some(0));
    assert!(!scratch.path("out").exists());
}

/// The words are those of the MIPS32 manual's encodings.
#[rstest]
#[case("addu $v0, $a0, $a1\njr $ra", "", "03e00008 00851021")]
#[case("addu $v0, $a0, $a1\njr $ra", "-O1", "00851021 03e00008 00000000")]
#[case("lw $t0, 0($a0)\nmove $v0, $t0", "", "8c880000 00000000 01001025")]
#[case("lw $t0, 0($a0)\nmove $v0, $t0", "-mips2", "8c880000 01001025")]
#[case("count = $t0\nADDIU count, count, -1", "", "2508ffff")]
#[case("la $a0, x\nx: .word x:2", "--origin 0x407ff8", "3c040041 24848000 00408000 00408000")]
#[case("la $a0, x\nx: .word x", "--relax optimistic", "24040004 00000004")]
#[case("la $a0, x\nx: .word x", "--relax one-pass", "3c040000 24840008 00000008")]
#[case("li $t0, n\nn = 0x12345", "--relax optimistic", "3c080001 35082345")]
#[case("li $t0, n\nn = 5", "--relax optimistic --no-short-immediates", "3c080000 25080005")]
fn flat_output_holds_just_the_code(#[case] source: &str, #[case] flags: &str, #[case] words: &str) {
    let (scratch, finished) = assemble(source, &format!("--format hex {flags}"));
    assert_eq!(finished.ok().stderr, "");
    assert_eq!(String::from_utf8(scratch.read("out")).unwrap().split_whitespace().collect::<Vec<_>>().join(" "), words);
}

#[test]
fn a_listing_shows_an_instruction_that_moved_into_a_delay_slot_on_its_own_line() {
    let listing = assemble("addu $v0, $a0, $a1\njr $ra\n", "--listing -").1.ok().stdout;
    let line_with = |word| listing.lines().find(|line| line.replace(' ', "").contains(word)).unwrap();
    assert!(line_with("03e00008").contains("jr $ra") && line_with("00851021").contains("addu"), "{listing}");
}
