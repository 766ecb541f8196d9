//! The registers of each target, by name.

use std::fmt;

use backpatch_base::Arch;
use serde::{Deserialize, Serialize};
use unicorn_engine::{RegisterMIPS as Mips, RegisterX86 as X86};

use crate::Target;

/// One register of one target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Register {
    target: Target,
    index: u8,
}

/// What a register is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterClass {
    /// Integers and addresses.
    General,
    /// MIPS's HI and LO.
    Special,
    /// Floating point and vectors.
    Float,
    /// Condition, status and control bits.
    Flags,
    /// x86's segment selectors.
    Segment,
}

/// The values of all of a target's registers. It is empty if the emulator crashed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers(pub(super) Vec<(Register, u128)>);

/// Registers that differ only in name and in Unicorn's number for them.
struct Bank {
    names: &'static [&'static str],
    ids: Ids,
    bits: u32,
    class: RegisterClass,
}

enum Ids {
    From(i32),
    Listed(&'static [X86]),
}

use RegisterClass::{Flags, Float, General, Segment, Special};

#[rustfmt::skip]
mod banks {
    use super::{Bank, Flags, Float, General, Ids::{From, Listed}, Mips, Segment, Special, X86};

    pub const MIPS: &[Bank] = &[
        Bank { bits: 32, class: General, ids: From(Mips::R0 as i32), names: &[
            "zero", "at", "v0", "v1", "a0", "a1", "a2", "a3", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7",
            "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "t8", "t9", "k0", "k1", "gp", "sp", "fp", "ra"] },
        Bank { bits: 32, class: Special, ids: From(Mips::HI as i32), names: &["hi"] },
        Bank { bits: 32, class: Special, ids: From(Mips::LO as i32), names: &["lo"] },
        Bank { bits: 32, class: Float, ids: From(Mips::F0 as i32), names: &[
            "f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7", "f8", "f9", "f10", "f11", "f12", "f13", "f14", "f15", "f16",
            "f17", "f18", "f19", "f20", "f21", "f22", "f23", "f24", "f25", "f26", "f27", "f28", "f29", "f30", "f31"] },
        Bank { bits: 32, class: Flags, ids: From(Mips::FCSR as i32), names: &["fcsr"] },
    ];

    const EFLAGS: Bank = Bank { bits: 32, class: Flags, ids: From(X86::EFLAGS as i32), names: &["eflags"] };
    const XMM: Bank = Bank { bits: 128, class: Float, ids: From(X86::XMM0 as i32),
        names: &["xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7"] };
    const X87: Bank = Bank { bits: 80, class: Float, ids: From(X86::ST0 as i32),
        names: &["st0", "st1", "st2", "st3", "st4", "st5", "st6", "st7"] };
    const X87_CONTROL: Bank = Bank { bits: 16, class: Flags, ids: Listed(&[X86::FPCW, X86::FPSW]), names: &["fpcw", "fpsw"] };
    const MXCSR: Bank = Bank { bits: 32, class: Flags, ids: From(X86::MXCSR as i32), names: &["mxcsr"] };

    pub const X86_64: &[Bank] = &[
        Bank { bits: 64, class: General, names: &["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"],
            ids: Listed(&[X86::RAX, X86::RCX, X86::RDX, X86::RBX, X86::RSP, X86::RBP, X86::RSI, X86::RDI]) },
        Bank { bits: 64, class: General, ids: From(X86::R8 as i32),
            names: &["r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"] },
        EFLAGS, XMM,
        Bank { bits: 128, class: Float, ids: From(X86::XMM8 as i32),
            names: &["xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"] },
        MXCSR, X87, X87_CONTROL,
    ];

    pub const I386: &[Bank] = &[
        Bank { bits: 32, class: General, names: &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
            ids: Listed(&[X86::EAX, X86::ECX, X86::EDX, X86::EBX, X86::ESP, X86::EBP, X86::ESI, X86::EDI]) },
        EFLAGS, XMM, MXCSR, X87, X87_CONTROL,
    ];

    pub const I8086: &[Bank] = &[
        Bank { bits: 16, class: General, names: &["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"],
            ids: Listed(&[X86::AX, X86::CX, X86::DX, X86::BX, X86::SP, X86::BP, X86::SI, X86::DI]) },
        Bank { bits: 16, class: Flags, ids: From(X86::EFLAGS as i32), names: &["flags"] },
        Bank { bits: 16, class: Segment, names: &["es", "cs", "ss", "ds"],
            ids: Listed(&[X86::ES, X86::CS, X86::SS, X86::DS]) },
    ];
}

fn banks_of(target: Target) -> &'static [Bank] {
    match target {
        Target::Mips | Target::Mipsel => banks::MIPS,
        Target::I386 => banks::I386,
        Target::X86_64 => banks::X86_64,
        Target::I8086 => banks::I8086,
    }
}

impl Register {
    /// Every register of `target`. The general ones come first, in the order of their encodings.
    pub fn all(target: Target) -> impl Iterator<Item = Self> {
        let count: usize = banks_of(target).iter().map(|bank| bank.names.len()).sum();
        (0..count as u8).map(move |index| Self { target, index })
    }

