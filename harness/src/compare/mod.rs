//! Compares two objects or images by instruction, relocation and symbol.
//!
//! The two versions of a section are first aligned, ignoring where branches lead. That gives each
//! old offset its new one, so a branch, relocation or symbol that merely followed an insertion is
//! counted, and not reported as a difference of its own.

mod align;
mod file;

use std::collections::BTreeMap;

use crate::Target;
use align::Alignment;
pub use file::File;
use file::{Section, Symbol};

/// How two files differ.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// Differences in the headers, and sections that only one file has.
    pub general: Vec<String>,
    /// Runs of differing contents.
    pub hunks: Vec<Hunk>,
    /// Symbols that differ in more than having moved with their code.
    pub symbols: Vec<String>,
    /// Branches, relocations and symbols that differ only because what they refer to has moved.
    pub followed: usize,
}

/// Lines that differ, with a little context.
#[derive(Clone, Debug)]
pub struct Hunk {
    /// The section, and the nearest symbol before.
    pub place: String,
    /// The lines, in order.
    pub lines: Vec<Line>,
}

/// An instruction, or a few bytes of data.
#[derive(Clone, Debug)]
pub struct Line {
    /// Which file has it.
    pub side: Side,
    /// Its address in an image, or its offset in an object.
    pub address: u64,
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// Its disassembly and relocations.
    pub text: String,
}

/// Which file a line is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The first only.
    Old,
    /// The second only.
    New,
    /// Both. The address is the second's.
    Both,
}

impl Comparison {
    /// Whether nothing at all differs.
    pub fn is_same(&self) -> bool {
        self.general.is_empty() && self.hunks.is_empty() && self.symbols.is_empty() && self.followed == 0
    }
}

/// Compares two files.
pub fn compare(old: &File<'_>, new: &File<'_>) -> Comparison {
    let mut comparison = Comparison::default();
    if old.header != new.header {
        comparison.general.push(format!("header: {} became {}", old.header, new.header));
    }
    let mut alignments = BTreeMap::new();
    for (name, sections) in paired(&old.sections, &new.sections) {
        match sections {
            (Some(old), Some(new)) => {
                if old.header != new.header {
                    comparison.general.push(format!("section {name}: {} became {}", old.header, new.header));
                }
                alignments.insert(name.as_str(), Alignment::new(old, new));
            }
            (Some(only), None) | (None, Some(only)) if only.size == 0 => {}
            (old, _) => comparison.general.push(format!("section {name} was {}", added_or_removed(old))),
        }
    }
    for (name, alignment) in &alignments {
        alignment.report(name, &alignments, &new.symbols, &mut comparison);
    }
    for (name, symbols) in paired(&old.symbols, &new.symbols) {
        match symbols {
            (Some(old), Some(new)) if old == new => {}
            (Some(old), Some(new)) if has_followed(old, new, &alignments) => comparison.followed += 1,
            (Some(old), Some(new)) => comparison.symbols.push(format!("{name}: {old} became {new}")),
            (old, _) => comparison.symbols.push(format!("{name} was {}", added_or_removed(old))),
        }
    }
    comparison
}

fn added_or_removed<T>(old: Option<T>) -> &'static str {
    if old.is_some() { "removed" } else { "added" }
}

fn paired<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> BTreeMap<&'a String, (Option<&'a T>, Option<&'a T>)> {
    old.keys().chain(new.keys()).map(|name| (name, (old.get(name), new.get(name)))).collect()
}

fn has_followed(old: &Symbol, new: &Symbol, alignments: &BTreeMap<&str, Alignment<'_>>) -> bool {
    let Some(alignment) = alignments.get(old.section.as_str()) else { return false };
    (&old.attributes, &old.section, old.size) == (&new.attributes, &new.section, new.size)
        && alignment.maps(old.value, new.value)
}

/// The files are for different machines, so there is nothing to compare.
pub fn mixed_targets(old: &File<'_>, new: &File<'_>) -> Option<[Target; 2]> {
    (old.target != new.target).then_some([old.target, new.target])
}

type Sections<'a> = BTreeMap<String, Section<'a>>;
