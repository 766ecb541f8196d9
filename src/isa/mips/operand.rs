//! The operands of instructions: what each accepts, and which bits hold it.

use std::ops::RangeInclusive;

use super::Register;

/// One operand of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(non_camel_case_types, reason = "the table uses these names for parameters too")]
pub enum Operand {
    rd,
    rs,
    rt,
    /// One register in two fields, as `clz` wants it.
    rd_and_rt,
    /// The `rs` of an address, which the text puts in brackets.
    base,
    fd,
    fs,
    ft,
    fr,
    cop_rd,
    cop_rt,
    fcc,
    result_fcc,
    cop_cc,
    signed,
    unsigned,
    offset,
    label,
    target,
    shift,
    /// The lowest bit of a bit field. Its width follows, as `extracted` or `inserted`.
    position,
    extracted,
    inserted,
    break_code,
    trap_code,
    code,
    wait_code,
    function,
    hint,
    index_hint,
    select,
    sync_type,
}

/// What kind of thing an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    Base,
    Float,
    /// A coprocessor's register, by number.
    Coprocessor,
    FloatCondition,
    Condition,
    /// A number that must be known at once.
    Number,
    /// Sixteen bits, which a relocation can fill.
    Half,
    /// The destination of a branch or jump.
    Destination,
}

/// A value that an operand cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{value} is outside the range {} to {}", allowed.start(), allowed.end())]
pub struct OutOfRange {
    pub value: i64,
    pub allowed: RangeInclusive<i64>,
}

impl Operand {
    /// Its class, its lowest bit and its width.
    #[inline]
    const fn layout(self) -> (Class, u8, u8) {
        match self {
            Self::rd | Self::rd_and_rt => (Class::General, 11, 5),
            Self::rs => (Class::General, 21, 5),
            Self::rt => (Class::General, 16, 5),
            Self::base => (Class::Base, 21, 5),
            Self::fd => (Class::Float, 6, 5),
            Self::fs => (Class::Float, 11, 5),
            Self::ft => (Class::Float, 16, 5),
            Self::fr => (Class::Float, 21, 5),
            Self::cop_rd => (Class::Coprocessor, 11, 5),
            Self::cop_rt => (Class::Coprocessor, 16, 5),
            Self::fcc => (Class::FloatCondition, 18, 3),
            Self::result_fcc => (Class::FloatCondition, 8, 3),
            Self::cop_cc => (Class::Condition, 18, 3),
            Self::signed | Self::unsigned | Self::offset => (Class::Half, 0, 16),
            Self::label => (Class::Destination, 0, 16),
            Self::target => (Class::Destination, 0, 26),
            Self::shift | Self::position | Self::sync_type => (Class::Number, 6, 5),
            Self::extracted | Self::inserted | Self::index_hint => (Class::Number, 11, 5),
            Self::break_code => (Class::Number, 16, 10),
            Self::trap_code => (Class::Number, 6, 10),
            Self::code => (Class::Number, 6, 20),
            Self::wait_code => (Class::Number, 6, 19),
            Self::function => (Class::Number, 0, 25),
            Self::hint => (Class::Number, 16, 5),
            Self::select => (Class::Number, 0, 3),
        }
    }

    #[inline]
    pub const fn class(self) -> Class {
        self.layout().0
    }

    /// The number of `register`, if it is of this operand's class.
    #[inline]
    pub const fn accept(self, register: Register) -> Option<u8> {
        match (self.class(), register) {
            (Class::General | Class::Base, Register::General(register)) => Some(register.number()),
            (Class::General | Class::Base | Class::Coprocessor, Register::Numbered(number))
            | (Class::Float, Register::Float(number))
            | (Class::FloatCondition, Register::FloatCondition(number))
            | (Class::FloatCondition | Class::Condition, Register::Condition(number)) => Some(number),
            _ => None,
        }
    }

    /// The values that it can hold, given the operands before it in `word`. A `label` counts in
    /// words from the delay slot, and a `target` in words from the start of its region.
    #[inline]
    pub const fn allowed(self, word: u32) -> RangeInclusive<i64> {
        match self {
            Self::signed | Self::offset | Self::label => -0x8000..=0x7fff,
            Self::extracted | Self::inserted => 1..=32 - Self::position.extract(word) as i64,
            _ => 0..=(1 << self.layout().2) - 1,
        }
    }

    /// `word` with `value` as this operand, whose bits must be zero so far.
    #[inline]
    pub fn encode(self, word: u32, value: i64) -> Result<u32, OutOfRange> {
        let allowed = self.allowed(word);
        if !allowed.contains(&value) {
            return Err(OutOfRange { value, allowed });
        }
        let bits = match self {
            Self::extracted => value as u32 - 1,
            Self::inserted => Self::position.extract(word) + value as u32 - 1,
            _ => value as u32,
        };
        Ok(word | self.place(bits))
    }

    /// The low end of `bits`, moved to this operand's field.
    #[inline]
    pub const fn place(self, bits: u32) -> u32 {
        let (_, lowest, width) = self.layout();
        let placed = (bits & ((1 << width) - 1)) << lowest;
        if let Self::rd_and_rt = self { placed | placed << 5 } else { placed }
    }

    /// The bits of this operand's field in `word`.
    #[inline]
    pub const fn extract(self, word: u32) -> u32 {
        let (_, lowest, width) = self.layout();
        word >> lowest & ((1 << width) - 1)
    }
}
