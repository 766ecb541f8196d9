//! Registers and their names.

use std::fmt;

use super::Mode;
use super::form::{Class, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub class: Class,
    /// Its number in an encoding, from 0 to 31.
    pub number: u8,
}

const WORDS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
const BYTES: [&str; 8] = ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil"];
const SEGMENTS: [&str; 6] = ["es", "cs", "ss", "ds", "fs", "gs"];

/// The classes whose names are a stem and a number, each with how many registers it has.
const NUMBERED: [(&str, Class, u8); 12] = [
    ("xmm", Class::Xmm, 32),
    ("ymm", Class::Ymm, 32),
    ("zmm", Class::Zmm, 32),
    ("k", Class::Mask, 8),
    ("mm", Class::Mmx, 8),
    ("st", Class::Float, 8),
    ("cr", Class::Control, 16),
    ("dr", Class::Debugging, 16),
    ("db", Class::Debugging, 16),
    ("tr", Class::Test, 8),
    ("bnd", Class::Bound, 4),
    ("tmm", Class::Tile, 8),
];

#[inline]
fn word_number(first: u8, second: u8) -> Option<u8> {
    /// Each of [`WORDS`] has a sum of letters of its own.
    const fn key(first: u8, second: u8) -> usize {
        (first as usize + 3 * second as usize) % 32
    }
    static BY_KEY: [([u8; 2], u8); 32] = {
        let (mut table, mut number) = ([([0; 2], 0); 32], 0);
        while number < WORDS.len() {
            let name = WORDS[number].as_bytes();
            assert!(table[key(name[0], name[1])].0[0] == 0);
            table[key(name[0], name[1])] = ([name[0], name[1]], number as u8);
            number += 1;
        }
        table
    };
    let (name, number) = BY_KEY[key(first, second)];
    (name == [first, second] && first != 0).then_some(number)
}

#[inline]
fn decimal(digits: &[u8]) -> Option<u8> {
    match *digits {
        [ones @ b'0'..=b'9'] => Some(ones - b'0'),
        [tens @ b'1'..=b'3', ones @ b'0'..=b'9'] => Some((tens - b'0') * 10 + ones - b'0'),
        _ => None,
    }
}

impl Register {
    pub const ES: Self = Self::new(Class::Segment, 0);
    pub const CS: Self = Self::new(Class::Segment, 1);
    pub const SS: Self = Self::new(Class::Segment, 2);
    pub const DS: Self = Self::new(Class::Segment, 3);
    pub const DX: Self = Self::new(Class::Word, 2);
    pub const ST0: Self = Self::new(Class::Float, 0);
    pub const RIP: Self = Self::new(Class::Pointer(Size::QWORD), 0);

    pub const fn new(class: Class, number: u8) -> Self {
        Self { class, number }
    }

