//! What each relocation kind means, from the System V ABI supplements for the three processors
//! and the ELF TLS specification.
//!
//! A row says where the field is, what its value counts from, and what it leads to.

use std::ops::Range;

use backpatch_base::{Endian, Target};
use goblin::elf::reloc::*;

use super::elf::sign_extend;
use Base::*;
use Field::*;
use Holds::*;
use Reach::*;

/// The bits that a relocation fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Empty,
    /// So many bytes, which the processor extends with their sign.
    Signed(u8),
    /// So many bytes, extended with zeros.
    Unsigned(u8),
    /// So many bytes, which may be read either way.
    Either(u8),
    /// The signed immediate of a MIPS instruction, holding all of the value.
    Immediate,
    /// The same, holding the upper half, rounded so that a signed lower half can be added.
    High,
    /// The same, holding the lower half.
    Low,
    /// The same, counting words.
    Branch,
    /// The 26 bits of a MIPS jump, counting words within a 256 MiB region.
    Jump,
}

/// What a field's value counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Zero,
    Place,
    /// `_GLOBAL_OFFSET_TABLE_` on x86, and `$gp` on MIPS.
    Got,
    ThreadPointer,
    /// The thread pointer, downwards.
    BelowThreadPointer,
    /// What `__tls_get_addr` gives for the module.
    Module,
}

/// What a GOT slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Address,
    /// An address that is only called, so that a stub will do.
    Callee,
    /// On MIPS: the address for a global symbol, and the nearest 64 KiB boundary for a local one.
    AddressOrPage,
    /// The nearest 64 KiB boundary, for any symbol.
    Page,
    ThreadOffset,
    NegatedThreadOffset,
    /// Two slots: a module and a variable's offset in it.
    ModuleAndOffset,
    /// Two slots: this module, and zero.
    OwnModule,
    /// Two slots: a function that finds a variable, and its argument.
    Descriptor,
}

/// How a field leads to its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nowhere,
    Direct(Base),
    /// Directly or through a stub.
    Call(Base),
    Slot(Base, Holds),
    /// The field leads from its place to the GOT, whatever its symbol.
    TheGot,
    Size,
    ModuleNumber,
    /// Marks a MIPS `jalr` or `jr` that may become a branch.
    JumpHint,
    /// Marks the call through a TLS descriptor.
    DescriptorCall,
}

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub name: &'static str,
    pub field: Field,
    pub reach: Reach,
    pub formula: &'static str,
}

macro_rules! kinds {
    ($table:ident: $($number:ident $field:expr, $reach:expr, $formula:literal;)*) => {
        static $table: [Option<Kind>; 256] = {
            let mut table = [None; 256];
            $(table[$number as usize] =
                Some(Kind { name: stringify!($number), field: $field, reach: $reach, formula: $formula });)*
            table
        };
    };
}

pub const R_MIPS_PCHI16: u32 = 64;
const R_MIPS_PCLO16: u32 = 65;
const R_MIPS_PC32: u32 = 248;

kinds! { MIPS:
    R_MIPS_NONE Empty, Nowhere, "none";
    R_MIPS_16 Immediate, Direct(Zero), "S + A";
    R_MIPS_32 Unsigned(4), Direct(Zero), "S + A";
    R_MIPS_26 Jump, Call(Zero), "(S + A) >> 2";
    R_MIPS_HI16 High, Direct(Zero), "(S + A + 0x8000) >> 16";
    R_MIPS_LO16 Low, Direct(Zero), "(S + A) & 0xffff";
    R_MIPS_GPREL16 Immediate, Direct(Got), "S + A - GP";
    R_MIPS_LITERAL Immediate, Direct(Got), "S + A - GP";
    R_MIPS_GOT16 Immediate, Slot(Got, AddressOrPage), "G - GP";
    R_MIPS_PC16 Branch, Call(Place), "(S + A - P) >> 2";
    R_MIPS_CALL16 Immediate, Slot(Got, Callee), "G - GP";
    R_MIPS_GPREL32 Signed(4), Direct(Got), "S + A - GP";
    R_MIPS_GOT_DISP Immediate, Slot(Got, Address), "G - GP";
    R_MIPS_64 Signed(8), Direct(Zero), "S + A";
    R_MIPS_GOT_PAGE Immediate, Slot(Got, Page), "G - GP";
    R_MIPS_GOT_OFST Low, Direct(Zero), "(S + A) & 0xffff";
    R_MIPS_PCHI16 High, Direct(Place), "(S + A - P + 0x8000) >> 16";
    R_MIPS_PCLO16 Low, Direct(Place), "(S + A - P) & 0xffff";
    R_MIPS_TLS_DTPMOD32 Unsigned(4), ModuleNumber, "module";
    R_MIPS_GOT_HI16 High, Slot(Got, Address), "(G - GP + 0x8000) >> 16";
    R_MIPS_GOT_LO16 Low, Slot(Got, Address), "(G - GP) & 0xffff";
    R_MIPS_CALL_HI16 High, Slot(Got, Callee), "(G - GP + 0x8000) >> 16";
    R_MIPS_CALL_LO16 Low, Slot(Got, Callee), "(G - GP) & 0xffff";
    R_MIPS_JALR Empty, JumpHint, "(S - P - 4) >> 2";
    R_MIPS_TLS_DTPREL32 Signed(4), Direct(Module), "S + A - DTP";
    R_MIPS_TLS_GD Immediate, Slot(Got, ModuleAndOffset), "G - GP";
    R_MIPS_TLS_LDM Immediate, Slot(Got, OwnModule), "G - GP";
    R_MIPS_TLS_DTPREL_HI16 High, Direct(Module), "(S + A - DTP + 0x8000) >> 16";
    R_MIPS_TLS_DTPREL_LO16 Low, Direct(Module), "(S + A - DTP) & 0xffff";
    R_MIPS_TLS_GOTTPREL Immediate, Slot(Got, ThreadOffset), "G - GP";
    R_MIPS_TLS_TPREL32 Signed(4), Direct(ThreadPointer), "S + A - TP";
    R_MIPS_TLS_TPREL_HI16 High, Direct(ThreadPointer), "(S + A - TP + 0x8000) >> 16";
    R_MIPS_TLS_TPREL_LO16 Low, Direct(ThreadPointer), "(S + A - TP) & 0xffff";
    R_MIPS_PC32 Signed(4), Direct(Place), "S + A - P";
}

