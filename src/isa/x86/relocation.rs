//! Which relocation fills a field, given its size, its use and the operator on its symbol.

use backpatch_base::Target;

use super::Size;
use crate::reloc::{Field, Formula, Kind, Range, i386, x86_64};

/// What to take of a symbol in place of its address. The names are those of GNU's `@` operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Modifier {
    Plt,
    PltOff,
    Got,
    GotOff,
    GotPlt,
    GotPcRel,
    /// [`Modifier::GotPcRel`] in an instruction that the linker must leave as it is.
    GotPcRelNoRelax,
    /// The distance from the instruction to the GOT. No operator has this name: the symbol
    /// `_GLOBAL_OFFSET_TABLE_` asks for it.
    GotPc,
    TlsGd,
    TlsLd,
    TlsLdm,
    TlsDesc,
    TlsCall,
    GotTpOff,
    GotNtpOff,
    IndNtpOff,
    TpOff,
    NtpOff,
    DtpOff,
    Size,
    /// NASM's `..sym`: the address after all, but with a relocation that names the symbol.
    Itself,
}

/// What the processor does with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It is the whole of a value, so that signed and unsigned are alike.
    Wrapping,
    /// It is sign-extended to this size.
    ExtendedTo(Size),
    Branch {
        is_call: bool,
    },
    Displacement {
        is_relative: bool,
        is_signed: bool,
        /// What a single byte counts in.
        unit: u8,
        /// Whether a linker knows how to make the instruction skip the GOT.
        is_rewritable: bool,
        has_rex: bool,
    },
}

const NAMES: [(&str, Modifier); 19] = [
    ("PLT", Modifier::Plt),
    ("GOTOFF", Modifier::GotOff),
    ("GOTPCREL", Modifier::GotPcRel),
    ("GOT", Modifier::Got),
    ("PLTOFF", Modifier::PltOff),
    ("GOTPLT", Modifier::GotPlt),
    ("GOTPCREL_NORELAX", Modifier::GotPcRelNoRelax),
    ("TLSGD", Modifier::TlsGd),
    ("TLSLD", Modifier::TlsLd),
    ("TLSLDM", Modifier::TlsLdm),
    ("TLSDESC", Modifier::TlsDesc),
    ("TLSCALL", Modifier::TlsCall),
    ("GOTTPOFF", Modifier::GotTpOff),
    ("GOTNTPOFF", Modifier::GotNtpOff),
    ("INDNTPOFF", Modifier::IndNtpOff),
    ("TPOFF", Modifier::TpOff),
    ("NTPOFF", Modifier::NtpOff),
    ("DTPOFF", Modifier::DtpOff),
    ("SIZE", Modifier::Size),
];

const fn scaled_byte(shift: u8) -> Kind {
    Kind::assembler_only("a compressed displacement", Formula::Absolute, Field::bytes(1, Range::Signed).scaled(shift))
}

/// EVEX's one-byte displacements, by the logarithm of their unit.
static SCALED_BYTES: [Kind; 7] =
    [scaled_byte(0), scaled_byte(1), scaled_byte(2), scaled_byte(3), scaled_byte(4), scaled_byte(5), scaled_byte(6)];

/// A byte that the processor sign-extends, so that 128 to 255 would come out wrong.
static SIGNED_BYTE_I386: Kind = Kind { field: Field::bytes(1, Range::Signed), ..i386::R_386_8 };
static SIGNED_BYTE_X86_64: Kind = Kind { field: Field::bytes(1, Range::Signed), ..x86_64::R_X86_64_8 };

