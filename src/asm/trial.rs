//! Appending on trial, to learn what bytes a statement makes before deciding how often it is wanted.

use super::section::Block;
use super::{Assembly, BlockId};

/// The blocks that trials write to. They are in no section, and each is reused.
#[derive(Debug, Default)]
pub(super) struct Trials {
    blocks: Vec<BlockId>,
    depth: usize,
}

/// The block to return to.
#[must_use]
pub struct Trial(BlockId);

impl Assembly {
    pub fn is_on_trial(&self) -> bool {
        self.trials.depth > 0
    }

    pub fn begin_trial(&mut self) -> Trial {
        let section = self.current_section();
        if self.trials.depth == self.trials.blocks.len() {
            let block = self.add_block(section);
            self.trials.blocks.push(block);
        }
        let trial = Trial(std::mem::replace(&mut self.current, self.trials.blocks[self.trials.depth]));
        self.trials.depth += 1;
        self.block_mut().section = section;
        trial
    }

    /// Takes back all that was appended, and gives its bytes if the layout could not change them.
    pub fn end_trial(&mut self, trial: Trial) -> Option<Vec<u8>> {
        let Block { bytes, fragments, fixups, .. } = self.block_mut();
        let is_plain = fragments.drain(..).len() + fixups.drain(..).len() == 0;
        let bytes = std::mem::take(bytes);
        (self.current, self.trials.depth) = (trial.0, self.trials.depth - 1);
        is_plain.then_some(bytes)
    }
}
