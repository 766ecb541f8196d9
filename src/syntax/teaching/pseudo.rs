//! The pseudo-instructions on which MARS and SPIM agree, and the pieces that the others are made of.

use super::lexer::Token;
use super::operands::Operand::{self, Fpr, Gpr as Reg, Number};
use super::{Dialect, Parser};
use crate::asm::{Error, Result};
use crate::expr::Expr;
use crate::isa::mips::{self, Gpr, Instruction, Op};

pub const AT: Gpr = Gpr::AT;
pub const ZERO: Gpr = Gpr::ZERO;

/// The dialect that has them, if only one does; the names; and their operands, for messages.
pub const PSEUDO_INSTRUCTIONS: &[(Option<Dialect>, &str, &str)] = &[
    (None, "move not neg negu abs", "$reg, $reg"),
    (None, "li", "$reg, number"),
    (None, "add addu sub subu and or xor mul", "$reg, $reg, number"),
    (None, "div divu rem remu mulo mulou rol ror seq sne sge sgeu sgt sgtu sle sleu", "$reg, $reg, $reg or number"),
    (None, "b", "label"),
    (None, "beqz bnez", "$reg, label"),
    (None, "beq bne bge bgeu bgt bgtu ble bleu blt bltu", "$reg, $reg or number, label"),
    (None, "la lw lh lhu lb lbu lwl lwr ll ld ulw ulh ulhu sw sh sb swl swr sc sd usw ush", "$reg, address"),
    (None, "l.s l.d s.s s.d lwc1 ldc1 swc1 sdc1", "$freg, address"),
    (None, "mfc1.d mtc1.d", "$reg, $freg"),
    (Some(Dialect::Mars), "subi subiu", "$reg, $reg, number"),
    (Some(Dialect::Mars), "mulu", "$reg, $reg, $reg or number"),
    (Some(Dialect::Spim), "li.s li.d", "$freg, number"),
];

/// An ordering that a branch or a set instruction tests.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// Whether it is `>` or `<=`, so that `slt` takes the operands the other way round.
    pub is_swapped: bool,
    /// Whether it is `>=` or `<=`, so that it holds when `slt` gives 0.
    pub is_negated: bool,
    pub is_unsigned: bool,
}

impl Order {
    /// The order in a mnemonic such as `bgeu`, if that starts with `prefix`.
    pub fn of(mnemonic: &str, prefix: char) -> Option<Self> {
        let name = mnemonic.strip_prefix(prefix)?;
        let (is_swapped, is_negated) = match name.strip_suffix('u').unwrap_or(name) {
            "lt" => (false, false),
            "ge" => (false, true),
            "gt" => (true, false),
            "le" => (true, true),
            _ => return None,
        };
        Some(Self { is_swapped, is_negated, is_unsigned: name.ends_with('u') })
    }

    /// The `slt` that decides it.
    pub fn compare(self, result: Gpr, left: Gpr, right: Gpr) -> Instruction {
        let op = if self.is_unsigned { Op::sltu } else { Op::slt };
        op.on(if self.is_swapped { [result, right, left] } else { [result, left, right] })
    }

    pub fn compare_immediate(self, left: Gpr, right: i32) -> Instruction {
        if self.is_unsigned { Op::sltiu } else { Op::slti }.on([AT, left]).half(right)
    }

    /// The branch on what `slt` left in `$at`.
    pub fn branch(self, destination: Expr) -> Instruction {
        if self.is_negated { Op::beq } else { Op::bne }.on([AT, ZERO]).to(destination)
    }
}

pub fn is_signed_half(value: i32) -> bool {
    i16::try_from(value).is_ok()
}

pub fn is_unsigned_half(value: i32) -> bool {
    u16::try_from(value).is_ok()
}

/// The register form of an operation, and the immediate form if it has one.
pub fn operation(mnemonic: &str) -> Option<(Op, Option<Op>)> {
    Some(match mnemonic {
        "add" | "addi" => (Op::add, Some(Op::addi)),
        "addu" | "addiu" => (Op::addu, Some(Op::addiu)),
        "sub" | "subi" => (Op::sub, None),
        "subu" | "subiu" => (Op::subu, None),
        "and" | "andi" => (Op::and, Some(Op::andi)),
        "or" | "ori" => (Op::or, Some(Op::ori)),
        "xor" | "xori" => (Op::xor, Some(Op::xori)),
        "slt" | "slti" => (Op::slt, Some(Op::slti)),
        "sltu" | "sltiu" => (Op::sltu, Some(Op::sltiu)),
        "nor" => (Op::nor, None),
        "mul" => (Op::mul, None),
        _ => return None,
    })
}

/// Whether the immediate form `op` can hold `value`.
pub fn fits(op: Op, value: i32) -> bool {
    op.encode(&[0, 0, value.into()]).is_ok()
}

impl Parser {
    /// Expands the instruction if it is a pseudo-instruction, and returns whether it is.
    pub(super) fn pseudo_instruction(
        &mut self,
        mnemonic: &str,
        operands: &[Operand],
        tokens: &[Token],
    ) -> Result<bool> {
        let is_own = match self.dialect {
            Dialect::Mars => self.mars_instruction(mnemonic, operands)?,
            Dialect::Spim => self.spim_instruction(mnemonic, operands, tokens)?,
        };
        Ok(is_own || self.access(mnemonic, operands)? || self.common_instruction(mnemonic, operands)?)
    }

