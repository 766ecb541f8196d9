//! Registers and their names.

/// A general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpr(u8);

/// A register as the text names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// `$5`: a general register, or one of a coprocessor.
    Numbered(u8),
    /// `$a1`.
    General(Gpr),
    /// `$f5`.
    Float(u8),
    /// `$fcc5`.
    FloatCondition(u8),
    /// `$cc5`, of any coprocessor.
    Condition(u8),
}

impl Gpr {
    pub const ZERO: Self = Self(0);
    pub const AT: Self = Self(1);
    pub const T9: Self = Self(25);
    pub const GP: Self = Self(28);
    pub const SP: Self = Self(29);
    pub const RA: Self = Self(31);

    /// The o32 names, by number.
    pub const NAMES: [&str; 32] = [
        "zero", "at", "v0", "v1", "a0", "a1", "a2", "a3", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7", "s0", "s1",
        "s2", "s3", "s4", "s5", "s6", "s7", "t8", "t9", "k0", "k1", "gp", "sp", "fp", "ra",
    ];

    /// The register that the low five bits of `bits` give.
    #[inline]
    pub const fn from_field(bits: u32) -> Self {
        Self(bits as u8 & 31)
    }

    #[inline]
    pub const fn number(self) -> u8 {
        self.0
    }
}

impl From<Gpr> for u32 {
    #[inline]
    fn from(register: Gpr) -> Self {
        register.0.into()
    }
}

impl Register {
    /// The register called `name`, which comes without its `$`.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        let number = match *name {
            [b'0'..=b'9', ..] => return below_32(name).map(Self::Numbered),
            [b's', b'p'] => 29,
            [b'f', b'p'] | [b's', b'8'] => 30,
            [b'f', b'c', b'c', digit @ b'0'..=b'7'] => return Some(Self::FloatCondition(digit - b'0')),
            [b'c', b'c', digit @ b'0'..=b'7'] => return Some(Self::Condition(digit - b'0')),
            [b'f', ref digits @ ..] => return below_32(digits).map(Self::Float),
            [b'z', b'e', b'r', b'o'] => 0,
            [b'a', b't'] | [b'A', b'T'] => 1,
            [b'v', digit @ b'0'..=b'1'] => digit - b'0' + 2,
            [b'a', digit @ b'0'..=b'3'] => digit - b'0' + 4,
            [b't', digit @ b'0'..=b'7'] => digit - b'0' + 8,
            [b't', b'a', digit @ b'0'..=b'3'] => digit - b'0' + 12,
            [b's', digit @ b'0'..=b'7'] => digit - b'0' + 16,
            [b't', digit @ b'8'..=b'9'] => digit - b'8' + 24,
            [b'k', digit @ b'0'..=b'1'] | [b'k', b't', digit @ b'0'..=b'1'] => digit - b'0' + 26,
            [b'g', b'p'] => 28,
            [b'r', b'a'] => 31,
            _ => return None,
        };
        Some(Self::General(Gpr(number)))
    }

    /// The general register that it names, if it can name one.
    #[inline]
    pub const fn general(self) -> Option<Gpr> {
        match self {
            Self::Numbered(number) => Some(Gpr(number)),
            Self::General(register) => Some(register),
            _ => None,
        }
    }

    /// The usual names, with their `$`, for a suggestion.
    pub fn usual_names() -> impl Iterator<Item = String> {
        Gpr::NAMES.iter().map(|name| format!("${name}")).chain((0..32).map(|number| format!("$f{number}")))
    }
}

#[inline]
fn below_32(digits: &[u8]) -> Option<u8> {
    match *digits {
        [units @ b'0'..=b'9'] => Some(units - b'0'),
        [tens @ b'1'..=b'3', units @ b'0'..=b'9'] => Some((tens - b'0') * 10 + (units - b'0')).filter(|&it| it < 32),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_gives_its_number() {
        for (number, name) in Gpr::NAMES.iter().enumerate() {
            assert_eq!(Register::named(name.as_bytes()), Some(Register::General(Gpr(number as u8))));
        }
        for name in ["32", "01", "f32", "t10", "a4", "", "fcc8"] {
            assert_eq!(Register::named(name.as_bytes()), None, "{name}");
        }
    }
}
