//! Lining up two versions of a section.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::quality::FixedState;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::file::{Relocation, Section, Symbol};
use super::{Comparison, Hunk, Line, Side};
use crate::decode::{decode, disassemble};

/// An instruction, or a byte of data.
#[derive(Clone, Copy, Debug)]
struct Item {
    offset: usize,
    length: u8,
    /// Where it branches to, unless a relocation decides that.
    branch: Option<u64>,
}

struct Version<'a> {
    section: &'a Section<'a>,
    items: Vec<Item>,
}

pub(super) struct Alignment<'a> {
    old: Version<'a>,
    new: Version<'a>,
    operations: Vec<DiffOp>,
}

impl<'a> Version<'a> {
    /// The items, and for each a hash of what it is apart from where it leads.
    fn new(section: &'a Section<'a>) -> (Self, Vec<u64>) {
        let mut version = Self { section, items: Vec::new() };
        let mut shapes = Vec::new();
        let mut push = |mut item: Item, text: &[u8]| {
            let relocations = version.relocations(item.offset..item.offset + usize::from(item.length));
            item.branch = item.branch.filter(|_| relocations.is_empty());
            let names: Vec<_> = relocations.iter().map(|it| (&it.kind, &it.subject)).collect();
            shapes.push(FixedState::default().hash_one((text, item.length, names)));
            version.items.push(item);
        };
        if section.is_code {
            for instruction in disassemble(section.target, section.address, section.bytes) {
                let (offset, branch) =
                    (instruction.address.wrapping_sub(section.address) as usize, instruction.flow.target());
                let shape = match branch {
                    Some(_) => instruction.text.rsplit_once(' ').unwrap_or_default().0.as_bytes(),
                    None => &section.bytes[offset..][..instruction.length],
                };
                push(Item { offset, length: instruction.length as u8, branch }, shape);
            }
        } else {
            section
                .bytes
                .iter()
                .enumerate()
                .for_each(|(offset, byte)| push(Item { offset, length: 1, branch: None }, &[*byte]));
        }
        (version, shapes)
    }

    fn address(&self, offset: usize) -> u64 {
        self.section.address.wrapping_add(offset as u64)
    }

    fn offset(&self, item: usize) -> usize {
        self.items.get(item).map_or(self.section.bytes.len(), |item| item.offset)
    }

    fn extent(&self, item: usize) -> Range<usize> {
        self.offset(item)..self.offset(item + 1)
    }

    fn relocations(&self, offsets: Range<usize>) -> &'a [Relocation] {
        let all = &self.section.relocations;
        let [start, end] =
            [offsets.start, offsets.end].map(|offset| all.partition_point(|it| it.address < self.address(offset)));
        all.get(start..end).unwrap_or_default()
    }

    fn lines(&self, side: Side, items: Range<usize>) -> impl Iterator<Item = Line> {
        let step = if self.section.is_code { 1 } else { 8 };
        items.clone().step_by(step).map(move |first| {
            let offsets = self.offset(first)..self.offset((first + step).min(items.end));
            let (address, bytes) = (self.address(offsets.start), &self.section.bytes[offsets.clone()]);
            let mut text = match self.section.is_code {
                true => decode(self.section.target, address, bytes).text,
                false => format!("\"{}\"", bytes.escape_ascii()),
            };
            for Relocation { kind, subject, addend, .. } in self.relocations(offsets) {
                text += &if *addend == 0 {
                    format!("  [{kind} {subject}]")
                } else {
                    format!("  [{kind} {subject}{addend:+}]")
                };
            }
            Line { side, address, bytes: bytes.to_vec(), text }
        })
    }
}

impl<'a> Alignment<'a> {
    pub fn new(old: &'a Section<'a>, new: &'a Section<'a>) -> Self {
        /// After this the alignment is still right, but may be coarser than it could be.
        const PATIENCE: Duration = Duration::from_secs(2);
        if (old.bytes, &old.relocations) == (new.bytes, &new.relocations) {
            let [old, new] = [old, new].map(|section| Version { section, items: Vec::new() });
            return Self { old, new, operations: Vec::new() };
        }
        let ((old, old_shapes), (new, new_shapes)) = (Version::new(old), Version::new(new));
        let operations =
            capture_diff_slices_deadline(Algorithm::Myers, &old_shapes, &new_shapes, Some(Instant::now() + PATIENCE));
        Self { old, new, operations }
    }

