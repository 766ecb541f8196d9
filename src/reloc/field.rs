//! The bits that a relocation fills, and the values that they can hold.

use std::ops::RangeInclusive;

use backpatch_base::Endian;

/// Which values a field accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Range {
    /// Those that sign extension restores.
    Signed,
    /// Those that zero extension restores.
    Unsigned,
    /// Those that either restores.
    Either,
    /// Those whose bits beyond the field are all alike, such as `~0x80` in a byte.
    Wrapping,
    /// All: the field holds only a part of the value, or the arithmetic wraps.
    Any,
}

/// What becomes of the low bits that a field leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DroppedBits {
    MustBeZero,
    Ignored,
    /// Another instruction adds them back as a signed number, so their top bit carries.
    Carry,
}

/// A run of bits inside a word of one to eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub(super) size: u8,
    pub(super) lowest_bit: u8,
    pub(super) bits: u8,
    pub(super) shift: u8,
    pub(super) dropped: DroppedBits,
    /// Which values it accepts.
    pub range: Range,
}

/// Why a value cannot go into a field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    /// It is too large or too small.
    #[error("{value} is outside the range {} to {}", allowed.start(), allowed.end())]
    OutOfRange {
        /// The value.
        value: i64,
        /// What the field can hold.
        allowed: RangeInclusive<i64>,
    },
    /// Its low bits would be lost.
    #[error("{value} is not a multiple of {multiple}")]
    Misaligned {
        /// The value.
        value: i64,
        /// The unit that the field counts in.
        multiple: i64,
    },
}

impl Field {
    /// No bits at all.
    pub const NONE: Self = Self::bytes(0, Range::Any);

    /// Whole bytes.
    pub const fn bytes(size: u8, range: Range) -> Self {
        Self { size, lowest_bit: 0, bits: size * 8, shift: 0, dropped: DroppedBits::MustBeZero, range }
    }

    /// `bits` bits of a four-byte instruction, from `lowest_bit` up.
    pub const fn in_word(lowest_bit: u8, bits: u8, range: Range) -> Self {
        Self { lowest_bit, bits, ..Self::bytes(4, range) }
    }

    /// The same bits, counting in units of 2 to the power `shift`.
    pub const fn scaled(self, shift: u8) -> Self {
        Self { shift, ..self }
    }

    /// The same bits, holding the value's bits from 16 up.
    pub const fn upper_half(self) -> Self {
        Self { shift: 16, dropped: DroppedBits::Ignored, ..self }
    }

    /// As [`Field::upper_half`], plus the carry that a sign-extended lower half needs.
    pub const fn upper_half_with_carry(self) -> Self {
        Self { shift: 16, dropped: DroppedBits::Carry, ..self }
    }

    /// The field for a plain number. An address must survive zero extension, but a number in
    /// whole bytes may be negative too.
    #[inline]
    pub(crate) fn for_number(self) -> Self {
        if self == Self::bytes(self.size, Range::Unsigned) { Self { range: Range::Either, ..self } } else { self }
    }

    /// The field for a number or an addend in a source, where `x - 0xc0000000` and `~0x80` are idioms.
    #[inline]
    pub(crate) fn for_source(self) -> Self {
        let is_plain = self.for_number() == Self::bytes(self.size, Range::Either);
        if is_plain { Self { range: Range::Wrapping, ..self } } else { self }
    }

    /// The size of the word that holds the field, in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        self.size as usize
    }

    /// Whether the field fills its word, as data does.
    #[inline]
    pub const fn is_whole_bytes(self) -> bool {
        self.bits == self.size * 8
    }

    /// The least and greatest values that fit.
    #[inline]
    pub fn allowed(self) -> RangeInclusive<i64> {
        let width = self.bits + self.shift;
        if self.range == Range::Any || !(1..63).contains(&width) {
            return i64::MIN..=i64::MAX;
        }
        let (half, unit) = (1 << (width - 1), 1 << self.shift);
        match self.range {
            Range::Signed => -half..=half - unit,
            Range::Unsigned => 0..=2 * half - unit,
            Range::Wrapping => -2 * half..=2 * half - unit,
            Range::Either | Range::Any => -half..=2 * half - unit,
        }
    }

    /// Whether `value` can be stored and got back.
    #[inline]
    pub fn check(self, value: i64) -> Result<(), FieldError> {
        let multiple = 1 << self.shift;
        if self.dropped == DroppedBits::MustBeZero && value & (multiple - 1) != 0 {
            return Err(FieldError::Misaligned { value, multiple });
        }
        let allowed = self.allowed();
        if allowed.contains(&value) { Ok(()) } else { Err(FieldError::OutOfRange { value, allowed }) }
    }

    /// Checks `value` and stores it in the word that starts `place`, which must be long enough.
    #[inline(always)]
    pub fn write(self, place: &mut [u8], endian: Endian, value: i64) -> Result<(), FieldError> {
        self.check(value)?;
        let carry = if self.dropped == DroppedBits::Carry { 1 << (self.shift - 1) } else { 0 };
        let word = &mut place[..self.size()];
        let bits = (value.wrapping_add(carry) >> self.shift) as u64 & self.mask();
        endian.write(word, endian.read(word) & !(self.mask() << self.lowest_bit) | bits << self.lowest_bit);
        Ok(())
    }

    /// The value in the word that starts `place`: scaled back, and sign-extended unless the
    /// range is [`Range::Unsigned`].
    #[inline]
    pub fn read(self, place: &[u8], endian: Endian) -> i64 {
        let bits = endian.read(&place[..self.size()]) >> self.lowest_bit & self.mask();
        let spare = if self.range == Range::Unsigned { 0 } else { (64 - self.bits) % 64 };
        ((bits << spare) as i64 >> spare) << self.shift
    }

    /// Parks `link` in the bare bits of a field whose value is not yet known, if it fits.
    pub(crate) fn store_link(self, place: &mut [u8], endian: Endian, link: u32) -> bool {
        self.bare().write(place, endian, link.into()).is_ok() && self.bits > 0
    }

    /// What [`Field::store_link`] parked.
    pub(crate) fn link(self, place: &[u8], endian: Endian) -> u32 {
        self.bare().read(place, endian) as u32
    }

    fn bare(self) -> Self {
        Self { shift: 0, dropped: DroppedBits::Ignored, range: Range::Unsigned, ..self }
    }

    #[inline]
    fn mask(self) -> u64 {
        u64::MAX.checked_shr(64 - u32::from(self.bits)).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_field_holds_its_last_value_and_refuses_the_next() {
        let field = Field::in_word(0, 16, Range::Signed).scaled(2);
        let mut word = [0x10, 0, 0, 0];
        field.write(&mut word, Endian::Big, -0x20000).unwrap();
        assert_eq!((word, field.read(&word, Endian::Big)), ([0x10, 0, 0x80, 0], -0x20000));
        assert_eq!(field.check(0x20000), Err(FieldError::OutOfRange { value: 0x20000, allowed: -0x20000..=0x1fffc }));
        assert_eq!(field.check(2), Err(FieldError::Misaligned { value: 2, multiple: 4 }));
    }

    #[test]
    fn the_upper_half_carries_from_0x8000() {
        let field = Field::in_word(0, 16, Range::Any).upper_half_with_carry();
        for (value, stored) in [(0x1234_7fff, [0x34, 0x12]), (0x1234_8000, [0x35, 0x12])] {
            let mut word = [0, 0, 0x08, 0x3c];
            field.write(&mut word, Endian::Little, value).unwrap();
            assert_eq!(word, [stored[0], stored[1], 0x08, 0x3c]);
        }
    }
}
