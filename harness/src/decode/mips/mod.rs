//! MIPS I, II, 32 and 32r2, with the FPU and coprocessor 0.
//!
//! Every instruction is one 32-bit word. The top six bits choose either the instruction or a
//! group, within which other fields choose. Whatever bits are no operand must match a row of the table.

mod operand;
mod table;

use std::fmt;

use backpatch_base::Endian;

use super::Flow;
use operand::{Operand, Role};
pub(crate) use table::spellings;
use table::{Effect, Form};

/// The o32 names of the general registers, without `$`.
pub const GENERAL_NAMES: [&str; 32] = [
    "zero", "at", "v0", "v1", "a0", "a1", "a2", "a3", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7", "s0", "s1", "s2",
    "s3", "s4", "s5", "s6", "s7", "t8", "t9", "k0", "k1", "gp", "sp", "fp", "ra",
];

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    /// `$0` to `$31`.
    General(u8),
    /// `$f0` to `$f31`. A double is named by its even register.
    Float(u8),
    /// `$fcc0` to `$fcc7`.
    Condition(u8),
    /// The high half of a product, or a remainder.
    Hi,
    /// The low half of a product, or a quotient.
    Lo,
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::General(number) => write!(formatter, "${}", GENERAL_NAMES[usize::from(number % 32)]),
            Self::Float(number) => write!(formatter, "$f{number}"),
            Self::Condition(number) => write!(formatter, "$fcc{number}"),
            Self::Hi => formatter.write_str("hi"),
            Self::Lo => formatter.write_str("lo"),
        }
    }
}

/// A named run of bits in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name in the textbooks: `opcode`, `rs`, `rt`, `rd`, `shamt`, `funct`, `immediate`, `target` and so on.
    pub name: &'static str,
    /// The position of its lowest bit.
    pub shift: u8,
    /// Its size in bits.
    pub width: u8,
    /// Its bits, moved down.
    pub value: u32,
}

/// What a load or store touches: `size` bytes at `base` + `index` + `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The number of the base register.
    pub base: u8,
    /// The number of the index register, which is 0 but for `lwxc1` and its kin.
    pub index: u8,
    /// The displacement.
    pub offset: i16,
    /// The size, and so the alignment needed. It is 1 for `lwl` and its kin.
    pub size: u8,
    /// Whether memory is written.
    pub is_store: bool,
}

/// An instruction word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub u32);

impl Word {
    /// The word at the start of `bytes`, if there are four.
    pub fn read(endian: Endian, bytes: &[u8]) -> Option<Self> {
        Some(Self(endian.read(bytes.get(..4)?) as u32))
    }