    /// Whether the place at the address `old` is now at `new`. Where something was inserted or
    /// replaced, either end of that counts.
    pub fn maps(&self, old: u64, new: u64) -> bool {
        let (old, new) =
            (old.wrapping_sub(self.old.section.address) as usize, new.wrapping_sub(self.new.section.address) as usize);
        let first = self.operations.partition_point(|operation| self.old.offset(operation.old_range().end) < old);
        let mut touching =
            self.operations[first..].iter().take_while(|operation| self.old.offset(operation.old_range().start) <= old);
        self.operations.is_empty() && old == new
            || touching.any(|operation| {
                let (from, to) = (operation.old_range(), operation.new_range());
                let starts_alike =
                    new.checked_sub(self.new.offset(to.start)) == Some(old - self.old.offset(from.start));
                starts_alike || (old, new) == (self.old.offset(from.end), self.new.offset(to.end))
            })
    }

    /// Whether two items of the same shape differ only by following what they refer to.
    fn has_followed(&self, old: usize, new: usize, all: &BTreeMap<&str, Self>) -> bool {
        if let (Some(from), Some(to)) = (self.old.items[old].branch, self.new.items[new].branch) {
            return from == to || self.maps(from, to);
        }
        let (from, to) = (self.old.extent(old), self.new.extent(new));
        let follows = |(old, new): (&Relocation, &Relocation)| {
            // A PC-relative addend points a field's length short of its target.
            let maps = |it: &Self, bias: i64| {
                it.maps(old.addend.wrapping_add(bias) as u64, new.addend.wrapping_add(bias) as u64)
            };
            old.addend == new.addend || all.get(old.subject.as_str()).is_some_and(|it| maps(it, 0) || maps(it, 4))
        };
        self.old.section.bytes[from.clone()] == self.new.section.bytes[to.clone()]
            && self.old.relocations(from).iter().zip(self.new.relocations(to)).all(follows)
    }

    fn is_identical(&self, old: usize, new: usize) -> bool {
        let (from, to) = (self.old.extent(old), self.new.extent(new));
        let fields = |version: &Version<'a>, offsets: Range<usize>| {
            let start = version.address(offsets.start);
            version.relocations(offsets).iter().map(move |it| (it.address.wrapping_sub(start), it.addend))
        };
        let (leads, led) = (self.new.items[new].branch, self.old.items[old].branch);
        // The same bytes lead elsewhere if something came between a branch and its target.
        let leads_alike = led.zip(leads).is_none_or(|(led, leads)| led == leads || self.maps(led, leads));
        self.old.section.bytes[from.clone()] == self.new.section.bytes[to.clone()]
            && leads_alike
            && fields(&self.old, from).eq(fields(&self.new, to))
    }

    /// The runs of items that really differ, as the old and the new range of each.
    fn differences(&self, all: &BTreeMap<&str, Self>, followed: &mut usize) -> Vec<(Range<usize>, Range<usize>)> {
        let mut runs: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        let mut push = |old: Range<usize>, new: Range<usize>| match runs.last_mut() {
            Some(last) if (last.0.end, last.1.end) == (old.start, new.start) => {
                (last.0.end, last.1.end) = (old.end, new.end)
            }
            _ => runs.push((old, new)),
        };
        for operation in &self.operations {
            if !matches!(operation, DiffOp::Equal { .. }) {
                push(operation.old_range(), operation.new_range());
                continue;
            }
            for (old, new) in
                operation.old_range().zip(operation.new_range()).filter(|&(old, new)| !self.is_identical(old, new))
            {
                if self.has_followed(old, new, all) { *followed += 1 } else { push(old..old + 1, new..new + 1) }
            }
        }
        runs
    }

    pub fn report(
        &self,
        name: &str,
        all: &BTreeMap<&str, Self>,
        symbols: &BTreeMap<String, Symbol>,
        comparison: &mut Comparison,
    ) {
        let differences = self.differences(all, &mut comparison.followed);
        if differences.is_empty() {
            return;
        }
        let here = symbols.iter().filter(|(_, symbol)| symbol.section == name);
        let labels: BTreeMap<_, _> = here.map(|(name, symbol)| (symbol.value, name)).collect();
        let context = if self.new.section.is_code { 2 } else { 0 };
        let mut shown = 0;
        for (index, (old, new)) in differences.iter().enumerate() {
            let address = self.new.address(self.new.offset(new.start));
            let place = match labels.range(..=address).next_back() {
                Some((start, label)) => format!("{name}, {label}+{:#x}", address - start),
                None => name.to_owned(),
            };
            let before = new.start.saturating_sub(context).max(shown).min(new.start)..new.start;
            let next = differences.get(index + 1).map_or(self.new.items.len(), |next| next.1.start);
            shown = (new.end + context).min(next);
            let lines = self.new.lines(Side::Both, before).chain(self.old.lines(Side::Old, old.clone()));
            let lines =
                lines.chain(self.new.lines(Side::New, new.clone())).chain(self.new.lines(Side::Both, new.end..shown));
            comparison.hunks.push(Hunk { place, lines: lines.collect() });
        }
    }
}
