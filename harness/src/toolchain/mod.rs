//! What the harness needs from a toolchain, and the adapter that gets it from commands.

mod command;
mod config;
mod external;
mod identity;
mod workspace;

use std::fmt;
use std::io;

pub use config::{CommandLine, Config, Spec};
pub use external::External;
pub use identity::{Family, Identity};
use serde::Deserialize;
pub use workspace::Workspace;

use crate::Target;

/// An assembly language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    /// GNU as's.
    Gnu,
    /// NASM's.
    Nasm,
}

/// A step of a build, and so the tool that takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// C to assembly.
    Compile,
    /// Assembly to an object.
    Assemble,
    /// Objects to an image.
    Link,
}

/// One source file to translate.
#[derive(Clone, Copy, Debug)]
pub struct Translation<'a> {
    /// The machine.
    pub target: Target,
    /// The assembly language, read or written.
    pub syntax: Syntax,
    /// Flags from the program's header.
    pub flags: &'a [String],
    /// The source's name in the workspace.
    pub source: &'a str,
    /// The name to give the result.
    pub output: &'a str,
}

/// One link.
#[derive(Clone, Copy, Debug)]
pub struct Linking<'a> {
    /// The machine.
    pub target: Target,
    /// GNU ld's arguments, less `-o`. Files are named as in the workspace.
    pub arguments: &'a [String],
    /// The name to give the image.
    pub output: &'a str,
    /// The name to give the map, if the linker is known to write one.
    pub map: &'a str,
}

/// Why a step gave no result. The text is the tool's own, or says what happened to it.
#[derive(Debug)]
pub enum Trouble {
    /// The tool reported an error in its input.
    Refused(String),
    /// The tool does not work on this target or language.
    Unsupported(String),
    /// The tool reported success, but its output is missing or malformed.
    BadOutput(String),
    /// The tool died, panicked or flooded its output.
    Crashed(String),
    /// The tool hung.
    TimedOut(String),
    /// The harness could not run the tool at all, which says nothing about the test.
    Aborted(io::Error),
}

/// A compiler, an assembler, an archiver and a linker. Each step reads files from a [`Workspace`], and
/// adds its output there.
pub trait Toolchain: Send + Sync {
    /// Which assembler this is.
    fn assembler(&self) -> &Identity;

    /// Which linker this is.
    fn linker(&self) -> &Identity;

    /// Whether the assembler reads `syntax`.
    fn reads(&self, syntax: Syntax) -> bool;

    /// Whether the tools work on `target`.
    fn builds_for(&self, _target: Target) -> bool {
        true
    }

    /// Turns C into assembly.
    fn compile(&self, _job: Translation<'_>, _files: &mut Workspace) -> Result<(), Trouble> {
        Err(Trouble::Unsupported("the toolchain has no C compiler".to_owned()))
    }

    /// Turns assembly into an object.
    fn assemble(&self, job: Translation<'_>, files: &mut Workspace) -> Result<(), Trouble>;

    /// What each pass over the source changes, as lines of text, if the assembler can tell.
    fn passes(&self, _job: Translation<'_>, _files: &mut Workspace) -> Option<Vec<String>> {
        None
    }

    /// Packs objects into an archive with an index.
    fn archive(&self, members: &[String], output: &str, files: &mut Workspace) -> Result<(), Trouble>;

    /// Links an image.
    fn link(&self, job: Linking<'_>, files: &mut Workspace) -> Result<(), Trouble>;
}

impl Syntax {
    /// Every syntax.
    pub const ALL: [Self; 2] = [Self::Gnu, Self::Nasm];

    /// The syntax called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|syntax| syntax.name() == name)
    }

    /// The name that headers and the command line use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gnu => "gnu",
            Self::Nasm => "nasm",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Compile => "compiler",
            Self::Assemble => "assembler",
            Self::Link => "linker",
        })
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Aborted(error)
    }
}
