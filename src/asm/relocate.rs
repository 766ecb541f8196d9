//! Each fixup is either patched here or left to the linker as a relocation.

use backpatch_base::Arch;
use backpatch_base::source::Span;
use object::elf;

use super::emit::Contents;
use super::eval::{Anchor, Stage, Value};
use super::{Assembly, Defer, Definition, Error, Fixup, Result, SectionId};
use crate::expr::SymbolId;
use crate::reloc::{self, Field, FieldError, Formula, Kind, i386, mips, x86_64};

#[derive(Clone, Copy, Debug)]
pub(super) struct Relocation {
    pub offset: u64,
    pub kind: &'static Kind,
    pub subject: Subject,
    pub addend: i64,
}

/// What a relocation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Nothing,
    Section(SectionId),
    Symbol(SymbolId),
}

impl Assembly {
    #[inline]
    pub(super) fn apply_fixup(&self, contents: &mut Contents, offset: u64, fixup: &Fixup) -> Result<()> {
        let value = self.evaluate(fixup.value, Stage::LaidOut).map_err(|why| self.explain(why, fixup.span))?;
        let (kind, value) = self.without_subtraction(contents.section, offset, fixup, value)?;
        let (field, number) = match self.resolve(contents.section, offset, kind, fixup, value)? {
            Some(number) if kind.formula == Formula::Absolute => (kind.field.for_source(), number),
            Some(number) => (kind.field.for_number(), number),
            None => {
                let relocation = self.relocation(offset, kind, fixup, value)?;
                contents.relocations.push(relocation);
                if reloc::has_explicit_addends(self.target) {
                    return Ok(());
                }
                (self.addend_field(&relocation), relocation.addend)
            }
        };
        let place = contents
            .bytes
            .get_mut(offset.wrapping_sub(contents.start) as usize..)
            .filter(|place| place.len() >= field.size());
        let place = place.ok_or_else(|| Error::new(fixup.span, "the field reaches past the end of its section"))?;
        // An explicit relocation is laid over bytes that may already hold an addend.
        let present = if fixup.defer == Defer::Always { field.read(place, self.target.endian()) } else { 0 };
        field
            .write(place, self.target.endian(), number.wrapping_add(present))
            .map_err(|why| does_not_fit(self, kind, fixup, &why))
    }

    /// Turns `target - label` into a PC-relative value, if the label is in the fixup's own section.
    #[inline]
    fn without_subtraction(
        &self,
        section: SectionId,
        offset: u64,
        fixup: &Fixup,
        value: Value,
    ) -> Result<(&'static Kind, Value)> {
        let Some(minus) = value.minus.filter(|_| !self.is_flat()) else { return Ok((fixup.kind, value)) };
        let Some((home, start)) = minus.place.map(|place| self.locate(place)) else {
            return Err(self.undefined(minus.symbol, fixup.span).help("a relocation cannot subtract a symbol"));
        };
        let Some(twin) = fixup.kind.pc_relative_twin(self.target).filter(|_| home == section) else {
            let name = self.symbols.shown(minus.symbol);
            return Err(Error::new(fixup.span, format!("no relocation can subtract `{name}` here"))
                .help("the two symbols must be in one section, or the subtracted one in this section"));
        };
        let to_field = (offset.wrapping_sub(start) as i64).wrapping_sub(minus.bias);
        Ok((twin, Value { minus: None, offset: value.offset.wrapping_add(to_field), ..value }))
    }

    /// The number for the field, unless only the linker can know it.
    #[inline]
    fn resolve(
        &self,
        section: SectionId,
        offset: u64,
        kind: &Kind,
        fixup: &Fixup,
        value: Value,
    ) -> Result<Option<i64>> {
        if self.is_flat() {
            return self.resolve_flat(self.section_address(section).wrapping_add(offset), kind, fixup, value).map(Some);
        }
        Ok(match (kind.formula, value.plus) {
            _ if fixup.defer == Defer::Always => None,
            (Formula::Absolute | Formula::Region, None) => Some(value.offset),
            (Formula::PcRelative | Formula::PltRelative, Some(Anchor { symbol, place: Some(place), bias })) => {
                let (home, target) = self.locate(place);
                let distance = (target.wrapping_sub(offset) as i64).wrapping_add(bias).wrapping_add(value.offset);
                (home == section && !self.is_deferred(symbol, fixup.defer)).then_some(distance)
            }
            _ => None,
        })
    }

    #[inline]
    fn resolve_flat(&self, address: u64, kind: &Kind, fixup: &Fixup, value: Value) -> Result<i64> {
        let number = self.laid_out_number(value).map_err(|why| self.explain(why, fixup.span))?;
        match kind.formula {
            Formula::PcRelative | Formula::PltRelative => Ok(number.wrapping_sub_unsigned(address)),
            Formula::Region if (number as u32 ^ (address as u32).wrapping_add(4)) >> 28 != 0 => Err(Error::new(
                fixup.span,
                format!("{number:#x} is outside the 256 MiB region of this jump, which is at {address:#x}"),
            )),
            Formula::Absolute | Formula::Region | Formula::None | Formula::Hint => Ok(number),
            _ => Err(Error::new(fixup.span, format!("{} needs a linker, so it cannot be in flat output", kind.name))),
        }
    }