    /// The register called `name`, in either case and with no `%`. It may be one the mode lacks.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::common(name).or_else(|| {
            let mut lower = [0; 5];
            let lower = lower.get_mut(..name.len())?;
            lower.copy_from_slice(name);
            lower.make_ascii_lowercase();
            Self::common(lower).or_else(|| Self::uncommon(lower))
        })
    }

    #[inline]
    fn common(name: &[u8]) -> Option<Self> {
        let numbered = |class, digits| decimal(digits).filter(|number| (8..16).contains(number)).map(|it| (class, it));
        let (class, number) = match *name {
            [b'r', b'0'..=b'9', ..] => match &name[1..] {
                [digits @ .., b'd'] => numbered(Class::Dword, digits)?,
                [digits @ .., b'w'] => numbered(Class::Word, digits)?,
                [digits @ .., b'b'] => numbered(Class::Byte, digits)?,
                digits => numbered(Class::Qword, digits)?,
            },
            [b'r', b'i', b'p'] => return Some(Self::RIP),
            [b'r', first, second] => (Class::Qword, word_number(first, second)?),
            [b'e', first, second] => (Class::Dword, word_number(first, second)?),
            [b'x', b'm', b'm', ref digits @ ..] => (Class::Xmm, decimal(digits).filter(|&number| number < 32)?),
            [letter, b'l'] => (Class::Byte, word_number(letter, b'x')?),
            [letter, b'h'] => (Class::HighByte, word_number(letter, b'x')? + 4),
            [first, second] => (Class::Word, word_number(first, second)?),
            _ => return None,
        };
        Some(Self { class, number })
    }

    fn uncommon(name: &[u8]) -> Option<Self> {
        let listed = |names: &[&str], class| Some((class, names.iter().position(|it| it.as_bytes() == name)? as u8));
        let numbered = |&(stem, class, count): &(&str, Class, u8)| {
            Some((class, decimal(name.strip_prefix(stem.as_bytes())?).filter(|&number| number < count)?))
        };
        let (class, number) = match name {
            b"eip" => (Class::Pointer(Size::DWORD), 0),
            b"eiz" => (Class::NoIndex(Size::DWORD), 4),
            b"riz" => (Class::NoIndex(Size::QWORD), 4),
            _ => NUMBERED
                .iter()
                .find_map(numbered)
                .or(listed(&BYTES, Class::Byte))
                .or(listed(&SEGMENTS, Class::Segment))?,
        };
        Some(Self { class, number })
    }

    /// Whether only a REX prefix can name it, though its number is below 8.
    #[inline]
    pub(super) fn is_uniform_byte(self) -> bool {
        self.class == Class::Byte && self.number >= 4
    }

    #[inline]
    pub fn exists_in(self, mode: Mode) -> bool {
        match self.class {
            _ if mode == Mode::Bits64 => self.class != Class::Test,
            Class::Qword | Class::Pointer(_) | Class::Tile | Class::NoIndex(Size::QWORD) => false,
            // AMD reaches the upper ones with a LOCK prefix.
            Class::Control => true,
            _ => self.number < 8 && !self.is_uniform_byte(),
        }
    }

    /// The size of a general or a vector register.
    #[inline]
    pub fn size(self) -> Option<Size> {
        match self.class {
            Class::Xmm => Some(Size::XMMWORD),
            Class::Ymm => Some(Size::YMMWORD),
            Class::Zmm => Some(Size::ZMMWORD),
            class => class.general_size(),
        }
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        matches!(self.class, Class::Xmm | Class::Ymm | Class::Zmm)
    }

    /// Its number in the psABI's DWARF mapping for 64-bit or 32-bit objects.
    pub fn dwarf_number(self, is_64_bit: bool) -> Option<u32> {
        let first = match (self.class, is_64_bit) {
            (Class::Qword, true) if self.number < 8 => return Some([0, 2, 1, 3, 7, 6, 4, 5][usize::from(self.number)]),
            (Class::Qword, true) | (Class::Dword, false) => 0,
            (Class::Pointer(Size::QWORD), true) => 16,
            (Class::Pointer(Size::DWORD), false) => 8,
            (_, true) if self.is_vector() => {
                if self.number < 16 {
                    17
                } else {
                    67 - 16
                }
            }
            (_, false) if self.is_vector() => 21,
            (Class::Float, true) => 33,
            (Class::Float, false) => 11,
            (Class::Mmx, true) => 41,
            (Class::Mmx, false) => 29,
            (Class::Segment, true) => 50,
            (Class::Segment, false) => 40,
            (Class::Mask, true) => 118,
            (Class::Mask, false) => 93,
            _ => return None,
        };
        (is_64_bit || self.number < 8).then_some(first + u32::from(self.number))
    }
}

impl Class {
    /// What a list of forms calls any register of this class.
    pub(super) fn name(self) -> String {
        match (self.general_size(), self) {
            (Some(size), _) => format!("r{}", size.bits()),
            (_, Self::Segment) => "sreg".to_owned(),
            (_, Self::Float) => "st(i)".to_owned(),
            _ => NUMBERED.iter().find(|entry| entry.1 == self).map_or("", |entry| entry.0).to_owned(),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, number } = *self;
        let word = WORDS[usize::from(number % 8)];
        let letter = |size| if size == Size::QWORD { 'r' } else { 'e' };
        match (class, number) {
            (Class::Byte, ..8) => write!(formatter, "{}", BYTES[usize::from(number)]),
            (Class::HighByte, _) => write!(formatter, "{}h", &WORDS[usize::from(number % 4)][..1]),
            (Class::Word, ..8) => write!(formatter, "{word}"),
            (Class::Dword, ..8) => write!(formatter, "e{word}"),
            (Class::Qword, ..8) => write!(formatter, "r{word}"),
            (Class::Byte, _) => write!(formatter, "r{number}b"),
            (Class::Word, _) => write!(formatter, "r{number}w"),
            (Class::Dword, _) => write!(formatter, "r{number}d"),
            (Class::Qword, _) => write!(formatter, "r{number}"),
            (Class::Segment, _) => write!(formatter, "{}", SEGMENTS[usize::from(number) % SEGMENTS.len()]),
            (Class::Float, _) => write!(formatter, "st({number})"),
            (Class::Pointer(size), _) => write!(formatter, "{}ip", letter(size)),
            (Class::NoIndex(size), _) => write!(formatter, "{}iz", letter(size)),
            _ => write!(formatter, "{}{number}", class.name()),
        }
    }
}
