//! `backpatch diff`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use backpatch::Target;
use backpatch_harness::compare::{Comparison, File, Line, Side, compare, mixed_targets};
use backpatch_harness::image::ImageError;

use super::console::hex;
use super::status::{Failure, Outcome, Status};

/// Compare two objects or images by instruction, relocation and symbol
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if they are the same and 1 if they differ.\n\nExample:\n  backpatch diff before.o after.o"
)]
pub struct Arguments {
    /// The first file
    old: PathBuf,
    /// The second file
    new: PathBuf,
    /// The machine, for flat binaries
    #[arg(long)]
    target: Option<Target>,
    /// Also compare sections that are not loaded, such as debug information
    #[arg(long)]
    all_sections: bool,
    /// Show every difference, however many
    #[arg(long)]
    full: bool,
}

pub fn main(arguments: &Arguments) -> Outcome {
    let read = |path: &Path| std::fs::read(path).map_err(Failure::of_file("read", path));
    let (old, new) = (read(&arguments.old)?, read(&arguments.new)?);
    let (old, new) = (arguments.parse(&arguments.old, &old)?, arguments.parse(&arguments.new, &new)?);
    if let Some([old, new]) = mixed_targets(&old, &new) {
        writeln!(io::stdout(), "the first file is for {old}, and the second for {new}")?;
        return Ok(Status::Wrong);
    }
    let comparison = compare(&old, &new);
    let mut out = BufWriter::new(anstream::stdout());
    write(&mut out, &comparison, if arguments.full { usize::MAX } else { 40 })?;
    out.flush()?;
    Ok(if comparison.is_same() { Status::Success } else { Status::Wrong })
}

impl Arguments {
    fn parse<'a>(&self, path: &Path, bytes: &'a [u8]) -> Result<File<'a>, Failure> {
        match (File::elf(bytes, self.all_sections), self.target) {
            (Ok(file), _) => Ok(file),
            (Err(ImageError::NotElf), Some(target)) => Ok(File::flat(bytes, target)),
            (Err(error), _) => {
                let advice = if error == ImageError::NotElf { "; for a flat binary, give --target" } else { "" };
                Err(Failure::new(format!("cannot compare {}: {error}{advice}", path.display())))
            }
        }
    }
}

/// Writes at most `most` items of each list.
fn write(out: &mut dyn Write, comparison: &Comparison, most: usize) -> io::Result<()> {
    let bold = Style::new().bold();
    let more = |out: &mut dyn Write, count: usize, what: &str| match count.saturating_sub(most) {
        0 => Ok(()),
        left => writeln!(out, "... and {left} more {what}; --full shows them"),
    };
    comparison.general.iter().try_for_each(|difference| writeln!(out, "{}", difference.escape_debug()))?;
    for hunk in comparison.hunks.iter().take(most) {
        writeln!(out, "{bold}in {}:{bold:#}", hunk.place.escape_debug())?;
        for Line { side, address, bytes, text } in hunk.lines.iter().take(most) {
            let (sign, style) = match side {
                Side::Old => ('-', AnsiColor::Red.on_default()),
                Side::New => ('+', AnsiColor::Green.on_default()),
                Side::Both => (' ', Style::new()),
            };
            writeln!(out, "{style}{sign} {address:08x}  {:24} {text}{style:#}", hex(bytes))?;
        }
        more(out, hunk.lines.len(), "lines")?;
    }
    more(out, comparison.hunks.len(), "places")?;
    comparison
        .symbols
        .iter()
        .take(most)
        .try_for_each(|difference| writeln!(out, "symbol {}", difference.escape_debug()))?;
    more(out, comparison.symbols.len(), "symbols")?;
    match comparison.followed {
        _ if comparison.is_same() => writeln!(out, "no differences"),
        0 => Ok(()),
        count => writeln!(out, "{count} branches, relocations or symbols only followed what moved"),
    }
}
