use backpatch_harness::Target;
use backpatch_harness::image::{Image, Permissions, Segment};
use backpatch_harness::run::Access::{Fetch, Read};
use backpatch_harness::run::Simulator::{self, Course, Mars, Spim};
use backpatch_harness::run::{Machine, Options, Outcome, Register, Stop, Teaching};
use rstest::rstest;

use crate::code::*;

const INCREMENT: u32 = addiu(A0, A0, 1);
const CLEAR: u32 = li(A0, 0);
const PRINT: [u32; 2] = [li(V0, 1), SYSCALL];

fn on(simulator: Simulator) -> Options {
    Options { machine: simulator.into(), ..Options::default() }
}

fn text(outcome: &Outcome) -> &str {
    std::str::from_utf8(&outcome.stdout).unwrap()
}

#[rstest]
fn recursion_sees_real_return_addresses(#[values(Mars, Course)] simulator: Simulator) {
    let addu = |rd, rs, rt| special(0x21, rd, rs, rt);
    #[rustfmt::skip]
    let words = [
        li(A0, 15), jal(7), addu(A0, V0, 0), PRINT[0], PRINT[1], li(V0, 10), SYSCALL,
        addu(V0, A0, 0), immediate(0xa, T0, A0, 2), bne(T0, 0, 12),
        addiu(SP, SP, -12), sw(RA, 0, SP), addiu(A0, A0, -1), sw(A0, 4, SP), jal(7), sw(V0, 8, SP),
        lw(A0, 4, SP), addiu(A0, A0, -1), jal(7), lw(T0, 8, SP), addu(V0, V0, T0), beq(0, 0, 1), jr(RA),
        lw(RA, 0, SP), addiu(SP, SP, 12), jr(RA),
    ];
    let outcome = run_with(&words, &on(simulator));
    assert_eq!((text(&outcome), &outcome.stop, outcome.pc), ("610", &Stop::Exited(0), at(6)));
    assert_eq!((register(&outcome, "ra"), register(&outcome, "sp")), (u128::from(TEXT + 8), 0x7fff_effc));
}

#[rstest]
#[case(false, 1)]
#[case(true, 2)]
fn a_flag_turns_delay_slots_on(#[case] delay_slots: bool, #[case] count: u128) {
    let options =
        Options { machine: Machine::Teaching(Teaching { simulator: Mars, delay_slots }), ..Options::default() };
    let outcome = run_with(&[beq(0, 0, 2), INCREMENT, INCREMENT, INCREMENT], &options);
    assert_eq!((&outcome.stop, register(&outcome, "a0"), outcome.steps), (&Stop::Exited(0), count, count as u64 + 1));
}

#[rstest]
fn division_by_zero_leaves_hi_and_lo_and_mul_sets_them(#[values(false, true)] delay_slots: bool) {
    let options =
        Options { machine: Machine::Teaching(Teaching { simulator: Mars, delay_slots }), ..Options::default() };
    let (mul, div) = (0x1c << 26 | special(2, A0, T0, T1), special(0x1a, 0, T0, 0));
    let outcome = run_with(&[li(T0, 7), li(T1, -2), mul, div], &options);
    assert_eq!(["a0", "hi", "lo"].map(|name| register(&outcome, name) as i32), [-14, -1, -14]);
}

#[rstest]
#[case::mars_runs_off(Mars, INCREMENT, Stop::Exited(0))]
#[case::spim_runs_off(Spim, INCREMENT, Stop::RanOffEnd)]
#[case::mars_returns(Mars, jr(RA), Stop::Unmapped { access: Fetch, address: 0 })]
#[case::spim_returns(Spim, jr(RA), Stop::Exited(0))]
#[case::course_returns(Course, jr(RA), Stop::Exited(0))]
fn each_machine_has_its_own_ending(#[case] simulator: Simulator, #[case] word: u32, #[case] stop: Stop) {
    let outcome = run_with(&[word], &on(simulator));
    assert_eq!((outcome.stop, outcome.steps), (stop, 1));
}

