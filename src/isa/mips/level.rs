//! The revisions of the architecture.

use std::fmt;

/// A 32-bit revision of MIPS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    Mips1,
    Mips2,
    Mips32,
    Mips32r2,
    Mips32r3,
    Mips32r5,
}

/// The revisions that have an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IsaSet(u8);

impl Isa {
    pub const ALL: [Self; 6] = [Self::Mips1, Self::Mips2, Self::Mips32, Self::Mips32r2, Self::Mips32r3, Self::Mips32r5];

    /// The name in `-mips2` and `.set mips2`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Mips1 => "mips1",
            Self::Mips2 => "mips2",
            Self::Mips32 => "mips32",
            Self::Mips32r2 => "mips32r2",
            Self::Mips32r3 => "mips32r3",
            Self::Mips32r5 => "mips32r5",
        }
    }

    /// Whether an instruction waits for the load just before it.
    pub fn waits_for_loads(self) -> bool {
        self >= Self::Mips2
    }

    /// Whether it waits for HI, LO and the coprocessors too.
    pub fn waits_for_everything(self) -> bool {
        self >= Self::Mips32
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl IsaSet {
    pub const I: Self = Self::since(Isa::Mips1);
    pub const II: Self = Self::since(Isa::Mips2);
    pub const M32: Self = Self::since(Isa::Mips32);
    pub const R2: Self = Self::since(Isa::Mips32r2);
    pub const R5: Self = Self::since(Isa::Mips32r5);
    pub const I_ONLY: Self = Self::I.until(Isa::Mips1);
    pub const I_TO_II: Self = Self::I.until(Isa::Mips2);
    pub const I_TO_M32: Self = Self::I.until(Isa::Mips32);
    pub const II_ONLY: Self = Self::II.until(Isa::Mips2);
    pub const II_TO_M32: Self = Self::II.until(Isa::Mips32);
    pub const M32_ONLY: Self = Self::M32.until(Isa::Mips32);

    const fn since(first: Isa) -> Self {
        Self(u8::MAX << first as u8)
    }

    const fn until(self, last: Isa) -> Self {
        Self(self.0 & ((2 << last as u8) - 1))
    }

    #[inline]
    pub const fn contains(self, isa: Isa) -> bool {
        self.0 >> isa as u8 & 1 != 0
    }

    /// Its members, oldest first.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Isa> {
        Isa::ALL.into_iter().filter(move |&isa| self.contains(isa))
    }
}
