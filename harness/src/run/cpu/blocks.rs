//! Each x86 block is decoded when it first runs, to count its instructions and to find those that
//! we must stand in for or check, which get a hook of their own.

use iced_x86::Instruction;

use super::alignment::{self, LowBits};
use super::history::Block;
use super::{Context, Core, Raised, Reason};
use crate::Target;
use crate::run::memory::{Code, Map, page_of};

/// What entering a block takes.
#[derive(Clone, Copy, Default)]
struct Known {
    address: u64,
    size: u32,
    steps: u32,
    /// Addresses that must be aligned. The default always is.
    aligned: [LowBits; 2],
}

/// A block, with its bytes if they may change.
type Learnt = (Known, Option<Vec<u8>>);

#[derive(Default)]
pub struct State {
    /// Some of `known`, by the low bits of the address.
    recent: Vec<Known>,
    known: Map<(u64, u32), Learnt>,
    marks: Map<u64, Instruction>,
    /// Hooks stay, even when their marks go.
    hooked: Map<u64, ()>,
    /// Hooks that compiled blocks do not have yet.
    pub newly_marked: Vec<u64>,
    pub at_reset: Option<Context>,
}

impl State {
    pub fn new(target: Target, is_small: bool) -> Self {
        let slots = match target {
            Target::Mips | Target::Mipsel => 0,
            _ if is_small => 1 << 8,
            _ => 1 << 12,
        };
        Self { recent: vec![Known::default(); slots], ..Self::default() }
    }

    pub fn forget_code(&mut self) {
        self.recent.fill(Known::default());
        self.known.clear();
    }

    pub fn unmark(&mut self, address: u64) {
        self.marks.remove(&address);
    }

    #[inline]
    fn slot(&self, address: u64) -> usize {
        (address ^ address >> 12) as usize & self.recent.len().wrapping_sub(1)
    }
}

impl Core<'_, '_> {
    #[inline]
    pub(super) fn enter_x86_block(&mut self, address: u64, size: u32) {
        match self.x86.recent.get(self.x86.slot(address)) {
            Some(known) if (known.address, known.size) == (address, size) && known.aligned[0].is_constant() => {
                self.charge(address, size, known.steps);
            }
            _ => self.enter_with_care(Block { address, size }),
        }
    }

    #[inline(never)]
    fn enter_with_care(&mut self, block: Block) {
        let Block { address, size } = block;
        if self.precise {
            return;
        }
        let recent = self.x86.recent[self.x86.slot(address)];
        let mut known = if (recent.address, recent.size) == (address, size) { recent } else { self.recall(block) };
        if !known.aligned.iter().all(|bits| bits.is_aligned(|number| self.general(number))) {
            known = self.learn(block, false);
        }
        if self.x86.newly_marked.is_empty() && !self.memory.stale_code {
            self.charge(address, size, known.steps);
        } else {
            self.raise(Raised::Before(address, Reason::Recompile));
        }
    }

    fn recall(&mut self, block: Block) -> Known {
        match self.x86.known.get(&(block.address, block.size)) {
            Some((known, Some(bytes))) if self.memory.view(block.address).starts_with(bytes) => *known,
            Some(&(known, None)) => {
                let slot = self.x86.slot(block.address);
                self.x86.recent[slot] = known;
                known
            }
            _ => self.learn(block, true),
        }
    }

    /// Once a test at the block's start has failed, each instruction makes its own.
    fn learn(&mut self, block: Block, may_test_at_start: bool) -> Known {
        let instructions = self.decode_x86(block);
        let mut known = Known {
            address: block.address,
            size: block.size,
            steps: (instructions.len() as u32).max(1),
            ..Known::default()
        };
        let mut requirements = alignment::requirements(&instructions).into_iter();
        for &(address, instruction) in &instructions {
            let is_covered = match requirements.next().flatten() {
                None => true,
                Some(Some(bits)) if bits.is_constant() => bits == LowBits::default(),
                Some(Some(bits)) if may_test_at_start => known
                    .aligned
                    .iter_mut()
                    .find(|slot| slot.is_constant() || **slot == bits)
                    .map(|slot| *slot = bits)
                    .is_some(),
                Some(_) => false,
            };
            let is_special = self.special(&instruction).is_some();
            if is_special {
                self.stop_within_blocks();
            }
            if !is_covered || is_special {
                self.x86.marks.insert(address, instruction);
                if self.x86.hooked.insert(address, ()).is_none() {
                    self.mark(Some(address..address + 1));
                    self.x86.newly_marked.push(address);
                }
            }
        }
        let may_change =
            self.memory.code.range(page_of(block.address)..block.end()).any(|page| *page.1 == Code::Rewritten);
        let bytes = may_change.then(|| self.memory.peek(block.address, block.size.into()));
        self.x86.known.insert((block.address, block.size), (known, bytes));
        let slot = self.x86.slot(block.address);
        self.x86.recent[slot] = if may_change { Known::default() } else { known };
        known
    }

    pub(super) fn reach_x86_mark(&mut self, address: u64) {
        let Some(instruction) = self.x86.marks.get(&address) else { return };
        if self.special(instruction).is_some() {
            self.raise(Raised::Before(address, Reason::Intercepted));
        } else if let Some(stop) = self.misaligned(instruction) {
            self.raise(Raised::Overrun(stop));
        }
    }
}
