//! Unicorn does x87's logarithms, powers, arctangents and remainders in double precision, which
//! changes what i386's `exp`, `pow` and `fmod` give. An x86-64 host does them on its own x87 instead.

use iced_x86::Mnemonic;
use unicorn_engine::RegisterX86;

use super::Core;

/// Changes the top two registers, and gives the status word.
type Operation = fn(&mut [u128; 2]) -> u16;

/// The host's instruction, and whether it pops the stack.
#[cfg(target_arch = "x86_64")]
pub fn on_host(mnemonic: Mnemonic) -> Option<(Operation, bool)> {
    /// `$push` makes up for a pop, so that two values always come off.
    macro_rules! operation {
        ($instruction:literal $(, $push:literal)?) => {
            |values| {
                let status: u16;
                // SAFETY: it uses 26 of the 32 bytes at the pointer, and leaves the x87 stack as empty as it found it.
                unsafe {
                    std::arch::asm!(
                        "fld tbyte ptr [{0} + 16]", "fld tbyte ptr [{0}]", $instruction, "fnstsw ax", $($push,)?
                        "fstp tbyte ptr [{0}]", "fstp tbyte ptr [{0} + 16]",
                        in(reg) values.as_mut_ptr(), out("ax") status,
                        out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                        out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                    );
                }
                status
            }
        };
    }
    Some(match mnemonic {
        Mnemonic::F2xm1 => (operation!("f2xm1"), false),
        Mnemonic::Fprem => (operation!("fprem"), false),
        Mnemonic::Fprem1 => (operation!("fprem1"), false),
        Mnemonic::Fyl2x => (operation!("fyl2x", "fldz"), true),
        Mnemonic::Fyl2xp1 => (operation!("fyl2xp1", "fldz"), true),
        Mnemonic::Fpatan => (operation!("fpatan", "fldz"), true),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn on_host(_: Mnemonic) -> Option<(Operation, bool)> {
    None
}

impl Core<'_, '_> {
    pub(super) fn stand_in_x87(&mut self, (operation, pops): (Operation, bool)) {
        const CONDITIONS: u64 = 0x4700;
        const TOP: u64 = 0x3800;
        const EMPTY: u64 = 3;
        let registers = [RegisterX86::ST0, RegisterX86::ST1];
        let mut values = registers.map(|register| self.engine.read(register));
        let conditions = u64::from(operation(&mut values)) & CONDITIONS;
        registers.into_iter().zip(values).for_each(|(register, value)| self.engine.write(register, value));
        let status = self.hidden(RegisterX86::FPSW);
        let top = (status & TOP) >> 11;
        if pops {
            self.set_hidden(RegisterX86::FPTAG, self.hidden(RegisterX86::FPTAG) | EMPTY << (2 * top));
        }
        let top = (top + u64::from(pops)) << 11 & TOP;
        self.set_hidden(RegisterX86::FPSW, status & !(CONDITIONS | TOP) | conditions | top);
    }
}
