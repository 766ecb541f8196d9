//! The last few blocks that ran, from which come the last few instructions.

use backpatch_base::Arch;

use super::Core;
use super::trace::Tracer;
use crate::run::Executed;

const KEPT: usize = 8;

/// A run of instructions, at the addresses that the engine sees.
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub address: u64,
    pub size: u32,
}

#[derive(Default)]
pub struct History {
    blocks: [Block; KEPT],
    pushed: usize,
}

impl Block {
    pub fn end(self) -> u64 {
        self.address + u64::from(self.size)
    }

    pub fn contains(self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }
}

impl History {
    #[inline]
    pub fn push(&mut self, address: u64, size: u32) {
        self.blocks[self.pushed % KEPT] = Block { address, size };
        self.pushed = self.pushed.wrapping_add(1);
    }

    /// The block that began `age` blocks before the last. One that never ran is empty.
    pub fn back(&self, age: usize) -> Block {
        self.blocks[self.pushed.wrapping_sub(age + 1) % KEPT]
    }

    fn cut_last(&mut self, size: u32) {
        self.blocks[self.pushed.wrapping_sub(1) % KEPT].size = size;
    }
}

impl Core<'_, '_> {
    /// The start and size of each instruction of `block`.
    pub(super) fn instructions(&self, block: Block) -> Vec<Block> {
        match self.target.arch() {
            Arch::X86 => self
                .decode_x86(block)
                .iter()
                .map(|&(address, found)| Block { address, size: found.len() as u32 })
                .collect(),
            Arch::Mips => {
                let size = self.mips.cell_bytes();
                (block.address..block.end()).step_by(size as usize).map(|address| Block { address, size }).collect()
            }
        }
    }

    /// The steps up to and with the instruction at `address`, which is in the last block.
    pub(super) fn steps_through(&self, address: u64) -> u64 {
        self.steps()
            - self.instructions(self.history.back(0)).iter().filter(|later| later.address > address).count() as u64
    }

    /// Notes that the last block got no further than the instruction at `address`.
    pub(super) fn settle_at(&mut self, address: u64) {
        self.pc = self.guest_address(address);
        let last = self.history.back(0);
        if self.target.arch() == Arch::Mips && !last.contains(address) {
            return;
        }
        let instructions = self.instructions(last);
        if let Some(index) = instructions.iter().position(|instruction| instruction.contains(address)) {
            self.pc = self.guest_address(instructions[index].address);
            self.fuel += (instructions.len() - index - 1) as u64;
            self.history.cut_last((instructions[index].end() - last.address) as u32);
        }
    }

    /// Notes that the last instruction that was counted is none.
    pub(super) fn take_back_last(&mut self) {
        self.fuel += 1;
        self.tracer.iter_mut().for_each(|tracer| *tracer = Tracer::default());
        self.history.cut_last(self.history.back(0).size.saturating_sub(self.mips.cell_bytes()));
    }

    pub(super) fn executed(&self, instruction: Block) -> Executed {
        let address = self.guest_address(instruction.address);
        let size = if self.target.arch() == Arch::Mips { 4 } else { instruction.size };
        Executed { address, bytes: self.memory.peek(address, size.into()) }
    }

    /// The last few instructions, oldest first.
    pub fn recent(&self) -> Vec<Executed> {
        let all: Vec<_> = (0..KEPT).rev().flat_map(|age| self.instructions(self.history.back(age))).collect();
        all[all.len().saturating_sub(KEPT)..].iter().map(|&instruction| self.executed(instruction)).collect()
    }
}
