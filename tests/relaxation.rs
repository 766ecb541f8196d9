//! The strategies for choosing between short and long forms, on x86 jumps.

use backpatch::Target;
use backpatch::syntax::{Assembled, Options, Placement, Strategy, assemble};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use proptest::prelude::{ProptestConfig, Strategy as _, prop, prop_assert, prop_assert_eq, prop_oneof, proptest};
use proptest::test_runner::RngSeed;
use testkit::jumps::{self, Dialect, Shape};

/// A line of a program. Each has a label, and so has the end.
#[derive(Clone, Copy, Debug)]
enum Line {
    Jump { to: usize, is_conditional: bool },
    Nops(usize),
    Align(usize),
}

fn source(lines: &[Line]) -> String {
    let line = |(index, line): (usize, &Line)| match *line {
        Line::Jump { to, is_conditional } => {
            format!("L{index}: {} L{}\n", if is_conditional { "jz" } else { "jmp" }, to % (lines.len() + 1))
        }
        Line::Nops(count) => format!("L{index}: .fill {count}, 1, 0x90\n"),
        Line::Align(bytes) => format!("L{index}: .balign {bytes}, 0xfc\n"),
    };
    lines.iter().enumerate().map(line).chain([format!("L{}:\n", lines.len())]).collect()
}

fn assembled(source: &str, strategy: Strategy, max_passes: Option<u32>) -> Assembled {
    let mut options = Options { placement: Placement::Flat { origin: 0 }, ..Options::new(Target::I386) };
    (options.relaxation.strategy, options.relaxation.max_passes) = (Some(strategy), max_passes);
    assemble("a.s", source, &options)
}

fn bytes(assembled: &Assembled) -> Vec<u8> {
    let object = assembled.object.as_ref().unwrap_or_else(|| panic!("{}", assembled.diagnostics[0]));
    object.image(None).unwrap().bytes().unwrap()
}

fn size(source: &str, strategy: Strategy) -> usize {
    bytes(&assembled(source, strategy, None)).len()
}

/// Finds each line in `code` with a decoder, and then checks that each jump leads to its own.
fn every_jump_lands(lines: &[Line], code: &[u8]) -> bool {
    let (mut starts, mut jumps) = (vec![0], Vec::new());
    for line in lines {
        let start = starts[starts.len() - 1];
        starts.push(match *line {
            Line::Nops(count) => start + count,
            Line::Align(bytes) => start.next_multiple_of(bytes),
            Line::Jump { to, is_conditional } => {
                let jump = Decoder::with_ip(32, &code[start..], start as u64, DecoderOptions::NONE).decode();
                assert_eq!(jump.flow_control() == FlowControl::ConditionalBranch, is_conditional);
                jumps.push((jump.near_branch_target() as usize, to % (lines.len() + 1)));
                start + jump.len()
            }
        });
    }
    starts[lines.len()] == code.len() && jumps.iter().all(|&(address, label)| address == starts[label])
}

/// Tries every mix of short and long jumps.
fn smallest_valid_size(lines: &[Line]) -> usize {
    let size_if_valid = |long: u32| {
        let mut starts = vec![0];
        for (index, line) in lines.iter().enumerate() {
            starts.push(
                starts[index]
                    + match *line {
                        Line::Jump { is_conditional, .. } if long >> index & 1 == 1 => 5 + i64::from(is_conditional),
                        Line::Jump { .. } => 2,
                        Line::Nops(count) | Line::Align(count) => count as i64,
                    },
            );
        }
        let reaches = |(index, line): (usize, &Line)| match *line {
            Line::Jump { to, .. } if long >> index & 1 == 0 => {
                i8::try_from(starts[to % starts.len()] - starts[index + 1]).is_ok()
            }
            _ => true,
        };
        lines.iter().enumerate().all(reaches).then_some(starts[lines.len()] as usize)
    };
    (0..1 << lines.len()).filter_map(size_if_valid).min().unwrap()
}

