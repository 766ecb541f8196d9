//! Getting an address into a register: from `$gp` for small data, in two halves, or from the GOT.
//!
//! A global symbol has its own slot in the GOT. A local one shares the slot of its 64 KiB page, and
//! its low half is added. Which of them a symbol is, and whether it is small data, may be declared
//! after its use, so both sequences are emitted as a choice.

use super::{Expansion, ZERO, fits_signed};
use crate::asm::{Error, Result};
use crate::expr::Expr;
use crate::isa::mips::{Gpr, Half, Op};
use crate::reloc::mips::{
    R_MIPS_CALL_HI16, R_MIPS_CALL_LO16, R_MIPS_CALL16, R_MIPS_GOT_HI16, R_MIPS_GOT_LO16, R_MIPS_GOT16, R_MIPS_GPREL16,
    R_MIPS_LO16,
};
use crate::reloc::{Formula, Kind};
use crate::syntax::gnu::mips::choices::Question;

/// `%operator(value)(base)`.
#[derive(Clone, Copy, Debug)]
pub(in super::super) struct Address {
    pub operator: Option<&'static Kind>,
    pub value: Expr,
    pub base: Gpr,
}

impl Address {
    /// Where `base` points.
    pub(super) fn at(base: Gpr) -> Self {
        Self { operator: None, value: Expr::ZERO, base }
    }

    /// Whether one instruction can take it as its offset, and another the byte `extra` further on.
    pub(super) fn reaches(&self, extra: i64) -> bool {
        self.operator.is_some_and(|kind| extra == 0 || kind.formula == Formula::GpRelative)
            || self.value.as_constant().is_some_and(|number| fits_signed(number) && fits_signed(number + extra))
    }

    /// The offset of the byte `extra` further on.
    pub(super) fn half(&self, extra: i64) -> Half {
        Half::of(self.operator.unwrap_or(&R_MIPS_LO16), self.value.plus(extra))
    }
}

/// `value` with another addend.
pub(super) fn with_addend(value: Expr, addend: i64) -> Expr {
    Expr { addend, ..value }
}

