//! Branches that outgrow 16 bits, and macros whose length waits for a later value.

use rstest::rstest;
use testkit::{Scratch, Target, objects};

use super::duel::Duel;

const BRANCHES: [&str; 12] = [
    "b",
    "bal",
    "beq $2,$3,",
    "bnez $2,",
    "blez $2,",
    "bgtz $2,",
    "bltz $2,",
    "bgezal $2,",
    "bc1t",
    "beql $2,$3,",
    "bltzall $2,",
    "bgt $2,70000,",
];

/// Each kind of branch, forward and backward over `gap` bytes, with something to go in its delay slot.
fn far_branches(gap: u32) -> Vec<String> {
    let over_gap = |branch| format!("addu $4,$5; {branch} 2f; 1: .space {gap}; 2: lw $4,%lo(x)($5); {branch} 1b");
    BRANCHES.map(over_gap).into()
}

#[rstest]
fn far_branches_agree_with_gnu_as(
    #[values("", "--relax-branch", "--relax-branch -KPIC")] flags: &str,
    #[values(0x1ffe0, 0x1fff4, 0x1fff8, 0x1fffc, 0x20000)] gap: u32,
) {
    // One at a time: after an earlier branch has grown, GNU as can lengthen one that would just reach.
    let duel = Duel::new(Target::Mips, &format!("-mips2 {flags}"));
    far_branches(gap).into_iter().for_each(|line| duel.assert_same(vec![line]));
}

/// With every value defined first, GNU as gives the shortest sequences. Ours must find them afterwards.
#[rstest]
fn a_later_value_gets_the_sequence_of_an_earlier_one(#[values("optimistic", "pessimistic", "sticky")] strategy: &str) {
    let values =
        [0, -1, 0x7fff, 0x8000, -0x8000, -0x8001, 0xffff, 0x10000, 0x12345, 0x7fff_8000, 0x8000_0000, 0xffff_fff0_i64];
    let definitions: String = values.iter().enumerate().map(|(index, value)| format!("v{index} = {value}\n")).collect();
    let uses = (0..values.len())
        .map(|it| format!("li $2,v{it}; la $3,v{it}; la $4,v{it}($4); lw $5,v{it}($6); sb $7,v{it}\n"));
    let uses: String = uses.collect();
    let scratch = Scratch::new();
    scratch.write("early.s", format!("{definitions}{uses}")).write("late.s", format!("{uses}{definitions}"));
    scratch.run("mips-linux-gnu-as -mips32 early.s -o theirs.o").ok();
    scratch.run(&format!("backpatch as --target mips -mips32 --relax {strategy} late.s -o ours.o")).ok();
    objects::assert_same(strategy, &scratch.read("ours.o"), &scratch.read("theirs.o"));
}

#[rstest]
fn every_strategy_runs_alike(
    #[values("one-pass", "optimistic", "pessimistic", "pessimistic --max-passes 2", "sticky")] strategy: &str,
    #[values(Target::Mips, Target::Mipsel)] target: Target,
) {
    let source = "
        .globl __start
        __start: li $a0, 0; li $t0, 3
        again: la $t1, table; lw $t2, offset($t1); addu $a0, $t2; addiu $t0, -1; bnez $t0, far
            li $t3, done - __start; srl $t3, 16; addu $a0, $t3; lw $t4, small; addu $a0, $t4
            b done
            .space 0x30000
        far: bgez $t0, again
        done: li $v0, exit; syscall
        .data
        table: .space 0x9000; wanted: .word 11
        small: .word 6
        offset = wanted - table
        exit = 4001\n";
    let (scratch, tool) = (Scratch::new(), |name| testkit::peers::gnu(target, name));
    scratch.write("a.s", source).run(&format!("backpatch as --target {target} --relax {strategy} a.s -o a.o")).ok();
    scratch.run(&format!("{} a.o -o a", tool("ld"))).ok();
    scratch.run(&format!("{} a", testkit::peers::qemu(target))).exits(3 * 11 + 3 + 6);
}
