//! x86-64 relocations.
//!
//! Addends live in the relocation, not in the field. Most fields have 32 bits and addresses have
//! 64, so nearly every kind can overflow, and `32` and `32S` differ only in which values do.

use super::Formula::{
    Absolute, GotFromPc, GotRelative, Hint, Module, ModuleOffset, PcRelative, PltGotRelative, PltRelative, Size,
    SlotFromPc, SlotOffset, ThreadOffset,
};
use super::{Field, Formula, Kind, Range, Slot, kinds};

const QUAD: Field = Field::bytes(8, Range::Any);
const SIGNED: Field = Field::bytes(4, Range::Signed);
const UNSIGNED: Field = Field::bytes(4, Range::Unsigned);

kinds! {
    R_X86_64_NONE = 0, Formula::None, Field::NONE;
    R_X86_64_64 = 1, Absolute, QUAD;
    R_X86_64_PC32 = 2, PcRelative, SIGNED;
    R_X86_64_GOT32 = 3, SlotOffset(Slot::Address), SIGNED;
    R_X86_64_PLT32 = 4, PltRelative, SIGNED;
    R_X86_64_GOTPCREL = 9, SlotFromPc(Slot::Address), SIGNED;
    R_X86_64_32 = 10, Absolute, UNSIGNED;
    R_X86_64_32S = 11, Absolute, SIGNED;
    R_X86_64_16 = 12, Absolute, Field::bytes(2, Range::Either);
    R_X86_64_PC16 = 13, PcRelative, Field::bytes(2, Range::Signed);
    R_X86_64_8 = 14, Absolute, Field::bytes(1, Range::Either);
    R_X86_64_PC8 = 15, PcRelative, Field::bytes(1, Range::Signed);
    R_X86_64_DTPMOD64 = 16, Module, QUAD;
    R_X86_64_DTPOFF64 = 17, ModuleOffset, QUAD;
    R_X86_64_TPOFF64 = 18, ThreadOffset, QUAD;
    R_X86_64_TLSGD = 19, SlotFromPc(Slot::ModuleAndOffset), SIGNED;
    R_X86_64_TLSLD = 20, SlotFromPc(Slot::Module), SIGNED;
    R_X86_64_DTPOFF32 = 21, ModuleOffset, SIGNED;
    R_X86_64_GOTTPOFF = 22, SlotFromPc(Slot::ThreadOffset), SIGNED;
    R_X86_64_TPOFF32 = 23, ThreadOffset, SIGNED;
    R_X86_64_PC64 = 24, PcRelative, QUAD;
    R_X86_64_GOTOFF64 = 25, GotRelative, QUAD;
    R_X86_64_GOTPC32 = 26, GotFromPc, SIGNED;
    R_X86_64_GOT64 = 27, SlotOffset(Slot::Address), QUAD;
    R_X86_64_GOTPCREL64 = 28, SlotFromPc(Slot::Address), QUAD;
    R_X86_64_GOTPC64 = 29, GotFromPc, QUAD;
    R_X86_64_GOTPLT64 = 30, SlotOffset(Slot::Address), QUAD;
    R_X86_64_PLTOFF64 = 31, PltGotRelative, QUAD;
    R_X86_64_SIZE32 = 32, Size, UNSIGNED;
    R_X86_64_SIZE64 = 33, Size, QUAD;
    R_X86_64_GOTPC32_TLSDESC = 34, SlotFromPc(Slot::Descriptor), SIGNED;
    R_X86_64_TLSDESC_CALL = 35, Hint, Field::NONE;
    R_X86_64_GOTPCRELX = 41, SlotFromPc(Slot::Address), SIGNED;
    R_X86_64_REX_GOTPCRELX = 42, SlotFromPc(Slot::Address), SIGNED;
}
