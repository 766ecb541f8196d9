//! Branches that outgrow 16 bits: the opposite branch skips a jump.

use backpatch_base::source::Span;
use smallvec::smallvec;

use super::{Gpr, Half, Instruction, Op, Operand, Traits, Uses, form_of};
use crate::asm::{Assembly, Defer, Forms, Measure, Need, Shortening};
use crate::expr::Expr;
use crate::reloc::mips::{R_MIPS_GOT16, R_MIPS_PC16};

/// How a branch reaches further.
#[derive(Clone, Copy, Debug)]
pub struct FarBranches {
    /// In position-independent code: the register that takes the address from the GOT.
    pub through: Option<Gpr>,
    /// Whether that load needs a no-op after it.
    pub has_load_delay: bool,
    /// Whether to stay short when only the linker will know the distance.
    pub assume_near: bool,
}

impl FarBranches {
    /// Appends a choice between `branch` and its long form. Either way the delay slot follows.
    pub(super) fn append(self, assembly: &mut Assembly, branch: Instruction, destination: Expr, span: Span) {
        let mut short = form_of("a branch", &[branch], destination, assembly);
        let allowed = R_MIPS_PC16.field.allowed();
        short.needs.push(Need { operand: 0, from: 4, allowed, unit: 1, shortening: Shortening::Jumps });
        let long = form_of("a jump", &self.long_form(branch, destination), destination, assembly);
        // The GOT sequence is right only for a local symbol.
        let defer = if self.assume_near && self.through.is_some() { Defer::Global } else { Defer::Weak };
        let measures = smallvec![Measure::Distance { defer, assume_near: self.assume_near }];
        let forms = assembly.forms(Forms { measures, forms: vec![short, long] });
        assembly.choose(forms, &[destination], span);
    }

    fn long_form(self, branch: Instruction, destination: Expr) -> Vec<Instruction> {
        /// In `bltzal` and its kin.
        const LINK_BIT: u32 = 1 << 20;
        let links = branch.op.row().writes.has(Uses::ra);
        let jump = self.jump(links, destination);
        let (length, nop) = (jump.len() as u32, Op::nop.bare());
        let test =
            Instruction { word: if links { branch.word & !LINK_BIT } else { branch.word }, open: None, ..branch };
        let before = if branch.op.is(Traits::JUMP) {
            vec![]
        } else if branch.op.is(Traits::LIKELY) {
            // Not taken, it must skip the delay slot too.
            vec![test.with(Operand::label, 3_u32), nop, Op::beql.bare().with(Operand::label, length + 2), nop]
        } else {
            // `beq`, `bne`, `blez` and `bgtz` differ from their opposites in the opcode, the rest in `rt`.
            let sense = if test.word >> 28 == 1 { 1 << 26 } else { 1 << 16 };
            vec![Instruction { word: test.word ^ sense, ..test }.with(Operand::label, length + 1), nop]
        };
        [before, jump].concat()
    }

    fn jump(self, links: bool, destination: Expr) -> Vec<Instruction> {
        let Some(at) = self.through else { return vec![if links { Op::jal } else { Op::j }.bare().to(destination)] };
        let mut jump = vec![Op::lw.on([at, Gpr::GP]).half(Half::Open(&R_MIPS_GOT16, destination))];
        jump.extend(self.has_load_delay.then(|| Op::nop.bare()));
        jump.extend([
            Op::addiu.on([at, at]).half(Half::low(destination)),
            if links { Op::jalr } else { Op::jr }.on([at]),
        ]);
        jump
    }
}