kinds! { I386:
    R_386_NONE Empty, Nowhere, "none";
    R_386_32 Unsigned(4), Direct(Zero), "S + A";
    R_386_PC32 Signed(4), Direct(Place), "S + A - P";
    R_386_GOT32 Signed(4), Slot(Got, Address), "G + A - GOT";
    R_386_PLT32 Signed(4), Call(Place), "S + A - P";
    R_386_GOTOFF Signed(4), Direct(Got), "S + A - GOT";
    R_386_GOTPC Signed(4), TheGot, "GOT + A - P";
    R_386_TLS_IE Unsigned(4), Slot(Zero, ThreadOffset), "G + A";
    R_386_TLS_GOTIE Signed(4), Slot(Got, ThreadOffset), "G + A - GOT";
    R_386_TLS_LE Signed(4), Direct(ThreadPointer), "S + A - TP";
    R_386_TLS_GD Signed(4), Slot(Got, ModuleAndOffset), "G + A - GOT";
    R_386_TLS_LDM Signed(4), Slot(Got, OwnModule), "G + A - GOT";
    R_386_16 Either(2), Direct(Zero), "S + A";
    R_386_PC16 Either(2), Direct(Place), "S + A - P";
    R_386_8 Either(1), Direct(Zero), "S + A";
    R_386_PC8 Signed(1), Direct(Place), "S + A - P";
    R_386_TLS_LDO_32 Signed(4), Direct(Module), "S + A - DTP";
    R_386_TLS_IE_32 Signed(4), Slot(Got, NegatedThreadOffset), "G + A - GOT";
    R_386_TLS_LE_32 Signed(4), Direct(BelowThreadPointer), "TP - S + A";
    R_386_TLS_DTPMOD32 Unsigned(4), ModuleNumber, "module";
    R_386_TLS_DTPOFF32 Signed(4), Direct(Module), "S + A - DTP";
    R_386_SIZE32 Unsigned(4), Size, "Z + A";
    R_386_TLS_GOTDESC Signed(4), Slot(Got, Descriptor), "G + A - GOT";
    R_386_TLS_DESC_CALL Empty, DescriptorCall, "none";
    R_386_GOT32X Signed(4), Slot(Got, Address), "G + A - GOT";
}

