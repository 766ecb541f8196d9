//! Linking for MIPS.
//!
//! Code reaches the GOT and small data with a signed 16-bit offset from `$gp`, so `_gp` points 32 KiB
//! into them. A global symbol has a slot of its own. A local one shares a slot that holds the
//! nearest 64 KiB page, and a second instruction adds the rest.
//!
//! A position-independent function computes `$gp` from its own address, which it expects in `$25`.
//! A plain `jal` does not put it there, so such a call goes through a stub that does.

use backpatch_base::Endian;
use object::elf;

use super::mips_abi::PIC;
use crate::link::fixups::{Fixup, Fixups};
use crate::link::program::{Program, SymbolId};
use crate::reloc::mips::{R_MIPS_26, R_MIPS_PC16};

pub const GP_BIAS: u64 = 0x7ff0;
pub const THREAD_POINTER_BIAS: u64 = 0x7000;
pub const MODULE_POINTER_BIAS: u64 = 0x8000;
/// The first words of the GOT, which belong to a dynamic loader.
pub const GOT_HEADER: [u64; 2] = [0, 0x8000_0000];
pub const PIC_STUB_BYTES: u64 = 16;
/// In `st_other`: a position-independent function of an object that is not so as a whole.
pub const PIC_FUNCTION: u8 = 0x20;

/// The page from which a signed 16-bit offset reaches `address`.
#[inline]
pub fn page_of(address: u64) -> u32 {
    (address as u32).wrapping_add(0x8000) & !0xffff
}

#[inline]
pub fn is_same_region(target: u64, jump: u64) -> bool {
    (target ^ jump.wrapping_add(4)) & 0xf000_0000 == 0
}

#[inline]
pub fn needs_pic_stub(program: &Program<'_>, fixups: &Fixups<'_, '_>, fixup: &Fixup) -> bool {
    let plain_addend = match fixup {
        _ if fixup.is(&R_MIPS_26) => 0,
        _ if fixup.is(&R_MIPS_PC16) => -4,
        _ => return false,
    };
    let (SymbolId::Global(id), Some(section)) = (fixup.referent.id, fixup.referent.section()) else { return false };
    let global = &program.globals.table[id];
    program.objects[fixups.section.object].flags & PIC == 0
        && (program.object_of(section).flags & PIC != 0 || global.other.0 & 0xf0 == PIC_FUNCTION)
        && program.sections[section].has(elf::SHF_EXECINSTR)
        && fixups.addend(fixup) == Ok(plain_addend)
}

pub fn write_pic_stub(stub: &mut [u8], address: u64, function: u64, endian: Endian) {
    let load_high = 0x3c19_0000 | u64::from(page_of(function) >> 16);
    let add_low = 0x2739_0000 | function & 0xffff;
    let words = if is_same_region(function, address + 4) {
        [load_high, 0x0800_0000 | function >> 2 & 0x3ff_ffff, add_low, 0]
    } else {
        // `jalr $0, $25`, which unlike `jr` every release has.
        [load_high, add_low, 0x0320_0009, 0]
    };
    stub.chunks_exact_mut(4).zip(words).for_each(|(place, word)| endian.write(place, word));
}
