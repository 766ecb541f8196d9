//! The liberties that NASM takes with operands.

use super::form::{Position, Row, Slot};
use super::select::Query;
use super::{Instruction, Settings};

/// A vector instruction's first source may be left out if it is also the destination.
#[inline]
pub fn complete_operands(instruction: &mut Instruction, settings: Settings) {
    let (rows, count) = (instruction.mnemonic.rows(), instruction.operands().len());
    let has_one_more = |row: &Row| {
        let slots = row.signature().slots;
        slots.get(count).is_some_and(|&slot| slot != Slot::Absent)
            && slots[..2].iter().any(|slot| matches!(slot, Slot::Register(_, Position::Vvvv)))
    };
    if instruction.operands().first().and_then(|first| first.register()).is_some_and(|it| it.is_vector())
        && rows.iter().any(has_one_more)
        && Query::new(instruction, settings).fitting(rows).next().is_none()
    {
        let mut longer = instruction.clone();
        longer.repeat_destination();
        if Query::new(&longer, settings).fitting(rows).any(has_one_more) {
            *instruction = longer;
        }
    }
}
