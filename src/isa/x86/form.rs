//! What the form index records about each way to write and encode an instruction.
//!
//! The build script shares this file: it fills these types from iced-x86's tables and prints them
//! with `Debug`, so no two variants here may share a name.

use std::ops::BitOr;

use iced_x86::Code;

/// The size of an operand or a field, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub u8);

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Byte,
    Word,
    Dword,
    Qword,
    Segment,
    Float,
    Mmx,
    Xmm,
    Ymm,
    Zmm,
    Mask,
    Control,
    Debugging,
    Test,
    Bound,
    Tile,
    /// `ah` to `bh`, whose numbers mean `spl` to `dil` after a REX prefix.
    HighByte,
    /// `eip` and `rip`.
    Pointer(Size),
    /// GNU's `eiz` and `riz`: an index that is always zero.
    NoIndex(Size),
}

/// Where a register's number goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Reg,
    Rm,
    /// Both fields of ModRM, as in `imul eax, 3`.
    RegAndRm,
    Vvvv,
    Opcode,
    /// The high half of a last byte.
    Is4,
}

/// Which addresses a memory operand can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addressing {
    Any,
    /// A bare address with no ModRM byte.
    Offset,
    /// The index is a vector register of this class.
    Vector(Class),
    /// It always has a SIB byte.
    Sib,
    /// The processor takes it from the register of this number, in any segment.
    Through(u8),
    /// `es:[di]`, of any address size.
    Destination,
}

/// What a form takes as one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Absent,
    Register(Class, Position),
    RegisterOrMemory(Class),
    /// Only the register of this number, which the opcode implies.
    Fixed(Class, u8),
    Memory(Addressing),
    /// A field of the first size, which the processor sign-extends to the second.
    Immediate(Size, Size),
    /// Four bytes that the processor zero-extends to eight.
    ZeroExtended,
    /// Only this number, which the opcode implies.
    Constant(u8),
    /// The low half of the byte that holds a [`Position::Is4`] register.
    Nibble,
    /// A distance from the end of the instruction.
    Relative(Size),
    /// The segment of a far address. It is written first and stored last.
    Selector,
}

/// A set of facts about a form. An instruction asks for some, and a form must have them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Traits(pub u32);

/// The operands that a form takes, destination first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub slots: [Slot; 5],
    /// The size that an AT&T suffix would name.
    pub size: Option<Size>,
    /// The size of its memory operand, unless any will do.
    pub memory: Option<Size>,
    /// The size of the one element that a broadcast reads.
    pub element: Option<Size>,
    pub traits: Traits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Legacy,
    Vex,
    Xop,
    Evex,
}

/// The fixed bits of a form, apart from its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub family: Family,
    /// The opcode map, as VEX numbers them: 1 is `0f`, 2 is `0f 38` and 3 is `0f 3a`.
    pub map: u8,
    /// The prefix that is part of the opcode, as VEX numbers them: none, `66`, `f3`, `f2`.
    pub prefix: u8,
    /// The operand size that the mode or a `66` prefix must give.
    pub operand_size: Option<Size>,
    /// The address size that the mode or a `67` prefix must give.
    pub address_size: Option<Size>,
    pub w: bool,
    /// The vector length: 0, 1 or 2 for 128, 256 or 512 bits.
    pub length: u8,
    /// The bits of ModRM that extend the opcode.
    pub modrm: Option<u8>,
    /// The unit of an 8-bit displacement, without a broadcast.
    pub displacement_unit: u8,
    /// A byte of the opcode that follows the operands.
    pub last_byte: Option<u8>,
}

/// One form. Rows share signatures and encodings by index, which keeps the table small and free of
/// pointers for the loader to relocate.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The [`OperandBit`]s that each of the first four operands may have, 16 bits for each.
    pub accepts: u64,
    pub code: Code,
    /// One byte, or two with the first in the high half.
    pub opcode: u16,
    pub signature: u16,
    pub encoding: u16,
}

