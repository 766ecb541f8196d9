//! x86 in GNU syntax: messages, refusals and short forms. Other bytes are checked in tests/peers.

use rstest::rstest;
use testkit::{Finished, Scratch};

fn assemble(source: &str, flags: &str) -> (Scratch, Finished) {
    let scratch = Scratch::new();
    let finished = scratch.write("a.s", source).run(&format!("backpatch as {flags} a.s -o out"));
    (scratch, finished)
}

#[rstest]
#[case("inc (%rax)", &["a.s:1:1", "ambiguous", "r8/m8", "r64/m64"])]
#[case(".intel_syntax noprefix\nmov [rax], 1", &["a.s:2:1", "ambiguous", "dword ptr", "r32/m32, imm32"])]
#[case("fld (%rax)", &["ambiguous", "m80"])]
#[case("stos", &["ambiguous"])]
#[case("vcvtpd2ps (%rax), %xmm0", &["ambiguous", "ymm/m256"])]
#[case(".intel_syntax noprefix\nadd rax, 0x80000000", &["0x80000000 does not fit", "sign-extends", "r64/m64, imm32"])]
#[case("movb $256, %al", &["256 does not fit", "imm8, r8"])]
#[case(".code16\npush $0x12345", &["0x12345 does not fit", "imm16"])]
#[case("mov 0x80000000(%rax), %eax", &["signed 32-bit displacement"])]
#[case("movb $later, %al\nlater = 300", &["a.s:1:1", "300"])]
#[case("add $later, %rax\nlater = 0x80000000", &["a.s:1:1", "does not fit"])]
#[case(".code32\nmov %r8d, %eax", &["`r8d` exists only in 64-bit code", "r32, r32/m32"])]
#[case(".code32\nmov (%rax), %eax", &["`rax` exists only in 64-bit code"])]
#[case("push %eax", &["does not exist in 64-bit code", "r64"])]
#[case("mov %ah, %sil", &["`ah`", "REX"])]
#[case("movl %ax, %bx", &["no form that takes `ax, bx`"])]
#[case("movzbl %ax, %ebx", &["the source has 8 bits"])]
#[case("mov (%rax,%rsp), %eax", &["stack pointer cannot be an index"])]
#[case("mov (%rax,%ebx), %eax", &["differ in size"])]
#[case("mov (%rax,%rbx,3), %eax", &["a.s:1:16", "1, 2, 4 or 8"])]
#[case(".code16\nmov (%ax), %bx", &["bx and bp"])]
#[case("lock mov %eax, (%rbx)", &["`lock` needs"])]
#[case("vaddps %zmm0, %zmm1, %zmm2{%k0}", &["`k0` cannot be a mask"])]
#[case("vaddps (%rax){1to8}, %zmm1, %zmm2", &["no form", "m32bcst"])]
#[case("mvol %eax, %ebx", &["did you mean `movl`?"])]
#[case("mov %eax, %ebxx", &["a.s:1:12", "did you mean `ebx`?"])]
#[case("call f@PLTT", &["did you mean `PLT`?"])]
#[case("mov x@NTPOFF(%rax), %eax", &["`@NTPOFF` has no meaning on x86_64"])]
#[case("jmp $5", &["takes no `$`"])]
#[case("loop 1f\n.skip 128\n1:", &["a.s:1:1", "bytes away"])]
#[case("section .text", &["--syntax nasm"])]
fn a_mistake_is_explained_and_writes_nothing(#[case] source: &str, #[case] expected: &[&str]) {
    let (scratch, finished) = assemble(source, "--64");
    expected.iter().fold(finished.exits(1), |finished, text| finished.says(text));
    assert!(!scratch.path("out").exists());
}

#[rstest]
#[case("--x32")]
#[case("-msse2avx")]
#[case("-O2")]
fn a_flag_that_would_change_the_code_is_refused(#[case] flag: &str) {
    let (_, finished) = assemble("nop", flag);
    assert_ne!(finished.says(flag).code, Some(0));
}

#[test]
fn a_line_that_comes_again_follows_the_mode_and_the_names_then_in_force() {
    let lines = "mov %eax, %ebx; push $n; inc r";
    let source =
        format!("n = 1; r = %ecx\n.rept 3000; {lines}; .endr\nn = 2; {lines}\nr = %edx; {lines}\n.code16; {lines}");
    let (scratch, finished) = assemble(&source, "--32 --format bin");
    finished.ok();
    let changed = [0x89, 0xc3, 0x6a, 2, 0x41, 0x89, 0xc3, 0x6a, 2, 0x42, 0x66, 0x89, 0xc3, 0x6a, 2, 0x66, 0x42];
    assert_eq!(scratch.read("out"), [&[0x89, 0xc3, 0x6a, 1, 0x41].repeat(3000)[..], &changed].concat());
}

/// The expected bytes are from the opcode tables in Intel's manual.
#[rstest]
#[case("add $end - start, %ebx", &[0x81, 0xc3, 4, 0, 0, 0], &[0x83, 0xc3, 4])]
#[case("add $(end - start) * 32, %eax", &[0x05, 0x80, 0, 0, 0], &[0x05, 0x80, 0, 0, 0])]
#[case("push $start - end", &[0x68, 0xfc, 0xff, 0xff, 0xff], &[0x6a, 0xfc])]
#[case("mov end - start(%ebx), %eax", &[0x8b, 0x83, 4, 0, 0, 0], &[0x8b, 0x43, 4])]
#[case("mov end - start - 4(%ebx), %eax", &[0x8b, 0x83, 0, 0, 0, 0], &[0x8b, 0x03])]
#[case("mov end - start - 4(%ebp), %eax", &[0x8b, 0x85, 0, 0, 0, 0], &[0x8b, 0x45, 0])]
#[case("subl $end - start, end - start(%ebx)", &[0x81, 0xab, 4, 0, 0, 0, 4, 0, 0, 0], &[0x83, 0x6b, 4, 4])]
#[case("shl $end - start - 3, %eax", &[0xc1, 0xe0, 1], &[0xd1, 0xe0])]
#[case(
    "vmovaps (end - start) * 16(%eax), %zmm0",
    &[0x62, 0xf1, 0x7c, 0x48, 0x28, 0x80, 64, 0, 0, 0],
    &[0x62, 0xf1, 0x7c, 0x48, 0x28, 0x40, 1],
)]
fn values_that_depend_on_labels_shrink_only_under_a_strategy(
    #[case] instruction: &str,
    #[case] by_default: &[u8],
    #[case] shortened: &[u8],
) {
    let source = format!("{instruction}\nstart: .long 0\nend:");
    for (flags, expected) in [("", by_default), ("--relax optimistic", shortened), ("--relax pessimistic", shortened)] {
        let (scratch, finished) = assemble(&source, &format!("--32 --format bin {flags}"));
        finished.ok();
        assert_eq!(scratch.read("out"), [expected, &[0; 4]].concat(), "{flags}");
    }
}
