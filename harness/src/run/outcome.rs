//! What a run leaves behind.

use std::fmt;

use backpatch_base::{Arch, Target};
use serde::{Deserialize, Serialize};

use super::{Executed, Register, Registers};

/// The final state of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// Why it ended.
    pub stop: Stop,
    /// The instruction that exited or faulted, or that a limit kept from running. After a jump to
    /// a bad address, that address. It is unknown if the emulator crashed, and for some faults
    /// after more than 256 MiB of input.
    pub pc: Option<u64>,
    /// Standard output, unless a [`Console`](super::Console) took it.
    pub stdout: Vec<u8>,
    /// Standard error, likewise.
    pub stderr: Vec<u8>,
    /// The instructions that were begun.
    pub steps: u64,
    /// Every register.
    pub registers: Registers,
    /// The contents of each range in [`Options::record`](super::Options::record), if all of it is mapped.
    pub memory: Vec<Option<Vec<u8>>>,
    /// The stack pointer at the first instruction.
    pub initial_stack: u64,
    /// The last few instructions, oldest first, unless the program exited.
    pub recent: Vec<Executed>,
    /// The numbers of the system calls that were answered with ENOSYS because they are not known.
    pub unknown_syscalls: Vec<u64>,
    /// The first few files that the program could not open because it had no [`Options::folder`](super::Options::folder).
    pub hidden_files: Vec<String>,
}

/// One line of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The instruction.
    pub instruction: Executed,
    /// The registers that it changed, with their new values.
    pub registers: Vec<(Register, u128)>,
    /// The addresses that it stored to, with their new contents.
    pub stores: Vec<(u64, Vec<u8>)>,
}

/// A use of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// A load.
    Read,
    /// A store.
    Write,
    /// The fetch of an instruction.
    Fetch,
}

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`access` and `address` say what they are")]
pub enum Stop {
    /// The program exited with this code.
    Exited(u8),
    /// A bare program stopped its processor, or jumped to itself for good.
    Halted,
    /// The program sent itself a signal, as `abort` does. The number is x86 Linux's on every target.
    Signal(u8),
    /// Nothing is at the address.
    Unmapped { access: Access, address: u64 },
    /// The memory does not allow the access.
    Protected { access: Access, address: u64 },
    /// The address is not a multiple of the size.
    Misaligned { access: Access, address: u64 },
    /// The bytes are not an instruction, or a branch stands in a delay slot.
    ReservedInstruction,
    /// The instruction is for the kernel only.
    PrivilegedInstruction,
    /// `break` or `int3`.
    Breakpoint,
    /// A conditional trap, such as `teq`.
    Trap,
    /// Signed arithmetic overflowed in an instruction that checks for it.
    Overflow,
    /// Division by zero, or on x86 a quotient too large for its register.
    DivideError,
    /// A floating-point exception that the program had enabled.
    FloatingPoint,
    /// An x86 interrupt or exception that nothing handles.
    Interrupt(u8),
    /// The program ran past its last instruction.
    RanOffEnd,
    /// A teaching machine's system call could not be done, for this reason.
    BadSyscall(String),
    /// Every thread waits for another.
    Deadlock,
    /// [`Options::max_steps`](super::Options::max_steps) was reached.
    StepLimit,
    /// [`Options::max_output`](super::Options::max_output) was reached.
    OutputLimit,
    /// The emulator cannot run this correctly. It says nothing against the program.
    Unsupported(String),
    /// The emulator's process died. It says nothing against the program.
    EmulatorCrashed,
}

impl Stop {
    /// A name for scripts and stored results, such as `step-limit`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Exited(_) => "exit",
            Self::Halted => "halt",
            Self::Signal(_) => "signal",
            Self::Unmapped { .. } => "unmapped",
            Self::Protected { .. } => "protected",
            Self::Misaligned { .. } => "misaligned",
            Self::ReservedInstruction => "reserved-instruction",
            Self::PrivilegedInstruction => "privileged-instruction",
            Self::Breakpoint => "breakpoint",
            Self::Trap => "trap",
            Self::Overflow => "overflow",
            Self::DivideError => "divide-error",
            Self::FloatingPoint => "floating-point",
            Self::Interrupt(_) => "interrupt",
            Self::RanOffEnd => "ran-off-end",
            Self::BadSyscall(_) => "bad-syscall",
            Self::Deadlock => "deadlock",
            Self::StepLimit => "step-limit",
            Self::OutputLimit => "output-limit",
            Self::Unsupported(_) => "unsupported",
            Self::EmulatorCrashed => "emulator-crashed",
        }
    }

    /// The signal that Linux sends for this fault, by x86's number for it.
    pub fn signal(&self, target: Target) -> Option<u8> {
        match self {
            Self::ReservedInstruction => Some(4),
            Self::Breakpoint | Self::Trap => Some(5),
            Self::Misaligned { .. } if target.arch() == Arch::Mips => Some(7),
            Self::Misaligned { .. } => Some(11),
            Self::Overflow | Self::DivideError | Self::FloatingPoint => Some(8),
            Self::Unmapped { .. } | Self::Protected { .. } | Self::PrivilegedInstruction | Self::Interrupt(_) => {
                Some(11)
            }
            _ => None,
        }
    }

    /// The use of memory that faulted, and its address.
    pub fn access(&self) -> Option<(Access, u64)> {
        match *self {
            Self::Unmapped { access, address }
            | Self::Protected { access, address }
            | Self::Misaligned { access, address } => Some((access, address)),
            _ => None,
        }
    }

    /// The address that faulted.
    pub fn address(&self) -> Option<u64> {
        self.access().map(|(_, address)| address)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Read => "load from",
            Self::Write => "store to",
            Self::Fetch => "jump to",
        })
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exit with code {code}"),
            Self::Signal(6) => write!(formatter, "the program aborted"),
            Self::Signal(number) => write!(formatter, "the program was ended by signal {number}"),
            Self::Unmapped { access, address } => write!(formatter, "{access} unmapped address {address:#x}"),
            Self::Protected { access, address } => {
                let kind = match access {
                    Access::Read => "unreadable",
                    Access::Write => "read-only",
                    Access::Fetch => "non-executable",
                };
                write!(formatter, "{access} {kind} address {address:#x}")
            }
            Self::Misaligned { access, address } => write!(formatter, "{access} unaligned address {address:#x}"),
            Self::Interrupt(13) => write!(formatter, "general protection fault"),
            Self::Interrupt(number) => write!(formatter, "unhandled interrupt {number:#x}"),
            Self::BadSyscall(why) => write!(formatter, "bad system call: {why}"),
            Self::Unsupported(what) => write!(formatter, "the emulator does not support {what}"),
            Self::Halted => write!(formatter, "the processor halted"),
            Self::ReservedInstruction => write!(formatter, "reserved instruction"),
            Self::PrivilegedInstruction => write!(formatter, "privileged instruction"),
            Self::Breakpoint => write!(formatter, "breakpoint"),
            Self::Trap => write!(formatter, "trap"),
            Self::Overflow => write!(formatter, "arithmetic overflow"),
            Self::DivideError => write!(formatter, "division by zero or quotient overflow"),
            Self::FloatingPoint => write!(formatter, "floating-point exception"),
            Self::RanOffEnd => write!(formatter, "the program ran past its last instruction"),
            Self::Deadlock => write!(formatter, "deadlock: every thread is waiting"),
            Self::StepLimit => write!(formatter, "the step limit was reached"),
            Self::OutputLimit => write!(formatter, "the output limit was reached"),
            Self::EmulatorCrashed => write!(formatter, "the emulator crashed"),
        }
    }
}
