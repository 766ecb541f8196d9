//! Every row of the table, with operands at and just past their limits, under every ISA.

use rstest::rstest;
use testkit::Target;

use super::duel::Duel;

#[path = "../../../src/isa/mips/table.rs"]
mod table;

macro_rules! spellings {
    ($($op:ident $mnemonic:literal ($($operand:ident),*) $bits:literal $isas:ident $uses:tt $($trait:ident)*;)*) => {
        const ROWS: &[(&str, &[&str])] = &[$(($mnemonic, &[$(stringify!($operand)),*])),*];
    };
}
table::with_instructions!(spellings);

/// A usual value first, which differs from field to field, and then the edges.
fn values(operand: &str) -> &'static [&'static str] {
    match operand {
        "rd" | "rd_and_rt" => &["$5", "$0", "$31", "$f2"],
        "rs" => &["$10", "$0", "$ra"],
        "rt" => &["$21", "$zero", "$31", "$fcc0"],
        "base" => &["($13)", "($0)", "($31)"],
        "fd" => &["$f6", "$f0", "$f30", "$f31", "$4"],
        "fs" => &["$f12", "$f0", "$f30", "$f31"],
        "ft" => &["$f22", "$f0", "$f30", "$f31"],
        "fr" => &["$f26", "$f0", "$f30", "$f31"],
        "cop_rd" | "cop_rt" => &["$9", "$0", "$31", "$t1"],
        "fcc" | "result_fcc" => &["$fcc2", "$fcc0", "$fcc7", "$cc4"],
        "cop_cc" => &["$cc2", "$cc0", "$cc7", "$fcc1"],
        "signed" | "offset" => {
            &["0x1234", "-32769", "-32768", "32767", "32768", "65535", "65536", "%lo(outer+0x18000)"]
        }
        "unsigned" => &["0x1234", "-1", "0", "65535", "65536", "%hi(outer+0x18000)", "%hi(0x12348000)"],
        "label" => &[".+8", ".-0x1fffc", ".+0x20000", "outer"],
        "target" => &["outer", "outer+0x7fffffc", "0", "0xffffffc", "."],
        "shift" | "position" | "hint" | "index_hint" | "sync_type" => &["9", "-1", "0", "31", "32"],
        "extracted" => &["1", "0", "23", "24", "32"],
        // GNU as lets a width of 0 pass, whose result the manual calls unpredictable.
        "inserted" => &["1", "-1", "23", "24", "32"],
        "break_code" | "trap_code" => &["7", "-1", "0", "1023", "1024"],
        "code" => &["7", "-1", "0", "0xfffff", "0x100000"],
        "wait_code" => &["7", "-1", "0", "0x7ffff", "0x80000"],
        "function" => &["7", "-1", "0", "0x1ffffff", "0x2000000"],
        "select" => &["3", "-1", "0", "7", "8"],
        _ => panic!("no values for {operand}"),
    }
}

/// The row with its usual operands, with each operand varied in turn, and with one left out.
fn statements(mnemonic: &str, operands: &[&str]) -> Vec<String> {
    let usual: Vec<_> = operands.iter().map(|operand| values(operand)[0]).collect();
    let mut lists = vec![usual.clone()];
    for (index, operand) in operands.iter().enumerate() {
        lists
            .extend(values(operand)[1..].iter().map(|value| [&usual[..index], &[value], &usual[index + 1..]].concat()));
        lists.push([&usual[..index], &usual[index + 1..]].concat());
    }
    let is_numeric_branch =
        |list: &Vec<&str>| operands.contains(&"label") && list.len() < operands.len() && !list.contains(&".+8");
    lists.retain(|list| !is_numeric_branch(list));
    lists.iter().map(|list| format!("{mnemonic} {}", list.join(", ").replace(", (", "("))).collect()
}

#[rstest]
#[case(Target::Mips, "-mips1")]
#[case(Target::Mipsel, "-mips2")]
#[case(Target::Mips, "-mips32")]
#[case(Target::Mipsel, "-mips32r2")]
#[case(Target::Mips, "-mips32r2 -mfpxx")]
#[case(Target::Mips, "-mips32r2 -mfp64")]
#[case(Target::Mips, "-mips32r2 -mfp64 -mno-odd-spreg")]
#[case(Target::Mips, "-mips32r2 -msingle-float")]
#[case(Target::Mipsel, "-mips32r5 -msoft-float")]
fn every_row_agrees_with_gnu_as(#[case] target: Target, #[case] flags: &str) {
    let duel = Duel::new(target, flags);
    let lines: Vec<_> = ROWS.iter().flat_map(|(mnemonic, operands)| statements(mnemonic, operands)).collect();
    let refused = duel.theirs(&(lines.join("\n") + "\n")).expect_err("some operands are out of range");
    let (bad, good): (Vec<_>, Vec<_>) = lines.into_iter().zip(1..).partition(|(_, line)| refused.contains(line));
    let accepted: Vec<_> = bad.iter().filter(|(text, _)| duel.ours(text).is_ok()).collect();
    assert!(accepted.is_empty(), "GNU as refuses {accepted:?}");
    assert!(good.len() > 900, "only {} statements are valid", good.len());
    duel.assert_same(good.into_iter().map(|(text, _)| text).collect());
}
