//! Why a link could not be judged at all.

use std::io;
use std::path::PathBuf;

/// The verifier could not do its job. This says nothing about whether the link is right.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing or unreadable.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A file is damaged, or of a kind that cannot be checked.
    #[error("{file}: {why}")]
    File {
        /// The file, or the archive with its member.
        file: String,
        /// What is the matter with it.
        why: String,
    },
    /// The linker's arguments make no sense.
    #[error("{0}")]
    Arguments(String),
}

/// What is the matter with a file whose name the finder does not know.
#[derive(Debug)]
pub(super) struct Unreadable(pub String);

impl Unreadable {
    pub fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }

    pub fn of(self, file: impl ToString) -> Error {
        Error::File { file: file.to_string(), why: self.0 }
    }
}

impl From<goblin::error::Error> for Unreadable {
    fn from(error: goblin::error::Error) -> Self {
        Self(format!("the ELF file is truncated or damaged ({error})"))
    }
}