impl Modifier {
    /// The operator `@name`, in either case.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|entry| entry.0.as_bytes().eq_ignore_ascii_case(name)).map(|entry| entry.1)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|entry| entry.0)
    }

    pub fn is_thread_local(self) -> bool {
        matches!(
            self,
            Self::TlsGd
                | Self::TlsLd
                | Self::TlsLdm
                | Self::TlsDesc
                | Self::TlsCall
                | Self::GotTpOff
                | Self::GotNtpOff
                | Self::IndNtpOff
                | Self::TpOff
                | Self::NtpOff
                | Self::DtpOff
        )
    }

    /// Whether it has no relocation that fills a sign-extended field.
    pub(super) fn is_only_64_bits(self) -> bool {
        matches!(self, Self::PltOff | Self::GotPlt | Self::GotOff | Self::Size)
    }

    /// The relocation for a plain field of this size, or why there is none.
    pub fn kind(self, target: Target, size: Size) -> Result<&'static Kind, String> {
        let (narrow, wide) = if target.is_64_bit() { self.x86_64_kinds() } else { (self.i386_kind(), None) };
        let name = || NAMES.iter().find(|entry| entry.1 == self).map_or("GOTPC", |entry| entry.0);
        match (size, narrow, wide) {
            (Size::DWORD, Some(kind), _) | (Size::QWORD, _, Some(kind)) => Ok(kind),
            (_, None, None) => Err(format!("`@{}` has no meaning on {target}", name())),
            _ => Err(format!("`@{}` cannot fill a field of {} bits", name(), size.bits())),
        }
    }

    fn i386_kind(self) -> Option<&'static Kind> {
        Some(match self {
            Self::Plt => &i386::R_386_PLT32,
            Self::Got => &i386::R_386_GOT32,
            Self::GotOff => &i386::R_386_GOTOFF,
            Self::GotPc => &i386::R_386_GOTPC,
            Self::TlsGd => &i386::R_386_TLS_GD,
            Self::TlsLdm => &i386::R_386_TLS_LDM,
            Self::TlsDesc => &i386::R_386_TLS_GOTDESC,
            Self::GotTpOff => &i386::R_386_TLS_IE_32,
            Self::GotNtpOff => &i386::R_386_TLS_GOTIE,
            Self::IndNtpOff => &i386::R_386_TLS_IE,
            Self::TpOff => &i386::R_386_TLS_LE_32,
            Self::NtpOff => &i386::R_386_TLS_LE,
            Self::DtpOff => &i386::R_386_TLS_LDO_32,
            Self::Size => &i386::R_386_SIZE32,
            _ => return None,
        })
    }

    /// For four bytes, and for eight.
    fn x86_64_kinds(self) -> (Option<&'static Kind>, Option<&'static Kind>) {
        match self {
            Self::Plt => (Some(&x86_64::R_X86_64_PLT32), None),
            Self::PltOff => (None, Some(&x86_64::R_X86_64_PLTOFF64)),
            Self::Got => (Some(&x86_64::R_X86_64_GOT32), Some(&x86_64::R_X86_64_GOT64)),
            Self::GotOff => (None, Some(&x86_64::R_X86_64_GOTOFF64)),
            Self::GotPlt => (None, Some(&x86_64::R_X86_64_GOTPLT64)),
            Self::GotPcRel | Self::GotPcRelNoRelax => {
                (Some(&x86_64::R_X86_64_GOTPCREL), Some(&x86_64::R_X86_64_GOTPCREL64))
            }
            Self::GotPc => (Some(&x86_64::R_X86_64_GOTPC32), Some(&x86_64::R_X86_64_GOTPC64)),
            Self::TlsGd => (Some(&x86_64::R_X86_64_TLSGD), None),
            Self::TlsLd => (Some(&x86_64::R_X86_64_TLSLD), None),
            Self::TlsDesc => (Some(&x86_64::R_X86_64_GOTPC32_TLSDESC), None),
            Self::GotTpOff => (Some(&x86_64::R_X86_64_GOTTPOFF), None),
            Self::TpOff => (Some(&x86_64::R_X86_64_TPOFF32), Some(&x86_64::R_X86_64_TPOFF64)),
            Self::DtpOff => (Some(&x86_64::R_X86_64_DTPOFF32), Some(&x86_64::R_X86_64_DTPOFF64)),
            Self::Size => (Some(&x86_64::R_X86_64_SIZE32), Some(&x86_64::R_X86_64_SIZE64)),
            _ => (None, None),
        }
    }
}

/// The mark on a call through a TLS descriptor.
pub fn descriptor_call(target: Target) -> &'static Kind {
    if target.is_64_bit() { &x86_64::R_X86_64_TLSDESC_CALL } else { &i386::R_386_TLS_DESC_CALL }
}

impl Use {
    /// Whether the processor adds the address of the next instruction.
    pub fn is_relative(self) -> bool {
        matches!(self, Self::Branch { .. } | Self::Displacement { is_relative: true, .. })
    }

    /// The relocation for a symbol with no operator.
    pub fn plain_kind(self, target: Target, size: Size) -> Option<&'static Kind> {
        let is_signed = matches!(self, Self::ExtendedTo(Size::QWORD) | Self::Displacement { is_signed: true, .. });
        Some(match (target.is_64_bit(), size, self) {
            (true, Size::DWORD, _) if self.is_relative() => &x86_64::R_X86_64_PC32,
            (true, Size::WORD, _) if self.is_relative() => &x86_64::R_X86_64_PC16,
            (true, Size::BYTE, _) if self.is_relative() => &x86_64::R_X86_64_PC8,
            (false, Size::DWORD, _) if self.is_relative() => &i386::R_386_PC32,
            (false, Size::WORD, _) if self.is_relative() => &i386::R_386_PC16,
            (false, Size::BYTE, _) if self.is_relative() => &i386::R_386_PC8,
            (true, Size::DWORD, _) if is_signed => &x86_64::R_X86_64_32S,
            (true, Size::BYTE, Self::ExtendedTo(_)) => &SIGNED_BYTE_X86_64,
            (false, Size::BYTE, Self::ExtendedTo(_)) => &SIGNED_BYTE_I386,
            (_, Size::BYTE, Self::Displacement { unit, .. }) => SCALED_BYTES.get(unit.trailing_zeros() as usize)?,
            _ => Kind::data(target, size.0.into())?,
        })
    }

    /// The variant of `kind` that tells a linker it may rewrite the instruction, if there is one.
    pub fn rewritable_kind(self, modifier: Modifier, target: Target) -> Option<&'static Kind> {
        let Self::Displacement { is_rewritable: true, is_relative, has_rex, .. } = self else { return None };
        match (modifier, target.is_64_bit()) {
            (Modifier::Got, false) => Some(&i386::R_386_GOT32X),
            (Modifier::GotPcRel, true) if is_relative => {
                Some(if has_rex { &x86_64::R_X86_64_REX_GOTPCRELX } else { &x86_64::R_X86_64_GOTPCRELX })
            }
            _ => None,
        }
    }
}