#[rstest]
#[case(0x0040_0001, Stop::Misaligned { access: Fetch, address: 0x0040_0001 })]
#[case(0x0040_0002, Stop::Misaligned { access: Fetch, address: 0x0040_0002 })]
#[case(0x2040_0000, Stop::Unmapped { access: Fetch, address: 0x2040_0000 })]
#[case(0x4040_0000, Stop::Unmapped { access: Fetch, address: 0x4040_0000 })]
#[case(0x8040_0000, Stop::Unmapped { access: Fetch, address: 0x8040_0000 })]
#[case(0x1001_0000, Stop::Protected { access: Fetch, address: 0x1001_0000 })]
fn a_wild_jump_never_lands_in_the_program(#[case] target: u32, #[case] stop: Stop) {
    let outcome = run_with(&[lui(T0, (target >> 16) as i32), addiu(T0, T0, target as i32), jr(T0)], &on(Mars));
    assert_eq!((&outcome.stop, outcome.pc, register(&outcome, "t0")), (&stop, Some(target.into()), target.into()));
}

#[test]
fn far_branches_and_long_runs_work() {
    let words = [
        &[li(T0, 2), beq(0, 0, 20_000)][..],
        &[CLEAR; 19_000],
        &[INCREMENT; 1000],
        &[addiu(T0, T0, -1), bne(T0, 0, -1002), bne(T0, 0, -20_000)],
    ]
    .concat();
    let outcome = run_with(&words, &on(Mars));
    assert_eq!((&outcome.stop, register(&outcome, "a0"), outcome.steps), (&Stop::Exited(0), 1000, 1007));
}

#[test]
fn a_small_program_may_fill_the_code_buffer() {
    let words = [
        &[sw(A0, 0, SP), lw(A0, 0, SP), INCREMENT].repeat(2500)[..],
        &[addiu(T0, T0, 1), li(T1, 2), bne(T0, T1, -7503)],
    ];
    assert_eq!(register(&run_with(&words.concat(), &on(Mars)), "a0"), 5000);
}

#[test]
fn links_and_float_branches_have_no_slots() {
    let (bgezal, bltzal, bc1t, equal) =
        (immediate(1, 0x11, T0, 1), immediate(1, 0x10, T0, 1), 0x4501_0001, 0x4600_0032);
    let outcome = run_with(&[bgezal, INCREMENT, bltzal, equal, bc1t, INCREMENT], &on(Mars));
    assert_eq!((register(&outcome, "a0"), register(&outcome, "ra")), (0, u128::from(TEXT + 4)));
}

#[test]
fn a_fault_is_placed_in_the_original_text() {
    let outcome = run_with(&[lui(T0, 0x1001), lw(T1, 0, T0), lw(T1, 2, T0), lw(T1, 3, T0)], &on(Mars));
    assert_eq!(
        (outcome.stop, outcome.pc, outcome.steps),
        (Stop::Misaligned { access: Read, address: DATA + 2 }, at(2), 3)
    );
}

#[rstest]
fn a_handler_in_kernel_text_catches_exceptions(
    #[values(false, true)] delay_slots: bool,
    #[values(0x4200_0018, jr(K0))] back: u32,
) {
    let mfc0 = |rt: u32, rd: u32| 0x4000_0000 | rt << 16 | rd << 11;
    let handler = [mfc0(A0, 13), PRINT[0], PRINT[1], mfc0(K0, 14), addiu(K0, K0, 4), mfc0(K0, 14) | 4 << 21, back, NOP];
    let faults = [lui(T0, 0x7000), special(0x20, T0, T0, T0), lw(T0, 1, SP), sw(T0, 0, 0), special(0x34, 0, 0, 0), 13];
    let mut image = image(Target::Mipsel, bytes(Target::Mipsel, &faults));
    image.segments.push(Segment::new(0x8000_0180, bytes(Target::Mipsel, &handler), Permissions::CODE));
    let options =
        Options { machine: Machine::Teaching(Teaching { simulator: Mars, delay_slots }), ..Options::default() };
    let outcome = run_image(&image, &options);
    assert_eq!(
        (text(&outcome), &outcome.stop),
        (&*[12, 4, 5, 13, 9].map(|code| (code * 4).to_string()).concat(), &Stop::Exited(0))
    );
}

