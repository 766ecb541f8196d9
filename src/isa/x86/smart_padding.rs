//! Instructions that do nothing, to fill an alignment gap as NASM's `smartalign` package does.

use super::Mode;
use super::padding::LONG;
use crate::asm::Padding;

/// The processors that the padding should suit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SmartNops {
    Single,
    Generic,
    K7,
    K8,
    P6,
}

/// Each by its length, from one byte up.
type Table = &'static [&'static [u8]];

const SINGLE: Table = &[&[0x90]];
const PREFIXED: Table = &[&[0x90], &[0x66, 0x90], &[0x66, 0x66, 0x90], &[0x66, 0x66, 0x66, 0x90]];
const GENERIC_16: Table = &[
    &[0x90],
    &[0x89, 0xf6],
    &[0x8d, 0x74, 0],
    &[0x8d, 0xb4, 0, 0],
    &[0x8d, 0xb4, 0, 0, 0x90],
    &[0x8d, 0xb4, 0, 0, 0x89, 0xff],
    &[0x8d, 0xb4, 0, 0, 0x8d, 0x7d, 0],
    &[0x8d, 0xb4, 0, 0, 0x8d, 0xbd, 0, 0],
];
const GENERIC_32: Table = &[
    &[0x90],
    &[0x89, 0xf6],
    &[0x8d, 0x76, 0],
    &[0x8d, 0x74, 0x26, 0],
    &[0x90, 0x8d, 0x74, 0x26, 0],
    &[0x8d, 0xb6, 0, 0, 0, 0],
    &[0x8d, 0xb4, 0x26, 0, 0, 0, 0],
];
const K7_32: Table = &[
    &[0x90],
    &[0x8b, 0xc0],
    &[0x8d, 0x04, 0x20],
    &[0x8d, 0x44, 0x20, 0],
    &[0x8d, 0x44, 0x20, 0, 0x90],
    &[0x8d, 0x80, 0, 0, 0, 0],
    &[0x8d, 0x04, 0x05, 0, 0, 0, 0],
];

impl SmartNops {
    /// Padding that jumps over a gap of more than `longest` bytes.
    pub fn padding(self, mode: Mode, longest: u32) -> Padding {
        let write: fn(&mut [u8], u32) = match (self, mode) {
            (Self::Single, Mode::Bits16) => |gap, longest| fill(gap, longest, SINGLE, 2),
            (Self::Single, _) => |gap, longest| fill(gap, longest, SINGLE, 4),
            (Self::Generic, Mode::Bits16) => |gap, longest| fill(gap, longest, GENERIC_16, 2),
            (Self::Generic, Mode::Bits32) => |gap, longest| fill(gap, longest, GENERIC_32, 4),
            (Self::K7, Mode::Bits32) => |gap, longest| fill(gap, longest, K7_32, 4),
            (Self::P6, Mode::Bits16) => |gap, longest| fill(gap, longest, &LONG[..4], 2),
            (Self::P6, _) => |gap, longest| fill(gap, longest, &LONG[..8], 4),
            (_, Mode::Bits16) => |gap, longest| fill(gap, longest, PREFIXED, 2),
            _ => |gap, longest| fill(gap, longest, PREFIXED, 4),
        };
        Padding::Jumping { write, longest }
    }
}

/// `distance_bytes` is the size of a near jump's field.
fn fill(gap: &mut [u8], longest: u32, table: Table, distance_bytes: usize) {
    let length = gap.len();
    if length <= longest.max(1) as usize {
        return gap.chunks_mut(table.len()).for_each(|piece| piece.copy_from_slice(table[piece.len() - 1]));
    }
    let (opcode, size) = if length - 2 < 0x80 { (0xeb, 1) } else { (0xe9, distance_bytes) };
    gap.fill(0x90);
    gap[0] = opcode;
    gap[1..=size].copy_from_slice(&(length - 1 - size).to_le_bytes()[..size]);
}
