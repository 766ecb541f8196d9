//! The table's lines as data.

use super::{IsaSet, Operand, with_instructions};

/// One form of an instruction.
#[derive(Debug)]
pub struct Row {
    pub op: Op,
    pub mnemonic: &'static str,
    pub operands: &'static [Operand],
    /// Its word when all operands are zero.
    pub bits: u32,
    pub isas: IsaSet,
    pub writes: Uses,
    pub reads: Uses,
    pub traits: Traits,
}

/// Declares a set of flags.
macro_rules! flags {
    ($(#[$about:meta])* $set:ident: $($(#[$flag_about:meta])* $flag:ident = $bit:literal,)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $set(u16);

        #[allow(non_upper_case_globals, reason = "registers keep the manual's spelling")]
        impl $set {
            pub const NONE: Self = Self(0);
            $($(#[$flag_about])* pub const $flag: Self = Self(1 << $bit);)*

            #[inline]
            pub const fn and(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// Whether it has any of `flags`.
            #[inline]
            pub const fn has(self, flags: Self) -> bool {
                self.0 & flags.0 != 0
            }
        }
    };
}

flags! {
    /// Registers that a form reads or writes: by the field that names them, or implied.
    Uses: rd = 0, rs = 1, rt = 2, ra = 3, fd = 4, fs = 5, ft = 6, fr = 7, hi = 8, lo = 9,
    /// A coprocessor's condition codes.
    cc = 10,
}

flags! {
    /// What a form does to the pipeline, and what it needs of the machine.
    Traits:
    /// It always transfers control, after a delay slot.
    JUMP = 0,
    /// It may transfer control, after a delay slot.
    BRANCH = 1,
    /// A branch whose delay slot runs only if it is taken.
    LIKELY = 2,
    /// It must not be moved into a delay slot.
    NO_SLOT = 3,
    LOAD = 4,
    STORE = 5,
    FROM_COP = 6,
    TO_COP = 7,
    /// It uses coprocessor state that no register field names.
    COP = 8,
    /// It needs single-precision hardware.
    SINGLE = 9,
    /// It needs double-precision hardware, and its registers may be pairs.
    DOUBLE = 10,
    /// The text may leave out its second operand, which is then the same as the first.
    TWO_ADDRESS = 11,
}

impl Traits {
    /// Anything with a delay slot.
    pub const DELAYED: Self = Self::JUMP.and(Self::BRANCH).and(Self::LIKELY);
}

impl Uses {
    /// The general registers meant in `word`, a bit each. `$0` never counts.
    #[inline]
    pub const fn general(self, word: u32) -> u32 {
        let named = self.bit(Self::rd, Operand::rd, word)
            | self.bit(Self::rs, Operand::rs, word)
            | self.bit(Self::rt, Operand::rt, word);
        (named | (self.has(Self::ra) as u32) << 31) & !1
    }

    /// The floating-point registers meant in `word`, a bit each.
    #[inline]
    pub const fn float(self, word: u32) -> u32 {
        self.bit(Self::fd, Operand::fd, word)
            | self.bit(Self::fs, Operand::fs, word)
            | self.bit(Self::ft, Operand::ft, word)
            | self.bit(Self::fr, Operand::fr, word)
    }

    #[inline]
    const fn bit(self, flag: Self, field: Operand, word: u32) -> u32 {
        (self.has(flag) as u32) << field.extract(word)
    }
}

macro_rules! define_rows {
    ($(
        $op:ident $mnemonic:literal ($($operand:ident),*) $bits:literal $isas:ident
        ($($written:ident)* = $($read:ident)*) $($trait:ident)*;
    )*) => {
        /// The name of a form.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(non_camel_case_types, reason = "the table uses these names for procedures too")]
        pub enum Op {
            $(#[doc = concat!("`", $mnemonic, $(" ", stringify!($operand),)* "`")] $op,)*
        }

        static ROWS: [Row; [$($mnemonic),*].len()] = [$(Row {
            op: Op::$op,
            mnemonic: $mnemonic,
            operands: &[$(Operand::$operand),*],
            bits: $bits,
            isas: IsaSet::$isas,
            writes: Uses::NONE$(.and(Uses::$written))*,
            reads: Uses::NONE$(.and(Uses::$read))*,
            traits: Traits::NONE$(.and(Traits::$trait))*,
        }),*];
    };
}
with_instructions!(define_rows);

impl Op {
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Whether its row has any of `traits`.
    #[inline]
    pub fn is(self, traits: Traits) -> bool {
        self.row().traits.has(traits)
    }
}

impl Row {
    /// The whole table. The forms of one mnemonic are in order of preference.
    pub fn all() -> &'static [Self] {
        &ROWS
    }
}
