//! Writes the x86 form index as Rust source.

#[expect(dead_code, reason = "the library uses the rest")]
#[path = "../../src/isa/x86/form.rs"]
mod form;

mod iced;
mod names;
mod nasm;
mod preference;
mod shorthand;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

use form::{Encoding, Mnemonic, OperandBit, Row, Signature, Slot, Traits};
use iced_x86::Code;

/// A form, before its parts are shared.
#[derive(Clone)]
struct Form {
    name: String,
    code: Code,
    opcode: u16,
    signature: Signature,
    encoding: Encoding,
}

impl Form {
    fn slots(&self) -> Vec<Slot> {
        self.signature.slots.into_iter().filter(|&slot| slot != Slot::Absent).collect()
    }

    /// A copy that is written with these operands.
    fn taking(&self, slots: &[Slot]) -> Self {
        let slots = std::array::from_fn(|at| slots.get(at).copied().unwrap_or(Slot::Absent));
        Self { signature: Signature { slots, ..self.signature }, ..self.clone() }
    }

    /// A copy under another name.
    fn called(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    fn without(mut self, traits: Traits) -> Self {
        self.signature.traits.0 &= !traits.0;
        self
    }

    fn accepts(&self) -> u64 {
        let bits = self.signature.slots.map(|slot| match slot {
            Slot::Absent => OperandBit::ABSENT,
            Slot::Register(class, _) | Slot::Fixed(class, _) => OperandBit::register(class),
            Slot::RegisterOrMemory(class) => OperandBit::register(class) | OperandBit::MEMORY,
            Slot::Memory(_) => OperandBit::MEMORY,
            _ => OperandBit::IMMEDIATE,
        });
        (0..4).map(|at| bits[at] << (16 * at)).sum()
    }
}

/// Distinct values, in the order of their first use.
struct Shared<T> {
    values: Vec<T>,
    indexes: HashMap<T, u16>,
}

impl<T: Copy + Eq + Hash> Shared<T> {
    fn new() -> Self {
        Self { values: Vec::new(), indexes: HashMap::new() }
    }

    fn index(&mut self, value: T) -> u16 {
        *self.indexes.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u16 - 1
        })
    }
}

/// The source of the tables that src/isa/x86/table.rs includes.
pub fn index() -> String {
    let mut by_name: BTreeMap<String, Vec<Form>> = BTreeMap::new();
    for form in Code::values().filter_map(iced::form).flat_map(shorthand::spellings).flat_map(nasm::with_variants) {
        by_name.entry(form.name.clone()).or_default().push(form);
    }
    let (mut signatures, mut encodings) = (Shared::new(), Shared::new());
    let mut rows = Vec::new();
    let mut mnemonics = BTreeMap::new();
    for (name, mut forms) in by_name {
        forms.sort_by_key(preference::rank);
        mnemonics.insert(name, Mnemonic { first_row: rows.len() as u16, rows: forms.len() as u8, predicate: None });
        for form in forms {
            let (signature, encoding) = (signatures.index(form.signature), encodings.index(form.encoding));
            rows.push(Row { accepts: form.accepts(), code: form.code, opcode: form.opcode, signature, encoding });
        }
    }
    names::add_aliases(&mut mnemonics);
    let ends = mnemonics.keys().scan(0, |end, name| {
        *end += name.len();
        Some(*end)
    });
    [
        table("ROWS", "Row", rows),
        table("SIGNATURES", "Signature", signatures.values),
        table("ENCODINGS", "Encoding", encodings.values),
        table("MNEMONICS", "Mnemonic", mnemonics.values()),
        table("NAME_BOUNDS", "u16", [0].into_iter().chain(ends)),
        format!("pub static NAMES: &str = {:?};\n", mnemonics.keys().cloned().collect::<String>()),
    ]
    .concat()
}

fn table(name: &str, element: &str, values: impl IntoIterator<Item: Debug>) -> String {
    let lines: Vec<_> = values.into_iter().map(|value| format!("{value:?},\n")).collect();
    format!("pub static {name}: [{element}; {}] = [\n{}];\n", lines.len(), lines.concat())
}
