//! Finding the rows that fit an instruction, and the best of them.
//!
//! The size of the operation is settled first, and without a look at any value: otherwise a number
//! that is too large for `push` in 16-bit code would quietly get a 32-bit push.

use super::form::{Addressing, Class, Family, OperandBit, Position, Row, Signature, Size, Slot, Traits};
use super::{Dialect, Direction, Instruction, Memory, Mode, Modifier, Operand, Preference, Rounding, Settings, Value};

/// An instruction, with what every row is asked about it.
pub struct Query<'a> {
    pub instruction: &'a Instruction,
    pub settings: Settings,
    /// One [`OperandBit`] for each of the first four operands.
    kinds: u64,
    traits: Traits,
    /// Whether a register or a suffix gives the operand size, with no memory to leave it in doubt.
    is_sized: bool,
}

/// Why no row will do.
#[derive(Clone, Copy, Debug)]
pub enum Mismatch {
    Operands,
    AmbiguousSize,
    /// The operands suit this row, but for a value.
    Value(&'static Row),
}

/// Whether a row's fields hold an instruction's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    No,
    /// A short field does if a value that is not yet known turns out small.
    Maybe,
    Yes,
}

/// `number` as a signed number of this size, if that loses nothing. As other assemblers do, this
/// takes the complement of any unsigned value too, so that `and al, ~0x80` is right.
#[inline]
pub fn narrowed(number: i64, size: Size) -> Option<i64> {
    let spare = 64 - size.bits().min(64);
    (spare == 0 || matches!(number >> size.bits(), 0 | -1)).then_some(number << spare >> spare)
}

