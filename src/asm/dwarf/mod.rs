//! The DWARF tables that an assembler writes itself, because they depend on the final layout.

mod frames;
mod lines;
mod unit;

pub use frames::{Conventions, Frames, Pointer, Step};
pub use lines::{LineTable, Row, SourceFile};

use super::{Assembly, Place};

pub(super) fn leb_size(value: i64, signed: bool) -> u64 {
    let bits = if signed { 65 - (value ^ (value >> 63)).leading_zeros() } else { 64 - value.leading_zeros() };
    bits.div_ceil(7).max(1).into()
}

/// Fills `bytes` with `value` as LEB128, padded if there is more room than it needs.
pub(super) fn write_leb(bytes: &mut [u8], mut value: i64, signed: bool) {
    for byte in &mut *bytes {
        *byte = value as u8 | 0x80;
        value = if signed { value >> 7 } else { (value as u64 >> 7) as i64 };
    }
    if let Some(last) = bytes.last_mut() {
        *last &= 0x7f;
    }
}

pub(super) fn push_leb(bytes: &mut Vec<u8>, value: i64, signed: bool) {
    let start = bytes.len();
    bytes.resize(start + leb_size(value, signed) as usize, 0);
    write_leb(&mut bytes[start..], value, signed);
}

impl Assembly {
    fn unsigned_leb(&mut self, value: u64) {
        push_leb(&mut self.block_mut().bytes, value as i64, false);
    }

    fn signed_leb(&mut self, value: i64) {
        push_leb(&mut self.block_mut().bytes, value, true);
    }

    fn c_string(&mut self, text: &[u8]) {
        self.bytes(text);
        self.bytes(&[0]);
    }

    /// Appends the address of `place`, in `size` bytes.
    fn address_of(&mut self, place: Place, size: usize) {
        let label = self.label_at(place);
        self.data(size, label, Default::default());
    }

    /// Appends a four-byte length, and then the plain bytes that it counts.
    fn with_length(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.block().bytes.len();
        self.number(0, 4);
        write(self);
        let endian = self.target.endian();
        let (length, rest) = self.block_mut().bytes[start..].split_at_mut(4);
        endian.write(length, rest.len() as u64);
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    /// The examples of the DWARF standard, section 7.6.
    #[rstest]
    #[case(127, false, &[127])]
    #[case(128, false, &[0x80, 1])]
    #[case(12857, false, &[0x80 + 57, 100])]
    #[case(-2, true, &[0x7e])]
    #[case(127, true, &[0xff, 0])]
    #[case(-128, true, &[0x80, 0x7f])]
    #[case(-129, true, &[0xff, 0x7e])]
    fn leb128_matches_the_standard(#[case] value: i64, #[case] signed: bool, #[case] expected: &[u8]) {
        let mut bytes = Vec::new();
        super::push_leb(&mut bytes, value, signed);
        assert_eq!(bytes, expected);
    }
}
