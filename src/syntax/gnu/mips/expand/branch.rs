//! Jumps and calls, which position-independent code makes through the GOT, and the care of `$gp`.

use super::{Expansion, ZERO, fits_signed};
use crate::asm::{Error, Result};
use crate::expr::Expr;
use crate::isa::mips::{Gpr, Half, Instruction, Op, Operand};
use crate::reloc::mips::{R_MIPS_JALR, R_MIPS_PC16};

impl Expansion<'_> {
    /// In a macro, GNU as takes a plain number as the distance from the delay slot.
    pub(super) fn branch_to(&mut self, branch: Instruction, to: Expr) -> Result<()> {
        let Some(distance) = to.as_constant() else {
            self.emit(branch.to(to));
            return Ok(());
        };
        let checked = R_MIPS_PC16.field.check(distance);
        checked.map_err(|why| Error::new(self.span, format!("the branch distance does not fit: {why}")))?;
        self.emit(branch.with(Operand::label, (distance >> 2) as u32));
        Ok(())
    }

    pub(super) fn branch_on_constant(&mut self, op: Op, left: Gpr, number: i32, to: Expr) -> Result<()> {
        let right = if number == 0 { ZERO } else { self.in_temporary(number)? };
        self.branch_to(op.on([left, right]), to)
    }

    pub(super) fn jump(&mut self, to: Expr) -> Result<()> {
        if self.mips.options.is_pic {
            return self.branch_to(Op::b.bare(), to);
        }
        self.emit(Op::j.bare().to(to));
        Ok(())
    }

    pub(super) fn call(&mut self, to: Expr) -> Result<()> {
        if !self.mips.options.is_pic {
            self.emit(Op::jal.bare().to(to));
            return Ok(());
        }
        self.require_symbol(to)?;
        self.load_from_got(Gpr::T9, to, true, true);
        // The hint lets a linker make it a direct branch, and has no room for an addend.
        let hint = (to.addend == 0).then_some((&R_MIPS_JALR, to));
        self.emit(Instruction { open: hint, ..Op::jalr.on([Gpr::T9]) });
        self.restore_gp()
    }

    pub(super) fn call_through(&mut self, link: Gpr, register: Gpr) -> Result<()> {
        self.emit(Op::jalr_linking.on([link, register]));
        if !self.mips.options.is_pic {
            return Ok(());
        }
        if register != Gpr::T9 {
            self.warn("position-independent code must be called through `$t9`");
        }
        self.restore_gp()
    }

    fn restore_gp(&mut self) -> Result<()> {
        let frame = self.mips.frame;
        let Some(offset) = frame.gp_offset else {
            self.warn("there is no `.cprestore`, so `$gp` is not restored after this call");
            return Ok(());
        };
        if !frame.is_declared {
            self.warn("this function has no `.frame`, so `$gp` is restored through the last frame register");
        }
        if !frame.saves_gp {
            self.warn("this function has no `.cprestore`, so `$gp` is restored from an earlier one's offset");
        }
        (self.mips.frame.is_declared, self.mips.frame.saves_gp) = (true, true);
        if self.mips.pipeline.is_verbatim() {
            self.nop();
        }
        self.access_saved_gp(Op::lw, offset, frame.register)
    }

    pub(in super::super) fn access_saved_gp(&mut self, op: Op, offset: i32, mut base: Gpr) -> Result<()> {
        if !fits_signed(offset.into()) {
            let at = self.temporary()?;
            self.emit(Op::lui.on([at]).half(Half::high(Expr::constant(offset.into()))));
            self.emit(Op::addu.on([at, at, base]));
            base = at;
        }
        self.emit(op.on([Gpr::GP, base]).half(offset));
        Ok(())
    }
}
