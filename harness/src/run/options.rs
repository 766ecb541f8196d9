//! What a run starts from.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Register;

/// Everything besides the image that decides a run. The same options give the same outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    /// What the program finds around it.
    pub machine: Machine,
    /// The program's own name, `argv[0]`.
    pub name: Vec<u8>,
    /// The arguments after that.
    pub arguments: Vec<Vec<u8>>,
    /// `NAME=VALUE` strings. None of the host's are passed on.
    pub environment: Vec<Vec<u8>>,
    /// Standard input.
    #[serde(with = "serde_bytes")]
    pub stdin: Vec<u8>,
    /// Whether standard input, output and error claim to be terminals.
    pub terminals: [bool; 3],
    /// Values that replace the machine's own at the first instruction.
    pub registers: Vec<(Register, u128)>,
    /// The memory to copy into the outcome.
    pub record: Vec<Range<u64>>,
    /// A host folder that becomes the program's current folder. It may change the files there, and cannot leave.
    pub folder: Option<PathBuf>,
    /// A host folder that the program sees as a read-only `/`, for its loader and libraries.
    pub sysroot: Option<PathBuf>,
    /// The source of the program's random numbers and of its clock's start.
    pub seed: u64,
    /// The most instructions to run.
    pub max_steps: u64,
    /// The most bytes to write, to the streams and to files together.
    pub max_output: u64,
    /// The most bytes of memory to map.
    pub max_memory: u64,
    /// Whether to give each instruction to [`Console::step`](super::Console::step).
    pub trace: bool,
}

/// What a program finds around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Machine {
    /// A Linux process.
    Linux,
    /// No operating system: kernel mode, RAM and a serial port. A 16-bit program also has the
    /// text services of the BIOS and DOS.
    Bare,
    /// A teaching simulator for MIPS.
    Teaching(Teaching),
}

/// A teaching simulator and its settings. The image's executable segments are its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Teaching {
    /// Whose memory map, system calls and number formats to follow.
    pub simulator: Simulator,
    /// Whether the instruction after a branch runs before the branch is taken.
    pub delay_slots: bool,
}

/// A teaching simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Simulator {
    /// MARS 4.5. Running off the end of the text exits, and returning from the entry is a fault.
    Mars,
    /// SPIM 8. The entry is called as `main`, so returning from it exits, and running off the end is a fault.
    Spim,
    /// A course's own machine. It has MARS's stack, heap and system calls, and RAM in the first
    /// 16 MiB and from 0x10000000. It has `lis`, a `jalr` whose link field is 0 links `$ra`,
    /// and the word at 0xffff0004 reads as -1 at the end of the input.
    /// Returning from the entry and running off the end both exit.
    Course,
}

impl From<Simulator> for Machine {
    /// The simulator without delay slots.
    fn from(simulator: Simulator) -> Self {
        Self::Teaching(Teaching { simulator, delay_slots: false })
    }
}

impl Options {
    /// The default of [`Options::max_steps`].
    pub const MAX_STEPS: u64 = 10_000_000_000;
    /// The default of [`Options::max_output`].
    pub const MAX_OUTPUT: u64 = 1 << 30;
    /// The default of [`Options::max_memory`].
    pub const MAX_MEMORY: u64 = 3 << 30;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            machine: Machine::Linux,
            name: b"program".to_vec(),
            arguments: Vec::new(),
            environment: Vec::new(),
            stdin: Vec::new(),
            terminals: [false; 3],
            registers: Vec::new(),
            record: Vec::new(),
            folder: None,
            sysroot: None,
            seed: 0,
            max_steps: Self::MAX_STEPS,
            max_output: Self::MAX_OUTPUT,
            max_memory: Self::MAX_MEMORY,
            trace: false,
        }
    }
}
