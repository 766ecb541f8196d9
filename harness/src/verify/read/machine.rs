//! Runs the short x86 sequences that linkers write, on symbolic values.
//!
//! Each linker has its own PLT entries and its own replacements for TLS calls. Judging them by what
//! they compute, and not against a list, also covers those of a linker never seen before.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use smallvec::SmallVec;

/// `constant`, plus so many thread pointers, plus so many times the word in a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Term {
    pub constant: u64,
    pub thread_pointers: i64,
    pub slot: Option<(u64, i64)>,
}

impl Term {
    pub fn constant(constant: u64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn as_constant(self) -> Option<u64> {
        (self == Self::constant(self.constant)).then_some(self.constant)
    }

    /// The address of the slot, if the term is just what it holds.
    pub fn as_slot(self) -> Option<u64> {
        self.slot.filter(|slot| slot.1 == 1 && (self.constant, self.thread_pointers) == (0, 0)).map(|slot| slot.0)
    }

    fn plus(self, other: Self, sign: i64) -> Option<Self> {
        let slot = match (self.slot, other.slot) {
            (Some(_), Some(_)) => return None,
            (own, other) => own.or(other.map(|(address, times)| (address, times * sign))),
        };
        let constant = self.constant.wrapping_add(other.constant.wrapping_mul(sign as u64));
        Some(Self { constant, thread_pointers: self.thread_pointers.checked_add(other.thread_pointers * sign)?, slot })
    }
}

pub struct Machine {
    word_size: usize,
    registers: SmallVec<[(Register, Term); 4]>,
    pub written: SmallVec<[Register; 4]>,
    /// `None` for a register whose value is unknown.
    pub pushed: SmallVec<[Option<Term>; 4]>,
}

/// Whether the instruction has no effect at all.
pub fn is_no_op(instruction: &Instruction, word_size: usize) -> bool {
    let destination = instruction.op0_register();
    match instruction.mnemonic() {
        Mnemonic::Nop | Mnemonic::Endbr32 | Mnemonic::Endbr64 => true,
        Mnemonic::Lea => {
            let address = (instruction.memory_base(), instruction.memory_index(), instruction.memory_displacement64());
            destination.size() == word_size && address == (destination, Register::None, 0)
        }
        Mnemonic::Mov => destination.size() == word_size && instruction.op1_register() == destination,
        _ => false,
    }
}

impl Machine {
    pub fn new(word_size: usize) -> Self {
        Self { word_size, registers: SmallVec::new(), written: SmallVec::new(), pushed: SmallVec::new() }
    }

    pub fn assume(&mut self, register: Register, value: Term) {
        self.registers.retain(|known| known.0 != register.full_register());
        self.registers.push((register.full_register(), value));
    }

    pub fn register(&self, register: Register) -> Option<Term> {
        let value = self.registers.iter().find(|known| known.0 == register.full_register())?.1;
        (register.size() == self.word_size).then_some(value)
    }

    fn wrap(&self, number: u64) -> u64 {
        if self.word_size == 4 { number & 0xffff_ffff } else { number }
    }

    /// The address of the memory operand, without its segment.
    pub fn address(&self, instruction: &Instruction) -> Option<Term> {
        let mut address = Term::constant(instruction.memory_displacement64());
        for register in [instruction.memory_base(), instruction.memory_index()] {
            if !matches!(register, Register::None | Register::RIP) {
                address = address.plus(self.register(register)?, 1)?;
            }
        }
        let is_scaled = instruction.memory_index() != Register::None && instruction.memory_index_scale() != 1;
        (!is_scaled).then_some(Term { constant: self.wrap(address.constant), ..address })
    }

    pub fn operand(&self, instruction: &Instruction, index: u32) -> Option<Term> {
        let thread_segment = if self.word_size == 8 { Register::FS } else { Register::GS };
        match instruction.op_kind(index) {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::Memory if instruction.memory_size().size() == self.word_size => {
                let address = self.address(instruction)?.as_constant()?;
                match instruction.segment_prefix() {
                    // The first word of a thread's control block points to itself.
                    segment if segment == thread_segment => {
                        (address == 0).then(|| Term { thread_pointers: 1, ..Term::default() })
                    }
                    Register::FS | Register::GS => None,
                    _ => Some(Term { slot: Some((address, 1)), ..Term::default() }),
                }
            }
            _ => instruction.try_immediate(index).ok().map(Term::constant),
        }
    }

    /// Runs an instruction that does not jump, or returns `None` if it cannot be followed.
    pub fn step(&mut self, instruction: &Instruction) -> Option<()> {
        if is_no_op(instruction, self.word_size) {
            return Some(());
        }
        let destination = instruction.op0_register();
        let value = match instruction.mnemonic() {
            Mnemonic::Push if instruction.stack_pointer_increment() == -(self.word_size as i32) => {
                self.pushed.push(self.operand(instruction, 0));
                return Some(());
            }
            _ if instruction.op0_kind() != OpKind::Register => return None,
            Mnemonic::Mov => self.operand(instruction, 1)?,
            Mnemonic::Lea => self.address(instruction)?,
            Mnemonic::Add => self.operand(instruction, 0)?.plus(self.operand(instruction, 1)?, 1)?,
            Mnemonic::Sub => self.operand(instruction, 0)?.plus(self.operand(instruction, 1)?, -1)?,
            Mnemonic::Xor if instruction.op1_register() == destination => Term::default(),
            _ => return None,
        };
        let value = match destination.size() {
            size if size == self.word_size => Term { constant: self.wrap(value.constant), ..value },
            4 => Term::constant(value.as_constant()? & 0xffff_ffff),
            _ => return None,
        };
        self.assume(destination, value);
        self.written.push(destination.full_register());
        Some(())
    }
}
