//! Which instructions must keep their distance, and which may trade places.

use super::{Instruction, Isa, Op, Row, Traits, Uses};

/// An instruction, as far as its neighbours care.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effects {
    pub row: &'static Row,
    word: u32,
    /// Whether a double takes two floating-point registers.
    pairs: bool,
}

impl Effects {
    #[inline]
    pub fn of(instruction: &Instruction, pairs: bool) -> Self {
        Self { row: instruction.op.row(), word: instruction.word, pairs }
    }

    pub fn nop() -> Self {
        Self::of(&Op::nop.bare(), false)
    }

    #[inline]
    pub fn is(&self, traits: Traits) -> bool {
        self.row.traits.has(traits)
    }

    #[inline]
    pub fn general(&self, uses: Uses) -> u32 {
        uses.general(self.word)
    }

    #[inline]
    pub fn float(&self, uses: Uses) -> u32 {
        let named = uses.float(self.word);
        if self.pairs && self.is(Traits::DOUBLE) { named | named << 1 } else { named }
    }

    /// Whether the next instruction is too early to see the general register that this writes.
    pub fn delivers_late(&self, isa: Isa) -> bool {
        self.is(Traits::LOAD) && !isa.waits_for_loads() || self.is(Traits::FROM_COP) && !isa.waits_for_everything()
    }

    /// How many instructions must come between this and `later`, which if unknown may be anything.
    pub fn distance_before(&self, later: Option<&Self>, isa: Isa) -> usize {
        if isa.waits_for_everything() {
            return 0;
        }
        let Row { reads, writes, .. } = *self.row;
        let may = |test: &dyn Fn(&Self) -> bool| later.is_none_or(test);
        let overwrites = |half| reads.has(half) && may(&|later| later.row.writes.has(half));
        let tests_condition = writes.has(Uses::cc) && may(&|later| later.row.reads.has(Uses::cc));
        if overwrites(Uses::hi) || overwrites(Uses::lo) {
            2
        } else if self.delivers_late(isa) {
            may(&|later| later.general(later.row.reads) & self.general(writes) != 0).into()
        } else if !self.is(Traits::TO_COP) {
            tests_condition.into()
        } else if self.float(writes) != 0 {
            may(&|later| later.float(later.row.reads) & self.float(writes) != 0).into()
        } else if tests_condition {
            2
        } else {
            may(&|later| later.is(Traits::COP)).into()
        }
    }

    /// Whether `branch`, which follows this, could as well come first.
    pub fn commutes_with(&self, branch: &Self) -> bool {
        let (ours, theirs) = (self.row, branch.row);
        self.general(ours.writes) & branch.general(theirs.reads.and(theirs.writes)) == 0
            && self.general(ours.reads) & branch.general(theirs.writes) == 0
            && !(ours.writes.has(Uses::cc) && theirs.reads.has(Uses::cc))
    }
}
