//! The ModRM and SIB bytes of a memory operand, and the size of its displacement.

use super::form::{Class, Size};
use super::select::{fits_signed, narrowed};
use super::{Memory, Mode, Register};

/// An address in the terms of an encoding.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub size: Size,
    /// The low three bits of ModRM.
    pub rm: u8,
    pub sib: Option<u8>,
    /// The full numbers of the base and index registers, or zero.
    pub base: u8,
    pub index: u8,
    pub displacement: Displacement,
    /// Whether the processor takes `ss` as its segment, and not `ds`.
    pub is_on_stack: bool,
}

/// Which sizes of displacement an address can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displacement {
    /// None, a byte or the full size.
    Any,
    /// A byte or the full size: the bits for "none" mean something else with this base.
    Needed,
    /// The full size, since there is no base.
    Absolute,
    /// Four bytes, counted from the end of the instruction.
    Relative,
}

/// Why an address cannot be encoded.
pub type Invalid = &'static str;

const SIB_FOLLOWS: u8 = 4;
const NO_INDEX: u8 = 4;
const NO_BASE: u8 = 5;

#[inline]
fn size_of(register: Register) -> Option<Size> {
    match register.class {
        Class::Qword => Some(Size::QWORD),
        Class::Dword => Some(Size::DWORD),
        Class::Word => Some(Size::WORD),
        Class::Pointer(size) | Class::NoIndex(size) => Some(size),
        _ => None,
    }
}

impl Address {
    /// `default_size` is for an address with no general register.
    #[inline]
    pub fn of(memory: &Memory, mode: Mode, default_size: Size, needs_sib: bool) -> Result<Self, Invalid> {
        const NOT_A_POINTER: Invalid = "only general registers of 16, 32 or 64 bits can form an address";
        let base_size = memory.base.map(|base| size_of(base).ok_or(NOT_A_POINTER)).transpose()?;
        let size = match memory.index {
            Some(index) if index.is_vector() => base_size.unwrap_or(default_size.max(Size::DWORD)),
            Some(index) => match size_of(index).ok_or(NOT_A_POINTER)? {
                size if base_size.is_some_and(|base| base != size) => {
                    return Err("the base and the index differ in size");
                }
                size => size,
            },
            None => base_size.unwrap_or(default_size),
        };
        match size {
            Size::WORD if mode == Mode::Bits64 => Err("64-bit code has no 16-bit addresses"),
            Size::WORD => Self::of_16_bits(memory),
            _ => Self::with_sib(memory, size, mode, needs_sib),
        }
    }

    fn of_16_bits(memory: &Memory) -> Result<Self, Invalid> {
        const BX: Option<u8> = Some(3);
        const BP: Option<u8> = Some(5);
        const SI: Option<u8> = Some(6);
        const DI: Option<u8> = Some(7);
        let [base, index] = [memory.base, memory.index].map(|register| register.map(|it| it.number));
        let (rm, displacement) = match (base.min(index), base.max(index)) {
            _ if memory.scale != 1 || memory.index.is_some_and(Register::is_vector) => {
                return Err("a 16-bit address cannot have a scale or a vector index");
            }
            (BX, SI) => (0, Displacement::Any),
            (BX, DI) => (1, Displacement::Any),
            (BP, SI) => (2, Displacement::Any),
            (BP, DI) => (3, Displacement::Any),
            (None, SI) => (4, Displacement::Any),
            (None, DI) => (5, Displacement::Any),
            (None, BP) => (6, Displacement::Needed),
            (None, BX) => (7, Displacement::Any),
            (None, None) => (6, Displacement::Absolute),
            _ => return Err("a 16-bit address can have only one of bx and bp, and one of si and di"),
        };
        Ok(Self {
            size: Size::WORD,
            rm,
            sib: None,
            base: 0,
            index: 0,
            displacement,
            is_on_stack: base == BP || index == BP,
        })
    }

    #[inline]
    fn with_sib(memory: &Memory, size: Size, mode: Mode, needs_sib: bool) -> Result<Self, Invalid> {
        let index = match memory.index {
            Some(Register { class: Class::Pointer(_), .. }) => {
                return Err("the instruction pointer cannot be an index");
            }
            Some(Register { class: Class::Dword | Class::Qword, number: NO_INDEX }) => {
                return Err("the stack pointer cannot be an index");
            }
            index => index.map(|index| index.number),
        };
        let (base, displacement) = match memory.base {
            Some(Register { class: Class::NoIndex(_), .. }) => return Err("eiz and riz can only be an index"),
            Some(Register { class: Class::Pointer(_), .. }) if index.is_some() || needs_sib => {
                return Err("an address that counts from the instruction pointer cannot have an index");
            }
            Some(Register { class: Class::Pointer(_), .. }) => (NO_BASE, Displacement::Relative),
            Some(base) if base.number & 7 == NO_BASE => (base.number, Displacement::Needed),
            Some(base) => (base.number, Displacement::Any),
            None => (NO_BASE, Displacement::Absolute),
        };
        // In 64-bit code, the bits that once meant a bare address count from the instruction pointer.
        let is_bare = displacement == Displacement::Absolute && mode == Mode::Bits64;
        let has_sib = index.is_some() || base & 7 == SIB_FOLLOWS || is_bare || needs_sib;
        let scale = if index.is_some() { memory.scale.trailing_zeros() as u8 & 3 } else { 0 };
        let sib = has_sib.then_some(scale << 6 | (index.unwrap_or(NO_INDEX) & 7) << 3 | base & 7);
        Ok(Self {
            size,
            rm: if has_sib { SIB_FOLLOWS } else { base & 7 },
            sib,
            base,
            index: index.unwrap_or(0),
            displacement,
            is_on_stack: matches!(displacement, Displacement::Any | Displacement::Needed) && matches!(base, 4 | 5),
        })
    }

    /// The size of its longest displacement.
    #[inline]
    pub fn full_width(&self) -> Size {
        self.size.min(Size::DWORD)
    }

    /// Whether its displacement can be shorter than [`Address::full_width`].
    #[inline]
    pub fn can_shrink(&self) -> bool {
        matches!(self.displacement, Displacement::Any | Displacement::Needed)
    }

    /// `number` as the processor will see it, if it fits a displacement. Arithmetic of `wrap`
    /// bytes lets a large number stand for a negative one.
    #[inline]
    pub fn displacement_value(&self, number: i64, wrap: Size) -> Option<i64> {
        narrowed(number, wrap.min(self.size)).filter(|&number| fits_signed(number, Size::DWORD))
    }

    /// The shortest field for the displacement `number`, where a byte counts in `unit`s.
    #[inline]
    pub fn shortest_width(&self, number: i64, unit: u8, at_least: Option<Size>) -> Option<Size> {
        let fits_byte = number & i64::from(unit - 1) == 0 && fits_signed(number >> unit.trailing_zeros(), Size::BYTE);
        match at_least {
            None if number == 0 && self.displacement == Displacement::Any => None,
            None | Some(Size::BYTE) if fits_byte && self.can_shrink() => Some(Size::BYTE),
            _ => Some(self.full_width()),
        }
    }

    /// The `mod` and `rm` bits of ModRM, with a displacement of this width.
    #[inline]
    pub fn modrm(&self, width: Option<Size>) -> u8 {
        match width {
            Some(Size::BYTE) => 0x40 | self.rm,
            Some(_) if self.can_shrink() => 0x80 | self.rm,
            _ => self.rm,
        }
    }
}
