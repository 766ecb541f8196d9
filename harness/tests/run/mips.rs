use std::collections::BTreeMap;

use backpatch_harness::Target;
use backpatch_harness::decode::mips::Word;
use backpatch_harness::image::Image;
use backpatch_harness::run::Access::{Fetch, Read, Write};
use backpatch_harness::run::{Machine, Options, Register, Stop, execute};
use rstest::rstest;

use crate::code::*;

const INCREMENT: u32 = addiu(A0, A0, 1);

#[test]
fn straight_line_code_of_any_length_runs() {
    for length in (100..1100).step_by(37).chain([1023, 1024, 5000]) {
        let outcome = run(&[&vec![INCREMENT; length], &EXIT[..]].concat());
        assert_eq!((register(&outcome, "a0"), outcome.steps), (length as u128, length as u64 + 2));
    }
}

#[test]
fn no_kind_of_instruction_overruns_a_block() {
    let mut random = fastrand::Rng::with_seed(1);
    let words = std::iter::repeat_with(|| Word(random.u32(..) & (random.u32(..) | 0xfc00_003f))).take(200_000);
    let kinds: BTreeMap<_, _> =
        words.filter(|word| !word.flow(0).is_branch()).filter_map(|word| Some((word.mnemonic()?, word.0))).collect();
    assert!(kinds.len() > 150);
    for (mnemonic, word) in kinds {
        // The first run is as long as goes unguarded.
        let words = [&[word; 256][..], &[beq(0, 0, 1), NOP], &[word; 700], &EXIT].concat();
        let options = Options { max_steps: 2000, ..Options::default() };
        let outcome = execute(&image(Target::Mips, bytes(Target::Mips, &words)), &options).unwrap();
        assert_ne!(outcome.stop, Stop::EmulatorCrashed, "{mnemonic}");
    }
}

#[test]
fn hundreds_of_long_runs_are_all_guarded() {
    let stretch = [&[INCREMENT; 500][..], &[beq(0, 0, 1), NOP]].concat();
    let outcome = run(&[stretch.repeat(260), EXIT.to_vec()].concat());
    assert_eq!((register(&outcome, "a0"), outcome.steps), (130_000, 260 * 502 + 2));
}

#[test]
fn zero_filled_text_runs_to_the_end_of_its_page() {
    let outcome = run(&[NOP]);
    assert_eq!((outcome.stop, outcome.pc), (Stop::Unmapped { access: Fetch, address: TEXT + 0x1000 }, at(1024)));
}

#[rstest]
#[case::reserved(0x7c00_003f, Stop::ReservedInstruction)]
#[case::breakpoint(13, Stop::Breakpoint)]
#[case::overflow(special(0x20, T1, T0, T0), Stop::Overflow)]
#[case::trap(special(0x34, 0, 0, 0), Stop::Trap)]
#[case::unaligned_load(lw(T1, 2, A1), Stop::Misaligned { access: Read, address: DATA + 2 })]
#[case::unaligned_store(sw(T1, 1, A1), Stop::Misaligned { access: Write, address: DATA + 1 })]
#[case::unmapped(lw(T1, 0x1234, A1), Stop::Unmapped { access: Read, address: DATA + 0x1234 })]
#[case::store_to_text(sw(T1, 8, A2), Stop::Protected { access: Write, address: TEXT + 8 })]
#[case::coprocessor_0(0x4009_6000, Stop::PrivilegedInstruction)]
fn a_fault_has_its_name_and_exact_pc(#[case] word: u32, #[case] stop: Stop, #[values(NOP, beq(0, 0, 2))] before: u32) {
    // The load leaves its own base unaligned, so the registers alone would accuse it.
    let decoy = [sw(A0, 0, A1), lw(K0, 0, K0)];
    let start = [lui(T0, 0x7000), lui(A1, 0x1001), lui(K0, 0x1001), lui(A2, 0x40), li(A0, 1)];
    let outcome = run(&[&start[..], &decoy, &[before, word, INCREMENT, lw(T1, 1, 0)], &EXIT].concat());
    assert_eq!((&outcome.stop, outcome.pc, outcome.steps), (&stop, at(8), 9));
    assert_eq!(register(&outcome, "a0"), 1);
    assert_eq!(
        outcome.recent.iter().map(|executed| Some(executed.address)).collect::<Vec<_>>(),
        (1..9).map(at).collect::<Vec<_>>()
    );
}

#[test]
fn finding_a_lost_pc_repeats_neither_input_nor_output() {
    let echo = [li(V0, 4003), li(A0, 0), lui(A1, 0x1001), li(A2, 2), SYSCALL, li(V0, 4004), li(A0, 1), SYSCALL];
    let options = Options { stdin: b"abcd".to_vec(), record: vec![DATA..DATA + 2; 1], ..Options::default() };
    let outcome = run_with(&[&echo[..], &[lw(T0, 1, A1), NOP]].concat(), &options);
    assert_eq!((outcome.pc, &outcome.stdout[..], outcome.memory[0].as_deref()), (at(8), &b"ab"[..], Some(&b"ab"[..])));
}

#[rstest]
#[case::float_branch_after_jr(jr(RA), 0x4501_0001)]
#[case::float_branch_after_jump(jal(0), 0x4500_0001)]
#[case::jump_after_branch(beq(0, 0, 4), jal(0))]
fn a_branch_in_a_delay_slot_is_reserved(#[case] branch: u32, #[case] slot: u32, #[values(0, 1, 1023)] index: usize) {
    let outcome = run(&[&vec![INCREMENT; index], &[branch, slot][..], &EXIT].concat());
    assert_eq!((outcome.stop, outcome.pc), (Stop::ReservedInstruction, at(index as u64 + 1)));
}

