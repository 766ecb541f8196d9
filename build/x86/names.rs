//! Names that iced-x86 lacks: synonyms, and names that hold a condition or a predicate.

use std::collections::BTreeMap;

use super::form::Mnemonic;

/// Each with the name that iced-x86 uses.
const SYNONYMS: [(&str, &str); 13] = [
    ("sal", "shl"),
    ("fwait", "wait"),
    ("xlat", "xlatb"),
    ("loopz", "loope"),
    ("loopnz", "loopne"),
    ("retn", "ret"),
    ("ud2a", "ud2"),
    ("ud2b", "ud1"),
    ("icebp", "int1"),
    ("fcompi", "fcomip"),
    ("fucompi", "fucomip"),
    ("xstorerng", "xstore"),
    ("pmulhrwa", "pmulhrw"),
];

/// The names of each condition.
const CONDITIONS: [&str; 12] =
    ["b c nae", "ae nb nc", "e z", "ne nz", "be na", "a nbe", "p pe", "np po", "l nge", "ge nl", "le ng", "g nle"];
const X87_CONDITIONS: [&str; 4] = ["b nae", "nb ae", "be na", "nbe a"];

/// The names of each floating-point predicate, by its number. SSE has only the first eight.
const FLOAT_PREDICATES: &str = "eq/eq_oq lt/lt_os le/le_os unord/unord_q neq/neq_uq nlt/nlt_us nle/nle_us ord/ord_q \
    eq_uq nge/nge_us ngt/ngt_us false/false_oq neq_oq ge/ge_os gt/gt_os true/true_uq \
    eq_os lt_oq le_oq unord_s neq_us nlt_uq nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us";
const INTEGER_TYPES: &str = "b w d q ub uw ud uq";

/// The stem, the predicates by number, and the types that follow. A dash marks an unnamed number.
const PREDICATED: [(&str, &str, &str); 4] = [
    ("cmp", "eq lt le unord neq nlt nle ord", "ps pd ss sd"),
    ("vcmp", FLOAT_PREDICATES, "ps pd ph ss sd sh"),
    ("vpcmp", "eq lt le - neq nlt/ge nle/gt", INTEGER_TYPES),
    ("vpcom", "lt le gt ge eq neq false true", INTEGER_TYPES),
];

pub fn add_aliases(mnemonics: &mut BTreeMap<String, Mnemonic>) {
    for (alias, name) in SYNONYMS {
        mnemonics.insert(alias.to_owned(), mnemonics[name]);
    }
    let mut add = |alias: String, name: &str, predicate: Option<u8>| {
        if let Some(&mnemonic) = mnemonics.get(name) {
            mnemonics.entry(alias).or_insert(Mnemonic { predicate, ..mnemonic });
        }
    };
    let conditional = [("j", ""), ("set", ""), ("cmov", ""), ("cmp", "xadd")].map(|parts| (parts, &CONDITIONS[..]));
    for ((stem, ending), conditions) in conditional.into_iter().chain([(("fcmov", ""), &X87_CONDITIONS[..])]) {
        for same in conditions {
            for (alias, name) in same.split(' ').flat_map(|alias| same.split(' ').map(move |name| (alias, name))) {
                add(format!("{stem}{alias}{ending}"), &format!("{stem}{name}{ending}"), None);
            }
        }
    }
    for (stem, predicates, types) in PREDICATED {
        for (number, names) in predicates.split(' ').enumerate().filter(|(_, names)| *names != "-") {
            for (name, kind) in names.split('/').flat_map(|name| types.split(' ').map(move |kind| (name, kind))) {
                add(format!("{stem}{name}{kind}"), &format!("{stem}{kind}"), Some(number as u8));
            }
        }
    }
    for stem in ["pclmul", "vpclmul"] {
        for (halves, number) in [("lql", 0x00), ("hql", 0x01), ("lqh", 0x10), ("hqh", 0x11)] {
            add(format!("{stem}{halves}qdq"), &format!("{stem}qdq"), Some(number));
        }
    }
}
