//! Every form in every mode, and the keywords that steer the choice of form.

#![expect(clippy::print_stderr, reason = "the counts are for whoever runs this")]

use std::collections::BTreeSet;

use iced_x86::{Decoder, Formatter, Instruction, MemorySizeOptions, Mnemonic, NasmFormatter, OpKind};
use rstest::rstest;
use testkit::lines::{Encoding, assemble_each};
use testkit::x86_forms::examples;

type Outcome = Result<Encoding, String>;

/// What we and NASM make of each line. We are given only those that NASM takes.
fn outcomes(bitness: u32, lines: &[String]) -> Vec<(Outcome, Outcome)> {
    let preamble = format!("bits {bitness}");
    let lines = &[lines, &["\nLATER equ 5".to_owned()]].concat();
    let format = if bitness == 64 { "elf64" } else { "elf32" };
    let theirs = assemble_each(&format!("nasm -f {format}"), &preamble, lines);
    let taken: Vec<_> =
        lines.iter().zip(&theirs).map(|(line, it)| if it.is_ok() { line.clone() } else { String::new() }).collect();
    assemble_each(&format!("backpatch as -f {format}"), &preamble, &taken).into_iter().zip(theirs).collect()
}

fn text(instruction: &Instruction, sizes: MemorySizeOptions) -> String {
    let (mut formatter, mut text) = (NasmFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_branch_leading_zeros(false);
    options.set_memory_size_options(sizes);
    formatter.format(instruction, &mut text);
    match instruction.op0_kind() {
        _ if instruction.mnemonic() == Mnemonic::Jmpe => text,
        OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64 => text.replace("0x40", "$+0x40"),
        _ => text.replace("rel 0x", "rel $+0x"),
    }
}

/// Whether iced-x86 reads `bytes` as the instruction that `example` is.
fn means(bytes: &[u8], example: &Instruction, bitness: u32) -> bool {
    let decoded = Decoder::new(bitness, bytes, example.op_code().decoder_option()).decode();
    let [decoded_text, wanted] = [&decoded, example].map(|it| text(it, MemorySizeOptions::Always));
    decoded.len() == bytes.len() && decoded_text == wanted
}

#[rstest]
fn every_form_that_nasm_knows_has_its_bytes(#[values(16, 32, 64)] bitness: u32) {
    let examples = examples(bitness);
    let lines: Vec<_> = examples.iter().map(|example| text(example, MemorySizeOptions::Default)).collect();
    let (mut faults, mut agreed, mut corrected, mut same_lines) = (Vec::new(), BTreeSet::new(), BTreeSet::new(), 0);
    for ((line, example), outcome) in lines.iter().zip(&examples).zip(outcomes(bitness, &lines)) {
        match outcome {
            (_, Err(_)) => {}
            (Ok(ours), Ok(theirs)) if ours == theirs => {
                agreed.insert(example.code());
                same_lines += 1;
            }
            // NASM's table has mistakes. There our bytes must mean the line, and NASM's must not.
            (Ok(ours), Ok(theirs))
                if means(&ours.bytes, example, bitness) && !means(&theirs.bytes, example, bitness) =>
            {
                corrected.insert(example.mnemonic());
            }
            (ours, Ok(theirs)) => {
                faults.push(format!("{line}: ours {:02x?}, theirs {:02x?}", ours.map(|it| it.bytes), theirs.bytes))
            }
        }
    }
    let forms = examples.iter().map(Instruction::code).collect::<BTreeSet<_>>().len();
    eprintln!(
        "{bitness} bits: {same_lines} lines and {} of {forms} forms agree; NASM is wrong in {corrected:?}",
        agreed.len()
    );
    assert!(faults.is_empty(), "{} lines differ:\n{}", faults.len(), faults.join("\n"));
    assert!(agreed.len() * 10 >= forms * 8, "NASM took too few lines for this to show much");
}

#[rstest]
fn keywords_and_addresses_choose_as_in_nasm(#[values(16, 32, 64)] bitness: u32) {
    let lines = include_str!("spellings.txt").lines().flat_map(|line| line.split(" | "));
    let lines: Vec<_> = lines.map(str::to_owned).collect();
    let taken: Vec<_> = lines.iter().zip(outcomes(bitness, &lines)).filter(|(_, (_, theirs))| theirs.is_ok()).collect();
    let faults: Vec<_> = taken.iter().filter(|(_, (ours, theirs))| ours != theirs).collect();
    assert!(faults.is_empty(), "ours, then theirs: {faults:02x?}");
    assert!(taken.len() * 2 > lines.len());
}