#[test]
fn the_first_use_of_a_page_in_a_delay_slot_does_not_repeat_the_branch() {
    let outcome = run(&[lui(T0, 0x1001), beq(0, 0, 2), lw(T1, 0, T0), NOP, INCREMENT, INCREMENT, EXIT[0], EXIT[1]]);
    assert_eq!((outcome.stop, outcome.steps), (Stop::Exited(2), 7));
}

#[rstest]
#[case(beq(0, 0, 2), 1)]
#[case(bne(0, 0, 2), 2)]
fn a_syscall_in_a_delay_slot_completes_its_branch(#[case] branch: u32, #[case] code: u8) {
    assert_eq!(run(&[li(V0, 4020), branch, SYSCALL, INCREMENT, INCREMENT, EXIT[0], EXIT[1]]).stop, Stop::Exited(code));
}

#[rstest]
fn a_jump_to_an_unaligned_address_faults_there(#[values(1, 2, 3)] skew: i32) {
    let outcome = run(&[lui(T0, 0x40), addiu(T0, T0, 16 + skew), jr(T0), NOP, INCREMENT, INCREMENT, EXIT[0], EXIT[1]]);
    let address = TEXT + 16 + skew as u64;
    assert_eq!((outcome.stop, outcome.pc), (Stop::Misaligned { access: Fetch, address }, Some(address)));
}

#[test]
fn data_is_not_executable() {
    assert_eq!(run(&[lui(T0, 0x1001), jr(T0), NOP]).stop, Stop::Protected { access: Fetch, address: DATA });
}

#[rstest]
#[case(0, 0, 0)]
#[case(1, 1, 1)]
#[case::not_between_a_branch_and_its_slot(3, 2, 2)]
#[case(4, 4, 0)]
#[case(4_000_001, 4_000_001, 1)]
fn the_step_limit_is_exact(#[case] max_steps: u64, #[case] steps: u64, #[case] index: u64) {
    let outcome =
        run_with(&[INCREMENT, INCREMENT, beq(0, 0, -3), INCREMENT], &Options { max_steps, ..Options::default() });
    assert_eq!((&outcome.stop, outcome.steps, outcome.pc), (&Stop::StepLimit, steps, at(index)));
    assert_eq!(register(&outcome, "a0"), u128::from(steps - steps / 4));
}

#[test]
fn hi_lo_the_fpu_and_the_thread_pointer_are_there() {
    let named = |name| Register::named(Target::Mipsel, name).unwrap();
    let registers = vec![(named("$f3"), 0x3ff8_0000), (named("$8"), 0x1_0000), (named("a0"), 77)];
    let (multu, add_d, rdhwr) = (special(0x19, 0, T0, T0), 0x4622_1100, 0x7c03_e83b);
    let words = bytes(Target::Mipsel, &[multu, add_d, li(V0, 4283), SYSCALL, rdhwr, EXIT[0], EXIT[1]]);
    let outcome = run_image(&image(Target::Mipsel, words), &Options { registers, ..Options::default() });
    assert_eq!(["hi", "lo", "f4", "f5", "v1"].map(|name| register(&outcome, name)), [1, 0, 0, 0x4008_0000, 77]);
}

#[test]
fn code_that_rewrites_itself_runs_as_rewritten() {
    // Calls a routine, and raises the constant in it, three times.
    let round = [jal(23), NOP, lw(T1, 96, T0), addiu(T1, T1, 1), sw(T1, 96, T0), NOP];
    let words = [&[lui(T0, 0x40)][..], &round, &round, &round, &EXIT, &[NOP, NOP, jr(RA), INCREMENT]].concat();
    let outcome = run_image(&Image::flat(Target::Mips, TEXT, bytes(Target::Mips, &words)), &Options::default());
    assert_eq!(outcome.stop, Stop::Exited(1 + 2 + 3));
}

#[test]
fn an_unknown_system_call_gives_enosys_and_is_reported() {
    let outcome = run(&[li(V0, 4999), SYSCALL, addiu(A0, V0, 0), EXIT[0], EXIT[1]]);
    assert_eq!((register(&outcome, "a3"), outcome.stop, outcome.unknown_syscalls), (1, Stop::Exited(89), vec![4999]));
}

#[test]
fn output_stops_at_its_limit() {
    let flood = [li(V0, 4004), li(A0, 1), lui(A1, 0x1001), li(A2, 100), SYSCALL, beq(0, 0, -6), NOP];
    let outcome = run_with(&flood, &Options { max_output: 250, ..Options::default() });
    assert_eq!((outcome.stop, outcome.stdout.len()), (Stop::OutputLimit, 250));
}

#[rstest]
#[case::wait(&[0x4200_0020])]
#[case::jump_to_itself(&[beq(0, 0, -1), NOP])]
fn firmware_runs_in_kseg0_and_sees_it_again_in_kseg1(#[case] ending: &[u32]) {
    let print = [lui(T0, 0xa010), immediate(0x24, T1, T0, 3), lui(T0, 0xb800), immediate(0x28, T1, T0, 0x3f8)];
    let words = [&[li(0, b'A'.into())][..], &print, ending].concat();
    let options = Options { machine: Machine::Bare, ..Options::default() };
    let outcome = run_image(&Image::flat(Target::Mips, 0x8010_0000, bytes(Target::Mips, &words)), &options);
    assert_eq!((outcome.stop, outcome.pc, &outcome.stdout[..]), (Stop::Halted, Some(0x8010_0014), &b"A"[..]));
}