#[inline]
pub fn fits_signed(number: i64, size: Size) -> bool {
    narrowed(number, size) == Some(number)
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(instruction: &'a Instruction, settings: Settings) -> Self {
        let mut kinds = [OperandBit::ABSENT; 5];
        let (mut highest, mut has_general, mut has_unsized_memory) = (0, false, false);
        for (kind, operand) in kinds.iter_mut().zip(instruction.operands()) {
            *kind = match operand {
                Operand::Register(register) => {
                    highest |= register.number;
                    has_general |= register.class.general_size().is_some();
                    OperandBit::register(register.class)
                }
                Operand::Memory(memory) => {
                    highest |= memory.index.map_or(0, |index| index.number);
                    has_unsized_memory |= memory.size.is_none();
                    OperandBit::MEMORY
                }
                Operand::Immediate(_) => OperandBit::IMMEDIATE,
            };
        }
        let traits = settings.traits()
            | if instruction.is_far { Traits::FAR } else { Traits::NEAR }
            | if instruction.mask.is_some() { Traits::MASKED } else { Traits::UNMASKED }
            | Traits::ZEROING.when(instruction.zeroing)
            | Traits::EVEX.when(highest >= 16)
            | match instruction.rounding {
                None => Traits::NONE,
                Some(Rounding::Unchanged) => Traits::SAE,
                Some(_) => Traits::ROUNDING,
            }
            | match instruction.preference {
                None => Traits::NONE,
                Some(Preference::Evex) => Traits::EVEX,
                Some(_) => Traits::VEX,
            };
        Self {
            instruction,
            settings,
            kinds: kinds[0] | kinds[1] << 16 | kinds[2] << 32 | kinds[3] << 48,
            traits,
            is_sized: if has_unsized_memory { instruction.size.is_some() } else { has_general },
        }
    }

    /// Those of `rows` that take these operands, whatever their values.
    #[inline]
    pub fn fitting(&self, rows: &'static [Row]) -> impl Iterator<Item = &'static Row> + Clone {
        rows.iter().filter(|row| row.accepts & self.kinds == self.kinds && self.fits(row))
    }

    /// The best row that surely holds the values, or else the best that may.
    #[inline]
    pub fn best(&self) -> Result<&'static Row, Mismatch> {
        let mut fitting = self.fitting(self.instruction.mnemonic.rows());
        let first = fitting.next().ok_or(Mismatch::Operands)?;
        let lead = if self.is_sized { first } else { self.settle_size(first, fitting)? };
        let best = match self.holds(lead) {
            Holds::Yes => lead,
            _ => {
                let holding = |wanted| self.of_same_size(lead).find(|row| self.holds(row) == wanted);
                holding(Holds::Yes).or_else(|| holding(Holds::Maybe)).ok_or(Mismatch::Value(lead))?
            }
        };
        let may_turn = self.instruction.direction.is_some() || best.encoding().family == Family::Vex;
        Ok(if may_turn { self.turned(best) } else { best })
    }

    /// The fitting rows that do just what `lead` does.
    pub fn of_same_size(&self, lead: &'static Row) -> impl Iterator<Item = &'static Row> {
        let sizes = |row: &Row| (row.signature().size, row.encoding().address_size);
        self.fitting(self.instruction.mnemonic.rows()).filter(move |row| sizes(row) == sizes(lead))
    }

    /// The first row of the default size, unless the rows reach different amounts of memory.
    #[inline]
    fn settle_size(
        &self,
        first: &'static Row,
        rest: impl Iterator<Item = &'static Row>,
    ) -> Result<&'static Row, Mismatch> {
        let (mut best, mut differ) = (first, false);
        for row in rest {
            let (this, that) = (row.signature(), first.signature());
            differ |= this.memory != that.memory && this.memory.is_some() && that.memory.is_some();
            if self.unusual_sizes(row) < self.unusual_sizes(best) {
                best = row;
            }
        }

        let is_settled = best.signature().traits.has(Traits::DEFAULT_SIZE)
            || self.instruction.prefixes.operand_size && self.unusual_sizes(best) == 0
            || !(self.instruction.operands().iter().any(|operand| operand.memory().is_some())
                || best.code.is_string_instruction());
        if differ && !is_settled { Err(Mismatch::AmbiguousSize) } else { Ok(best) }
    }

    /// How many of a row's operand size and address size are not the defaults.
    fn unusual_sizes(&self, row: &Row) -> u8 {
        let Settings { mode, wide_stack, .. } = self.settings;
        let (signature, encoding, prefixes) = (row.signature(), row.encoding(), self.instruction.prefixes);
        let is_word =
            (mode == Mode::Bits16) != prefixes.operand_size && !(wide_stack && signature.traits.has(Traits::STACK));
        let is_usual = match encoding.operand_size {
            _ if encoding.family != Family::Legacy => true,
            _ if prefixes.rex & 8 != 0 => signature.size == Some(Size::QWORD),
            _ if encoding.w => false,
            Some(size) => (size == Size::WORD) == is_word,
            None => signature.size.is_none_or(|size| size != Size::BYTE && !(is_word && mode == Mode::Bits64)),
        };
        u8::from(!is_usual) + u8::from(encoding.address_size.is_some_and(|size| size != self.default_address_size()))
    }

    /// The size of an address that has no register to give it one.
    #[inline]
    pub fn default_address_size(&self) -> Size {
        let mode = self.settings.mode;
        if self.instruction.prefixes.address_size { mode.other_address_size() } else { mode.address_size() }
    }

    /// `best`, or its twin for the other direction if the source asks for that, or if it lets GNU
    /// as use a two-byte VEX prefix.
    fn turned(&self, best: &'static Row) -> &'static Row {
        let in_rm = |row: &Row| {
            row.signature()
                .slots
                .iter()
                .position(|slot| matches!(slot, Slot::RegisterOrMemory(_) | Slot::Register(_, Position::Rm)))
        };
        let operands = self.instruction.operands();
        if operands.iter().any(|operand| operand.memory().is_some()) {
            return best;
        }
        let is_high =
            |row: &Row| in_rm(row).and_then(|at| operands[at].register()).map(|register| register.number >= 8);
        let wants_twin = match self.instruction.direction {
            Some(Direction::Swapped) => true,
            Some(direction) => (direction == Direction::Store) != (in_rm(best) == Some(0)) || in_rm(best).is_none(),
            None => {
                self.settings.dialect.is_gnu()
                    && self.instruction.preference != Some(Preference::ThreeByteVex)
                    && best.encoding().map == 1
                    && is_high(best) == Some(true)
            }
        };
        let is_twin = |row: &&Row| {
            let is_suitable = match self.instruction.direction {
                None => is_high(row) == Some(false) && row.encoding().map == 1,
                Some(Direction::Swapped) => true,
                Some(direction) => (direction == Direction::Store) == (in_rm(row) == Some(0)),
            };
            is_suitable
                && in_rm(row).is_some_and(|at| Some(at) != in_rm(best))
                && row.encoding().family == best.encoding().family
                && operands.iter().all(|operand| !matches!(operand, Operand::Immediate(_)) || operands.len() > 2)
        };
        wants_twin.then(|| self.of_same_size(best).find(is_twin)).flatten().unwrap_or(best)
    }

    #[inline]
    fn fits(&self, row: &Row) -> bool {
        let (signature, operands) = (row.signature(), self.instruction.operands());
        signature.traits.has(self.traits)
            && self.instruction.size.is_none_or(|size| signature.size == Some(size))
            && (signature.slots[4] == Slot::Absent) == (operands.len() < 5)
            && signature.slots.iter().zip(operands).all(|(&slot, operand)| match (slot, operand) {
                (Slot::Fixed(class, number), Operand::Register(register)) => {
                    (class, number) == (register.class, register.number)
                }
                // That would be `nop`, which does not clear the upper half as a write must.
                (Slot::Register(Class::Dword, Position::Opcode), Operand::Register(register)) if row.opcode == 0x90 => {
                    register.class == Class::Dword && (register.number != 0 || self.settings.mode != Mode::Bits64)
                }
                (Slot::Register(class, _) | Slot::RegisterOrMemory(class), Operand::Register(register)) => {
                    class == register.class || (class, register.class) == (Class::Byte, Class::HighByte)
                }
                (Slot::RegisterOrMemory(_), Operand::Memory(memory)) => {
                    self.memory_fits(signature, Addressing::Any, memory)
                }
                (Slot::Memory(addressing), Operand::Memory(memory)) => self.memory_fits(signature, addressing, memory),
                (_, operand) => matches!(operand, Operand::Immediate(_)),
            })
    }

    #[inline]
    fn memory_fits(&self, signature: &Signature, addressing: Addressing, memory: &Memory) -> bool {
        let size = match (memory.broadcast, signature.element, signature.memory) {
            (None, _, whole) => whole,
            (Some(broadcast), Some(element), Some(whole))
                if broadcast.count.is_none_or(|it| it == whole.0 / element.0) =>
            {
                Some(element)
            }
            _ => return false,
        };
        let vector_index = memory.index.filter(|index| index.is_vector()).map(|index| index.class);
        let is_through = |number| memory.index.is_none() && memory.base.is_none_or(|base| base.number == number);
        let is_addressable = match addressing {
            Addressing::Any | Addressing::Sib => vector_index.is_none(),
            Addressing::Vector(class) => vector_index == Some(class),
            Addressing::Offset => {
                memory.base.is_none() && memory.index.is_none() && self.suits_offset(&memory.displacement)
            }
            Addressing::Through(number) => is_through(number),
            Addressing::Destination => is_through(7),
        };
        is_addressable
            && self.instruction.rounding.is_none()
            && memory.size.zip(size).is_none_or(|(given, size)| given == size)
    }

    /// Whether the accumulator's own short forms of `mov` are the ones to use for this address.
    fn suits_offset(&self, address: &Value) -> bool {
        match (self.default_address_size(), address.width) {
            // These forms cannot end an elided lock.
            _ if self.instruction.prefixes.repeat.is_some() => false,
            (Size::QWORD, Some(width)) => width == Size::QWORD,
            (Size::QWORD, None) => address.number().is_some_and(|number| !fits_signed(number, Size::DWORD)),
            // A linker can rewrite a load from the GOT only if it has a ModRM byte.
            _ => address.modifier != Some(Modifier::Got),
        }
    }

    /// GNU as does not shorten a number that becomes small only by wrapping round from below.
    #[inline]
    pub fn stays_long(&self, number: i64, size: Size) -> bool {
        number < 0 && !fits_signed(number, size) && self.settings.dialect.is_gnu()
    }

    #[inline]
    pub fn holds(&self, row: &Row) -> Holds {
        let mut holds = Holds::Yes;
        for (&slot, operand) in row.signature().slots.iter().zip(self.instruction.operands()) {
            if let Operand::Immediate(value) = operand {
                holds = holds.min(self.slot_holds(row, slot, value));
            }
        }
        holds
    }

    #[inline]
    pub fn slot_holds(&self, row: &Row, slot: Slot, value: &Value) -> Holds {
        let verdict = |holds| if holds { Holds::Yes } else { Holds::No };
        let width = slot.width();
        if value.width.is_some_and(|wanted| Some(wanted) != width) {
            return Holds::No;
        }
        match (slot, value.number()) {
            (Slot::Relative(Size::BYTE), _) if value.width.is_none() => Holds::Maybe,
            (Slot::Relative(_), _) => Holds::Yes,
            (Slot::Immediate(field, size), Some(number)) if field < size && self.stays_long(number, size) => Holds::No,
            (Slot::Immediate(field, size), Some(number)) => {
                verdict(narrowed(number, size).is_some_and(|it| fits_signed(it, field)))
            }
            (Slot::ZeroExtended, _) if value.width.is_some() => Holds::No,
            (Slot::ZeroExtended, Some(number)) => verdict(u32::try_from(number).is_ok()),
            (Slot::Selector, Some(number)) => verdict(narrowed(number, Size::WORD).is_some()),
            (Slot::Constant(constant), Some(number)) => verdict(number == i64::from(constant)),
            (Slot::Nibble, number) => verdict(number.is_some_and(|number| (0..16).contains(&number))),
            _ if value.width.is_some() => Holds::Yes,
            (Slot::Immediate(Size::BYTE, Size::BYTE) | Slot::Selector, _) => Holds::Yes,
            (Slot::Immediate(Size::BYTE, _) | Slot::ZeroExtended | Slot::Constant(_), _) => Holds::Maybe,
            // NASM gives an address all 64 bits when `mov` has a form with so many.
            (Slot::Immediate(Size::DWORD, Size::QWORD), _) if row.opcode == 0xc7 => {
                let needs_all =
                    self.settings.dialect == Dialect::Nasm || value.modifier.is_some_and(Modifier::is_only_64_bits);
                if needs_all && self.instruction.operands()[0].register().is_some() { Holds::Maybe } else { Holds::Yes }
            }
            _ => Holds::Yes,
        }
    }
}

impl Slot {
    /// The size of the field that holds an immediate.
    #[inline]
    pub(super) fn width(self) -> Option<Size> {
        match self {
            Self::Immediate(size, _) | Self::Relative(size) => Some(size),
            Self::ZeroExtended => Some(Size::DWORD),
            Self::Selector => Some(Size::WORD),
            _ => None,
        }
    }
}
