//! Most SSE instructions fault on an operand that is not 16-byte aligned, but Unicorn lets them
//! pass, and would hide a linker's or a programmer's mistake.
//!
//! A hook on each would be slow. So the low four bits of each address are traced back to the
//! registers at the start of its block, where one test usually covers the whole block.

use iced_x86::{EncodingKind, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

/// The low four bits of a value: a constant, and multiples of two general registers as they were at the block's start.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LowBits {
    constant: u8,
    /// Register numbers and their factors. A factor of 0 is no term.
    terms: [(u8, u8); 2],
}

impl LowBits {
    fn constant(value: u64) -> Self {
        Self { constant: value as u8 & 15, ..Self::default() }
    }

    fn plus(mut self, other: Self, factor: u8) -> Option<Self> {
        self.constant = (self.constant + other.constant * factor) & 15;
        for (register, times) in other.terms.into_iter().filter(|term| !(term.1 * factor).is_multiple_of(16)) {
            *self.terms.iter_mut().find(|term| term.1 == 0)? = (register, (times * factor) & 15);
        }
        Some(self)
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.terms[0].1 == 0
    }

    /// Whether the bits are zero, given each register's value.
    #[inline]
    pub fn is_aligned(self, register: impl Fn(u32) -> u64) -> bool {
        let terms = self.terms.into_iter().filter(|term| term.1 != 0);
        let sum: u64 = terms.map(|(number, factor)| (register(number.into()) & 15) * u64::from(factor)).sum();
        (sum + u64::from(self.constant)).is_multiple_of(16)
    }
}

/// The operand that must be aligned.
pub fn aligned_operand(instruction: &Instruction) -> Option<u32> {
    use Mnemonic::{
        Lddqu, Movdqu, Movupd, Movups, Pcmpestri, Pcmpestri64, Pcmpestrm, Pcmpestrm64, Pcmpistri, Pcmpistrm,
    };
    let is_exempt = matches!(
        instruction.mnemonic(),
        Movups | Movupd | Movdqu | Lddqu | Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm
    );
    let is_sse = instruction.op0_register().is_xmm() || instruction.op1_register().is_xmm();
    if !is_sse || is_exempt || instruction.memory_size().size() != 16 || instruction.encoding() != EncodingKind::Legacy
    {
        return None;
    }
    (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory)
}

/// What is known of each general register.
struct Values([Option<LowBits>; 16]);

impl Values {
    fn of(&self, register: Register) -> Option<LowBits> {
        match register {
            Register::None | Register::RIP | Register::EIP => Some(LowBits::default()),
            _ if register.is_gpr() && register.size() > 1 => self.0[register.full_register().number()],
            _ => None,
        }
    }

    /// For an operand relative to the instruction, the decoder's displacement is the whole address.
    fn address(&self, instruction: &Instruction) -> Option<LowBits> {
        let base =
            LowBits::constant(instruction.memory_displacement64()).plus(self.of(instruction.memory_base())?, 1)?;
        base.plus(self.of(instruction.memory_index())?, instruction.memory_index_scale() as u8)
    }

    /// The new value of the first operand.
    fn result(&self, instruction: &Instruction) -> Option<LowBits> {
        let (first, immediate) = (self.of(instruction.op0_register()), instruction.try_immediate(1).ok());
        let second = match instruction.op1_kind() {
            OpKind::Register => self.of(instruction.op1_register()),
            _ => immediate.map(LowBits::constant),
        };
        match instruction.mnemonic() {
            Mnemonic::Mov if instruction.op1_kind() != OpKind::Memory => second,
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => first?.plus(second?, 1),
            Mnemonic::Sub => first?.plus(LowBits::constant(immediate?.wrapping_neg()), 1),
            Mnemonic::And if immediate? & 15 == 0 => Some(LowBits::default()),
            _ => None,
        }
    }

    fn apply(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        const STACK: usize = 4;
        let first = Some(instruction.op0_register()).filter(|first| first.is_gpr() && first.size() > 1);
        let result = first.and_then(|first| Some((first.full_register().number(), self.result(instruction)?)));
        let is_plain_push = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pop)
            && first.is_none_or(|first| first.number() != STACK);
        let moved = LowBits::constant(instruction.stack_pointer_increment() as u64);
        let stack = self.0[STACK].filter(|_| is_plain_push).and_then(|stack| Some((STACK, stack.plus(moved, 1)?)));
        for used in factory.info(instruction).used_registers() {
            if used.register().is_gpr() && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                self.0[used.register().full_register().number()] = None;
            }
        }
        for (number, value) in result.into_iter().chain(stack) {
            self.0[number] = Some(value);
        }
    }
}

/// For each instruction of a block, the low bits of the address that must be aligned: `None` if
/// there is none, and `Some(None)` if they depend on more than the block's start.
pub fn requirements(block: &[(u64, Instruction)]) -> Vec<Option<Option<LowBits>>> {
    let count =
        block.iter().rposition(|(_, instruction)| aligned_operand(instruction).is_some()).map_or(0, |last| last + 1);
    if count == 0 {
        return Vec::new();
    }
    let mut values =
        Values(std::array::from_fn(|number| Some(LowBits { constant: 0, terms: [(number as u8, 1), (0, 0)] })));
    let mut factory = InstructionInfoFactory::new();
    let require = |(_, instruction): &(u64, Instruction)| {
        let is_flat = !matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        let bits = aligned_operand(instruction).map(|_| values.address(instruction).filter(|_| is_flat));
        values.apply(instruction, &mut factory);
        bits
    };
    block[..count].iter().map(require).collect()
}
