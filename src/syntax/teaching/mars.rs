//! The expansions that are MARS's own.

use super::Parser;
use super::operands::Operand::{self, Fpr, Gpr as Reg, Number};
use super::pseudo::{AT, Order, ZERO, fits, is_signed_half, is_unsigned_half, operation, shift};
use crate::asm::Result;
use crate::expr::Expr;
use crate::isa::mips::{self, Gpr, Op};

impl Parser {
    pub(super) fn mars_instruction(&mut self, mnemonic: &str, operands: &[Operand]) -> Result<bool> {
        let is_logic = matches!(mnemonic, "and" | "or" | "xor" | "andi" | "ori" | "xori");
        let destination = operands.last().and_then(|last| last.destination());
        match (mnemonic, operands) {
            ("li" | "la", &[Reg(to), Number(value)]) => self.mars_constant(to, value),
            (_, &[Reg(to), Number(value)]) if is_logic => return Ok(self.mars_immediate(mnemonic, to, to, value)),
            ("addi" | "addiu", &[Reg(_), Number(_)]) => {
                return Err(self.dialect.lacks(self.span, "`addi` with two operands"));
            }
            (_, &[Reg(to), Reg(from), Number(value)]) if operation(mnemonic).is_some() => {
                return Ok(self.mars_immediate(mnemonic, to, from, value));
            }
            ("abs", &[Reg(to), Reg(from)]) => {
                self.put_all([shift(Op::sra, AT, from, 31), Op::xor.on([to, AT, from]), Op::subu.on([to, to, AT])]);
            }
            ("seq" | "sne", &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))]) => {
                let right = self.in_register(right);
                self.put(Op::subu.on([to, left, right]));
                if mnemonic == "seq" {
                    self.put_all([Op::ori.on([AT, ZERO]).half(1), Op::sltu.on([to, to, AT])]);
                } else {
                    self.put(Op::sltu.on([to, ZERO, to]));
                }
            }
            (_, &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))])
                if let Some(order) = Order::of(mnemonic, 's').filter(|it| it.is_negated) =>
            {
                let right = self.in_register(right);
                self.put_all([
                    order.compare(to, left, right),
                    Op::ori.on([AT, ZERO]).half(1),
                    Op::subu.on([to, AT, to]),
                ]);
            }
            (_, &[Reg(left), Number(right), _])
                if let Some((order, to)) = Order::of(mnemonic, 'b').zip(destination) =>
            {
                self.mars_branch(order, left, right, to);
            }
            // MARS leaves `rt` at zero here, puts a `break`'s code lower, and lets a move's flag default to 0.
            ("clo" | "clz", &[Reg(to), Reg(from)]) => {
                let op = if mnemonic == "clo" { Op::clo } else { Op::clz };
                self.put(op.bare().with(mips::Operand::rd, to).with(mips::Operand::rs, from));
            }
            ("break", &[Number(code @ 0..=0xffff)]) => {
                self.put(Op::breakpoint.bare().with(mips::Operand::code, code as u32))
            }
            ("movf" | "movt", &[Reg(to), Reg(from)]) => {
                self.put(if mnemonic == "movf" { Op::movf } else { Op::movt }.on([to, from]))
            }
            ("movf.s", &[Fpr(to), Fpr(from)]) => self.put(Op::movf_s.on([to, from])),
            ("movt.s", &[Fpr(to), Fpr(from)]) => self.put(Op::movt_s.on([to, from])),
            ("movf.d", &[Fpr(to), Fpr(from)]) => self.put(Op::movf_d.on([to, from])),
            ("movt.d", &[Fpr(to), Fpr(from)]) => self.put(Op::movt_d.on([to, from])),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn mars_constant(&mut self, to: Gpr, value: i32) {
        if is_signed_half(value) {
            self.put(Op::addiu.on([to, ZERO]).half(value));
        } else if is_unsigned_half(value) {
            self.put(Op::ori.on([to, ZERO]).half(value));
        } else {
            self.wide_constant(to, value);
        }
    }

    /// Returns whether MARS has this operation with this number.
    fn mars_immediate(&mut self, mnemonic: &str, to: Gpr, from: Gpr, value: i32) -> bool {
        let Some((on_registers, immediate)) = operation(mnemonic) else { return false };
        match (mnemonic, immediate.filter(|&op| fits(op, value))) {
            ("slt" | "sltu" | "slti" | "sltiu" | "nor", _) | ("and" | "or" | "xor", None) => return false,
            ("addu" | "subu" | "subiu", _) | ("andi" | "ori" | "xori", None) => self.wide_constant(AT, value),
            (_, Some(op)) => {
                self.put(op.on([to, from]).half(value));
                return true;
            }
            (_, None) => drop(self.in_register(Number(value))),
        }
        self.put(on_registers.on([to, from, AT]));
        true
    }

    fn mars_branch(&mut self, order: Order, left: Gpr, right: i32, destination: Expr) {
        // With a signed number, `x > n` may become `x >= n + 1`, and `x <= n` become `x < n + 1`.
        let by_successor = Order { is_swapped: false, is_negated: !order.is_negated, ..order };
        match (order, is_signed_half(right)) {
            (Order { is_swapped: false, .. }, true) => {
                self.put_all([order.compare_immediate(left, right), order.branch(destination)])
            }
            (Order { is_swapped: true, is_negated: true, is_unsigned: false }, true) => {
                self.put_all([
                    Op::addi.on([AT, left]).half(-1),
                    order.compare_immediate(AT, right),
                    by_successor.branch(destination),
                ]);
            }
            (Order { is_swapped: true, is_unsigned: false, .. }, false) => {
                self.wide_constant(AT, right.wrapping_add(1));
                self.put_all([by_successor.compare(AT, left, AT), by_successor.branch(destination)]);
            }
            _ => {
                let right = self.in_register(Number(right));
                self.put_all([order.compare(AT, left, right), order.branch(destination)]);
            }
        }
    }
}
