//! Real NASM sources that others wrote, beside NASM.

#![expect(clippy::print_stderr, reason = "the counts are for whoever runs this")]

use std::path::Path;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use rayon::prelude::*;
use rstest::rstest;
use testkit::nasm_sources::{Library, PLAIN, RAV1E};
use testkit::{Scratch, objects};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    /// NASM refuses it, because it is only a part for others to include.
    NotWhole,
    Same,
    /// The same instructions, where some jump has the other size.
    OtherJumps,
    Different,
}

/// One instruction, apart from where it lies.
#[derive(PartialEq)]
enum Step {
    Exactly(Vec<u8>),
    /// With the number of the step that it goes to.
    Branch(Mnemonic, usize),
    Relative(iced_x86::Code),
}

/// The code of an object, without its padding.
fn steps(scratch: &Scratch, object: &str, bitness: u32) -> Vec<Step> {
    scratch.run(&format!("x86_64-linux-gnu-objcopy -O binary -j .text {object} text")).ok();
    let text = scratch.read("text");
    let all: Vec<_> = Decoder::new(bitness, &text, DecoderOptions::NONE).into_iter().collect();
    let is_nop = |instruction: &Instruction| instruction.mnemonic() == Mnemonic::Nop;
    let jumps_over_padding = |at: usize| {
        let mut skipped = all[at + 1..].iter().take_while(|it| it.ip() < all[at].near_branch_target());
        all[at].flow_control() == FlowControl::UnconditionalBranch
            && skipped.next().is_some_and(is_nop)
            && skipped.all(is_nop)
    };
    let kept: Vec<_> =
        (0..all.len()).filter(|&at| !is_nop(&all[at]) && !jumps_over_padding(at)).map(|at| all[at]).collect();
    let step = |it: &Instruction| match it.near_branch_target() {
        _ if it.is_ip_rel_memory_operand() => Step::Relative(it.code()),
        0 if !it.is_call_near() => Step::Exactly(text[it.ip() as usize..it.next_ip() as usize].to_vec()),
        target => Step::Branch(it.mnemonic(), kept.partition_point(|other| other.ip() < target)),
    };
    kept.iter().map(step).collect()
}

fn judge(path: &Path, arguments: &str) -> Verdict {
    let scratch = Scratch::new();
    scratch.write("config.asm", "");
    if scratch.run(&format!("nasm {arguments} -o theirs.o")).code != Some(0) {
        return Verdict::NotWhole;
    }
    let run = scratch.run(&format!("backpatch as {arguments} -o ours.o"));
    let found = match run.code {
        Some(0) => objects::differences(&scratch.read("ours.o"), &scratch.read("theirs.o")),
        _ => vec![run.stderr],
    };
    let bitness = if arguments.contains("elf64") { 64 } else { 32 };
    if found.is_empty() {
        return Verdict::Same;
    }
    let has_same_steps = || {
        let (ours, our_text) = (steps(&scratch, "ours.o", bitness), scratch.read("text"));
        ours == steps(&scratch, "theirs.o", bitness) && our_text != scratch.read("text")
    };
    let verdict = if run.code == Some(0) && has_same_steps() { Verdict::OtherJumps } else { Verdict::Different };
    eprintln!("{}: {verdict:?}: {}", path.display(), found[0]);
    verdict
}

#[rstest]
fn real_sources_give_what_nasm_gives(
    #[values(PLAIN[0], PLAIN[1], PLAIN[2], PLAIN[3], PLAIN[4], RAV1E)] library: Library,
) {
    let verdicts: Vec<_> = library.sources().par_iter().map(|(path, arguments)| judge(path, arguments)).collect();
    let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
    let [same, other_jumps, different] = [Verdict::Same, Verdict::OtherJumps, Verdict::Different].map(count);
    eprintln!("{}: {same} the same, {other_jumps} with other jump sizes, {different} different", library.name);
    assert_eq!(different, 0);
    assert!(same * 2 > verdicts.len(), "too few files agree for this to show much");
}