/// The rows that one name stands for, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mnemonic {
    pub first_row: u16,
    pub rows: u8,
    /// A last operand that the name implies, as `cmpltps` implies 1.
    pub predicate: Option<u8>,
}

/// A coarse kind of operand, so that one AND rules out most of a mnemonic's rows.
pub struct OperandBit;

impl OperandBit {
    pub const ABSENT: u64 = 1 << 12;
    pub const MEMORY: u64 = 1 << 13;
    pub const IMMEDIATE: u64 = 1 << 14;

    #[inline]
    pub const fn register(class: Class) -> u64 {
        1 << match class {
            Class::Byte | Class::HighByte => 0,
            Class::Word => 1,
            Class::Dword => 2,
            Class::Qword => 3,
            Class::Segment => 4,
            Class::Float => 5,
            Class::Mmx => 6,
            Class::Xmm => 7,
            Class::Ymm => 8,
            Class::Zmm => 9,
            Class::Mask => 10,
            _ => 11,
        }
    }
}

impl Size {
    pub const BYTE: Self = Self(1);
    pub const WORD: Self = Self(2);
    pub const DWORD: Self = Self(4);
    pub const FWORD: Self = Self(6);
    pub const QWORD: Self = Self(8);
    pub const TBYTE: Self = Self(10);
    pub const XMMWORD: Self = Self(16);
    pub const YMMWORD: Self = Self(32);
    pub const ZMMWORD: Self = Self(64);

    pub const fn bits(self) -> u32 {
        self.0 as u32 * 8
    }
}

impl Class {
    /// The size of a general register.
    #[inline]
    pub const fn general_size(self) -> Option<Size> {
        match self {
            Self::Byte | Self::HighByte => Some(Size::BYTE),
            Self::Word => Some(Size::WORD),
            Self::Dword => Some(Size::DWORD),
            Self::Qword => Some(Size::QWORD),
            _ => None,
        }
    }
}

impl Traits {
    pub const NONE: Self = Self(0);
    /// It exists in 16-bit and 32-bit code.
    pub const IN_32: Self = Self(1);
    pub const IN_64: Self = Self(1 << 1);
    /// GNU as can choose it.
    pub const GNU: Self = Self(1 << 2);
    pub const NASM: Self = Self(1 << 3);
    /// It is anything but a far branch through memory.
    pub const NEAR: Self = Self(1 << 4);
    pub const FAR: Self = Self(1 << 5);
    pub const VEX: Self = Self(1 << 6);
    pub const EVEX: Self = Self(1 << 7);
    pub const MASKED: Self = Self(1 << 8);
    pub const UNMASKED: Self = Self(1 << 9);
    pub const ZEROING: Self = Self(1 << 10);
    pub const ROUNDING: Self = Self(1 << 11);
    pub const SAE: Self = Self(1 << 12);
    pub const LOCKABLE: Self = Self(1 << 13);
    /// When nothing gives its size, that is the mode's own and no error.
    pub const DEFAULT_SIZE: Self = Self(1 << 14);
    /// It uses stack slots of the program's making, which an interrupt's are not.
    pub const STACK: Self = Self(1 << 15);
    /// It does the same with no `66` prefix and no W bit, so assemblers leave them out.
    pub const IGNORES_SIZE: Self = Self(1 << 16);
    /// A `9b` byte comes before its prefixes.
    pub const WAITS: Self = Self(1 << 17);
    /// The processor faults if two of its vector or tile registers are the same.
    pub const DISTINCT: Self = Self(1 << 18);
    /// As [`Traits::DISTINCT`], but its sources may be the same.
    pub const DISTINCT_DESTINATION: Self = Self(1 << 19 | Self::DISTINCT.0);

    #[inline]
    pub const fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    /// These traits if `condition` holds, and otherwise none.
    #[inline]
    pub const fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Traits {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
