//! Small links that some linkers get silently wrong.

use rstest::rstest;
use testkit::Target::{self, I386, Mips, Mipsel, X86_64};

use super::{objects, refused, runs};

const MIPS_START: &str = ".set noreorder\n.globl __start\n__start:";
const MIPS_EXIT: &str = "li $2,4001; syscall";
const X86_START: &str = ".globl _start\n_start:";
const X86_EXIT: &str = "mov $60,%eax; syscall";

#[rstest]
#[case::two_high_halves_share_a_carry(
    "lui $8,%hi(v); lui $9,%hi(v); lw $4,%lo(v)($8); subu $8,$8,$9; addu $4,$4,$8",
    ".data; .space 0x20; v: .word 42",
    "-Tdata 0x507fe0"
)]
#[case::a_merged_string_past_0x8000(
    "lui $8,%hi($Ls); lbu $4,%lo($Ls)($8)",
    ".section .rodata.str1.1,\"aMS\",@progbits,1\n.rept 9000\n.asciz \"pad\"\n.endr\n$Ls: .asciz \"*star\"",
    "--gc-sections"
)]
#[case::a_hint_on_a_call_that_links_another_register(
    "lui $25,%hi(f); addiu $25,$25,%lo(f)\n.reloc site,R_MIPS_JALR,f\nsite: jalr $16,$25; nop",
    ".globl f; f: jr $16; li $4,42",
    ""
)]
#[case::page_entries_and_small_data(
    "la $28,_gp; lw $8,%got(far)($28); lw $9,%gp_rel(small)($28); lw $4,%lo(far)($8)
    sw $4,%gp_rel(c)($28); addu $4,$4,$9",
    ".data; .space 0x28000; far: .word 40; .sdata; small: .word 2; .comm c,4,4",
    ""
)]
fn mips_programs_run(
    #[values(Mips, Mipsel)] target: Target,
    #[case] code: &str,
    #[case] rest: &str,
    #[case] flags: &str,
) {
    let scratch = objects(
        target,
        &[("first", ".data; .space 0x7ff0; .text; nop"), ("a", &format!("{MIPS_START} {code}; {MIPS_EXIT}\n{rest}"))],
    );
    runs(&scratch, &format!("a.o {flags}"), 42);
    scratch.run("backpatch ld -r first.o a.o -o both.o").ok();
    runs(&scratch, &format!("both.o {flags}"), 42);
}

#[test]
fn a_plain_call_to_position_independent_code_sets_its_address() {
    let caller = format!(".abicalls; .option pic0\n{MIPS_START} jal f; nop; {MIPS_EXIT}");
    let callee = ".abicalls; .set noreorder; nop; .globl f, v; .ent f
        f: .cpload $25; lw $2,%got(v)($28); jr $31; lw $4,0($2); .end f; .data; v: .word 42";
    let scratch = objects(Mips, &[("a", &caller), ("b", callee)]);
    runs(&scratch, "a.o b.o", 42);
    scratch.run("backpatch ld -r a.o b.o -o both.o").ok();
    runs(&scratch, "both.o", 42);
}

#[rstest]
#[case(
    Mips,
    "b t; nop",
    0x42_0000,
    4,
    "R_MIPS_PC16 against `t` is out of range: 0x20000 is not in [-0x20000, 0x1fffc]"
)]
#[case(Mips, "b t; nop", 0x40_0010, 2, "is misaligned")]
#[case(Mips, "jal t; nop", 0xfff_fffc, 4, "0x10000000 is not in [0x0, 0xffffffc]")]
#[case(I386, ".word t", 0xffff, 1, "0x10000 is not in [-0x8000, 0xffff]")]
#[case(X86_64, "mov $t, %eax", 0xffff_ffff, 1, "0x100000000 is not in [0x0, 0xffffffff]")]
#[case(X86_64, "mov $t, %rax", 0x7fff_ffff, 1, "0x80000000 is not in [-0x80000000, 0x7fffffff]")]
#[case(X86_64, "call t", 0x8040_0004, 1, "is out of range")]
fn the_last_value_fits_and_the_next_is_refused(
    #[case] target: Target,
    #[case] code: &str,
    #[case] last: u64,
    #[case] step: u64,
    #[case] message: &str,
) {
    let scratch = objects(target, &[("a", &format!("{} {code}", if target == Mips { MIPS_START } else { X86_START }))]);
    scratch.run(&format!("backpatch ld a.o -Ttext 0x400000 --defsym t={last}")).ok();
    refused(&scratch, &format!("a.o -Ttext 0x400000 --defsym t={}", last + step)).says(message);
}

