//! Instructions that do nothing, to fill an alignment gap in code as GNU as does.

use crate::asm::Padding;

/// A family of no-operation instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nops {
    /// `lea` of a register to itself, in 16-bit code.
    Lea16,
    /// The same in 32-bit code, which any processor can run.
    Lea32,
    /// `0f 1f` with an address, from the Pentium Pro on.
    Long,
}

/// Each by its length, from one byte up.
const LEA_16: &[&[u8]] = &[&[0x90], &[0x66, 0x90], &[0x8d, 0x74, 0], &[0x8d, 0xb4, 0, 0]];
const LEA_32: &[&[u8]] = &[
    &[0x90],
    &[0x66, 0x90],
    &[0x8d, 0x76, 0],
    &[0x8d, 0x74, 0x26, 0],
    &[0x8d, 0x74, 0x26, 0, 0x90],
    &[0x8d, 0xb6, 0, 0, 0, 0],
    &[0x8d, 0xb4, 0x26, 0, 0, 0, 0],
];
pub(super) const LONG: &[&[u8]] = &[
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

impl Nops {
    pub fn padding(self) -> Padding {
        Padding::Code(match self {
            Self::Lea16 => |gap| Self::Lea16.fill(gap, usize::MAX),
            Self::Lea32 => |gap| Self::Lea32.fill(gap, usize::MAX),
            Self::Long => |gap| Self::Long.fill(gap, usize::MAX),
        })
    }

    /// Fills `gap` with instructions of at most `longest` bytes. A long gap starts with a jump over
    /// the rest.
    pub fn fill(self, gap: &mut [u8], longest: usize) {
        let (all, most_without_jump, near_jump): (_, _, &[u8]) = match self {
            Self::Lea16 => (LEA_16, 2, &[0x66, 0xe9]),
            Self::Lea32 => (LEA_32, 2, &[0xe9]),
            Self::Long => (LONG, 7, &[0xe9]),
        };
        let length = gap.len();
        let jump = match u8::try_from(length.saturating_sub(2)) {
            _ if length / all.len() <= most_without_jump => Vec::new(),
            Ok(distance @ ..0x80) => vec![0xeb, distance],
            _ => [near_jump, &((length - near_jump.len() - 4) as u32).to_le_bytes()].concat(),
        };
        let (start, rest) = gap.split_at_mut(jump.len());
        start.copy_from_slice(&jump);
        for piece in rest.chunks_mut(longest.clamp(1, all.len())) {
            piece.copy_from_slice(all[piece.len() - 1]);
        }
    }
}
