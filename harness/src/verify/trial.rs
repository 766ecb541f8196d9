//! Runs a verified image, since some faults show only then.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::error::Unreadable;
use super::{Disk, Error, Files, Report, Verdict};
use crate::image::Image;
use crate::run::{self, Options, Stop};

/// A run with no arguments, no input and no files.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// How it ended, in words.
    pub stop: String,
    /// Its exit code, if it exited.
    pub exit_code: Option<u8>,
    /// Whether it ended in a fault or a signal.
    pub crashed: bool,
    /// Where it crashed.
    pub pc: Option<u64>,
    /// The same, as a symbol and an offset.
    pub place: Option<String>,
    /// The finding nearest to the last instructions that ran.
    pub nearest: Option<Nearest>,
}

/// The finding that a crash is tied to.
#[derive(Clone, Debug, Serialize)]
pub struct Nearest {
    /// Its index in [`Report::findings`].
    pub finding: usize,
    /// The name of its cause.
    pub cause: &'static str,
    /// The address of its nearest occurrence.
    pub address: u64,
    /// How many bytes that is from one of the last instructions.
    pub distance: u64,
}

impl Trial {
    /// Runs the program at `path`, whose link `report` is about.
    pub fn run(path: &Path, sysroot: Option<&Path>, report: &Report) -> Result<Self, Error> {
        let problem = |why: &dyn fmt::Display| Unreadable(format!("it cannot be run: {why}")).of(path.display());
        let bytes = Disk.read(path).map_err(|error| problem(&error))?;
        let image = Image::from_elf(&bytes).map_err(|error| problem(&error))?;
        let cross =
            Some(Path::new("/usr").join(image.target.triple())).filter(|root| root.join("lib/libc.so.6").exists());
        let sysroot = sysroot.map(PathBuf::from).or(cross).or(Some("/".into()));
        let outcome =
            run::execute(&image, &Options { sysroot, ..Options::default() }).map_err(|error| problem(&error))?;
        let is_inconclusive = matches!(
            outcome.stop,
            Stop::StepLimit | Stop::OutputLimit | Stop::Unsupported(_) | Stop::EmulatorCrashed | Stop::Deadlock
        );
        let crashed = !is_inconclusive && !matches!(outcome.stop, Stop::Exited(_) | Stop::Halted);
        let pc = outcome.pc.filter(|_| crashed);
        // A movable image ran at another address than its own.
        let bias = image.entry.wrapping_sub(goblin::elf::Elf::parse_header(&bytes).map_or(0, |header| header.e_entry));
        let last: Vec<_> = pc
            .into_iter()
            .chain(outcome.recent.iter().rev().map(|executed| executed.address))
            .map(|at| at.wrapping_sub(bias))
            .collect();
        let occurrences = report
            .findings
            .iter()
            .enumerate()
            .flat_map(|(index, finding)| finding.addresses.iter().map(move |&address| (index, finding, address)));
        let nearest = occurrences.filter(|_| crashed).filter_map(|(index, finding, address)| {
            let distance = last.iter().map(|at| at.abs_diff(address)).min()?;
            Some(Nearest { finding: index, cause: finding.cause.name(), address, distance })
        });
        Ok(Self {
            stop: outcome.stop.to_string(),
            exit_code: if let Stop::Exited(code) = outcome.stop { Some(code) } else { None },
            crashed,
            pc,
            place: pc.and_then(|pc| image.locate(pc)).map(|(symbol, offset)| format!("{}+{offset:#x}", symbol.name)),
            nearest: nearest.min_by_key(|nearest| nearest.distance),
        })
    }

    /// The verdict on the link and the run together.
    pub fn verdict(&self, report: &Report) -> Verdict {
        if self.crashed { Verdict::Wrong } else { report.verdict() }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(pc) = self.pc else { return writeln!(formatter, "run: {}", self.stop) };
        let place =
            self.place.as_deref().map(|place| format!(" ({})", crate::report::printable(place))).unwrap_or_default();
        writeln!(formatter, "run: CRASHED at {pc:#x}{place}: {}", self.stop)?;
        match &self.nearest {
            Some(Nearest { cause, address, distance, .. }) => {
                writeln!(
                    formatter,
                    "  the nearest finding is [{cause}] at {address:#x}, {distance} bytes from the last instructions"
                )
            }
            None => writeln!(
                formatter,
                "  no finding explains it: the program itself, or its start-up code, may be at fault"
            ),
        }
    }
}
