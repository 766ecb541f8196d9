//! `backpatch completions` and `backpatch man`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::status::{Failure, Outcome, Status};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backpatch completions bash > ~/.local/share/bash-completion/completions/backpatch")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

/// Write the manual pages
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backpatch man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write them into
    folder: PathBuf,
}

pub fn completions(arguments: &Completions) -> Outcome {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "backpatch", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Success)
}

pub fn man(Man { folder }: &Man) -> Outcome {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(Failure::of_file("write to", folder))?;
    Ok(Status::Success)
}
