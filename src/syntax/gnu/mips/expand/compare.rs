//! Macros that compare: `seq`, `sge` and their kin set a register, and `bge` and its kin branch.
//!
//! The machine has only "less than". The other relations swap its operands, negate it, or both.

use super::{Comparison, Expansion, Relation, Sign, Source, ZERO};
use crate::asm::Result;
use crate::expr::Expr;
use crate::isa::mips::{Gpr, Instruction, Op};

/// What a comparison comes down to.
#[derive(Clone, Copy)]
enum Test {
    Always,
    Never,
    /// One branch, not yet aimed.
    Branch(Op, [Gpr; 2]),
}

impl Relation {
    fn swaps(self) -> bool {
        matches!(self, Self::Greater | Self::AtMost)
    }

    fn negates(self) -> bool {
        matches!(self, Self::AtLeast | Self::AtMost)
    }
}

impl Sign {
    fn less_than(self) -> Op {
        if self == Self::Signed { Op::slt } else { Op::sltu }
    }
}

impl Test {
    fn negated_if(self, negates: bool) -> Self {
        match self {
            _ if !negates => self,
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::Branch(Op::bne, registers) => Self::Branch(Op::beq, registers),
            Self::Branch(Op::beq, registers) => Self::Branch(Op::bne, registers),
            Self::Branch(Op::bltz, registers) => Self::Branch(Op::bgez, registers),
            Self::Branch(Op::bgtz, registers) => Self::Branch(Op::blez, registers),
            Self::Branch(_, registers) => Self::Branch(Op::bgtz, registers),
        }
    }
}

fn likely_twin(op: Op) -> Op {
    match op {
        Op::beq => Op::beql,
        Op::bne => Op::bnel,
        Op::bltz => Op::bltzl,
        Op::bgez => Op::bgezl,
        Op::bgtz => Op::bgtzl,
        _ => Op::blezl,
    }
}

impl Expansion<'_> {
    pub(super) fn set_on_equality(&mut self, if_equal: bool, to: Gpr, left: Gpr, right: Source) -> Result<()> {
        let difference = match (left, right) {
            (ZERO, Source::Register(other)) | (other, Source::Register(ZERO) | Source::Constant(0)) => other,
            (ZERO, Source::Constant(_)) => {
                self.warn(if if_equal { "this is always false" } else { "this is always true" });
                if if_equal {
                    self.copy(to, ZERO)
                } else {
                    self.load_constant(to, 1)
                }
                return Ok(());
            }
            (_, Source::Constant(number)) => self.difference(to, left, number).map(|()| to)?,
            (_, Source::Register(right)) => {
                self.emit(Op::xor.on([to, left, right]));
                to
            }
        };
        self.emit(if if_equal { Op::sltiu.on([to, difference]).half(1) } else { Op::sltu.on([to, ZERO, difference]) });
        Ok(())
    }

    pub(super) fn set(
        &mut self,
        Comparison { relation, sign }: Comparison,
        to: Gpr,
        left: Gpr,
        right: Source,
    ) -> Result<()> {
        match right {
            Source::Constant(number) if !relation.swaps() => self.with_constant(sign.less_than(), to, left, number)?,
            _ => {
                let right = self.in_register(right)?;
                self.emit(sign.less_than().on(if relation.swaps() { [to, right, left] } else { [to, left, right] }));
            }
        }
        if relation.negates() {
            self.emit(Op::xori.on([to, to]).half(1));
        }
        Ok(())
    }

    pub(super) fn branch(
        &mut self,
        comparison: Comparison,
        likely: bool,
        left: Gpr,
        right: Source,
        to: Expr,
    ) -> Result<()> {
        let test = match right {
            Source::Register(right) => self.test_registers(comparison, left, right)?,
            Source::Constant(number) => self.test_constant(comparison, left, number)?,
        };
        let branch: Instruction = match test {
            Test::Branch(op, registers) => if likely { likely_twin(op) } else { op }.on(registers),
            Test::Never if likely => Op::bnel.bare(),
            Test::Never => {
                self.nop();
                return Ok(());
            }
            Test::Always => {
                self.warn("this branch is always taken");
                Op::b.bare()
            }
        };
        self.branch_to(branch, to)
    }

    fn test_registers(&mut self, Comparison { relation, sign }: Comparison, left: Gpr, right: Gpr) -> Result<Test> {
        let less = match (sign, relation.swaps(), left, right) {
            (Sign::Signed, swaps, _, ZERO) => Test::Branch(if swaps { Op::bgtz } else { Op::bltz }, [left, ZERO]),
            (Sign::Signed, swaps, ZERO, _) => Test::Branch(if swaps { Op::bltz } else { Op::bgtz }, [right, ZERO]),
            (Sign::Unsigned, true, _, ZERO) => Test::Branch(Op::bne, [left, right]),
            (Sign::Unsigned, false, _, ZERO) | (Sign::Unsigned, true, ZERO, _) => Test::Never,
            (Sign::Unsigned, false, ZERO, _) => Test::Branch(Op::bne, [left, right]),
            (_, swaps, ..) => {
                let at = self.temporary()?;
                self.emit(sign.less_than().on(if swaps { [at, right, left] } else { [at, left, right] }));
                Test::Branch(Op::bne, [at, ZERO])
            }
        };
        Ok(less.negated_if(relation.negates()))
    }

    /// Every relation to a constant is "less than" that constant or the next, or its negation.
    fn test_constant(&mut self, Comparison { relation, sign }: Comparison, left: Gpr, number: i32) -> Result<Test> {
        let negates = matches!(relation, Relation::Greater | Relation::AtLeast);
        let is_at_most_anyway = if sign == Sign::Signed { number == i32::MAX } else { number == -1 || left == ZERO };
        let less = match (sign, number.wrapping_add(relation.swaps().into())) {
            _ if relation.swaps() && is_at_most_anyway => Test::Always,
            (Sign::Signed, 0) => Test::Branch(Op::bltz, [left, ZERO]),
            (Sign::Signed, 1) => Test::Branch(Op::blez, [left, ZERO]),
            (Sign::Signed, i32::MIN) if negates => Test::Never,
            (Sign::Unsigned, 0) => Test::Never,
            (Sign::Unsigned, 1) => Test::Branch(Op::beq, [left, ZERO]),
            (_, bound) => {
                let at = self.temporary()?;
                self.with_constant(sign.less_than(), at, left, bound)?;
                Test::Branch(Op::bne, [at, ZERO])
            }
        };
        Ok(less.negated_if(negates))
    }
}
