//! What a source is for, when the command line does not say.

use std::path::Path;

use backpatch::syntax::{Source, Syntax};
use backpatch::{Arch, Target};
use foldhash::HashSet;

/// The words of the sources, outside comments, in lower case.
pub struct Words(HashSet<Vec<u8>>);

impl Words {
    pub fn of(sources: &[Source]) -> Self {
        let lines = sources.iter().flat_map(|source| source.text.split(|byte| b"\r\n".contains(byte)));
        let code = lines.filter_map(|line| line.split(|byte| b"#;\"".contains(byte)).next());
        let words = code.flat_map(|code| code.split(|byte| !byte.is_ascii_alphanumeric() && !b"_$.".contains(byte)));
        let distinct: HashSet<_> = words.collect();
        Self(distinct.into_iter().map(<[u8]>::to_ascii_lowercase).collect())
    }

    fn has_any(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.0.contains(word.as_bytes()))
    }

    /// Registers give the machine away, unless there are none to be seen.
    pub fn x86_target(&self) -> Option<Target> {
        let is_32_bit = self.has_any("eax ebx ecx edx esi edi esp ebp");
        // A MIPS program may have labels with the names of the 16-bit registers.
        let may_be_16_bit = !self.has_any("$v0 $a0 $t0 $s0 $sp $ra $zero syscall");
        let signs = [
            (
                Target::X86_64,
                self.has_any("rax rbx rcx rdx rsi rdi rsp rbp rip") || (is_32_bit && self.has_any("syscall")),
            ),
            (Target::I8086, may_be_16_bit && self.has_any("org .code16 use16")),
            (Target::I386, is_32_bit),
            (Target::I8086, may_be_16_bit && self.has_any("ax ah al")),
        ];
        let is_x86 = self.has_any("mov movq movl movw movb xor xorl lea leaq leal ret int");
        signs.into_iter().find(|sign| is_x86 && sign.1).map(|(target, _)| target)
    }

    /// A MIPS program without the marks of one for Linux is for a teaching simulator.
    pub fn syntax(&self, first: &Path, target: Target) -> Syntax {
        match Syntax::usual_for(first, target) {
            Syntax::Gnu if target.arch() == Arch::Mips && !self.has_any("_start __start .section .ent") => {
                let is_spim = self.has_any("main") && !self.has_any(".macro .eqv .include subi");
                if is_spim { Syntax::Spim } else { Syntax::Mars }
            }
            usual => usual,
        }
    }
}
