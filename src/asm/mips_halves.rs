//! A MIPS address is split between a high half and a LO16, and so is its addend. A linker finds
//! the rest of a high half's addend in the next LO16 of the same symbol.

use backpatch_base::Arch;
use foldhash::HashMap;

use super::emit::Contents;
use super::relocate::{Relocation, Subject};
use super::{Assembly, Definition};
use crate::reloc::mips::{R_MIPS_GOT16, R_MIPS_HI16, R_MIPS_LO16};

impl Assembly {
    /// Whether `relocation` holds only the upper half of its addend.
    #[inline]
    pub(super) fn is_high_half(&self, relocation: &Relocation) -> bool {
        let is_local = || match relocation.subject {
            Subject::Symbol(symbol) => {
                let symbol = &self.symbols[symbol];
                !symbol.is_exported() && matches!(symbol.definition, Definition::Label(_) | Definition::Equated(_))
            }
            Subject::Section(_) | Subject::Nothing => true,
        };
        std::ptr::eq(relocation.kind, &R_MIPS_HI16) || std::ptr::eq(relocation.kind, &R_MIPS_GOT16) && is_local()
    }

    /// Moves each high half to just before its partner: the next LO16 with the same addend, else an
    /// earlier one, else the one with the nearest greater addend.
    pub(super) fn pair_mips_halves(&self, contents: &mut Contents) {
        let relocations = &contents.relocations;
        if self.target.arch() != Arch::Mips || !relocations.iter().any(|it| self.is_high_half(it)) {
            return;
        }
        let mut low_halves: HashMap<Subject, Vec<(i64, u32)>> = HashMap::default();
        for (low, index) in relocations.iter().zip(0..).filter(|(it, _)| std::ptr::eq(it.kind, &R_MIPS_LO16)) {
            low_halves.entry(low.subject).or_default().push((low.addend, index));
        }
        low_halves.values_mut().for_each(|halves| halves.sort_unstable());
        let partner = |high: &Relocation, index| {
            let halves = low_halves.get(&high.subject)?;
            let (before, after) = halves.split_at(halves.partition_point(|&half| half < (high.addend, index)));
            let same = [after.first(), before.last()].into_iter().flatten().find(|half| half.0 == high.addend);
            same.or(after.first()).copied()
        };
        let mut order: Vec<_> = (0..relocations.len() as u32).map(|index| (index, true, index)).collect();
        for (high, index) in relocations.iter().zip(0..).filter(|(it, _)| self.is_high_half(it)) {
            let Some((addend, low)) = partner(high, index) else { continue };
            order[index as usize] = (low, false, index);
            // The two halves must make one number, so the carry is that of the partner's addend.
            if let Some(place) = contents.bytes.get_mut(high.offset as usize..).filter(|_| addend != high.addend) {
                R_MIPS_HI16.field.write(place, self.target.endian(), addend).unwrap_or_default();
            }
        }
        order.sort();
        contents.relocations = order.into_iter().map(|(.., index)| relocations[index as usize]).collect();
    }
}