    fn relocation(&self, offset: u64, kind: &'static Kind, fixup: &Fixup, value: Value) -> Result<Relocation> {
        let mut relocation = Relocation { offset, kind, subject: Subject::Nothing, addend: value.offset };
        if let Some(Anchor { symbol, place, bias }) = value.plus {
            relocation.subject = Subject::Symbol(symbol);
            let declared = &self.symbols[symbol];
            let is_external = declared.binding.is_some() || self.undefined_is_external;
            if declared.definition == Definition::Undefined && (!is_external || kind.number.is_none()) {
                return Err(self.undefined(symbol, fixup.span));
            }
            if let Some((section, start)) = place.map(|place| self.locate(place))
                && !self.must_name_symbol(symbol, section, kind, fixup, value.offset)
            {
                relocation.subject = Subject::Section(section);
                relocation.addend = value.offset.wrapping_add(bias).wrapping_add_unsigned(start);
            }
        }
        match (kind.formula, relocation.subject, fixup.value.base_symbol()) {
            // A slot holds a symbol's value, even one that is a plain number.
            (Formula::SlotOffset(_) | Formula::SlotFromPc(_), Subject::Nothing, Some(symbol))
                if self.target.arch() == Arch::X86 =>
            {
                (relocation.subject, relocation.addend) = (Subject::Symbol(symbol), fixup.value.addend);
            }
            // Only a symbol can have an entry in the PLT.
            (Formula::PltRelative, subject, _) if !matches!(subject, Subject::Symbol(_)) => {
                relocation.kind = if self.target.is_64_bit() { &x86_64::R_X86_64_PC32 } else { &i386::R_386_PC32 };
            }
            _ => {}
        }
        // An absolute address would not fit in a MIPS branch as its addend.
        if let Some(symbol) =
            fixup.value.base_symbol().filter(|_| value.plus.is_none() && std::ptr::eq(kind, &mips::R_MIPS_PC16))
        {
            (relocation.subject, relocation.addend) = (Subject::Symbol(symbol), fixup.value.addend);
        }
        if kind.number.is_none() {
            return Err(Error::new(fixup.span, format!("{} must be a number, since no relocation fits it", kind.name)));
        }
        Ok(relocation)
    }

    /// Whether section + offset would not do in place of a defined symbol.
    fn must_name_symbol(&self, symbol: SymbolId, section: SectionId, kind: &Kind, fixup: &Fixup, addend: i64) -> bool {
        let (symbol, section) = (&self.symbols[symbol], self.section(section));
        if symbol.kind == elf::STT_SECTION {
            return false;
        }
        let is_mips = self.target.arch() == Arch::Mips;
        // A linker finds a merged piece by the offset, so nothing may be added to that.
        let is_split =
            [&mips::R_MIPS_HI16, &mips::R_MIPS_LO16, &mips::R_MIPS_GOT16].iter().any(|&it| std::ptr::eq(kind, it));
        let is_relative = matches!(kind.formula, Formula::PcRelative | Formula::PltRelative);
        let merged_needs_it = section.has(elf::SHF_MERGE) && (addend != 0 || is_split || is_relative);
        let kind_needs_it = match kind.formula {
            Formula::Absolute | Formula::Region | Formula::GpRelative | Formula::PageOffset | Formula::None => false,
            // An offset from the section's start might not fit in a branch.
            Formula::PcRelative => kind.number == mips::R_MIPS_PC16.number && is_mips,
            Formula::PltRelative => false,
            Formula::GotRelative => {
                self.target.is_64_bit() || section.has(elf::SHF_MERGE) || fixup.defer == Defer::Always
            }
            Formula::SlotOffset(slot) => {
                !is_mips || !matches!(slot, reloc::Slot::PageIfLocal | reloc::Slot::Page | reloc::Slot::Address)
            }
            _ => true,
        };
        symbol.is_exported() && (fixup.defer != Defer::Never || symbol.binding == Some(elf::STB_WEAK))
            || symbol.kind == elf::STT_GNU_IFUNC
            || section.has(elf::SHF_TLS)
            || merged_needs_it
            || kind_needs_it
            || fixup.defer == Defer::Always && !symbol.temporary
    }

    /// Where an addend goes when the relocation does not carry it.
    fn addend_field(&self, relocation: &Relocation) -> Field {
        let Kind { formula, field, .. } = *relocation.kind;
        match formula {
            _ if self.is_high_half(relocation) => mips::R_MIPS_HI16.field,
            // The other MIPS high halves have no partner, so each holds a whole, small addend.
            Formula::SlotOffset(_) | Formula::ThreadOffset | Formula::ModuleOffset
                if field == mips::R_MIPS_HI16.field =>
            {
                mips::R_MIPS_GPREL16.field
            }
            _ => field.for_source(),
        }
    }
}

#[cold]
fn does_not_fit(assembly: &Assembly, kind: &Kind, fixup: &Fixup, why: &FieldError) -> Error {
    let name = fixup.value.base_symbol().map(|symbol| format!(" `{}`", assembly.symbols.shown(symbol)));
    // Without text to point at, only the name tells which reference is meant.
    let name = name.filter(|_| fixup.span == Span::NONE).unwrap_or_default();
    let message = match (kind.formula, why) {
        (Formula::PcRelative | Formula::PltRelative, FieldError::OutOfRange { value, allowed }) => {
            let (least, most) = (allowed.start(), allowed.end());
            format!("the target{name} is {value} bytes away, but this reaches only from {least} to {most}")
        }
        (Formula::PcRelative | Formula::Region, FieldError::Misaligned { multiple, .. }) => {
            format!("the target{name} is not aligned to {multiple} bytes")
        }
        _ => format!("the value{name} does not fit: {why}"),
    };
    Error::new(fixup.span, message)
}
