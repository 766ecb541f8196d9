//! Thousands of wrong programs, each of which must end in a named result.

use std::collections::BTreeMap;

use backpatch_harness::Target;
use backpatch_harness::decode::mips::Word;
use backpatch_harness::run::{Machine, Options, Simulator, Stop, execute};
use fastrand::Rng;
use rstest::rstest;

use crate::code::*;

/// Random words, a right program with its bytes swapped about, or valid words rich in branches.
fn wrong_program(target: Target, seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    if seed.is_multiple_of(3) || matches!(target, Target::I386 | Target::X86_64 | Target::I8086) {
        return (0..256).map(|_| random.u8(..)).collect();
    }
    if seed % 3 == 1 {
        let right = [
            lui(A1, 0x1001),
            li(T0, 9),
            sw(T0, 0, A1),
            jal(9),
            addiu(T0, T0, -1),
            bne(T0, 0, -4),
            NOP,
            EXIT[0],
            EXIT[1],
            jr(RA),
            lw(A0, 0, A1),
        ];
        let mut bytes = bytes(target, &right);
        let length = bytes.len();
        (0..2).for_each(|_| bytes.swap(random.usize(..length), random.usize(..length)));
        return bytes;
    }
    let word = |_| loop {
        let branches =
            [beq(0, 0, random.i32(-4..8)), jal(random.u32(..32)), jr(random.u32(..32)), 0x4500_0002, 0x4503_0002];
        let word = if random.u8(..4) == 0 { branches[random.usize(..5)] } else { random.u32(..) };
        if Word(word).mnemonic().is_some() && Word(word).access().is_none() {
            break word;
        }
    };
    bytes(target, &(0..32).map(word).collect::<Vec<_>>())
}

#[rstest]
#[case(Target::Mips, Machine::Linux)]
#[case(Target::Mipsel, Machine::Bare)]
#[case(Target::Mipsel, Simulator::Mars.into())]
#[case(Target::Mips, Simulator::Course.into())]
#[case(Target::I386, Machine::Linux)]
#[case(Target::X86_64, Machine::Linux)]
#[case(Target::I8086, Machine::Bare)]
fn wrong_programs_end_in_named_results(#[case] target: Target, #[case] machine: Machine) {
    const PROGRAMS: usize = 600;
    let options = Options { machine, max_steps: 5000, ..Options::default() };
    let mut seeds = BTreeMap::<_, Vec<_>>::new();
    for seed in 0..PROGRAMS as u64 {
        let code = wrong_program(target, seed);
        let image = if target == Target::I8086 {
            backpatch_harness::image::Image::flat(target, 0x7c00, code)
        } else {
            image(target, code)
        };
        let outcome = execute(&image, &options).unwrap();
        assert_eq!(outcome.pc.is_none(), outcome.stop == Stop::EmulatorCrashed, "seed {seed}");
        assert!(outcome.steps <= options.max_steps + 1, "seed {seed}");
        seeds.entry(outcome.stop.name()).or_default().push(seed);
    }
    let allowed = if matches!(target, Target::Mips | Target::Mipsel) { 0 } else { PROGRAMS / 50 };
    let crashes = seeds.remove("emulator-crashed").unwrap_or_default();
    assert!(crashes.len() <= allowed, "the emulator crashed on {crashes:?}");
    assert!(seeds.len() >= 4, "{:?}", seeds.keys());
}