    /// The register called `name`, in any case, with or without `$` or `%`. MIPS numbers count too.
    pub fn named(target: Target, name: &str) -> Option<Self> {
        let name = name.strip_prefix(['$', '%']).unwrap_or(name).to_ascii_lowercase();
        let name = match (target.arch(), name.as_str(), name.parse()) {
            (Arch::Mips, _, Ok(index @ 0..32)) => return Some(Self { target, index }),
            (Arch::Mips, "s8", _) => "fp",
            (Arch::X86, "rflags" | "eflags" | "flags", _) => {
                return Self::all(target).find(|register| register.class() == Flags);
            }
            (_, name, _) => name,
        };
        Self::all(target).find(|register| register.name() == name)
    }

    /// The general register with this number in instructions.
    pub(super) fn general(target: Target, number: u32) -> Self {
        Self { target, index: number as u8 }
    }

    /// The stack pointer.
    pub fn stack_pointer(target: Target) -> Self {
        Self::general(target, if target.arch() == Arch::Mips { 29 } else { 4 })
    }

    fn bank(self) -> (&'static Bank, usize) {
        let mut index = usize::from(self.index);
        let banks = banks_of(self.target);
        for bank in banks {
            match index.checked_sub(bank.names.len()) {
                Some(rest) => index = rest,
                None => return (bank, index),
            }
        }
        (&banks[0], 0)
    }

    /// The target that it belongs to.
    pub fn target(self) -> Target {
        self.target
    }

    /// Its name, without `$` or `%`.
    pub fn name(self) -> &'static str {
        let (bank, index) = self.bank();
        bank.names[index]
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        self.bank().0.bits
    }

    /// What it is for.
    pub fn class(self) -> RegisterClass {
        self.bank().0.class
    }

    /// `value` in hexadecimal, as wide as the register.
    pub fn hex(self, value: u128) -> String {
        format!("{value:#0width$x}", width = self.bits() as usize / 4 + 2)
    }

    pub(super) fn unicorn_id(self) -> i32 {
        let (bank, index) = self.bank();
        match bank.ids {
            Ids::From(first) => first + index as i32,
            Ids::Listed(ids) => ids[index] as i32,
        }
    }
}

impl fmt::Display for Register {
    /// The name as assembly has it: with `$` on MIPS, and bare on x86.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.target.arch() == Arch::Mips && self.class() != Special { "$" } else { "" };
        formatter.pad(&[sign, self.name()].concat())
    }
}

impl fmt::Debug for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Registers {
    /// Each register with its value, in the order of [`Register::all`].
    pub fn iter(&self) -> impl Iterator<Item = (Register, u128)> {
        self.0.iter().copied()
    }

    /// The value of `register`.
    pub fn get(&self, register: Register) -> Option<u128> {
        self.0.get(usize::from(register.index)).filter(|entry| entry.0 == register).map(|entry| entry.1)
    }

    /// The value of the register called `name`.
    pub fn named(&self, name: &str) -> Option<u128> {
        self.get(Register::named(self.0.first()?.0.target, name)?)
    }
}