    /// The name of the instruction, never an alias; `None` if the word is reserved.
    pub fn mnemonic(self) -> Option<&'static str> {
        self.form().map(|form| form.mnemonic.as_str())
    }

    /// The assembly of the word when it lies at `address`.
    pub fn text(self, address: u64) -> String {
        let Some(form) = self.form() else { return format!(".word {:#010x}", self.0) };
        let operands: Vec<_> = form.operands.iter().filter_map(|operand| operand.text(self, address)).collect();
        match self.0 {
            0 => "nop".to_owned(),
            _ if operands.is_empty() => form.mnemonic.clone(),
            _ => format!("{} {}", form.mnemonic, operands.join(", ")),
        }
    }

    /// The fields of the word's format, from the top bit down. They cover all 32 bits.
    pub fn fields(self) -> Vec<Field> {
        let layout: &[(&str, u8)] = match (self.bits(26, 6), self.bits(21, 5)) {
            (0 | 0x1c | 0x1f, _) => &[("rs", 5), ("rt", 5), ("rd", 5), ("shamt", 5), ("funct", 6)],
            (2 | 3, _) => &[("target", 26)],
            (0x10, _) => &[("sub", 5), ("rt", 5), ("rd", 5), ("zero", 5), ("funct", 6)],
            (0x11, 0..=7) => &[("sub", 5), ("rt", 5), ("fs", 5), ("zero", 11)],
            (0x11, 8) => &[("sub", 5), ("cc", 3), ("nd", 1), ("tf", 1), ("immediate", 16)],
            (0x11, _) => &[("fmt", 5), ("ft", 5), ("fs", 5), ("fd", 5), ("funct", 6)],
            (0x13, _) => &[("fr", 5), ("ft", 5), ("fs", 5), ("fd", 5), ("funct", 6)],
            (0x31 | 0x35 | 0x39 | 0x3d, _) => &[("rs", 5), ("ft", 5), ("immediate", 16)],
            _ => &[("rs", 5), ("rt", 5), ("immediate", 16)],
        };
        let mut shift = 32;
        let field = |&(name, width)| {
            shift -= width;
            Field { name, shift, width, value: self.bits(shift, width) }
        };
        [("opcode", 6)].iter().chain(layout).map(field).collect()
    }

    /// The registers that the instruction reads, each once.
    pub fn reads(self) -> Vec<Register> {
        self.registers(Role::Read)
    }

    /// The registers that the instruction writes, each once.
    pub fn writes(self) -> Vec<Register> {
        self.registers(Role::Written)
    }

    /// Where control goes after the delay slot, when the word lies at `address`.
    pub fn flow(self, address: u64) -> Flow {
        let Some(form) = self.form() else { return Flow::Next };
        let target = form.operands.iter().find_map(|operand| operand.target(self, address));
        let always = self.0 >> 16 == 0x1000 || self.0 >> 16 == 0x0401;
        match (form.effect, target) {
            (Effect::Link | Effect::CallThroughRegister, _) => Flow::Call(target),
            (Effect::Jump, _) => Flow::Jump(target),
            (_, Some(_)) if always => Flow::Jump(target),
            (_, Some(target)) => Flow::Branch(target),
            (_, None) => Flow::Next,
        }
    }

    /// The memory that the instruction loads or stores.
    pub fn access(self) -> Option<Access> {
        let form = self.form()?;
        let (size, is_store) = match form.effect {
            Effect::Load(size) => (size, false),
            Effect::Store(size) => (size, true),
            _ => return None,
        };
        let indexed = form.operands.contains(&Operand::Indexed);
        let (index, offset) = if indexed { (self.bits(16, 5) as u8, 0) } else { (0, self.0 as i16) };
        Some(Access { base: self.bits(21, 5) as u8, index, offset, size, is_store })
    }

    fn bits(self, shift: u8, width: u8) -> u32 {
        self.0 >> shift & ((1 << width) - 1)
    }

    fn form(self) -> Option<&'static Form> {
        table::find(self)
    }

    fn registers(self, role: Role) -> Vec<Register> {
        let Some(form) = self.form() else { return Vec::new() };
        let implied: &[Register] = match (form.effect, role) {
            (Effect::Link, Role::Written) => &[Register::General(31)],
            (Effect::ReadsHi, Role::Read) | (Effect::WritesHi, Role::Written) => &[Register::Hi],
            (Effect::ReadsLo, Role::Read) | (Effect::WritesLo, Role::Written) => &[Register::Lo],
            (Effect::WritesHiLo, Role::Written) | (Effect::Accumulates, _) => &[Register::Hi, Register::Lo],
            _ => &[],
        };
        let named = form.operands.iter().flat_map(|operand| operand.registers(self, role));
        let mut registers = Vec::new();
        for register in named.chain(implied.iter().copied()) {
            if !registers.contains(&register) {
                registers.push(register);
            }
        }
        registers
    }
}

#[cfg(test)]
mod tests {
    use super::Register::{Float, General, Hi, Lo};
    use super::*;

    #[test]
    fn fields_split_the_whole_word() {
        let fields: Vec<_> = Word(0x012a_4020).fields().iter().map(|field| (field.name, field.value)).collect();
        assert_eq!(fields, [("opcode", 0), ("rs", 9), ("rt", 10), ("rd", 8), ("shamt", 0), ("funct", 0x20)]);
        for top in 0..1 << 11 {
            assert_eq!(Word(top << 21).fields().last().unwrap().shift, 0);
        }
    }

    #[test]
    fn registers_include_the_implied_ones() {
        let madd = Word(0x7085_0000);
        assert_eq!((madd.reads(), madd.writes()), (vec![General(4), General(5), Hi, Lo], vec![Hi, Lo]));
        assert_eq!(Word(0x0c00_0000).writes(), [General(31)]);
        let swc1 = Word(0xe7a2_fff8);
        assert_eq!((swc1.reads(), swc1.writes()), (vec![Float(2), General(29)], vec![]));
        assert_eq!(swc1.access(), Some(Access { base: 29, index: 0, offset: -8, size: 4, is_store: true }));
    }

    #[test]
    fn a_jump_keeps_the_region_of_its_delay_slot() {
        assert_eq!(Word(0x0800_0001).flow(0x0fff_fffc), Flow::Jump(Some(0x1000_0004)));
    }
}
