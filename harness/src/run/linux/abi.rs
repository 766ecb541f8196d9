//! How each target passes a system call's arguments and result.

use backpatch_base::Arch;
use unicorn_engine::RegisterX86;

use super::numbers::Time;
use crate::Target;
use crate::run::cpu::Core;
use crate::run::host::Errno;
use crate::run::memory::Fault;

pub const NANOSECONDS: u64 = 1_000_000_000;

pub struct Arguments {
    /// The target whose calls these are.
    pub abi: Target,
    pub values: [u64; 6],
}

impl Arguments {
    /// The size of a pointer and of a `long`.
    pub fn word(&self) -> u64 {
        self.abi.pointer_bytes() as u64
    }

    pub fn is_mips(&self) -> bool {
        self.abi.arch() == Arch::Mips
    }

    /// An argument of type `long`.
    pub fn signed(&self, index: usize) -> i64 {
        if self.abi.is_64_bit() { self.values[index] as i64 } else { (self.values[index] as i32).into() }
    }

    /// A 64-bit argument. It takes two registers on a 32-bit target, and on MIPS the first is an even one.
    pub fn wide(&self, index: usize) -> u64 {
        let even = index.next_multiple_of(2);
        match self.abi {
            Target::X86_64 => self.values[index],
            Target::Mips => self.values[even] << 32 | self.values[even + 1],
            Target::Mipsel => self.values[even + 1] << 32 | self.values[even],
            Target::I386 | Target::I8086 => self.values[index + 1] << 32 | self.values[index],
        }
    }

    /// The size of each of a `timespec`'s two fields.
    pub fn time_field(&self, time: Time) -> u64 {
        match time {
            Time::Native => self.word(),
            Time::Wide => 8,
        }
    }

    /// The nanoseconds in the `timespec` at `address`.
    pub fn read_time(&self, cpu: &Core<'_, '_>, address: u64, time: Time) -> Result<u64, Fault> {
        let size = self.time_field(time);
        let seconds = cpu.memory.read_number(address, size)?;
        let nanoseconds = cpu.memory.read_number(address.saturating_add(size), size)? & u64::from(u32::MAX);
        Ok(seconds.saturating_mul(NANOSECONDS).saturating_add(nanoseconds))
    }
}

/// The call's number and its arguments.
pub fn request(cpu: &Core<'_, '_>, abi: Target) -> (u64, Arguments) {
    let narrow = |number| cpu.general(number) & u64::from(u32::MAX);
    let stacked = |offset| cpu.memory.word(cpu.stack_pointer() + offset).map_or(0, u64::from);
    let (number, values) = match abi {
        Target::Mips | Target::Mipsel => {
            (narrow(2), [narrow(4), narrow(5), narrow(6), narrow(7), stacked(16), stacked(20)])
        }
        Target::I386 | Target::I8086 => (narrow(0), [3, 1, 2, 6, 7, 5].map(narrow)),
        Target::X86_64 => (narrow(0), [7, 6, 2, 10, 8, 9].map(|number| cpu.general(number))),
    };
    (number, Arguments { abi, values })
}

pub fn set_result(cpu: &mut Core<'_, '_>, result: Result<u64, Errno>) {
    match cpu.target.arch() {
        Arch::Mips => {
            cpu.set_general(2, result.unwrap_or_else(mips_errno));
            cpu.set_general(7, result.is_err().into());
        }
        Arch::X86 => cpu.set_general(0, result.unwrap_or_else(|Errno(number)| u64::from(number).wrapping_neg())),
    }
}

/// Returns from the call.
pub fn finish(cpu: &mut Core<'_, '_>, abi: Target, result: Result<u64, Errno>) {
    set_result(cpu, result);
    if abi == Target::X86_64 {
        // The instruction itself puts these in `rcx` and `r11`.
        cpu.set_general(1, cpu.next);
        cpu.set_general(11, cpu.hidden(RegisterX86::EFLAGS));
    }
    cpu.pc = cpu.next;
}

/// Up to 34 the numbers are the same.
fn mips_errno(Errno(number): Errno) -> u64 {
    match number {
        ..=34 => number.into(),
        36 => 78,    // ENAMETOOLONG
        38 => 89,    // ENOSYS
        39 => 93,    // ENOTEMPTY
        40 => 90,    // ELOOP
        75 => 79,    // EOVERFLOW
        95 => 122,   // EOPNOTSUPP
        110 => 145,  // ETIMEDOUT
        122 => 1133, // EDQUOT
        _ => Errno::IO.0.into(),
    }
}
