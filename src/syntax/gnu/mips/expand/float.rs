//! Floating-point constants, built in registers or loaded from a pool, and truncation on MIPS I.

use backpatch_base::Endian;

use super::access::transfer;
use super::{Address, Expansion, ZERO};
use crate::asm::{Error, Padding, Result};
use crate::expr::Expr;
use crate::isa::mips::{Gpr, Half, Instruction, Isa, Op};
use crate::reloc::mips::R_MIPS_LITERAL;
use crate::syntax::gnu::mips::mode::FloatWidth;
use crate::syntax::gnu::mips::sections::standard_section;

/// Whether one instruction can build `word`.
fn is_cheap(word: u32) -> bool {
    word >> 16 == 0 || word as u16 == 0
}

/// The upper and the lower word.
fn words(bits: u64) -> [u32; 2] {
    [(bits >> 32) as u32, bits as u32]
}

impl Expansion<'_> {
    pub(super) fn single_to_float(&mut self, to: u32, bits: u32) -> Result<()> {
        if self.mips.small_data_limit() < 4 || is_cheap(bits) {
            let at = self.in_temporary(bits as i32)?;
            self.emit(Op::mtc1_numbered.on([at.into(), to]));
        } else {
            let literal = self.literal(b".lit4", bits.into(), 2)?;
            self.emit(transfer(Op::lwc1, to, Half::Open(&R_MIPS_LITERAL, literal), Gpr::GP));
        }
        Ok(())
    }

    fn can_build(&self, bits: u64) -> bool {
        self.mips.options.builds_floats && words(bits).into_iter().all(is_cheap)
    }

    pub(super) fn double_to_general(&mut self, first: Gpr, bits: u64) -> Result<()> {
        let second = (first != Gpr::RA).then(|| Gpr::from_field(u32::from(first) + 1));
        if !self.can_build(bits) {
            let address = self.in_read_only_data(bits)?;
            for (register, extra) in [Some(first), second].into_iter().flatten().zip([0, 4]) {
                self.emit(transfer(Op::lw, register, address.half(extra), address.base));
            }
            return Ok(());
        }
        let [upper, lower] = words(bits);
        let is_big = self.reader.asm.target.endian() == Endian::Big;
        let (for_upper, for_lower) = if is_big { (Some(first), second) } else { (second, Some(first)) };
        if let Some(register) = for_upper {
            self.load_constant(register, upper as i32);
        }
        if let Some(register) = for_lower {
            if lower == 0 { self.copy(register, ZERO) } else { self.load_constant(register, lower as i32) }
        }
        Ok(())
    }

    pub(super) fn double_to_float(&mut self, to: u32, bits: u64) -> Result<()> {
        let has_mthc1 = self.mips.mode.isa >= Isa::Mips32r2;
        if self.can_build(bits) && (has_mthc1 || self.mips.mode.float_width == FloatWidth::Narrow) {
            let [upper, lower] = words(bits);
            let lower = (Op::mtc1_numbered, to, lower);
            let moves = if has_mthc1 {
                [lower, (Op::mthc1_numbered, to, upper)]
            } else {
                [(Op::mtc1_numbered, to + 1, upper), lower]
            };
            for (op, to, word) in moves {
                let from = if word == 0 { ZERO } else { self.in_temporary(word as i32)? };
                self.emit(op.on([from.into(), to]));
            }
            return Ok(());
        }
        let address = match self.mips.small_data_limit() {
            0..8 => self.in_read_only_data(bits)?,
            _ => Address { operator: Some(&R_MIPS_LITERAL), value: self.literal(b".lit8", bits, 3)?, base: Gpr::GP },
        };
        if self.mips.mode.isa == Isa::Mips1 {
            self.transfer_pair(Op::lwc1, to, address);
        } else {
            self.emit(transfer(Op::ldc1, to, address.half(0), address.base));
        }
        Ok(())
    }

    fn in_read_only_data(&mut self, bits: u64) -> Result<Address> {
        let (at, value) = (self.temporary()?, self.literal(b".rodata", bits, 3)?);
        if self.mips.options.is_pic {
            self.load_page(at, value)
        } else {
            self.emit(Op::lui.on([at]).half(Half::high(value)))
        }
        Ok(Address { value, ..Address::at(at) })
    }

    /// Adds `bits` to the section `pool`, as 2 to the power `log2` aligned bytes, and gives their address.
    fn literal(&mut self, pool: &[u8], bits: u64, log2: u8) -> Result<Expr> {
        let (section, span) = (standard_section(self.reader, pool), self.span);
        if section == self.reader.asm.current_section() {
            return Err(Error::new(span, "this constant would go into the very section that its load is in"));
        }
        Ok(self.reader.aside(section, 0, |assembly| {
            assembly.align(log2, Padding::ZERO, None, span);
            let address = assembly.label_at(assembly.here());
            assembly.number(bits, 1 << log2);
            address
        }))
    }

    /// Converts with the rounding mode set to "toward zero". `saved` keeps the control register.
    pub(super) fn truncate(&mut self, convert: Instruction, saved: Gpr) -> Result<()> {
        let (at, nop) = (self.temporary()?, Op::nop.bare());
        let control = |op: Op, register: Gpr| op.on([register.number(), 31]);
        let (read, restore) = (control(Op::cfc1, saved), control(Op::ctc1, saved));
        let set_mode = [Op::ori.on([at, saved]).half(3), Op::xori.on([at, at]).half(2), control(Op::ctc1, at)];
        let sequence = [&[read, read, nop][..], &set_mode, &[nop, convert, restore, nop]].concat();
        self.verbatim(|this| sequence.into_iter().for_each(|instruction| this.emit(instruction)));
        Ok(())
    }
}