kinds! { X86_64:
    R_X86_64_NONE Empty, Nowhere, "none";
    R_X86_64_64 Unsigned(8), Direct(Zero), "S + A";
    R_X86_64_PC32 Signed(4), Direct(Place), "S + A - P";
    R_X86_64_GOT32 Signed(4), Slot(Got, Address), "G + A - GOT";
    R_X86_64_PLT32 Signed(4), Call(Place), "S + A - P";
    R_X86_64_GOTPCREL Signed(4), Slot(Place, Address), "G + A - P";
    R_X86_64_32 Unsigned(4), Direct(Zero), "S + A";
    R_X86_64_32S Signed(4), Direct(Zero), "S + A";
    R_X86_64_16 Either(2), Direct(Zero), "S + A";
    R_X86_64_PC16 Either(2), Direct(Place), "S + A - P";
    R_X86_64_8 Either(1), Direct(Zero), "S + A";
    R_X86_64_PC8 Signed(1), Direct(Place), "S + A - P";
    R_X86_64_DTPMOD64 Unsigned(8), ModuleNumber, "module";
    R_X86_64_DTPOFF64 Signed(8), Direct(Module), "S + A - DTP";
    R_X86_64_TPOFF64 Signed(8), Direct(ThreadPointer), "S + A - TP";
    R_X86_64_TLSGD Signed(4), Slot(Place, ModuleAndOffset), "G + A - P";
    R_X86_64_TLSLD Signed(4), Slot(Place, OwnModule), "G + A - P";
    R_X86_64_DTPOFF32 Signed(4), Direct(Module), "S + A - DTP";
    R_X86_64_GOTTPOFF Signed(4), Slot(Place, ThreadOffset), "G + A - P";
    R_X86_64_TPOFF32 Signed(4), Direct(ThreadPointer), "S + A - TP";
    R_X86_64_PC64 Signed(8), Direct(Place), "S + A - P";
    R_X86_64_GOTOFF64 Signed(8), Direct(Got), "S + A - GOT";
    R_X86_64_GOTPC32 Signed(4), TheGot, "GOT + A - P";
    R_X86_64_GOT64 Signed(8), Slot(Got, Address), "G + A - GOT";
    R_X86_64_GOTPCREL64 Signed(8), Slot(Place, Address), "G + A - P";
    R_X86_64_GOTPC64 Signed(8), TheGot, "GOT + A - P";
    R_X86_64_GOTPLT64 Signed(8), Slot(Got, Callee), "G + A - GOT";
    R_X86_64_PLTOFF64 Signed(8), Call(Got), "S + A - GOT";
    R_X86_64_SIZE32 Unsigned(4), Size, "Z + A";
    R_X86_64_SIZE64 Unsigned(8), Size, "Z + A";
    R_X86_64_GOTPC32_TLSDESC Signed(4), Slot(Place, Descriptor), "G + A - P";
    R_X86_64_TLSDESC_CALL Empty, DescriptorCall, "none";
    R_X86_64_GOTPCRELX Signed(4), Slot(Place, Address), "G + A - P";
    R_X86_64_REX_GOTPCRELX Signed(4), Slot(Place, Address), "G + A - P";
}

impl Kind {
    pub fn of(target: Target, number: u32) -> Option<&'static Self> {
        let table = match target {
            Target::Mips | Target::Mipsel => &MIPS,
            Target::I386 | Target::I8086 => &I386,
            Target::X86_64 => &X86_64,
        };
        table.get(number as usize)?.as_ref()
    }

    /// How many bytes from its offset a relocation needs.
    pub fn size(&self) -> usize {
        match self.reach {
            JumpHint => 4,
            DescriptorCall => 2,
            _ => self.field.size(),
        }
    }

    /// The bytes that a relocation at `offset` may change, with any rewrite. They may overhang the section.
    pub fn window(&self, target: Target, offset: usize, in_code: bool) -> Range<usize> {
        let (before, after) = match (self.reach, self.field) {
            (Slot(_, ModuleAndOffset | OwnModule), Signed(4)) if in_code => (4, 19),
            (Slot(..), Signed(4) | Unsigned(4)) if in_code => (3, 4),
            (Direct(_), Immediate | High | Low) => return self.field.bytes(target.endian(), offset),
            _ => (0, self.size()),
        };
        offset.saturating_sub(before)..offset + after
    }
}

impl Field {
    /// The size of the word that holds the field.
    pub fn size(self) -> usize {
        match self {
            Empty => 0,
            Signed(size) | Unsigned(size) | Either(size) => size.into(),
            Immediate | High | Low | Branch | Jump => 4,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Immediate | High | Low | Branch => 16,
            Jump => 26,
            _ => 8 * self.size() as u32,
        }
    }

    /// The bytes that hold any of the field's bits.
    pub fn bytes(self, endian: Endian, offset: usize) -> Range<usize> {
        match (self, endian) {
            (Immediate | High | Low | Branch, Endian::Big) => offset + 2..offset + 4,
            (Immediate | High | Low | Branch, Endian::Little) => offset..offset + 2,
            _ => offset..offset + self.size(),
        }
    }

    /// The field's bits. `bytes` must reach to the end of its word.
    #[inline]
    pub fn raw(self, endian: Endian, bytes: &[u8], offset: usize) -> u64 {
        let value = endian.read(&bytes[self.bytes(endian, offset)]);
        if self == Jump { value & 0x03ff_ffff } else { value }
    }

    /// The number that the field's bits stand for.
    #[inline]
    pub fn number(self, raw: u64) -> i64 {
        match self {
            Empty | Unsigned(_) => raw as i64,
            Signed(_) | Either(_) | Immediate | Low => sign_extend(raw, self.bits()),
            High => sign_extend(raw, 16) << 16,
            Branch => sign_extend(raw, 16) << 2,
            Jump => (raw << 2) as i64,
        }
    }
}