#[test]
fn a_course_has_lis_its_own_jalr_and_bytes_in_memory() {
    let (lis, jalr) = (|rd| special(0x14, rd, 0, 0), |rs| special(9, 0, rs, 0));
    #[rustfmt::skip]
    let words = [
        addiu(K0, RA, 0), lis(T0), 0xffff_0000, lis(T1), 32, jalr(T1), jalr(T1), jr(K0),
        lw(A0, 4, T0), sw(A0, 12, T0), sw(A0, 48, 0), jr(RA), 0,
    ];
    let registers = vec![(Register::named(Target::Mips, "31").unwrap(), 0x8123_456c)];
    let options = Options { stdin: b"x".to_vec(), registers, record: vec![48..52; 1], ..on(Course) };
    let outcome = run_image(&Image::flat(Target::Mips, 0, bytes(Target::Mips, &words)), &options);
    assert_eq!((outcome.stop, outcome.stdout, outcome.steps), (Stop::Exited(0), b"x\xff".to_vec(), 14));
    assert_eq!(outcome.memory, [Some(vec![0xff; 4])]);
}

#[test]
fn a_course_program_may_rewrite_itself_and_load_code() {
    #[rustfmt::skip]
    let words = [
        lui(T0, 0x40), jal(14), lw(T1, 56, T0), addiu(T1, T1, 9), sw(T1, 56, T0), jal(14),
        sw(T1, 0x5000, 0), lw(T1, 60, T0), sw(T1, 0x5004, 0), li(T1, 0x5000), special(9, RA, T1, 0),
        li(V0, 17), SYSCALL, NOP, INCREMENT, jr(RA),
    ];
    assert_eq!(run_with(&words, &on(Course)).stop, Stop::Exited(21));
}

#[rstest]
#[case(Mars, "-12", "-12")]
#[case(Spim, "12 apples", "12")]
fn numbers_are_read_and_printed(#[case] simulator: Simulator, #[case] line: &str, #[case] printed: &str) {
    let words =
        [li(V0, 5), SYSCALL, addiu(A0, V0, 0), PRINT[0], PRINT[1], li(V0, 6), SYSCALL, 0x4600_0306, li(V0, 2), SYSCALL];
    let outcome = run_with(&words, &Options { stdin: format!("{line}\r\n1.5").into_bytes(), ..on(simulator) });
    assert_eq!(text(&outcome), format!("{printed}{}", if simulator == Mars { "1.5" } else { "1.50000000" }));
}

#[test]
fn mars_passes_arguments_and_starts_its_heap_where_documented() {
    let words =
        [addiu(T0, A0, 0), lw(A0, 4, A1), li(V0, 4), SYSCALL, li(A0, 5), li(V0, 9), SYSCALL, li(V0, 9), SYSCALL];
    let outcome = run_with(&words, &Options { arguments: vec![b"one".to_vec(), b"two".to_vec()], ..on(Mars) });
    assert_eq!((text(&outcome), register(&outcome, "t0"), register(&outcome, "v0")), ("two", 2, 0x1004_0008));
}

#[test]
fn an_unknown_call_is_named() {
    let outcome = run_with(&[li(V0, 99), SYSCALL], &on(Mars));
    assert!(matches!(&outcome.stop, Stop::BadSyscall(why) if why.contains("99")), "{outcome:?}");
    assert_eq!(outcome.pc, at(1));
}
