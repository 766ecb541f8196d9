//! The kinds of operand: which bits each takes, and what they mean.

use super::{Register, Word};

/// What an instruction does to a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Written,
    Both,
}

/// A `u8` is the position of the operand's lowest bit, and a second one its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    General(u8, Role),
    Float(u8, Role),
    Condition(u8, Role),
    /// A condition code that is left out when it is the first.
    ImpliedCondition(u8, Role),
    /// A coprocessor or hardware register, written by its number.
    Numbered(u8),
    Decimal(u8, u8),
    /// A number that is left out when it is zero.
    Optional(u8, u8),
    /// Bits that may hold anything.
    Ignored(u8, u8),
    Signed,
    Unsigned,
    /// `offset(base)`.
    Memory,
    /// `index(base)`.
    Indexed,
    Relative,
    InRegion,
    ExtractSize,
    InsertSize,
}

impl Operand {
    /// The bits of the word that the operand takes.
    pub(super) fn mask(self) -> u32 {
        let run = |shift: u8, width: u8| ((1 << width) - 1) << shift;
        match self {
            Self::General(shift, _) | Self::Float(shift, _) | Self::Numbered(shift) => run(shift, 5),
            Self::Condition(shift, _) | Self::ImpliedCondition(shift, _) => run(shift, 3),
            Self::Decimal(shift, width) | Self::Optional(shift, width) | Self::Ignored(shift, width) => {
                run(shift, width)
            }
            Self::Signed | Self::Unsigned | Self::Relative => run(0, 16),
            Self::Memory => run(21, 5) | run(0, 16),
            Self::Indexed => run(16, 10),
            Self::InRegion => run(0, 26),
            Self::ExtractSize | Self::InsertSize => run(11, 5),
        }
    }

    pub(super) fn target(self, word: Word, address: u64) -> Option<u64> {
        let delay_slot = (address as u32).wrapping_add(4);
        match self {
            Self::Relative => Some(delay_slot.wrapping_add_signed(i32::from(word.0 as i16) << 2).into()),
            Self::InRegion => Some((delay_slot & 0xf000_0000 | word.bits(0, 26) << 2).into()),
            _ => None,
        }
    }

    pub(super) fn registers(self, word: Word, wanted: Role) -> Vec<Register> {
        let general = |shift| Register::General(word.bits(shift, 5) as u8);
        let (registers, role) = match self {
            Self::General(shift, role) => (vec![general(shift)], role),
            Self::Float(shift, role) => (vec![Register::Float(word.bits(shift, 5) as u8)], role),
            Self::Condition(shift, role) | Self::ImpliedCondition(shift, role) => {
                (vec![Register::Condition(word.bits(shift, 3) as u8)], role)
            }
            Self::Memory => (vec![general(21)], Role::Read),
            Self::Indexed => (vec![general(16), general(21)], Role::Read),
            _ => return Vec::new(),
        };
        if role == wanted || role == Role::Both { registers } else { Vec::new() }
    }

    pub(super) fn text(self, word: Word, address: u64) -> Option<String> {
        let general = |shift| Register::General(word.bits(shift, 5) as u8);
        Some(match self {
            Self::General(shift, _) => general(shift).to_string(),
            Self::Float(shift, _) => Register::Float(word.bits(shift, 5) as u8).to_string(),
            Self::ImpliedCondition(shift, _) if word.bits(shift, 3) == 0 => return None,
            Self::Condition(shift, _) | Self::ImpliedCondition(shift, _) => {
                Register::Condition(word.bits(shift, 3) as u8).to_string()
            }
            Self::Numbered(shift) => format!("${}", word.bits(shift, 5)),
            Self::Optional(shift, width) if word.bits(shift, width) == 0 => return None,
            Self::Decimal(shift, width) | Self::Optional(shift, width) => word.bits(shift, width).to_string(),
            Self::Ignored(..) => return None,
            Self::Signed => (word.0 as i16).to_string(),
            Self::Unsigned => format!("{:#x}", word.0 as u16),
            Self::Memory => format!("{}({})", word.0 as i16, general(21)),
            Self::Indexed => format!("{}({})", general(16), general(21)),
            Self::Relative | Self::InRegion => format!("{:#x}", self.target(word, address)?),
            Self::ExtractSize => (word.bits(11, 5) + 1).to_string(),
            Self::InsertSize => (word.bits(11, 5) as i32 + 1 - word.bits(6, 5) as i32).to_string(),
        })
    }
}
