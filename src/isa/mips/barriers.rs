//! Loongson 3 loses the atomicity of `ll` and `sc` unless a `sync` comes before the `ll`, and
//! wherever a branch from between the two lands.

use std::collections::VecDeque;

use super::{Instruction, Op};
use crate::expr::SymbolId;

/// The latest instructions, the latest first.
#[derive(Debug, Default)]
pub struct Barriers(VecDeque<Step>);

#[derive(Clone, Copy, Debug)]
struct Step {
    op: Op,
    label: Option<SymbolId>,
    destination: Option<SymbolId>,
}

fn is_sync(op: Op) -> bool {
    matches!(op, Op::sync | Op::sync_with)
}

impl Barriers {
    /// As far back as GNU as looks.
    const REMEMBERED: usize = 25;
    pub(super) const LABELS_SEEN: usize = 10;

    #[inline]
    pub(super) fn note(&mut self, instruction: &Instruction, label: Option<SymbolId>) {
        if self.0.len() == Self::REMEMBERED {
            self.0.pop_back();
        }
        let destination = instruction.branch_destination().and_then(|it| it.base_symbol());
        self.0.push_front(Step { op: instruction.op, label, destination });
    }

    /// Notes that the two latest have changed places.
    pub(super) fn swap(&mut self) {
        if self.0.len() > 1 {
            self.0.swap(0, 1);
        }
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether `next` needs a `sync` before it. Only temporary `labels` count.
    #[inline]
    pub(super) fn is_needed(&self, next: Op, labels: &[SymbolId]) -> bool {
        match (next, labels) {
            (Op::ll, _) if !self.0.front().is_some_and(|last| is_sync(last.op)) => true,
            (_, [_, ..]) => !is_sync(next) && self.left_before_store(labels),
            (Op::sc, []) => self.loops_back_unguarded(),
            _ => false,
        }
    }

    fn since_load(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().take_while(|step| step.op != Op::ll)
    }

    fn left_before_store(&self, labels: &[SymbolId]) -> bool {
        let Some(store) = self.since_load().position(|step| step.op == Op::sc) else { return false };
        self.0.range(store..).any(|step| step.destination.is_some_and(|it| labels.contains(&it)))
    }

    /// Whether a branch since the `ll` goes back to before its `sync`.
    fn loops_back_unguarded(&self) -> bool {
        let load = self.since_load().count();
        let is_unguarded = |at: usize| !self.0.get(at + 1).is_some_and(|before| is_sync(before.op));
        let leads_back = |label| (load..self.0.len()).any(|at| self.0[at].label == Some(label) && is_unguarded(at));
        self.since_load().filter_map(|step| step.destination).any(leads_back)
    }
}