fn plain_line() -> impl proptest::strategy::Strategy<Value = Line> {
    prop_oneof![
        (0..1000_usize, prop::bool::ANY).prop_map(|(to, is_conditional)| Line::Jump { to, is_conditional }),
        prop::sample::select(vec![1, 28, 29, 30, 58, 59, 60, 61, 118, 120, 122]).prop_map(Line::Nops),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn every_strategy_stopped_at_every_pass_lands_every_jump(
        lines in prop::collection::vec(prop_oneof![5 => plain_line(), 1 => (1..7_u32).prop_map(|log2| Line::Align(2_usize.pow(log2)))], 1..30),
    ) {
        for strategy in Strategy::ALL {
            let passes = assembled(&source(&lines), strategy, None).passes as u32;
            for limit in (2..=passes).map(Some).chain([None]) {
                let result = assembled(&source(&lines), strategy, limit);
                prop_assert!(every_jump_lands(&lines, &bytes(&result)), "{strategy:?} within {limit:?}");
                prop_assert!(limit.is_none_or(|limit| result.passes <= limit as usize));
            }
        }
    }

    #[test]
    fn no_valid_choice_of_plain_jumps_is_smaller_than_the_optimistic_one(lines in prop::collection::vec(plain_line(), 1..12)) {
        prop_assert_eq!(size(&source(&lines), Strategy::Optimistic), smallest_valid_size(&lines));
    }
}

#[test]
fn only_a_short_start_finds_that_two_jumps_can_both_be_short() {
    const SOURCE: &str = "a: .fill 100, 1, 0x90\njmp c\n.fill 24, 1, 0x90\njmp a\n.fill 101, 1, 0x90\nc:";
    let fills = 100 + 24 + 101;
    assert_eq!(Strategy::ALL.map(|strategy| size(SOURCE, strategy) - fills), [10, 4, 10, 4]);
}

#[test]
fn an_oscillator_is_settled_the_sticky_way_or_named() {
    // When the jump is short the gap puts its target out of reach, and when it is long there is no gap.
    const SOURCE: &str = "a: jmp c\nb: .fill (5 - (b - a)) * 50, 1, 0x90\nc:";
    assert_eq!(bytes(&assembled(SOURCE, Strategy::Optimistic, None)), [0xe9, 0, 0, 0, 0]);

    let hopeless = assembled("a: .fill 1 - (b - a)\nb:", Strategy::Optimistic, None);
    let message = hopeless.diagnostics[0].to_string();
    assert!(
        message.contains("a.s:1:10") && (message.contains("0, 1, 0, 1") || message.contains("1, 0, 1, 0")),
        "{message}"
    );
}

#[test]
fn a_long_chain_of_growths_ends_with_every_jump_long() {
    const JUMPS: usize = 3000;
    let chain = jumps::source(Shape::Chain, JUMPS, 1, Dialect::Gnu);
    assert_eq!(Strategy::ALL.map(|strategy| size(&chain, strategy)), [JUMPS * 105 + 128; 4]);
}

#[test]
fn revisiting_only_what_changed_still_follows_padding() {
    let mut lines = Vec::new();
    for index in 0..200 {
        lines.extend([
            Line::Jump { to: 4 * index + 6, is_conditional: false },
            Line::Nops(25),
            Line::Nops(74),
            Line::Align(1 << (index % 2)),
        ]);
    }
    lines.extend([Line::Nops(64), Line::Nops(64), Line::Nops(1)]);
    for strategy in [Strategy::Optimistic, Strategy::Sticky] {
        let result = assembled(&source(&lines), strategy, None);
        assert!(result.passes > 100 && every_jump_lands(&lines, &bytes(&result)), "{strategy:?} in {}", result.passes);
    }
}

#[test]
fn each_pessimistic_pass_is_smaller_and_none_beats_the_optimistic_start() {
    let source = jumps::source(Shape::Random, 10_000, 1, Dialect::Gnu);
    let sizes: Vec<_> =
        (2..8).map(|passes| bytes(&assembled(&source, Strategy::Pessimistic, Some(passes))).len()).collect();
    assert_eq!(sizes[0], 5 * 10_000);
    assert!(sizes.is_sorted_by(|earlier, later| earlier > later), "{sizes:?}");
    assert!(size(&source, Strategy::Optimistic) < size(&source, Strategy::Pessimistic));
}
