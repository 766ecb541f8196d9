//! The caller's end of a running program's streams.

use std::io;

use serde::{Deserialize, Serialize};

use super::Step;

/// One of a program's output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// Takes a program's output as it runs, and gives it input. An error ends the run.
pub trait Console {
    /// Takes output.
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()>;

    /// Called when there is nothing more to take for now, so that output can be buffered until then.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Gives more input once [`Options::stdin`](super::Options::stdin) is used up. No bytes mean its end.
    fn read(&mut self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Takes each instruction, if [`Options::trace`](super::Options::trace) is set.
    fn step(&mut self, _step: &Step) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the output.
#[derive(Default)]
pub(super) struct Capture {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Console for Capture {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Out => self.stdout.extend_from_slice(bytes),
            Stream::Err => self.stderr.extend_from_slice(bytes),
        }
        Ok(())
    }
}
