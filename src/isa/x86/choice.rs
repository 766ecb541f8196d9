//! The several encodings of an instruction whose best one depends on where labels land.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use super::address::Displacement;
use super::emit::{Encoded, Room};
use super::form::{Addressing, Row, Size, Slot};
use super::select::{Holds, Query};
use super::{Dialect, Memory, Modifier, Operand};
use crate::asm::{self, Assembly, Defer, Form, Forms, Measure, Need, Result, Shortening};
use crate::reloc::{Field, Formula, Kind, Range};

/// A field whose value a [`Need`] has already checked.
static CHECKED_BYTE: Kind = Kind::assembler_only("a short value", Formula::Absolute, Field::bytes(1, Range::Any));

/// What a short form demands of one operand.
struct Condition {
    name: &'static str,
    shortening: Shortening,
    /// The size in which the value wraps.
    size: Size,
    allowed: RangeInclusive<i64>,
    unit: u8,
}

/// One way to encode an instruction.
#[derive(Clone, Copy)]
struct Candidate {
    row: &'static Row,
    /// Whether the row holds only some values.
    is_short: bool,
    room: Room,
}

impl Query<'_> {
    /// The encodings to choose from, ending with `fallback`'s, if there is more than that one.
    pub(super) fn forms(&self, fallback: &'static Row, assembly: &Assembly) -> Result<Option<Forms>> {
        let may_shorten = |(_, value): (u8, &super::Value)| matches!(value.modifier, None | Some(Modifier::Plt));
        let is_short = |row: &&Row| self.holds(row) == Holds::Maybe && !std::ptr::eq(*row, fallback);
        let rows: SmallVec<[_; 4]> = self.of_same_size(fallback).filter(is_short).chain([fallback]).collect();
        let rooms = self.rooms();
        if rows.len() * rooms.len() == 1 || !self.open_values().all(may_shorten) {
            return Ok(None);
        }
        let mut measures = smallvec![Measure::Number { bits: 64 }; self.open_values().count()];
        let mut forms = Vec::new();
        for row in rows {
            for &room in rooms {
                let candidate = Candidate { row, is_short: !std::ptr::eq(row, fallback), room };
                forms.push(self.form(candidate, &mut measures, assembly)?);
            }
        }
        // The sort is stable, so the fallback stays last among forms of its length.
        let longest = forms.last().map_or(0, |form| form.bytes.len());
        forms.retain(|form| form.bytes.len() <= longest);
        forms.sort_by_key(|form| form.bytes.len());
        Ok(Some(Forms { measures, forms }))
    }

    fn form(&self, candidate: Candidate, measures: &mut SmallVec<[Measure; 2]>, assembly: &Assembly) -> Result<Form> {
        let mut encoded = Encoded::default();
        self.emit(candidate.row, candidate.room, &mut encoded)?;
        let is_jump = matches!(candidate.row.signature().slots[0], Slot::Relative(_));
        let name = if is_jump { "a near jump" } else { "the long form" };
        let mut form = Form { name, bytes: encoded.bytes().into(), slots: SmallVec::new(), needs: SmallVec::new() };
        for (operand, (at, _)) in (0..).zip(self.open_values()) {
            let blank = encoded.blanks.iter().find(|blank| blank.operand == at);
            let mut slot = blank.map(|blank| self.slot(blank, &encoded, assembly.target)).transpose()?;
            if let Some(Condition { name, shortening, size, allowed, unit }) = self.condition(candidate, at)? {
                let bits = size.bits() as u8;
                measures[usize::from(operand)] = match &mut slot {
                    slot if is_jump => {
                        Measure::Distance { defer: slot.map_or(Defer::Never, |it| it.defer), assume_near: false }
                    }
                    // NASM never shortens an address, even in flat output.
                    _ if self.settings.dialect == Dialect::Nasm => Measure::Number { bits },
                    _ => Measure::Address { bits },
                };
                if let Some(slot) = slot.as_mut().filter(|slot| !is_jump && unit == 1 && slot.kind.field.size() == 1) {
                    slot.kind = &CHECKED_BYTE;
                }
                let from = if is_jump { encoded.bytes().len() as u8 } else { 0 };
                form.needs.push(Need { operand, from, allowed, unit: unit.into(), shortening });
                form.name = name;
            }
            form.slots.extend(slot.map(|slot| asm::Slot { operand, ..slot }));
        }
        Ok(form)
    }

    /// The sizes that a displacement which is not yet known could take, shortest first.
    fn rooms(&self) -> &'static [Room] {
        let is_open = |memory: &&Memory| memory.displacement.number().is_none() && memory.displacement.width.is_none();
        let memory = self.instruction.operands().iter().filter_map(Operand::memory).find(is_open);
        match memory.and_then(|memory| self.address(memory, Addressing::Any).ok()).map(|address| address.displacement) {
            Some(Displacement::Any) => &[Room::None, Room::Byte, Room::Full],
            Some(Displacement::Needed) => &[Room::Byte, Room::Full],
            _ if self.least_room() == Room::Byte => &[Room::Byte],
            _ => &[Room::Full],
        }
    }

    /// What operand `at` must be for `candidate` to be chosen, if anything.
    fn condition(&self, candidate: Candidate, at: u8) -> Result<Option<Condition>> {
        const BYTE: RangeInclusive<i64> = -128..=127;
        let Candidate { row, is_short, room } = candidate;
        let immediate =
            |name, size, allowed| Condition { name, shortening: Shortening::Immediates, size, allowed, unit: 1 };
        Ok(Some(match (row.signature().slots[usize::from(at)], &self.instruction.operands()[usize::from(at)]) {
            (_, Operand::Memory(memory)) if room != Room::Full && memory.displacement.width.is_none() => {
                let size = Self::wrapping_size(row, &self.address(memory, Addressing::Any)?);
                let unit = Self::displacement_unit(row, memory);
                let (name, allowed) = match room {
                    Room::None => ("no displacement", 0..=0),
                    _ => ("an 8-bit displacement", BYTE.start() * i64::from(unit)..=BYTE.end() * i64::from(unit)),
                };
                Condition { name, shortening: Shortening::Displacements, size, allowed, unit }
            }
            _ if !is_short => return Ok(None),
            (Slot::Relative(size), _) => {
                Condition { shortening: Shortening::Jumps, ..immediate("a short jump", size, BYTE) }
            }
            (Slot::Immediate(Size::BYTE, size), _) if size != Size::BYTE => immediate("an 8-bit immediate", size, BYTE),
            (Slot::Immediate(Size::DWORD, Size::QWORD), _) => {
                immediate("a 32-bit immediate", Size::QWORD, i32::MIN.into()..=i32::MAX.into())
            }
            (Slot::ZeroExtended, _) => immediate("a 32-bit immediate", Size::QWORD, 0..=u32::MAX.into()),
            (Slot::Constant(constant), _) => immediate("no immediate", Size::QWORD, constant.into()..=constant.into()),
            _ => return Ok(None),
        }))
    }
}