impl Expansion<'_> {
    /// `la`.
    pub(super) fn load_address(&mut self, to: Gpr, address: Address, for_call: bool) -> Result<()> {
        let Address { value, base, .. } = address;
        if address.reaches(0) {
            self.emit(Op::addiu.on([to, base]).half(address.half(0)));
            return Ok(());
        }
        let keeps_base = to == base && (base != ZERO || self.mips.mode.temporary.is_some());
        let sum = if keeps_base { self.temporary()? } else { to };
        if self.may_shorten(value) {
            return self.shorten_address(to, sum, address);
        } else if self.is_absolute(value) {
            self.load_absolute(sum, value);
        } else if fits_signed(value.addend) {
            self.require_symbol(value)?;
            self.load_near_from_got(sum, value, base != ZERO, for_call || sum == Gpr::T9);
        } else {
            return self.load_far_from_got(to, sum, address);
        }
        self.add_base(to, sum, base);
        Ok(())
    }

    pub(super) fn add_base(&mut self, to: Gpr, sum: Gpr, base: Gpr) {
        if base != ZERO {
            self.emit(Op::addu.on([to, sum, base]));
        }
    }

    /// Whether the code may hold `value` itself.
    pub(super) fn is_absolute(&self, value: Expr) -> bool {
        !self.mips.options.is_pic || value.as_constant().is_some()
    }

    pub(super) fn load_absolute(&mut self, to: Gpr, value: Expr) {
        match value.as_constant() {
            Some(number) => self.load_constant(to, number as i32),
            None => self.small_or(value, |this| this.load_small(to, value), |this| this.load_halves(to, value)),
        }
    }

    pub(super) fn load_small(&mut self, to: Gpr, value: Expr) {
        self.emit(Op::addiu.on([to, Gpr::GP]).half(Half::Open(&R_MIPS_GPREL16, value)));
    }

    pub(in super::super) fn load_halves(&mut self, to: Gpr, value: Expr) {
        self.emit(Op::lui.on([to]).half(Half::high(value)));
        self.add_low_half(to, value);
    }

    pub(super) fn add_low_half(&mut self, to: Gpr, value: Expr) {
        self.emit(Op::addiu.on([to, to]).half(Half::low(value)));
    }

    /// Emits `if_small` if `value` turns out to be in small data, and else `otherwise`.
    pub(super) fn small_or(
        &mut self,
        value: Expr,
        if_small: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        if self.mips.may_be_small(&self.reader.asm, value) {
            self.either(Question::IsSmall, value, if_small, otherwise);
        } else {
            otherwise(self);
        }
    }

    pub(super) fn require_symbol(&self, value: Expr) -> Result<()> {
        let error = || Error::new(self.span, "in position-independent code this must be a symbol plus a number");
        value.base_symbol().map(drop).ok_or_else(error)
    }

    /// Requires a symbol plus an offset that fits 16 bits, as does the one `extra` further on.
    pub(super) fn require_near_symbol(&self, value: Expr, extra: i64) -> Result<()> {
        if fits_signed(value.addend) && fits_signed(value.addend + extra) {
            return self.require_symbol(value);
        }
        let (offset, most) = (value.addend, i64::from(i16::MAX) - extra);
        Err(Error::new(
            self.span,
            format!("in position-independent code the offset {offset} is outside the range -32768 to {most}"),
        )
        .help("load the address with `la` first"))
    }

    /// Loads the slot of a global symbol.
    pub(super) fn load_slot(&mut self, to: Gpr, symbol: Expr, for_call: bool) {
        if self.mips.options.has_large_got {
            let (high, low) =
                if for_call { (&R_MIPS_CALL_HI16, &R_MIPS_CALL_LO16) } else { (&R_MIPS_GOT_HI16, &R_MIPS_GOT_LO16) };
            self.emit(Op::lui.on([to]).half(Half::Open(high, symbol)));
            self.emit(Op::addu.on([to, to, Gpr::GP]));
            self.emit(Op::lw.on([to, to]).half(Half::Open(low, symbol)));
        } else {
            self.emit(
                Op::lw
                    .on([to, Gpr::GP])
                    .half(Half::Open(if for_call { &R_MIPS_CALL16 } else { &R_MIPS_GOT16 }, symbol)),
            );
        }
    }

    pub(super) fn load_page(&mut self, to: Gpr, value: Expr) {
        self.emit(Op::lw.on([to, Gpr::GP]).half(Half::Open(&R_MIPS_GOT16, value)));
    }

    /// Emits `if_global` or `if_local`, which must begin by reading `$gp`.
    pub(super) fn global_or(
        &mut self,
        value: Expr,
        if_global: impl FnOnce(&mut Self),
        if_local: impl FnOnce(&mut Self),
    ) {
        // With a large GOT the first alternative reads `$gp` later, so the pipeline does not wait for it.
        let must_wait = self.mips.options.has_large_got && self.mips.pipeline.is_pending(Gpr::GP);
        self.either(Question::IsGlobal, value, if_global, |this| {
            if must_wait {
                this.nop();
            }
            if_local(this);
        });
    }

    fn load_local(&mut self, to: Gpr, value: Expr) {
        self.load_page(to, value);
        self.load_delay();
        self.add_low_half(to, value);
    }

    /// Loads `symbol` as one choice. If it `is_used_next`, this waits for the load.
    pub(super) fn load_from_got(&mut self, to: Gpr, symbol: Expr, for_call: bool, is_used_next: bool) {
        let if_global = |this: &mut Self| {
            this.load_slot(to, symbol, for_call);
            if is_used_next {
                this.load_delay();
            }
        };
        self.global_or(symbol, if_global, |this| this.load_local(to, symbol));
    }

    /// Loads `value` less its addend, which the caller adds.
    pub(super) fn load_symbol(&mut self, to: Gpr, value: Expr) {
        let symbol = with_addend(value, 0);
        if self.mips.options.has_large_got {
            return self.load_from_got(to, symbol, false, false);
        }
        self.load_page(to, symbol);
        self.load_delay();
        self.either(Question::IsGlobal, symbol, |_| {}, |this| this.add_low_half(to, symbol));
    }

    /// With a small GOT: loads a global symbol's slot, or the page of a local one plus `page_addend`.
    pub(super) fn load_slot_or_page(&mut self, to: Gpr, value: Expr, page_addend: i64) {
        let if_global = |this: &mut Self| this.load_slot(to, with_addend(value, 0), false);
        self.global_or(value, if_global, |this| this.load_page(to, with_addend(value, page_addend)));
    }

    fn load_near_from_got(&mut self, to: Gpr, value: Expr, has_base: bool, for_call: bool) {
        let add_offset = |this: &mut Self| this.add_low_half(to, Expr::constant(value.addend));
        if value.addend == 0 {
            self.load_from_got(to, value, for_call && !has_base, has_base);
        } else if self.mips.options.has_large_got {
            let if_global = |this: &mut Self| {
                this.load_slot(to, with_addend(value, 0), false);
                this.load_delay();
                add_offset(this);
            };
            self.global_or(value, if_global, |this| this.load_local(to, value));
        } else {
            self.load_slot_or_page(to, value, value.addend);
            self.load_delay();
            self.either(Question::IsGlobal, value, add_offset, |this| this.add_low_half(to, value));
        }
    }

    /// The offset takes the temporary register. If `sum` is that too, the base is added first.
    fn load_far_from_got(&mut self, to: Gpr, sum: Gpr, Address { value, base, .. }: Address) -> Result<()> {
        self.require_symbol(value)?;
        let at = self.temporary()?;
        let near = with_addend(value, (value.addend as i16).into());
        let total = if to == base { to } else { sum };
        let add_base_early = |this: &mut Self| {
            if to == base {
                this.load_delay();
                this.emit(Op::addu.on([to, at, base]));
            }
        };
        let global_offset = |this: &mut Self| this.load_constant(at, value.addend as i32);
        let local_offset = |this: &mut Self| {
            this.emit(Op::lui.on([at]).half(Half::high(Expr::constant(value.addend))));
            this.add_low_half(at, near);
        };
        let add_offset = Op::addu.on([total, total, at]);
        if self.mips.options.has_large_got {
            let if_global = |this: &mut Self| {
                this.load_slot(sum, with_addend(value, 0), false);
                add_base_early(this);
                global_offset(this);
                this.emit(add_offset);
            };
            self.global_or(value, if_global, |this| {
                this.load_page(sum, near);
                add_base_early(this);
                local_offset(this);
                this.emit(add_offset);
            });
        } else {
            self.load_slot_or_page(sum, value, near.addend);
            add_base_early(self);
            self.either(Question::IsGlobal, value, global_offset, local_offset);
            self.emit(add_offset);
        }
        if to != base {
            self.add_base(to, sum, base);
        }
        Ok(())
    }
}
