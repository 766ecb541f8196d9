//! The machines that backpatch builds for and runs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An instruction set with its byte order and ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// Big-endian MIPS, o32.
    Mips,
    /// Little-endian MIPS, o32.
    Mipsel,
    /// 32-bit x86.
    I386,
    /// 64-bit x86.
    X86_64,
    /// 16-bit x86, for flat binaries.
    I8086,
}

/// A family of targets that share an instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// MIPS in either byte order.
    Mips,
    /// x86 in any mode.
    X86,
}

/// The order of the bytes in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Endian {
    /// The most significant byte comes first.
    Big,
    /// The least significant byte comes first.
    Little,
}

/// A name that is not one of [`Target::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown target `{0}`; the targets are mips, mipsel, i386, x86_64 and i8086")]
pub struct UnknownTarget(pub String);

impl Target {
    /// Every target.
    pub const ALL: [Self; 5] = [Self::Mips, Self::Mipsel, Self::I386, Self::X86_64, Self::I8086];

    /// The targets that have an ELF and Linux ABI.
    pub const LINUX: [Self; 4] = [Self::Mips, Self::Mipsel, Self::I386, Self::X86_64];

    /// The name that the command line uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Mips => "mips",
            Self::Mipsel => "mipsel",
            Self::I386 => "i386",
            Self::X86_64 => "x86_64",
            Self::I8086 => "i8086",
        }
    }

    /// The instruction set family.
    pub const fn arch(self) -> Arch {
        match self {
            Self::Mips | Self::Mipsel => Arch::Mips,
            Self::I386 | Self::X86_64 | Self::I8086 => Arch::X86,
        }
    }

    /// The byte order.
    pub const fn endian(self) -> Endian {
        match self {
            Self::Mips => Endian::Big,
            _ => Endian::Little,
        }
    }

    /// The width of a pointer.
    pub const fn pointer_bytes(self) -> usize {
        match self {
            Self::I8086 => 2,
            Self::Mips | Self::Mipsel | Self::I386 => 4,
            Self::X86_64 => 8,
        }
    }

    /// Whether objects are ELF64 rather than ELF32.
    pub const fn is_64_bit(self) -> bool {
        matches!(self, Self::X86_64)
    }

    /// The GNU triple, as in `mips-linux-gnu-gcc`.
    pub const fn triple(self) -> &'static str {
        match self {
            Self::Mips => "mips-linux-gnu",
            Self::Mipsel => "mipsel-linux-gnu",
            Self::I386 | Self::I8086 => "i686-linux-gnu",
            Self::X86_64 => "x86_64-linux-gnu",
        }
    }

    /// The target that a tool's name begins with, as in `mipsel-linux-gnu-as`.
    pub fn from_tool_name(name: &str) -> Option<Self> {
        match name.split_once('-')?.0 {
            "i486" | "i586" | "i686" => Some(Self::I386),
            machine => machine.parse().ok(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        let found = Self::ALL.into_iter().find(|target| target.name() == name);
        found.ok_or_else(|| UnknownTarget(name.to_owned()))
    }
}

impl Endian {
    /// Reads an unsigned number of up to eight bytes.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> u64 {
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match (self, bytes) {
            (Self::Big, &[a, b, c, d]) => u32::from_be_bytes([a, b, c, d]).into(),
            (Self::Little, &[a, b, c, d]) => u32::from_le_bytes([a, b, c, d]).into(),
            (Self::Big, _) => bytes.iter().fold(0, push),
            (Self::Little, _) => bytes.iter().rev().fold(0, push),
        }
    }

    /// Fills up to eight bytes with the low end of `value`.
    #[inline]
    pub fn write(self, bytes: &mut [u8], value: u64) {
        match (self, bytes.len()) {
            (Self::Big, 4) => bytes.copy_from_slice(&(value as u32).to_be_bytes()),
            (Self::Little, 4) => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
            (Self::Big, _) => bytes.iter_mut().rev().zip(value.to_le_bytes()).for_each(|(to, from)| *to = from),
            (Self::Little, _) => bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(to, from)| *to = from),
        }
    }
}