    fn common_instruction(&mut self, mnemonic: &str, operands: &[Operand]) -> Result<bool> {
        let destination = operands.last().and_then(|last| last.destination());
        match (mnemonic, operands) {
            ("move", &[Reg(to), Reg(from)]) => self.put(Op::addu.on([to, ZERO, from])),
            ("b", [_]) if let Some(to) = destination => self.put(Op::bgez.on([ZERO]).to(to)),
            ("sgt" | "sgtu", &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))])
                if let Some(order) = Order::of(mnemonic, 's') =>
            {
                let right = self.in_register(right);
                self.put(order.compare(to, left, right));
            }
            ("beq" | "bne", &[Reg(left), right @ Number(_), _]) if let Some(to) = destination => {
                let right = self.in_register(right);
                self.put(if mnemonic == "beq" { Op::beq } else { Op::bne }.on([right, left]).to(to));
            }
            (_, &[Reg(left), Reg(right), _]) if let Some((order, to)) = Order::of(mnemonic, 'b').zip(destination) => {
                self.put_all([order.compare(AT, left, right), order.branch(to)]);
            }
            ("rol" | "ror", &[Reg(to), Reg(from), amount @ (Reg(_) | Number(0..32))]) => {
                self.rotate(mnemonic == "rol", to, from, amount)
            }
            ("div" | "divu" | "rem" | "remu", &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))]) => {
                if let Reg(divisor) = right {
                    self.break_unless(Op::bne.on([divisor, ZERO]));
                }
                let right = self.in_register(right);
                self.put(if mnemonic.ends_with('u') { Op::divu } else { Op::div }.on([left, right]));
                self.put(if mnemonic.starts_with('d') { Op::mflo } else { Op::mfhi }.on([to]));
            }
            ("mulu" | "mulo" | "mulou", &[Reg(to), Reg(left), right @ (Reg(_) | Number(_))]) => {
                let right = self.in_register(right);
                self.multiply(mnemonic, to, left, right);
            }
            ("mfc1.d" | "mtc1.d", &[Reg(first), Fpr(float)]) => {
                let op = if mnemonic == "mfc1.d" { Op::mfc1 } else { Op::mtc1 };
                self.put_all([
                    op.on([first.number(), float]),
                    op.on([self.next_register(first.number())?, self.next_register(float)?]),
                ]);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn put_all<const N: usize>(&mut self, instructions: [Instruction; N]) {
        instructions.into_iter().for_each(|instruction| self.put(instruction));
    }

    /// The second of a pair.
    pub(super) fn next_register(&self, number: u8) -> Result<u8> {
        Some(number + 1)
            .filter(|&next| next < 32)
            .ok_or_else(|| Error::new(self.span, "this needs a pair of registers, but 31 is the last"))
    }

    /// A register as it is, or a number put into `$at` as the dialect does it.
    pub(super) fn in_register(&mut self, operand: Operand) -> Gpr {
        match (operand, self.dialect) {
            (Reg(register), _) => return register,
            (Number(0), Dialect::Spim) => return ZERO,
            (Number(value), Dialect::Spim) => self.spim_constant(AT, value),
            (Number(value), Dialect::Mars) if is_signed_half(value) => self.put(Op::addi.on([AT, ZERO]).half(value)),
            (Number(value), Dialect::Mars) => self.wide_constant(AT, value),
            _ => {}
        }
        AT
    }

    pub(super) fn wide_constant(&mut self, to: Gpr, value: i32) {
        self.put_all([Op::lui.on([AT]).half(value >> 16), Op::ori.on([to, AT]).half(value)]);
    }

    /// A branch that skips the next `count` instructions.
    pub(super) fn skip_if(&mut self, branch: Instruction, count: i32) {
        self.put(branch.half(count + i32::from(self.has_delay_slots)));
        if self.has_delay_slots {
            self.put(Op::nop.bare());
        }
    }

    fn break_unless(&mut self, branch: Instruction) {
        self.skip_if(branch, 1);
        self.put(Op::breakpoint.bare());
    }

    pub(super) fn rotate(&mut self, is_left: bool, to: Gpr, from: Gpr, amount: Operand) {
        let pick = |left: Op, right: Op| if is_left { [right, left] } else { [left, right] };
        match amount {
            Reg(amount) => {
                let [back, forth] = pick(Op::sllv, Op::srlv);
                self.put_all([Op::subu.on([AT, ZERO, amount]), back.on([AT, from, AT]), forth.on([to, from, amount])]);
            }
            Number(amount) => {
                let [back, forth] = pick(Op::sll, Op::srl);
                self.put_all([shift(back, AT, from, 32 - amount as u32), shift(forth, to, from, amount as u32)]);
            }
            _ => {}
        }
        self.put(Op::or.on([to, to, AT]));
    }

    fn multiply(&mut self, mnemonic: &str, to: Gpr, left: Gpr, right: Gpr) {
        self.put(if mnemonic == "mulo" { Op::mult } else { Op::multu }.on([left, right]));
        if mnemonic == "mulo" {
            self.put_all([Op::mfhi.on([AT]), Op::mflo.on([to]), shift(Op::sra, to, to, 31)]);
            self.break_unless(Op::beq.on([AT, to]));
        } else if mnemonic == "mulou" {
            self.put(Op::mfhi.on([AT]));
            self.break_unless(Op::beq.on([AT, ZERO]));
        }
        self.put(Op::mflo.on([to]));
    }
}

pub fn shift(op: Op, to: Gpr, from: Gpr, amount: u32) -> Instruction {
    op.on([to, from]).with(mips::Operand::shift, amount)
}
