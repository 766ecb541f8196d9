//! Loads and stores at any address: of one register, of a pair, and unaligned.

use backpatch_base::Endian;

use super::address::with_addend;
use super::{Address, Expansion, ZERO};
use crate::asm::Result;
use crate::expr::Expr;
use crate::isa::mips::{Gpr, Half, Instruction, Op, Operand, Traits};
use crate::reloc::mips::R_MIPS_GPREL16;
use crate::syntax::gnu::mips::choices::Question;

/// `op` on `unit`: a register of whatever class it takes, or a cache's hint.
pub(super) fn transfer(op: Op, unit: impl Into<u32>, offset: Half, base: Gpr) -> Instruction {
    op.bare().with(Operand::rt, unit).with(Operand::base, base).half(offset)
}

/// What `%hi` stands for.
fn upper_part(number: i64) -> i64 {
    (number + 0x8000) & !0xffff
}

impl Expansion<'_> {
    fn is_big_endian(&self) -> bool {
        self.reader.asm.target.endian() == Endian::Big
    }

    pub(super) fn access(&mut self, op: Op, unit: u32, address: Address) -> Result<()> {
        let Address { value, base, .. } = address;
        if address.reaches(0) {
            self.emit(transfer(op, unit, address.half(0), base));
            return Ok(());
        }
        let register = Gpr::from_field(unit);
        let is_overwritten = matches!(op, Op::lb | Op::lbu | Op::lh | Op::lhu | Op::lw | Op::ll);
        let sum = if is_overwritten && register != base && register != ZERO { register } else { self.temporary()? };
        let if_small = |this: &mut Self| {
            this.add_gp(sum, base);
            this.emit(transfer(op, unit, Half::Open(&R_MIPS_GPREL16, value), if base == ZERO { Gpr::GP } else { sum }));
        };
        let in_halves = |this: &mut Self| {
            this.emit(Op::lui.on([sum]).half(Half::high(value)));
            this.add_base(sum, sum, base);
            this.emit(transfer(op, unit, Half::low(value), sum));
        };
        if self.may_shorten(value) {
            self.shorten_access(transfer(op, unit, Half::low(value), base), value, if_small, in_halves);
        } else if self.is_absolute(value) {
            self.small_or(value, if_small, in_halves);
        } else {
            self.require_near_symbol(value, 0)?;
            self.load_symbol(sum, value);
            self.add_base(sum, sum, base);
            self.emit(transfer(op, unit, (value.addend as i32).into(), sum));
        }
        Ok(())
    }

    fn add_gp(&mut self, sum: Gpr, base: Gpr) {
        if base != ZERO {
            self.emit(Op::addu.on([sum, base, Gpr::GP]));
        }
    }

    /// The two words of registers `unit` and `unit + 1`, at `address`, which must reach both.
    pub(super) fn transfer_pair(&mut self, op: Op, unit: u32, address: Address) {
        // The odd floating-point register holds the upper half of a double.
        let odd_first = u32::from(op.is(Traits::SINGLE) && self.is_big_endian());
        self.emit(transfer(op, unit + odd_first, address.half(0), address.base));
        self.emit(transfer(op, unit + 1 - odd_first, address.half(4), address.base));
    }

    pub(super) fn access_pair(&mut self, op: Op, unit: u32, mut address: Address) -> Result<()> {
        if address.reaches(0) {
            if !address.reaches(4) {
                address = self.in_base_register(address)?;
            }
            if op == Op::lw && unit == u32::from(address.base) {
                self.emit(transfer(op, unit + 1, address.half(4), address.base));
                self.emit(transfer(op, unit, address.half(0), address.base));
            } else {
                self.transfer_pair(op, unit, address);
            }
            return Ok(());
        }
        let (Address { value, base, .. }, at) = (address, self.temporary()?);
        let add_base = |this: &mut Self| {
            if base != ZERO {
                this.emit(Op::addu.on([at, base, at]));
            }
        };
        let transfer_at = |this: &mut Self, value| this.transfer_pair(op, unit, Address { value, ..Address::at(at) });
        if self.is_absolute(value) {
            let if_small = |this: &mut Self| {
                this.add_gp(at, base);
                let base = if base == ZERO { Gpr::GP } else { at };
                this.transfer_pair(op, unit, Address { operator: Some(&R_MIPS_GPREL16), value, base });
            };
            self.small_or(value, if_small, |this| {
                let shares_upper_half = upper_part(value.addend) == upper_part(value.addend + 4);
                if shares_upper_half {
                    this.emit(Op::lui.on([at]).half(Half::high(value)))
                } else {
                    this.load_absolute(at, value)
                }
                add_base(this);
                transfer_at(this, if shares_upper_half { value } else { Expr::ZERO });
            });
            return Ok(());
        }
        self.require_near_symbol(value, 4)?;
        let offset = Expr::constant(value.addend);
        let after_load = |this: &mut Self| {
            this.load_delay();
            add_base(this);
        };
        if self.mips.options.has_large_got {
            let if_global = |this: &mut Self| {
                this.load_slot(at, with_addend(value, 0), false);
                after_load(this);
                transfer_at(this, offset);
            };
            self.global_or(value, if_global, |this| {
                this.load_page(at, value);
                after_load(this);
                transfer_at(this, value);
            });
        } else {
            self.load_slot_or_page(at, value, value.addend);
            after_load(self);
            self.either(Question::IsGlobal, value, |this| transfer_at(this, offset), |this| transfer_at(this, value));
        }
        Ok(())
    }

    /// The same address, with all of it in the temporary register.
    fn in_base_register(&mut self, address: Address) -> Result<Address> {
        let (Address { value, base, .. }, at) = (address, self.temporary()?);
        if address.reaches(0) {
            self.emit(Op::addiu.on([at, base]).half(address.half(0)));
            return Ok(Address::at(at));
        }
        if self.is_absolute(value) {
            self.load_absolute(at, value);
        } else {
            self.require_near_symbol(value, 0)?;
            self.load_symbol(at, value);
            if value.addend != 0 {
                self.add_low_half(at, Expr::constant(value.addend));
            }
        }
        self.add_base(at, at, base);
        Ok(Address::at(at))
    }

    /// The bytes of an unaligned value `last + 1` long: whether they were in reach, their base, and
    /// the offsets of the most and the least significant.
    fn unaligned(&mut self, mut address: Address, last: i64) -> Result<(bool, Gpr, [Half; 2])> {
        let is_near = address.reaches(last);
        if !is_near {
            address = self.in_base_register(address)?;
        }
        let ends = if self.is_big_endian() { [0, last] } else { [last, 0] };
        Ok((is_near, address.base, ends.map(|extra| address.half(extra))))
    }

    pub(super) fn unaligned_word(&mut self, left: Op, right: Op, register: Gpr, address: Address) -> Result<()> {
        let (is_near, base, [most, least]) = self.unaligned(address, 3)?;
        let would_lose_base = left == Op::lwl && is_near && register == base;
        let unit = if would_lose_base { self.temporary()? } else { register };
        self.emit(transfer(left, unit, most, base));
        self.emit(transfer(right, unit, least, base));
        if unit != register {
            self.load_delay();
            self.copy(register, unit);
        }
        Ok(())
    }

    pub(super) fn load_unaligned_half(&mut self, op: Op, to: Gpr, address: Address) -> Result<()> {
        let at = self.temporary()?;
        let (is_near, base, [most, least]) = self.unaligned(address, 1)?;
        // The base must last until the second load.
        let (upper, lower) = if is_near { (at, to) } else { (to, at) };
        self.emit(transfer(op, upper, most, base));
        self.emit(transfer(Op::lbu, lower, least, base));
        self.join_bytes(to, upper, at);
        Ok(())
    }

    pub(super) fn store_unaligned_half(&mut self, from: Gpr, address: Address) -> Result<()> {
        let at = self.temporary()?;
        let (is_near, base, [most, least]) = self.unaligned(address, 1)?;
        // With the temporary register taken by the address, the value is shifted in place and put together again.
        let shifted = if is_near { at } else { from };
        self.emit(transfer(Op::sb, from, least, base));
        self.emit(Op::srl.on([shifted, from]).with(Operand::shift, 8_u32));
        self.emit(transfer(Op::sb, shifted, most, base));
        if !is_near {
            self.emit(transfer(Op::lbu, at, least, base));
            self.join_bytes(from, from, at);
        }
        Ok(())
    }

    fn join_bytes(&mut self, to: Gpr, upper: Gpr, at: Gpr) {
        self.emit(Op::sll.on([upper, upper]).with(Operand::shift, 8_u32));
        self.emit(Op::or.on([to, to, at]));
    }
}
