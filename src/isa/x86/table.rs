//! The form index that the build script generates, and looking names up in it.

use super::form::{Encoding, Mnemonic, Row, Signature, Size, Slot};

mod generated {
    use iced_x86::Code::*;

    use super::super::form::{Addressing::*, Class::*, Family::*, Position::*, Slot::*, *};

    include!(concat!(env!("OUT_DIR"), "/x86_forms.rs"));
}

fn name_at(index: usize) -> &'static str {
    let bounds = &generated::NAME_BOUNDS;
    &generated::NAMES[bounds[index].into()..bounds[index + 1].into()]
}

impl Mnemonic {
    /// The instruction that Intel's manuals, or assemblers, call `name` in lower case. This is a
    /// binary search, so a front end keeps what it finds.
    pub fn named(name: &[u8]) -> Option<Self> {
        let (mut low, mut high) = (0, generated::MNEMONICS.len());
        while low < high {
            let middle = low.midpoint(high);
            match name_at(middle).as_bytes().cmp(name) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(generated::MNEMONICS[middle]),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// Every name, in order.
    pub fn names() -> impl Iterator<Item = &'static str> {
        (0..generated::MNEMONICS.len()).map(name_at)
    }

    #[inline]
    pub(super) fn rows(self) -> &'static [Row] {
        &generated::ROWS[self.first_row.into()..][..self.rows.into()]
    }

    /// Whether it has a form that an AT&T suffix of this size would name.
    pub fn has_size(self, size: Size) -> bool {
        self.rows().iter().any(|row| row.signature().size == Some(size))
    }

    /// The size of the longest immediate that it has for operands of this size.
    pub fn widest_immediate(self, size: Size, is_to_register: bool) -> Option<Size> {
        let rows = self.rows().iter().map(Row::signature).filter(|it| it.size.is_none_or(|own| own == size));
        let widths = rows.flat_map(|signature| signature.slots).filter_map(Slot::width);
        widths.filter(|&width| is_to_register || width != Size::QWORD).max()
    }

    /// Whether a bare address after it is a target to go to.
    pub fn is_branch(self) -> bool {
        self.rows().iter().any(|row| matches!(row.signature().slots[0], Slot::Relative(_)))
    }
}

impl Row {
    #[inline]
    pub(super) fn signature(&self) -> &'static Signature {
        &generated::SIGNATURES[usize::from(self.signature)]
    }

    #[inline]
    pub(super) fn encoding(&self) -> &'static Encoding {
        &generated::ENCODINGS[usize::from(self.encoding)]
    }
}
