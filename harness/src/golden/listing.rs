//! The encodings in a program's objects. They are read before the link, so no layout changes them.

use std::fmt::Write;

use backpatch_base::Arch;
use similar::ChangeTag;

use crate::Target;
use crate::decode;
use crate::object::{Object, Place, Section};

/// The code of some objects, a line for each section, label and instruction.
#[derive(Clone, Debug)]
pub struct Listing {
    target: Target,
    rows: Vec<Row>,
}

#[derive(Clone, Debug)]
enum Row {
    Heading(String),
    Instruction(Encoding),
}

/// One instruction, or a run of equal ones.
#[derive(Clone, Debug)]
pub struct Encoding {
    /// The object's position among those listed.
    pub object: usize,
    /// The section's name.
    pub section: String,
    /// The offset in the section.
    pub offset: u64,
    /// The bytes in hexadecimal, with any relocations.
    pub key: String,
}

/// The shortest run of equal instructions that takes one line.
const LONG_RUN: usize = 4;

impl Listing {
    /// Lists `objects`, which have these names.
    pub fn new<'a>(target: Target, objects: impl IntoIterator<Item = (&'a str, &'a Object<'a>)>) -> Self {
        let mut listing = Self { target, rows: Vec::new() };
        for (position, (name, object)) in objects.into_iter().enumerate() {
            let mut sections: Vec<_> = object.sections.iter().enumerate().collect();
            sections.retain(|(_, section)| section.is_code() && !section.bytes.is_empty());
            sections.sort_by_key(|(_, section)| (section.name != ".text", section.name));
            let mut labels: Vec<_> = object
                .symbols
                .iter()
                .filter(|symbol| symbol.is_lasting())
                .filter_map(|symbol| match symbol.place {
                    Place::Section(index) => Some((index, symbol.value, symbol.name)),
                    _ => None,
                })
                .collect();
            labels.sort_unstable();
            for (index, section) in sections {
                listing.rows.push(Row::Heading(format!("in {name} {}:", section.name.escape_debug())));
                let labels = &labels
                    [labels.partition_point(|label| label.0 < index)..labels.partition_point(|label| label.0 <= index)];
                listing.add_section(position, object, section, labels);
            }
        }
        listing
    }

    fn add_section(
        &mut self,
        position: usize,
        object: &Object<'_>,
        section: &Section<'_>,
        labels: &[(usize, u64, &str)],
    ) {
        let mut relocations: Vec<_> = section.relocations.iter().collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        let (mut relocations, mut labels) = (relocations.into_iter().peekable(), labels.iter().peekable());
        let mut offset = 0;
        while offset < section.bytes.len() {
            while let Some((.., name)) = labels.next_if(|label| label.1 <= offset as u64) {
                self.rows.push(Row::Heading(format!("{}:", name.escape_debug())));
            }
            // Data in code must not swallow the instruction at the next label.
            let end = labels.peek().map_or(usize::MAX, |label| label.1 as usize).min(section.bytes.len());
            let length = match self.target.arch() {
                Arch::Mips => (end - offset).min(4),
                Arch::X86 => decode::decode(self.target, 0, &section.bytes[offset..end]).length,
            };
            let bytes = &section.bytes[offset..offset + length];
            let mut key = self.hex(bytes);
            let relocated_from = relocations.peek().map_or(end, |relocation| end.min(relocation.offset as usize));
            while let Some(relocation) = relocations.next_if(|relocation| relocation.offset < (offset + length) as u64)
            {
                let _ = write!(key, " {} {}", relocation.kind, object.symbols[relocation.symbol].name.escape_debug());
                if let Some(addend) = relocation.addend.filter(|&addend| addend != 0) {
                    let _ = write!(key, "{addend:+}");
                }
            }
            let plain = section.bytes.get(offset..relocated_from).unwrap_or_default();
            let run = plain.chunks_exact(length).take_while(|next| *next == bytes).count();
            let repeats = if run >= LONG_RUN { run } else { 1 };
            if repeats > 1 {
                let _ = write!(key, " * {repeats}");
            }
            self.rows.push(Row::Instruction(Encoding {
                object: position,
                section: section.name.to_owned(),
                offset: offset as u64,
                key,
            }));
            offset += length * repeats;
        }
    }

    /// MIPS instructions are written as words, so that they read alike in both byte orders.
    fn hex(&self, bytes: &[u8]) -> String {
        let mut bytes = bytes.to_vec();
        if self.target == Target::Mipsel {
            bytes.reverse();
        }
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Disassembles the bytes of a line as if they lay at `offset`.
    fn with_disassembly(&self, key: &str, offset: u64) -> String {
        let digits = key.split(' ').next().unwrap_or_default().as_bytes().chunks(2);
        let bytes: Option<Vec<_>> =
            digits.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect();
        let Some(mut bytes) = bytes.filter(|_| !key.ends_with(':')) else { return key.to_owned() };
        if self.target == Target::Mipsel {
            bytes.reverse();
        }
        format!("{key:<16}  # {}", decode::decode(self.target, offset, &bytes).text)
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|row| match row {
            Row::Heading(text) | Row::Instruction(Encoding { key: text, .. }) => text.as_str(),
        })
    }

    fn line(&self, row: &Row) -> String {
        match row {
            Row::Heading(text) => text.clone(),
            Row::Instruction(encoding) => self.with_disassembly(&encoding.key, encoding.offset),
        }
    }

    /// The lines for a golden.
    pub fn lines(&self) -> Vec<String> {
        self.rows.iter().map(|row| self.line(row)).collect()
    }

    /// The instructions.
    pub fn encodings(&self) -> impl Iterator<Item = &Encoding> {
        self.rows.iter().filter_map(Row::encoding)
    }

    /// Whether a golden's `lines` say the same. Their comments do not count.
    pub fn matches(&self, lines: &[String]) -> bool {
        self.keys().eq(lines.iter().map(|line| key_of(line)))
    }

    /// How this differs from a golden's `lines`, with the `source` of each new instruction beside it.
    pub fn diff(&self, lines: &[String], source: impl Fn(&Encoding) -> Option<String>) -> Vec<String> {
        let expected: Vec<_> = lines.iter().map(|line| key_of(line)).collect();
        super::diff(&expected, &Vec::from_iter(self.keys()), |tag, index| {
            if tag == ChangeTag::Delete {
                // A comment could be stale, so the golden's bytes are read again, at their own offset.
                let before = expected[..index].iter().rev().take_while(|key| !key.starts_with("in "));
                return indented(&self.with_disassembly(expected[index], before.map(|key| size_of_key(key)).sum()));
            }
            let line = indented(&self.line(&self.rows[index]));
            let source = self.rows[index].encoding().filter(|_| tag == ChangeTag::Insert).and_then(&source);
            source.map_or(line.clone(), |source| format!("{line}    <- {source}"))
        })
    }
}

impl Row {
    fn encoding(&self) -> Option<&Encoding> {
        if let Self::Instruction(encoding) = self { Some(encoding) } else { None }
    }
}

fn key_of(line: &str) -> &str {
    line.split_once(" # ").map_or(line, |(key, _)| key).trim_end()
}

fn size_of_key(key: &str) -> u64 {
    let repeats = key.rsplit_once(" * ").and_then(|(_, repeats)| repeats.parse::<u32>().ok()).unwrap_or(1);
    let digits = if key.ends_with(':') { 0 } else { key.find(' ').unwrap_or(key.len()) };
    digits as u64 / 2 * u64::from(repeats)
}

/// Sets instructions in from sections and labels.
pub(super) fn indented(line: &str) -> String {
    format!("{}{line}", if key_of(line).ends_with(':') { "" } else { "  " })
}
