//! Appending data, fixups and padding to the current block.

use backpatch_base::limits;
use backpatch_base::source::Span;
use object::elf;

use super::section::{Fragment, PlacedFixup, Shape};
use super::stream::WINDOW_BYTES;
use super::{Assembly, Defer, Error, Fixup, Padding, Place, Result, SectionId};
use crate::expr::Expr;
use crate::reloc::{Formula, Kind};

impl Assembly {
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.block_mut().bytes.extend_from_slice(bytes);
    }

    /// Appends the low `size` bytes of `value`, at most eight, in the target's order.
    #[inline]
    pub fn number(&mut self, value: u64, size: usize) {
        let mut bytes = [0; 8];
        self.target.endian().write(&mut bytes[..size], value);
        self.bytes(&bytes[..size]);
    }

    /// Attaches `fixup` to the bytes from `place` on, which must be appended before any fragment.
    #[inline]
    pub fn fixup(&mut self, place: Place, fixup: Fixup) {
        let Place { block, fragment, offset } = place;
        self.blocks[block.index()].fixups.push(PlacedFixup { fragment, offset, fixup });
    }

    /// Appends a field of plain data.
    #[inline]
    pub fn field(&mut self, kind: &'static Kind, value: Expr, span: Span) {
        match value.as_constant() {
            Some(number) if kind.formula == Formula::Absolute && kind.field.for_source().check(number).is_ok() => {
                self.number(number as u64, kind.field.size());
            }
            _ => {
                self.fixup(self.here(), Fixup::new(kind, value, span));
                self.number(0, kind.field.size());
            }
        }
    }

    /// Appends `value` as an integer of 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn data(&mut self, size: usize, value: Expr, span: Span) {
        match Kind::data(self.target, size) {
            Some(kind) => self.field(kind, value, span),
            None => self.report(Error::new(span, format!("a value of {size} bytes must be a plain number"))),
        }
    }

    /// Appends `value` as LEB128.
    pub fn leb(&mut self, value: Expr, signed: bool, span: Span) {
        match value.as_constant() {
            Some(number) => super::dwarf::push_leb(&mut self.block_mut().bytes, number, signed),
            None => self.fragment(Shape::Leb { signed }, &[value], span),
        }
    }

    /// Appends `count` copies of `pattern`.
    pub fn repeat(&mut self, count: Expr, pattern: &[u8], span: Span) -> Result<()> {
        const LARGEST_IN_PLACE: u64 = 4096;
        if let Some(count) = count.as_constant() {
            let size = self.repeat_size(count, pattern, self.current_section(), span)?;
            if size <= LARGEST_IN_PLACE || self.is_streaming() {
                self.check_room(size, span)?;
                let mut left = size as usize;
                while left > 0 {
                    let part = left.min(WINDOW_BYTES.next_multiple_of(pattern.len()));
                    append_copies(&mut self.block_mut().bytes, pattern, part);
                    left -= part;
                    self.drain();
                }
                return Ok(());
            }
        }
        self.fragment(Shape::Repeat(pattern.into()), &[count], span);
        Ok(())
    }

    pub(super) fn repeat_size(&self, count: i64, pattern: &[u8], section: SectionId, span: Span) -> Result<u64> {
        let count = u64::try_from(count).map_err(|_| Error::new(span, format!("the count is negative: {count}")))?;
        let size = count.saturating_mul(pattern.len() as u64);
        if size > self.size_limit(section) { Err(self.too_large(section, span)) } else { Ok(size) }
    }

    /// Refuses to let the current block's fixed bytes outgrow the limit by `more`.
    pub fn check_room(&self, more: u64, span: Span) -> Result<()> {
        let fits = (u64::from(self.block().written) + self.block().bytes.len() as u64).saturating_add(more)
            <= limits::OUTPUT_BYTES;
        if fits { Ok(()) } else { Err(self.too_large(SectionId::TEXT, span)) }
    }

    /// A section without contents costs nothing, so only the address space limits it.
    pub(super) fn size_limit(&self, section: SectionId) -> u64 {
        match (self.section(section).kind, self.target.is_64_bit()) {
            (elf::SHT_NOBITS, true) => 1 << 47,
            (elf::SHT_NOBITS, false) => u32::MAX.into(),
            _ => limits::OUTPUT_BYTES,
        }
    }

    pub(super) fn too_large(&self, section: SectionId, span: Span) -> Error {
        Error::new(span, format!("the output is over the limit of {} MiB", self.size_limit(section).div_ceil(1 << 20)))
    }

    /// Pads to a multiple of 2 to the power `log2`, which is below 32, unless that takes more than
    /// `max_skip` bytes.
    pub fn align(&mut self, log2: u8, padding: Padding, max_skip: Option<u32>, span: Span) {
        let section = self.section_mut(self.current_section());
        section.alignment = section.alignment.max(1 << log2);
        if log2 == 0 {
            return;
        }
        let max_skip = max_skip.unwrap_or(u32::MAX);
        match (self.is_one_pass() && 1 << log2 <= WINDOW_BYTES).then(|| self.known_offset()).flatten() {
            Some(offset) => {
                let mut gap = vec![0; alignment_gap(offset, log2, max_skip) as usize];
                self.pad(&mut gap, padding);
                self.bytes(&gap);
            }
            None => self.fragment(Shape::Align { log2, max_skip, padding }, &[], span),
        }
    }

    /// Pads with `byte` up to `target`: an offset in the current section, or an address there.
    pub fn org(&mut self, target: Expr, byte: u8, span: Span) {
        let gap = self.is_streaming().then(|| self.known_offset()).flatten().and_then(|offset| {
            self.known_distance(self.here(), target, Defer::Never)
                .or_else(|| self.known_number(target)?.checked_sub_unsigned(offset))
        });
        match gap.filter(|&gap| gap >= 0) {
            Some(gap) => self.repeat(Expr::constant(gap), &[byte], span).unwrap_or_else(|error| self.report(error)),
            None => self.fragment(Shape::Org(byte), &[target], span),
        }
    }

    /// The current offset in the section, if nothing before it can change size.
    pub fn known_offset(&self) -> Option<u64> {
        self.fixed_distance(self.start_of(self.current_section()), self.here()).map(|offset| offset as u64)
    }

    #[inline]
    pub(super) fn fragment(&mut self, shape: Shape, operands: &[Expr], span: Span) {
        let operand = self.operands.len() as u32;
        self.operands.extend_from_slice(operands);
        let block = self.block_mut();
        block.fragments.push(Fragment { offset: block.len(), operand, span, shape });
    }
}

pub(super) fn alignment_gap(offset: u64, log2: u8, max_skip: u32) -> u64 {
    let gap = offset.wrapping_neg() & ((1 << log2) - 1);
    if gap > max_skip.into() { 0 } else { gap }
}

/// Appends `pattern` over and over, for `size` bytes.
pub(super) fn append_copies(bytes: &mut Vec<u8>, pattern: &[u8], size: usize) {
    let start = bytes.len();
    bytes.reserve(size);
    bytes.extend_from_slice(&pattern[..pattern.len().min(size)]);
    while (1..size).contains(&(bytes.len() - start)) {
        let done = bytes.len() - start;
        bytes.extend_from_within(start..start + done.min(size - done));
    }
}
