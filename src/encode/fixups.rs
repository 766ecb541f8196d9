//! Giving blocks their addresses, and applying the fixups that waited for them.

use std::fmt;

use super::{Block, Error, Label, Module};
use crate::asm::{Definition, Fixup, Object, Placement, SectionId};
use crate::reloc::Formula;

/// A field whose value is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pending {
    /// The block that it is in.
    pub block: Block,
    /// Its offset there.
    pub offset: u64,
    /// The relocation that would fill it, such as `R_MIPS_HI16`.
    pub kind: &'static str,
    /// The label that it refers to, unless that is a fixed address.
    pub label: Option<Label>,
    /// The name of the label that is not defined, or of the block that has no address.
    pub waits_for: String,
}

impl fmt::Display for Pending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "the {} at offset {:#x} waits for the address of `{}`",
            self.kind, self.offset, self.waits_for
        )
    }
}

/// The blocks' bytes, with every fixup applied.
#[derive(Clone, Debug)]
pub struct Applied(Object);

impl Applied {
    /// The bytes of `block`. A [`BlockKind::Bss`](super::BlockKind::Bss) block has none.
    pub fn bytes(&self, block: Block) -> &[u8] {
        self.0.sections.get(block.0.index()).map_or(&[], |section| &section.bytes)
    }
}

impl Module {
    /// Gives `block` its address, or moves it. That can be done before or after it is filled.
    pub fn set_address(&mut self, block: Block, address: u64) -> Result<(), Error> {
        let section = self.section(block)?;
        self.assembly.section_mut(section).address = Some(address);
        Ok(())
    }

    /// Puts `blocks` one after another from `address` on, each aligned, and returns their end.
    pub fn place(&mut self, blocks: impl IntoIterator<Item = Block>, address: u64) -> Result<u64, Error> {
        blocks.into_iter().try_fold(address, |next, block| {
            let alignment = self.assembly.section(self.section(block)?).alignment;
            let start = next.checked_next_multiple_of(alignment).ok_or(Error::Alignment(alignment as u32))?;
            self.set_address(block, start)?;
            Ok(start.saturating_add(self.size(block)?))
        })
    }

    /// The size of `block` as it now stands. Defining a label later can shorten a jump to it.
    pub fn size(&mut self, block: Block) -> Result<u64, Error> {
        self.lay_out();
        Ok(self.assembly.section_size(self.section(block)?))
    }

    /// The address of `label`, if it is defined and its block has one.
    pub fn address_of(&mut self, label: Label) -> Option<u64> {
        self.check(label.into()).ok()?;
        self.lay_out();
        match self.assembly.symbols[label.0].definition {
            Definition::Label(place) => {
                let (section, offset) = self.assembly.locate(place);
                Some(self.assembly.section(section).address?.wrapping_add(offset))
            }
            Definition::Equated(value) => Some(value.addend as u64),
            Definition::Undefined | Definition::Common { .. } => None,
        }
    }

    /// The fixups that cannot be applied yet.
    pub fn pending(&mut self) -> Vec<Pending> {
        self.lay_out();
        let mut pending = Vec::new();
        for section in self.assembly.section_ids() {
            let first = pending.len();
            pending.extend(self.assembly.fixups_of(section).filter_map(|(offset, fixup)| {
                let (waits_for, label) = (self.missing_address(section, &fixup)?, fixup.value.base_symbol().map(Label));
                Some(Pending { block: Block(section), offset, kind: fixup.kind.name, label, waits_for })
            }));
            pending[first..].sort_by_key(|pending| pending.offset);
        }
        pending
    }

    fn missing_address(&self, own: SectionId, fixup: &Fixup) -> Option<String> {
        let assembly = &self.assembly;
        let home = match fixup.value.base_symbol().map(|symbol| (symbol, assembly.symbols[symbol].definition)) {
            Some((symbol, Definition::Undefined)) => return Some(assembly.symbols.shown(symbol).into_owned()),
            Some((_, Definition::Label(place))) => Some(assembly.section_of(place)),
            _ => None,
        };
        let needed = match fixup.kind.formula {
            Formula::PcRelative | Formula::PltRelative if home == Some(own) => [None, None],
            Formula::Absolute => [home, None],
            _ => [home, Some(own)],
        };
        let unplaced = needed.into_iter().flatten().map(|id| assembly.section(id)).find(|it| it.address.is_none())?;
        Some(String::from_utf8_lossy(&unplaced.name).into_owned())
    }

    /// Applies every fixup at the blocks' present addresses. If some still wait, the error lists
    /// them all. The module stays as it is, so blocks can be moved and this done again.
    pub fn apply(&mut self) -> Result<Applied, Error> {
        let pending = self.pending();
        if !pending.is_empty() {
            return Err(Error::Unknown(pending));
        }
        if let Some(section) =
            self.assembly.sections.iter().find(|it| it.address.is_some_and(|at| at % it.alignment != 0))
        {
            return Err(Error::Alignment(section.alignment as u32));
        }
        self.assembly.place(Placement::Flat { origin: 0 });
        let object = self.finish();
        self.assembly.place(Placement::Relocatable);
        object.map(Applied)
    }
}
