//! `backpatch init`, and the suite that is built into the binary.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use backpatch_base::output::{self, Mode};
use backpatch_harness::toolchain::Config;
use clap::Args;
use include_dir::{Dir, DirEntry, include_dir};
use tempfile::TempDir;

use crate::cli::status::{Failure, Outcome, Status};

static SHIPPED: [(&str, Dir<'_>); 2] = [
    ("programs", include_dir!("$CARGO_MANIFEST_DIR/programs")),
    ("golden", include_dir!("$CARGO_MANIFEST_DIR/golden")),
];

/// The shipped programs that a new suite starts with.
const STARTERS: &str = "start";

/// Start a suite of test programs
#[derive(Args)]
#[command(after_help = "Example:\n  backpatch init suite && cd suite && backpatch test")]
pub struct Arguments {
    /// Where to put it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Copy all of backpatch's own suite, and not only a few examples
    #[arg(long)]
    shipped: bool,
}

pub fn main(arguments: &Arguments) -> Outcome {
    let mut files = shipped_files(if arguments.shipped { "" } else { STARTERS });
    files.push((Config::FILE_NAME.into(), include_bytes!("backpatch.toml")));
    if let Some(taken) =
        files.iter().map(|(name, _)| arguments.folder.join(name)).find(|path| path.symlink_metadata().is_ok())
    {
        return Err(Failure::new(format!("{} exists already, so nothing was written", taken.display())));
    }
    write_all(&arguments.folder, &files)?;
    writeln!(io::stdout(), "Wrote {} files. Run `backpatch test` in {}", files.len(), arguments.folder.display())?;
    Ok(Status::Success)
}

/// A temporary folder with programs/ and golden/.
pub fn unpack_shipped() -> Result<TempDir, Failure> {
    let folder = TempDir::with_prefix("backpatch-")?;
    write_all(folder.path(), &shipped_files(""))?;
    Ok(folder)
}

fn shipped_files(topic: &str) -> Vec<(PathBuf, &'static [u8])> {
    let mut files = Vec::new();
    let mut pending: Vec<_> = SHIPPED.iter().map(|(root, folder)| (root, folder)).collect();
    while let Some((root, folder)) = pending.pop() {
        for entry in folder.entries().iter().filter(|entry| entry.path().starts_with(topic)) {
            match entry {
                DirEntry::Dir(inner) => pending.push((root, inner)),
                DirEntry::File(file) => files.push((Path::new(root).join(file.path()), file.contents())),
            }
        }
    }
    files
}

fn write_all(folder: &Path, files: &[(PathBuf, &[u8])]) -> io::Result<()> {
    files.iter().try_for_each(|(name, bytes)| output::write_in_new_folder(&folder.join(name), bytes, Mode::Data))
}
