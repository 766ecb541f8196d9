//! The expansions that are SPIM's own.

use super::Parser;
use super::directives::real;
use super::lexer::Token;
use super::operands::Operand::{self, Fpr, Gpr as Reg, Number, Real};
use super::pseudo::{AT, Order, ZERO, fits, is_signed_half, is_unsigned_half, operation, shift};
use crate::asm::{Error, Result};
use crate::expr::Expr;
use crate::isa::mips::{self, Gpr, Instruction, Op};
use crate::syntax::float::Precision;

/// A shift by a constant, and by a register.
fn shifts(mnemonic: &str) -> Option<[Op; 2]> {
    match mnemonic {
        "sll" | "sllv" => Some([Op::sll, Op::sllv]),
        "srl" | "srlv" => Some([Op::srl, Op::srlv]),
        "sra" | "srav" => Some([Op::sra, Op::srav]),
        _ => None,
    }
}

impl Parser {
    pub(super) fn spim_instruction(&mut self, mnemonic: &str, operands: &[Operand], tokens: &[Token]) -> Result<bool> {
        let destination = operands.last().and_then(|last| last.destination());
        let one = |to: Gpr, value: bool| Op::ori.on([to, ZERO]).half(i32::from(value));
        match (mnemonic, operands) {
            ("li" | "la", &[Reg(to), Number(value)]) => self.spim_constant(to, value),
            ("li.s" | "li.d", &[Fpr(to), Real | Number(_)]) if let [_, value] = tokens => {
                let precision = if mnemonic == "li.s" { Precision::Single } else { Precision::Double };
                let bits = real(&value.kind, precision, value.span)?;
                self.float_constant(to, bits as i32);
                if precision == Precision::Double {
                    self.float_constant(self.next_register(to)?, (bits >> 32) as i32);
                }
            }
            (_, &[Reg(to), Number(value)])
                if mnemonic != "mul" && (operation(mnemonic).is_some() || shifts(mnemonic).is_some()) =>
            {
                return self.spim_instruction(mnemonic, &[Reg(to), Reg(to), Number(value)], tokens);
            }
            (_, &[Reg(to), Reg(from), Number(value)]) if operation(mnemonic).is_some() => {
                self.spim_immediate(mnemonic, to, from, value)?
            }
            (_, &[Reg(to), Reg(from), Number(amount @ 0..32)]) if let Some([op, _]) = shifts(mnemonic) => {
                self.put(shift(op, to, from, amount as u32));
            }
            (_, &[Reg(to), Reg(from), Reg(amount)]) if let Some([_, op]) = shifts(mnemonic) => {
                self.put(op.on([to, from, amount]))
            }
            ("div" | "divu" | "rem" | "remu", [_, _, Number(0)]) => {
                return Err(Error::new(self.span, "this divides by zero"));
            }
            ("mulo" | "mulou", &[Reg(to), Reg(_), Number(0)]) => self.put(one(to, false)),
            ("abs", &[Reg(to), Reg(from)]) => {
                if to != from {
                    self.put(Op::addu.on([to, ZERO, from]));
                }
                self.skip_if(Op::bgez.on([from]), 1);
                self.put(Op::sub.on([to, ZERO, from]));
            }
            ("seq" | "sne", &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))]) => {
                let right = self.in_register(right);
                self.either(Op::beq.on([right, left]), one(to, mnemonic == "seq"), one(to, mnemonic == "sne"));
            }
            (_, &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))])
                if let Some(order) = Order::of(mnemonic, 's').filter(|it| it.is_negated) =>
            {
                let right = self.in_register(right);
                self.either(Op::bne.on([right, left]), order.compare(to, right, left), one(to, true));
            }
            (_, &[Reg(left), Number(right), _])
                if let Some((order, to)) = Order::of(mnemonic, 'b').zip(destination) =>
            {
                self.spim_branch(order, left, right, to);
            }
            ("j", &[Reg(to)]) => self.put(Op::jr.on([to])),
            ("jal", &[Reg(to)]) => self.put(Op::jalr.on([to])),
            ("jal", &[Reg(link), Reg(to)]) => self.put(Op::jalr_linking.on([link, to])),
            ("jr" | "jalr", [_]) if let Some(to) = destination => {
                self.put(if mnemonic == "jr" { Op::j } else { Op::jal }.bare().to(to))
            }
            ("break", &[Number(code @ 0..32)]) => self.put(Op::breakpoint.bare().with(mips::Operand::rd, code as u32)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn spim_constant(&mut self, to: Gpr, value: i32) {
        if is_unsigned_half(value) {
            self.put(Op::ori.on([to, ZERO]).half(value));
        } else if value as u16 == 0 {
            self.put(Op::lui.on([to]).half(value >> 16));
        } else {
            self.wide_constant(to, value);
        }
    }

    fn float_constant(&mut self, to: u8, bits: i32) {
        self.spim_constant(AT, bits);
        self.put(Op::mtc1.on([AT.number(), to]));
    }

    /// `taken` if the branch is, and otherwise `not_taken`.
    fn either(&mut self, branch: Instruction, taken: Instruction, not_taken: Instruction) {
        self.skip_if(branch, 2 + i32::from(self.has_delay_slots));
        self.put(not_taken);
        self.skip_if(Op::beq.on([ZERO, ZERO]), 1);
        self.put(taken);
    }

    fn spim_immediate(&mut self, mnemonic: &str, to: Gpr, from: Gpr, value: i32) -> Result<()> {
        let (mnemonic, value) = match mnemonic {
            "sub" => ("add", value.wrapping_neg()),
            "subu" => ("addu", value.wrapping_neg()),
            _ => (mnemonic, value),
        };
        let Some((on_registers, immediate)) = operation(mnemonic) else { return Ok(()) };
        match immediate {
            Some(op) if fits(op, value) || op.row().mnemonic == mnemonic => {
                let instruction = op.encode(&[to.number().into(), from.number().into(), value.into()]);
                let advice = format!("SPIM expands a larger number only for `{}`", on_registers.row().mnemonic);
                self.put(instruction.map_err(|error| Error::new(self.span, error.to_string()).help(advice))?);
            }
            None if (mnemonic, value) == ("nor", 0) => self.put(Op::nor.on([to, from, ZERO])),
            _ => {
                self.spim_constant(AT, value);
                self.put(on_registers.on([to, from, AT]));
            }
        }
        Ok(())
    }

    fn spim_branch(&mut self, order: Order, left: Gpr, right: i32, destination: Expr) {
        // `x > n` is `x >= n` and not equal, or `x >= n + 1`; and likewise for `x <= n`.
        let or_equal = Order { is_swapped: false, is_negated: !order.is_negated, ..order };
        if order.is_swapped && order.is_unsigned {
            self.spim_constant(AT, right);
            if order.is_negated {
                self.put(Op::beq.on([AT, left]).to(destination));
            } else {
                self.skip_if(Op::beq.on([AT, left]), 2);
            }
            return self.put_all([or_equal.compare(AT, left, AT), or_equal.branch(destination)]);
        }
        let (order, right) = if order.is_swapped { (or_equal, right.wrapping_add(1)) } else { (order, right) };
        if is_signed_half(right) {
            self.put(order.compare_immediate(left, right));
        } else {
            self.spim_constant(AT, right);
            self.put(order.compare(AT, left, AT));
        }
        self.put(order.branch(destination));
    }
}
