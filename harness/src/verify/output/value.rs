//! What a word is worth at run time.

/// A value, kept symbolic in all that the loader decides. Two values are equal only if they are
/// equal at every load address and with every set of libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Fixed(u64),
    /// The load address plus this.
    Moving(u64),
    /// Whatever the loader finds for the dynamic symbol with this index, plus the second number.
    Symbol(u32, u64),
    /// What the resolver function at this address returns.
    Indirect(u64),
    /// Nothing that a relocation could have asked for.
    Nonsense,
}

impl Value {
    #[inline]
    pub fn plus(self, offset: i64) -> Self {
        match self {
            Self::Fixed(value) => Self::Fixed(value.wrapping_add_signed(offset)),
            Self::Moving(value) => Self::Moving(value.wrapping_add_signed(offset)),
            Self::Symbol(index, addend) => Self::Symbol(index, addend.wrapping_add_signed(offset)),
            Self::Indirect(_) if offset == 0 => self,
            Self::Indirect(_) | Self::Nonsense => Self::Nonsense,
        }
    }

    /// The value if the image were loaded at its own addresses.
    #[inline]
    pub fn number(self) -> Option<u64> {
        match self {
            Self::Fixed(value) | Self::Moving(value) => Some(value),
            _ => None,
        }
    }
}
