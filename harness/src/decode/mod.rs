//! Reads machine code back: what an instruction is, how long it is and where it leads.
//!
//! ```
//! use backpatch_harness::Target;
//! use backpatch_harness::decode::{Flow, decode};
//!
//! let instruction = decode(Target::Mips, 0x40_0000, &[0x0c, 0x10, 0x00, 0x08]);
//! assert_eq!(instruction.text, "jal 0x400020");
//! assert_eq!(instruction.flow, Flow::Call(Some(0x40_0020)));
//! ```

pub mod mips;
pub(crate) mod x86;

use backpatch_base::{Arch, Target};

/// Where control goes after an instruction. A target is `None` if a register or memory holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To the target if a condition holds.
    Branch(u64),
    /// To the target, always. This includes returns.
    Jump(Option<u64>),
    /// To the target, leaving a return address.
    Call(Option<u64>),
}

impl Flow {
    /// Whether this is a branch, jump or call. On MIPS, such an instruction has a delay slot.
    pub fn is_branch(self) -> bool {
        self != Self::Next
    }

    /// The target, if the instruction itself holds it.
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Next => None,
            Self::Branch(target) => Some(target),
            Self::Jump(target) | Self::Call(target) => target,
        }
    }
}

/// One decoded instruction, or some bytes that are none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts.
    pub address: u64,
    /// Its size in bytes, which is 0 only if there were no bytes to decode.
    pub length: usize,
    /// Its assembly in GNU syntax, or a `.word` or `.byte` directive.
    pub text: String,
    /// Whether the bytes are an instruction.
    pub valid: bool,
    /// Where control goes next.
    pub flow: Flow,
}

impl Instruction {
    fn data(address: u64, bytes: &[u8]) -> Self {
        let values: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
        let text = format!(".byte {}", values.join(", "));
        Self { address, length: bytes.len(), text, valid: false, flow: Flow::Next }
    }
}

/// Decodes the instruction at the start of `bytes`, which lie at `address`.
pub fn decode(target: Target, address: u64, bytes: &[u8]) -> Instruction {
    match target.arch() {
        Arch::X86 => x86::decode(target, address, bytes),
        Arch::Mips => match mips::Word::read(target.endian(), bytes) {
            Some(word) => {
                let valid = word.mnemonic().is_some();
                Instruction { address, length: 4, text: word.text(address), valid, flow: word.flow(address) }
            }
            None => Instruction::data(address, bytes),
        },
    }
}

/// Decodes all of `bytes`, which lie at `address`, in order.
pub fn disassemble(target: Target, address: u64, bytes: &[u8]) -> impl Iterator<Item = Instruction> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(offset..).filter(|rest| !rest.is_empty())?;
        let instruction = decode(target, address.wrapping_add(offset as u64), rest);
        offset += instruction.length;
        Some(instruction)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Target::Mipsel, &[0xe0, 0xff, 0xbd, 0x27], "addiu $sp, $sp, -32", Flow::Next)]
    #[case(Target::Mips, &[0x14, 0x40, 0xff, 0xff], "bne $v0, $zero, 0x1000", Flow::Branch(0x1000))]
    #[case(Target::Mips, &[0x03, 0xe0, 0x00, 0x08], "jr $ra", Flow::Jump(None))]
    #[case(Target::Mips, &[0xfc, 0, 0, 0], ".word 0xfc000000", Flow::Next)]
    #[case(Target::Mips, &[1, 2], ".byte 0x01, 0x02", Flow::Next)]
    #[case(Target::X86_64, &[0xe8, 0x10, 0, 0, 0], "call 0x1015", Flow::Call(Some(0x1015)))]
    #[case(Target::I386, &[0x74, 0xfe], "je 0x1000", Flow::Branch(0x1000))]
    #[case(Target::I8086, &[0xb8, 0x34, 0x12], "mov $0x1234, %ax", Flow::Next)]
    fn decodes(#[case] target: Target, #[case] bytes: &[u8], #[case] text: &str, #[case] flow: Flow) {
        let instruction = decode(target, 0x1000, bytes);
        assert_eq!((instruction.text.as_str(), instruction.length, instruction.flow), (text, bytes.len(), flow));
    }

    proptest! {
        #[test]
        fn every_byte_is_covered_once(bytes: Vec<u8>, address: u64) {
            for target in Target::ALL {
                let covered: usize = disassemble(target, address, &bytes).map(|instruction| instruction.length).sum();
                prop_assert_eq!(covered, bytes.len());
            }
        }
    }
}
