//! MIPS o32 relocations.
//!
//! An instruction has room for 16 bits, so an address takes two: a HI16 and a LO16. The processor
//! sign-extends the low half, so the high half must carry. Addends live in the fields, which means
//! that a HI16, or a GOT16 of a local symbol, learns its full addend only from the next LO16 of the
//! same symbol.

use super::Formula::{
    Absolute, GpRelative, Hint, Module, ModuleOffset, PageOffset, PcRelative, Region, SlotOffset, ThreadOffset,
};
use super::{Field, Formula, Kind, Range, Slot, kinds};

const WORD: Field = Field::bytes(4, Range::Either);
const SIGNED: Field = Field::in_word(0, 16, Range::Signed);
const LOW: Field = Field::in_word(0, 16, Range::Any);
const HIGH: Field = LOW.upper_half_with_carry();

/// One byte of data.
pub static BYTE: Kind = Kind::assembler_only("a byte", Absolute, Field::bytes(1, Range::Either));

/// Two bytes of data. `R_MIPS_16` will not do, because it names the low half of a whole word.
pub static HALFWORD: Kind = Kind::assembler_only("a halfword", Absolute, Field::bytes(2, Range::Either));

kinds! {
    R_MIPS_NONE = 0, Formula::None, Field::NONE;
    R_MIPS_16 = 1, Absolute, Field::in_word(0, 16, Range::Either);
    R_MIPS_32 = 2, Absolute, WORD;
    R_MIPS_26 = 4, Region, Field::in_word(0, 26, Range::Any).scaled(2);
    R_MIPS_HI16 = 5, Absolute, HIGH;
    R_MIPS_LO16 = 6, Absolute, LOW;
    R_MIPS_GPREL16 = 7, GpRelative, SIGNED;
    R_MIPS_LITERAL = 8, GpRelative, SIGNED;
    R_MIPS_GOT16 = 9, SlotOffset(Slot::PageIfLocal), SIGNED;
    R_MIPS_PC16 = 10, PcRelative, SIGNED.scaled(2);
    R_MIPS_CALL16 = 11, SlotOffset(Slot::Address), SIGNED;
    R_MIPS_GPREL32 = 12, GpRelative, WORD;
    R_MIPS_64 = 18, Absolute, Field::bytes(8, Range::Any);
    R_MIPS_GOT_DISP = 19, SlotOffset(Slot::Address), SIGNED;
    R_MIPS_GOT_PAGE = 20, SlotOffset(Slot::Page), SIGNED;
    R_MIPS_GOT_OFST = 21, PageOffset, SIGNED;
    R_MIPS_GOT_HI16 = 22, SlotOffset(Slot::Address), HIGH;
    R_MIPS_GOT_LO16 = 23, SlotOffset(Slot::Address), LOW;
    R_MIPS_CALL_HI16 = 30, SlotOffset(Slot::Address), HIGH;
    R_MIPS_CALL_LO16 = 31, SlotOffset(Slot::Address), LOW;
    R_MIPS_JALR = 37, Hint, Field::NONE;
    R_MIPS_TLS_DTPMOD32 = 38, Module, WORD;
    R_MIPS_TLS_DTPREL32 = 39, ModuleOffset, WORD;
    R_MIPS_TLS_GD = 42, SlotOffset(Slot::ModuleAndOffset), SIGNED;
    R_MIPS_TLS_LDM = 43, SlotOffset(Slot::Module), SIGNED;
    R_MIPS_TLS_DTPREL_HI16 = 44, ModuleOffset, HIGH;
    R_MIPS_TLS_DTPREL_LO16 = 45, ModuleOffset, LOW;
    R_MIPS_TLS_GOTTPREL = 46, SlotOffset(Slot::ThreadOffset), SIGNED;
    R_MIPS_TLS_TPREL32 = 47, ThreadOffset, WORD;
    R_MIPS_TLS_TPREL_HI16 = 49, ThreadOffset, HIGH;
    R_MIPS_TLS_TPREL_LO16 = 50, ThreadOffset, LOW;
    R_MIPS_PCHI16 = 64, PcRelative, HIGH;
    R_MIPS_PCLO16 = 65, PcRelative, LOW;
    R_MIPS_PC32 = 248, PcRelative, Field::bytes(4, Range::Any);
}
