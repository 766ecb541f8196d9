//! Encodings from the MIPS32 manual, and short ways to run them.

use backpatch_harness::Target;
use backpatch_harness::image::{Image, Permissions, Segment};
use backpatch_harness::run::{Options, Outcome, execute};

pub const TEXT: u64 = 0x40_0000;
pub const DATA: u64 = 0x1001_0000;

pub const V0: u32 = 2;
pub const A0: u32 = 4;
pub const A1: u32 = 5;
pub const A2: u32 = 6;
pub const T0: u32 = 8;
pub const T1: u32 = 9;
pub const K0: u32 = 26;
pub const SP: u32 = 29;
pub const RA: u32 = 31;

pub const NOP: u32 = 0;
pub const SYSCALL: u32 = 12;
pub const EXIT: [u32; 2] = [li(V0, 4001), SYSCALL];

pub const fn immediate(opcode: u32, rt: u32, rs: u32, value: i32) -> u32 {
    opcode << 26 | rs << 21 | rt << 16 | value as u32 & 0xffff
}

pub const fn special(function: u32, rd: u32, rs: u32, rt: u32) -> u32 {
    rs << 21 | rt << 16 | rd << 11 | function
}

pub const fn addiu(rt: u32, rs: u32, value: i32) -> u32 {
    immediate(9, rt, rs, value)
}

pub const fn li(rt: u32, value: i32) -> u32 {
    addiu(rt, 0, value)
}

pub const fn lui(rt: u32, value: i32) -> u32 {
    immediate(0xf, rt, 0, value)
}

pub const fn lw(rt: u32, offset: i32, base: u32) -> u32 {
    immediate(0x23, rt, base, offset)
}

pub const fn sw(rt: u32, offset: i32, base: u32) -> u32 {
    immediate(0x2b, rt, base, offset)
}

pub const fn beq(rs: u32, rt: u32, words: i32) -> u32 {
    immediate(4, rt, rs, words)
}

pub const fn bne(rs: u32, rt: u32, words: i32) -> u32 {
    immediate(5, rt, rs, words)
}

pub const fn jal(index: u32) -> u32 {
    3 << 26 | (TEXT as u32 / 4 + index)
}

pub const fn jr(rs: u32) -> u32 {
    special(8, 0, rs, 0)
}

/// The address of the word with this index.
pub const fn at(index: u64) -> Option<u64> {
    Some(TEXT + 4 * index)
}

pub fn bytes(target: Target, words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| if target == Target::Mips { word.to_be_bytes() } else { word.to_le_bytes() }).collect()
}

/// Read-only text, and a page of data.
pub fn image(target: Target, text: Vec<u8>) -> Image {
    let data = Segment::new(DATA, vec![0; 0x1000], Permissions::DATA);
    Image::new(target, TEXT, vec![Segment::new(TEXT, text, Permissions::CODE), data])
}

/// Runs with and without a trace, which must make no difference.
pub fn run_image(image: &Image, options: &Options) -> Outcome {
    let options = Options { max_steps: options.max_steps.min(50_000_000), ..options.clone() };
    let outcome = execute(image, &options).unwrap();
    if outcome.steps < 20_000 {
        let traced = execute(image, &Options { trace: true, ..options }).unwrap();
        let essence =
            |outcome: &Outcome| (outcome.stop.clone(), outcome.pc, outcome.registers.clone(), outcome.stdout.clone());
        assert_eq!(essence(&traced), essence(&outcome), "the traced run differs");
    }
    outcome
}

/// Runs in both byte orders, which must make no difference.
pub fn run_with(words: &[u32], options: &Options) -> Outcome {
    let [big, little] =
        [Target::Mips, Target::Mipsel].map(|target| run_image(&image(target, bytes(target, words)), options));
    assert_eq!((&big.stop, big.pc, big.steps), (&little.stop, little.pc, little.steps));
    little
}

pub fn run(words: &[u32]) -> Outcome {
    run_with(words, &Options::default())
}

pub fn register(outcome: &Outcome, name: &str) -> u128 {
    outcome.registers.named(name).unwrap()
}
