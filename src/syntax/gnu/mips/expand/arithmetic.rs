//! Macros that compute: constants of any size, rotation, and checked multiplication and division.

use super::{Direction, Expansion, Sign, Source, ZERO, fits_signed};
use crate::asm::Result;
use crate::isa::mips::{Gpr, Instruction, Isa, Op, Operand};

/// The codes that Linux turns into SIGFPE.
const OVERFLOW: u32 = 6;
const DIVISION_BY_ZERO: u32 = 7;

/// `branch`, aimed at the instruction `count` after its delay slot.
fn skipping(count: u32, branch: Instruction) -> Instruction {
    branch.with(Operand::label, count)
}

fn breakpoint(code: u32) -> Instruction {
    Op::breakpoint_with.bare().with(Operand::break_code, code)
}

fn trap(op: Op, registers: [Gpr; 2], code: u32) -> Instruction {
    op.on(registers).with(Operand::trap_code, code)
}

impl Expansion<'_> {
    pub(super) fn with_constant(&mut self, op: Op, to: Gpr, left: Gpr, number: i32) -> Result<()> {
        let (with_immediate, immediate) = match op {
            Op::add => (Op::addi, number.into()),
            Op::addu => (Op::addiu, number.into()),
            Op::sub => (Op::addi, -i64::from(number)),
            Op::subu => (Op::addiu, -i64::from(number)),
            Op::slt => (Op::slti, number.into()),
            Op::sltu => (Op::sltiu, number.into()),
            Op::and => (Op::andi, number.into()),
            Op::xor => (Op::xori, number.into()),
            _ => (Op::ori, number.into()),
        };
        let Ok(short) = with_immediate.encode(&[to.number().into(), left.number().into(), immediate]) else {
            return self.in_temporary(number).map(|at| self.emit(op.on([to, left, at])));
        };
        self.emit(short);
        if op == Op::nor {
            self.emit(Op::nor.on([to, to, ZERO]));
        }
        Ok(())
    }

    /// Leaves zero in `to` just if `left` equals `number`.
    pub(super) fn difference(&mut self, to: Gpr, left: Gpr, number: i32) -> Result<()> {
        if number < 0 && fits_signed(-i64::from(number)) {
            self.with_constant(Op::subu, to, left, number)
        } else {
            self.with_constant(Op::xor, to, left, number)
        }
    }

    pub(super) fn absolute(&mut self, to: Gpr, from: Gpr) {
        self.verbatim(|this| {
            this.emit(skipping(2, Op::bgez.on([from])));
            if to == from {
                this.nop()
            } else {
                this.copy(to, from)
            }
            this.emit(Op::sub.on([to, ZERO, from]));
        });
    }

    pub(super) fn rotate(&mut self, direction: Direction, to: Gpr, from: Gpr, by: Source) -> Result<()> {
        let shift = |op: Op, to, by: i32| op.on([to, from]).with(Operand::shift, by as u32);
        let (along, against) = match (direction, by) {
            (Direction::Left, Source::Register(_)) => (Op::sllv, Op::srlv),
            (Direction::Right, Source::Register(_)) => (Op::srlv, Op::sllv),
            (Direction::Left, Source::Constant(_)) => (Op::sll, Op::srl),
            (Direction::Right, Source::Constant(_)) => (Op::srl, Op::sll),
        };
        match (self.mips.mode.isa >= Isa::Mips32r2, direction, by) {
            (true, Direction::Right, Source::Constant(by)) => self.emit(shift(Op::rotr, to, by)),
            (true, Direction::Left, Source::Constant(by)) => self.emit(shift(Op::rotr, to, by.wrapping_neg())),
            (true, Direction::Right, Source::Register(by)) => self.emit(Op::rotrv.on([to, from, by])),
            (true, Direction::Left, Source::Register(by)) => {
                let negated = if to == from { self.temporary()? } else { to };
                self.emit(Op::negu.on([negated, by]));
                self.emit(Op::rotrv.on([to, from, negated]));
            }
            (false, _, Source::Constant(by)) if by % 32 == 0 => self.emit(shift(Op::srl, to, 0)),
            (false, _, Source::Constant(by)) => {
                let at = self.temporary()?;
                self.emit(shift(along, at, by));
                self.emit(shift(against, to, by.wrapping_neg()));
                self.emit(Op::or.on([to, to, at]));
            }
            (false, _, Source::Register(by)) => {
                let at = self.temporary()?;
                self.emit(Op::subu.on([at, ZERO, by]));
                self.emit(against.on([at, from, at]));
                self.emit(along.on([to, from, by]));
                self.emit(Op::or.on([to, to, at]));
            }
        }
        Ok(())
    }

    pub(super) fn multiply(&mut self, to: Gpr, left: Gpr, right: Source) -> Result<()> {
        let op = if matches!(right, Source::Register(_)) { Op::multu } else { Op::mult };
        let right = self.in_register(right)?;
        self.emit(op.on([left, right]));
        self.emit(Op::mflo.on([to]));
        Ok(())
    }

    pub(super) fn multiply_checked(&mut self, sign: Sign, to: Gpr, left: Gpr, right: Source) -> Result<()> {
        let at = self.temporary()?;
        self.verbatim(|this| {
            let right = this.in_register(right).unwrap_or(at);
            let must_be_equal = if sign == Sign::Signed {
                this.emit(Op::mult.on([left, right]));
                this.emit(Op::mflo.on([to]));
                this.emit(Op::sra.on([to, to]).with(Operand::shift, 31_u32));
                this.emit(Op::mfhi.on([at]));
                [to, at]
            } else {
                this.emit(Op::multu.on([left, right]));
                this.emit(Op::mfhi.on([at]));
                this.emit(Op::mflo.on([to]));
                [at, ZERO]
            };
            if this.mips.options.traps {
                this.emit(trap(Op::tne_with, must_be_equal, OVERFLOW));
            } else {
                this.emit(skipping(2, Op::beq.on(must_be_equal)));
                this.nop();
                this.emit(breakpoint(OVERFLOW));
            }
        });
        if sign == Sign::Signed {
            self.emit(Op::mflo.on([to]));
        }
        Ok(())
    }

    /// `fetch` is the `mflo` or `mfhi` that ends it.
    pub(super) fn divide(&mut self, sign: Sign, fetch: Instruction, left: Gpr, right: Source) -> Result<()> {
        let to = Gpr::from_field(Operand::rd.extract(fetch.word));
        let op = if sign == Sign::Signed { Op::div } else { Op::divu };
        match (sign, right, fetch.op) {
            (_, Source::Constant(0), _) | (Sign::Signed, Source::Register(ZERO), _) => {
                self.warn("this divides by zero");
                let traps = self.mips.options.traps;
                self.emit(if traps {
                    trap(Op::teq_with, [ZERO; 2], DIVISION_BY_ZERO)
                } else {
                    breakpoint(DIVISION_BY_ZERO)
                });
            }
            (_, Source::Constant(1), Op::mflo) => self.copy(to, left),
            (Sign::Signed, Source::Constant(-1), Op::mflo) => self.emit(Op::neg.on([to, left])),
            (_, Source::Constant(1), _) | (Sign::Signed, Source::Constant(-1), _) => self.copy(to, ZERO),
            (_, Source::Constant(number), _) => {
                let at = self.in_temporary(number)?;
                self.emit(op.on([left, at]));
                self.emit(fetch);
            }
            (_, Source::Register(right), _) => {
                self.divide_checked(op, left, right)?;
                self.emit(fetch);
            }
        }
        Ok(())
    }

    /// Divides, and stops on a zero divisor and on the one quotient that overflows.
    fn divide_checked(&mut self, op: Op, left: Gpr, right: Gpr) -> Result<()> {
        let traps = self.mips.options.traps;
        let at = (op == Op::div).then(|| self.temporary()).transpose()?;
        self.verbatim(|this| {
            let zero_test = [right, ZERO];
            this.emit(if traps {
                trap(Op::teq_with, zero_test, DIVISION_BY_ZERO)
            } else {
                skipping(2, Op::bne.on(zero_test))
            });
            this.emit(op.on([left, right]));
            let Some(at) = at else { return };
            if !traps {
                this.emit(breakpoint(DIVISION_BY_ZERO));
            }
            this.load_constant(at, -1);
            this.emit(skipping(if traps { 2 } else { 4 }, Op::bne.on([right, at])));
            this.load_constant(at, i32::MIN);
            if traps {
                this.emit(trap(Op::teq_with, [left, at], OVERFLOW));
            } else {
                this.emit(skipping(2, Op::bne.on([left, at])));
                this.nop();
            }
        });
        if !traps {
            self.emit(breakpoint(if at.is_some() { OVERFLOW } else { DIVISION_BY_ZERO }));
        }
        Ok(())
    }
}
