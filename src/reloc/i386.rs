//! i386 relocations, which 16-bit code shares.
//!
//! Addends live in the fields. There is no PC-relative data access, so position-independent code
//! keeps the GOT's address in a register and counts from there. A 32-bit distance wraps round the
//! address space, so it always reaches.

use super::Formula::{
    Absolute, GotFromPc, GotRelative, Hint, ModuleOffset, NegatedThreadOffset, PcRelative, PltRelative, Size,
    SlotAddress, SlotOffset, ThreadOffset,
};
use super::{Field, Formula, Kind, Range, Slot, kinds};

const WORD: Field = Field::bytes(4, Range::Either);
const DISTANCE: Field = Field::bytes(4, Range::Any);

/// Eight bytes of data.
pub static QUAD: Kind = Kind::assembler_only("an 8-byte value", Absolute, Field::bytes(8, Range::Any));

kinds! {
    R_386_NONE = 0, Formula::None, Field::NONE;
    R_386_32 = 1, Absolute, WORD;
    R_386_PC32 = 2, PcRelative, DISTANCE;
    R_386_GOT32 = 3, SlotOffset(Slot::Address), WORD;
    R_386_PLT32 = 4, PltRelative, DISTANCE;
    R_386_GOTOFF = 9, GotRelative, DISTANCE;
    R_386_GOTPC = 10, GotFromPc, DISTANCE;
    R_386_TLS_IE = 15, SlotAddress(Slot::ThreadOffset), WORD;
    R_386_TLS_GOTIE = 16, SlotOffset(Slot::ThreadOffset), WORD;
    R_386_TLS_LE = 17, ThreadOffset, WORD;
    R_386_TLS_GD = 18, SlotOffset(Slot::ModuleAndOffset), WORD;
    R_386_TLS_LDM = 19, SlotOffset(Slot::Module), WORD;
    R_386_16 = 20, Absolute, Field::bytes(2, Range::Either);
    R_386_PC16 = 21, PcRelative, Field::bytes(2, Range::Either);
    R_386_8 = 22, Absolute, Field::bytes(1, Range::Either);
    R_386_PC8 = 23, PcRelative, Field::bytes(1, Range::Signed);
    R_386_TLS_LDO_32 = 32, ModuleOffset, WORD;
    R_386_TLS_IE_32 = 33, SlotOffset(Slot::NegatedThreadOffset), WORD;
    R_386_TLS_LE_32 = 34, NegatedThreadOffset, WORD;
    R_386_SIZE32 = 38, Size, WORD;
    R_386_TLS_GOTDESC = 39, SlotOffset(Slot::Descriptor), WORD;
    R_386_TLS_DESC_CALL = 40, Hint, Field::NONE;
    R_386_GOT32X = 43, SlotOffset(Slot::Address), WORD;
}
