//! The messages between a caller and its worker.

use std::io::{self, BufReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Outcome, Step, Stream};

/// From the worker. The caller sends a job, and bytes in answer to [`Report::WantsInput`].
#[derive(Serialize, Deserialize)]
pub enum Report {
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    Step(Step),
    WantsInput,
    Done(Box<Result<Outcome, String>>),
}

/// Each message is its length and then its postcard encoding.
pub struct Channel {
    socket: BufReader<UnixStream>,
    unsent: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket: BufReader::new(socket), unsent: Vec::new() }
    }

    /// Sends `message` by the next flush.
    pub fn queue(&mut self, message: &impl Serialize) -> io::Result<()> {
        const BATCH: usize = 1 << 16;
        let start = self.unsent.len();
        self.unsent.extend([0; 8]);
        postcard::to_io(message, &mut self.unsent).map_err(io::Error::other)?;
        let length = (self.unsent.len() - start - 8) as u64;
        self.unsent[start..start + 8].copy_from_slice(&length.to_ne_bytes());
        if self.unsent.len() < BATCH { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let socket = self.socket.get_ref().as_raw_fd();
            // A dead peer must not raise SIGPIPE in a program that has not chosen to ignore it.
            // SAFETY: the pointer and the length are those of one slice.
            let sent =
                unsafe { libc::send(socket, self.unsent.as_ptr().cast(), self.unsent.len(), libc::MSG_NOSIGNAL) };
            match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether the next message has yet to arrive.
    pub fn is_drained(&self) -> bool {
        self.socket.buffer().is_empty()
    }

    /// Flushes, and waits for a message.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.flush()?;
        let mut length = [0; 8];
        self.socket.read_exact(&mut length)?;
        let mut message = Vec::new();
        (&mut self.socket).take(u64::from_ne_bytes(length)).read_to_end(&mut message)?;
        postcard::from_bytes(&message).map_err(io::Error::other)
    }
}
