//! Everything outside the guest: its streams and its files.
//!
//! Each answer from outside goes into a journal, so that a run can be repeated without its side effects.

mod files;
mod temporary;

use std::collections::VecDeque;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use files::{CURRENT_FOLDER, FileKind, Files, Handle, Open, Status};

use super::channel::{Channel, Report};
use super::{Options, Step, Stop, Stream};

/// An error number, as x86 Linux has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Errno(pub u16);

impl Errno {
    pub const PERM: Self = Self(1);
    pub const NOENT: Self = Self(2);
    pub const SRCH: Self = Self(3);
    pub const IO: Self = Self(5);
    pub const BADF: Self = Self(9);
    pub const CHILD: Self = Self(10);
    pub const AGAIN: Self = Self(11);
    pub const NOMEM: Self = Self(12);
    pub const ACCES: Self = Self(13);
    pub const FAULT: Self = Self(14);
    pub const EXIST: Self = Self(17);
    pub const NODEV: Self = Self(19);
    pub const NOTDIR: Self = Self(20);
    pub const INVAL: Self = Self(22);
    pub const MFILE: Self = Self(24);
    pub const NOTTY: Self = Self(25);
    pub const SPIPE: Self = Self(29);
    pub const ROFS: Self = Self(30);
    pub const RANGE: Self = Self(34);
    pub const NOSYS: Self = Self(38);
    pub const TIMEDOUT: Self = Self(110);
}

enum Journal {
    Recording(Vec<u8>),
    Replaying {
        answers: Vec<u8>,
        used: usize,
    },
    /// It grew too large, or the replay is over.
    Dropped,
}

pub struct Host<'a> {
    channel: &'a mut Channel,
    files: Files,
    input: VecDeque<u8>,
    input_ended: bool,
    /// The last answer of `has_input`, so that a polling loop does not fill the journal.
    known_input: Option<bool>,
    journal: Journal,
    output: u64,
    max_output: u64,
}

impl<'a> Host<'a> {
    pub fn new(channel: &'a mut Channel, options: &Options) -> Result<Self, String> {
        Ok(Self {
            channel,
            files: Files::new(options.folder.as_deref(), options.sysroot.as_deref())?,
            input: options.stdin.clone().into(),
            input_ended: false,
            known_input: None,
            journal: Journal::Recording(Vec::new()),
            output: 0,
            max_output: options.max_output,
        })
    }

    /// Gives the same answers again from the start, and has no further effect. False if it cannot.
    pub fn rewind(&mut self) -> bool {
        let Journal::Recording(answers) = &mut self.journal else { return false };
        self.journal = Journal::Replaying { answers: std::mem::take(answers), used: 0 };
        (self.output, self.known_input) = (0, None);
        true
    }

    /// Ends a replay: what follows has not happened before.
    pub fn go_live(&mut self) {
        self.journal = Journal::Dropped;
    }

    fn journalled<T: Serialize + DeserializeOwned>(
        &mut self,
        ask: impl FnOnce(&mut Self) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        const JOURNAL_BYTES: usize = 256 << 20;
        if let Journal::Replaying { answers, used } = &mut self.journal {
            let (answer, rest) = postcard::take_from_bytes(&answers[*used..]).map_err(|_| Errno::IO)?;
            *used = answers.len() - rest.len();
            return answer;
        }
        let answer = ask(self);
        if let Journal::Recording(answers) = &mut self.journal
            && (postcard::to_io(&answer, &mut *answers).is_err() || answers.len() > JOURNAL_BYTES)
        {
            self.journal = Journal::Dropped;
        }
        answer
    }

    /// Does something to the files.
    pub fn files<T: Serialize + DeserializeOwned>(
        &mut self,
        act: impl FnOnce(&mut Files) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.journalled(|host| act(&mut host.files))
    }

    /// The files that the guest asked for in its current folder, when it had none.
    pub fn hidden_files(&self) -> Vec<String> {
        self.files.hidden.clone()
    }

    fn refill(&mut self) {
        if self.input.is_empty() && !self.input_ended {
            self.report(&Report::WantsInput);
            self.input = self.channel.receive::<ByteBuf>().unwrap_or_default().into_vec().into();
            self.input_ended = self.input.is_empty();
        }
    }

    /// Whether there is more input. To find out, it may have to wait.
    pub fn has_input(&mut self) -> bool {
        if let Some(known) = self.known_input {
            return known;
        }
        let answer = self.journalled(|host| {
            host.refill();
            Ok(!host.input.is_empty())
        });
        *self.known_input.insert(answer == Ok(true))
    }

    /// The next line without its ending, unless the input has ended.
    pub fn read_line(&mut self) -> Option<Vec<u8>> {
        const LONGEST: u64 = 1 << 24;
        let line = Some(self.read_through(LONGEST, Some(b'\n'))).filter(|line| !line.is_empty())?;
        let line = line.strip_suffix(b"\n").unwrap_or(&line);
        Some(line.strip_suffix(b"\r").unwrap_or(line).to_vec())
    }

    /// Takes `most` bytes of input, or fewer at the end of it or after `last`.
    pub fn read_through(&mut self, most: u64, last: Option<u8>) -> Vec<u8> {
        self.known_input = None;
        let read = |host: &mut Self| {
            let mut bytes = Vec::new();
            while (bytes.len() as u64) < most && (last.is_none() || bytes.last() != last.as_ref()) {
                host.refill();
                let Some(byte) = host.input.pop_front() else { break };
                bytes.push(byte);
            }
            Ok(ByteBuf::from(bytes))
        };
        self.journalled(read).unwrap_or_default().into_vec()
    }

    /// Counts `size` bytes against the output limit.
    pub fn spend(&mut self, size: u64) -> Result<(), Stop> {
        self.output = self.output.saturating_add(size);
        if self.output > self.max_output { Err(Stop::OutputLimit) } else { Ok(()) }
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Stop> {
        let allowed = self.max_output.saturating_sub(self.output).min(bytes.len() as u64);
        self.report(&Report::Output(stream, bytes[..allowed as usize].to_vec()));
        self.spend(bytes.len() as u64)
    }

    pub fn trace(&mut self, step: Step) {
        self.report(&Report::Step(step));
    }

    // A caller that stops listening kills the worker, so a failure to send needs no handling.
    fn report(&mut self, report: &Report) {
        if !matches!(self.journal, Journal::Replaying { .. }) {
            let _ = self.channel.queue(report);
        }
    }

    pub fn flush(&mut self) {
        let _ = self.channel.flush();
    }
}