#[test]
fn a_page_entry_without_its_low_half_is_refused() {
    let scratch =
        objects(Mips, &[("a", &format!("{MIPS_START}\n.reloc ., R_MIPS_GOT16, v\nlw $8,0($28)\n.data; v: .word 0"))]);
    refused(&scratch, "a.o").says("has no R_MIPS_LO16");
}

#[test]
fn a_got_past_64_kib_is_refused_unless_the_code_can_reach_it() {
    let each = |line: &dyn Fn(u32) -> String| (0..17_000).map(line).collect::<String>();
    let data = each(&|n| format!(".globl s{n}; s{n}: .word {}\n", n % 100));
    let far = each(&|n| format!("lui $8,%got_hi(s{n}); lw $8,%got_lo(s{n})($8)\n"));
    let start = format!("{MIPS_START} la $28,_gp; lw $8,%got(s16942)($28); nop; lw $4,0($8); {MIPS_EXIT}");
    let scratch = objects(
        Mips,
        &[("a", &start), ("data", &data), ("far", &far), ("near", &each(&|n| format!("lw $8,%got(s{n})($28)\n")))],
    );
    refused(&scratch, "near.o a.o data.o").says("compile with -mxgot");
    runs(&scratch, "far.o a.o data.o", 42);
}

#[rstest]
#[case::data_that_looks_like_an_opcode(
    "movzbl tag(%rip),%edi; sub $(0x8b-42),%edi",
    ".section .rodata; tag: .byte 0x8b,5\n.reloc ., R_X86_64_GOTPCRELX, v-4\n.long 0; .data; .globl v; v: .long 0"
)]
#[case::the_upper_half_of_a_slot("movl v@GOTPCREL+4(%rip),%edi; add $42,%edi", ".data; .globl v; v: .long 0")]
#[case::a_slot_for_a_constant("movq k@GOTPCREL(%rip),%rdi", ".globl k; k = 42")]
#[case::a_slot_for_data_out_of_reach(
    "movq v@GOTPCREL(%rip),%rax; mov (%rax),%edi",
    ".section .far,\"a\"; .globl v; v: .long 42"
)]
#[case::a_distance_from_the_symbol_of_merged_strings(
    ".section .strings,\"aMS\",@progbits,1; .text; .byte 0x0f,0xb6,0x3d\n.reloc ., R_X86_64_PC32, .strings+4\n.long 0",
    ".section .strings,\"aMS\",@progbits,1; .asciz \"pad\", \"pad\", \"*\""
)]
fn x86_64_programs_run(#[case] code: &str, #[case] rest: &str) {
    let scratch = objects(X86_64, &[("a", &format!("{X86_START} {code}; {X86_EXIT}\n{rest}"))]);
    scratch.write(
        "a.ld",
        "SECTIONS { . = 0x400000; .text : { *(.text) } .got : { *(.got) } .far 0x200000000 : { *(.far) } }",
    );
    runs(&scratch, if rest.contains(".far") { "a.o -T a.ld" } else { "a.o" }, 42);
}

#[test]
fn an_i386_slot_without_a_base_register_is_named_by_its_address() {
    let code =
        format!("{X86_START} mov v@GOT,%eax; mov (%eax),%ebx; mov $1,%eax; int $0x80; .data; .globl v; v: .long 42");
    runs(&objects(I386, &[("a", &code)]), "a.o", 42);
}
