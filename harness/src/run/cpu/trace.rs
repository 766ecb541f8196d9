//! What each instruction changes.

use backpatch_base::Arch;

use super::Core;
use super::history::Block;
use crate::run::{Access, Executed, Registers, Step};

/// An instruction's use of memory.
#[derive(Clone, Copy)]
pub struct Operand {
    pub access: Access,
    pub address: u64,
    pub size: u64,
}

#[derive(Default)]
pub struct Tracer {
    /// The instruction under way, and the state before it.
    open: Option<(Executed, Registers, Vec<Operand>)>,
}

impl Core<'_, '_> {
    /// The memory that the instruction at `address` would use, given the registers as they are.
    pub(super) fn operands(&self, address: u64) -> Vec<Operand> {
        match self.target.arch() {
            Arch::Mips => self.mips_operand(address).into_iter().collect(),
            Arch::X86 => self.x86_operands(address),
        }
    }

    pub(super) fn trace(&mut self, instruction: Block) {
        if self.tracer.is_some() {
            self.finish_trace();
            let executed = self.executed(instruction);
            let operands = self.operands(executed.address);
            self.tracer = Some(Tracer { open: Some((executed, self.registers(), operands)) });
        }
    }

    /// Notes that the instruction under way faulted, and so stored nothing.
    pub fn trace_fault(&mut self) {
        self.tracer.iter_mut().flat_map(|tracer| &mut tracer.open).for_each(|open| open.2.clear());
    }

    /// Reports the instruction under way.
    pub fn finish_trace(&mut self) {
        let Some((instruction, before, operands)) = self.tracer.as_mut().and_then(|tracer| tracer.open.take()) else {
            return;
        };
        let registers =
            self.registers().iter().filter(|&(register, value)| before.get(register) != Some(value)).collect();
        let stores = operands.into_iter().filter(|operand| operand.access == Access::Write);
        let stores = stores.map(|operand| (operand.address, self.memory.peek(operand.address, operand.size)));
        let stores = stores.filter(|(_, bytes)| !bytes.is_empty()).collect();
        self.host.trace(Step { instruction, registers, stores });
    }
}
