//! Runs other people's programs, within limits, and leaves nothing of them running.
//!
//! Each program leads a process group of its own, which is killed however the run ends. The terminal's
//! Ctrl-C therefore never reaches it. After [`catch_interrupts`], the signal instead makes every [`run`]
//! return [`io::ErrorKind::Interrupted`], so that callers unwind and remove their temporary files.

use std::fmt;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal, kill_process_group, pidfd_open, prlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// What one run may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Time on the clock.
    pub time: Duration,
    /// Bytes on each of standard output and standard error.
    pub output: usize,
    /// Bytes in any one file that it writes.
    pub file: u64,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// With this exit code.
    Exited(i32),
    /// By this signal.
    Signalled(i32),
    /// Killed at the time limit.
    TimedOut,
    /// Killed at the output limit.
    Flooded,
}

/// What a program did.
#[derive(Clone, Debug)]
pub struct Finished {
    /// How it ended.
    pub end: End,
    /// Its standard output, up to the limit.
    pub stdout: Vec<u8>,
    /// Its standard error, up to the limit.
    pub stderr: Vec<u8>,
}

impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(code) => write!(formatter, "exited with code {code}"),
            Self::Signalled(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(formatter, "died of {name}"),
                None => write!(formatter, "died of signal {signal}"),
            },
            Self::TimedOut => formatter.write_str("ran out of time"),
            Self::Flooded => formatter.write_str("flooded its output"),
        }
    }
}

struct Interrupts {
    signal: Arc<AtomicUsize>,
    /// Readable once a signal has come. Nobody drains it, so it wakes every thread.
    alarm: PipeReader,
}

static INTERRUPTS: OnceLock<Interrupts> = OnceLock::new();

/// Makes Ctrl-C, SIGTERM and SIGHUP interrupt [`run`] instead of ending this process.
pub fn catch_interrupts() -> io::Result<()> {
    let (alarm, bell) = io::pipe()?;
    let Interrupts { signal: caught, .. } = match INTERRUPTS.set(Interrupts { signal: Arc::default(), alarm }) {
        Ok(()) => INTERRUPTS.wait(),
        Err(_) => return Ok(()),
    };
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_usize(signal, Arc::clone(caught), signal as usize)?;
        signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
    }
    Ok(())
}

/// The signal that asked this process to stop, if one has.
pub fn interruption() -> Option<i32> {
    let signal = INTERRUPTS.get()?.signal.load(Ordering::SeqCst);
    (signal != 0).then_some(signal as i32)
}

/// An error once this process has been asked to stop.
pub fn check_interruption() -> io::Result<()> {
    interruption().map_or(Ok(()), |_| Err(io::Error::new(io::ErrorKind::Interrupted, "interrupted")))
}

/// Runs `command` with `input` on its standard input. An error means that it could not be started,
/// or that this process was interrupted.
pub fn run(command: &mut Command, input: &[u8], limits: Limits) -> io::Result<Finished> {
    command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
    supervise(command.stdout(Stdio::piped()), input, limits)
}

/// [`run`] for a command whose standard input and output the caller has chosen.
pub fn supervise(command: &mut Command, input: &[u8], limits: Limits) -> io::Result<Finished> {
    check_interruption()?;
    let mut group = Group(command.stderr(Stdio::piped()).process_group(0).spawn()?);
    let pid = Pid::from_child(&group.0);
    for (resource, most) in [(Resource::Fsize, limits.file), (Resource::Core, 0)] {
        // Set from outside, because a hook in the child would turn a cheap spawn into a fork. It fails
        // only if the child has gone or already has a lower limit.
        let _ = prlimit(Some(pid), resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let exit = pidfd_open(pid, PidfdFlags::empty())?;
    let mut feed = Feed { pipe: without_blocking(group.0.stdin.take())?, rest: input };
    let mut drains = [without_blocking(group.0.stdout.take())?, without_blocking(group.0.stderr.take())?]
        .map(|pipe| Drain { pipe, bytes: Vec::new() });
    let start = Instant::now();
    let killed_for = loop {
        let has_exited = wait(&exit, &feed, &drains, limits.time.saturating_sub(start.elapsed()))?;
        check_interruption()?;
        feed.advance();
        drains.iter_mut().try_for_each(|drain| drain.advance(limits.output))?;
        if drains.iter().any(|drain| drain.bytes.len() > limits.output) {
            break Some(End::Flooded);
        } else if has_exited {
            break None;
        } else if start.elapsed() >= limits.time {
            break Some(End::TimedOut);
        }
    };
    let end = match killed_for {
        Some(end) => end,
        None => group.finish()?,
    };
    let [stdout, stderr] = drains.map(|mut drain| {
        drain.bytes.truncate(limits.output);
        drain.bytes
    });
    Ok(Finished { end, stdout, stderr })
}

/// Sleeps until there is something to do, and says whether the program has exited.
fn wait(exit: &OwnedFd, feed: &Feed<'_>, drains: &[Drain; 2], time: Duration) -> io::Result<bool> {
    let alarm = INTERRUPTS.get().map(|interrupts| interrupts.alarm.as_fd());
    let readable = [exit].into_iter().chain(drains.iter().flat_map(|drain| &drain.pipe)).map(AsFd::as_fd).chain(alarm);
    let mut watched: Vec<_> = readable.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN)).collect();
    watched.extend(feed.pipe.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
    match poll(&mut watched, Timespec::try_from(time).ok().as_ref()) {
        Ok(_) => Ok(!watched[0].revents().is_empty()),
        Err(Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn without_blocking(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Option<OwnedFd>> {
    let pipe = pipe.map(Into::into);
    pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
    Ok(pipe)
}

/// A child that has not been reaped, so its number still names its process group.
struct Group(Child);

impl Group {
    fn kill_and_reap(&mut self) -> io::Result<End> {
        // Fails only when no member is left.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        // The leader may have moved to another group.
        self.0.kill()?;
        let status = self.0.wait()?;
        Ok(status.code().map_or(End::Signalled(status.signal().unwrap_or_default()), End::Exited))
    }

    fn finish(self) -> io::Result<End> {
        // Its pipes have been taken, so the child holds nothing that needs dropping.
        std::mem::ManuallyDrop::new(self).kill_and_reap()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.kill_and_reap();
    }
}

struct Feed<'a> {
    pipe: Option<OwnedFd>,
    rest: &'a [u8],
}

impl Feed<'_> {
    fn advance(&mut self) {
        let Some(pipe) = &self.pipe else { return };
        match rustix::io::write(pipe, self.rest) {
            Ok(written) => self.rest = &self.rest[written..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A program need not read its input.
            Err(_) => self.rest = &[],
        }
        if self.rest.is_empty() {
            self.pipe = None;
        }
    }
}

struct Drain {
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl Drain {
    fn advance(&mut self, limit: usize) -> io::Result<()> {
        let mut buffer = [0; 1 << 14];
        while let Some(pipe) = self.pipe.as_ref().filter(|_| self.bytes.len() <= limit) {
            match rustix::io::read(pipe, &mut buffer) {
                Ok(0) => self.pipe = None,
                Ok(count) => self.bytes.extend_from_slice(&buffer[..count]),
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const LIMITS: Limits = Limits { time: Duration::from_secs(60), output: 1 << 20, file: 1 << 20 };

    fn shell(script: &str, input: &[u8], limits: Limits) -> Finished {
        run(Command::new("sh").args(["-c", script]), input, limits).unwrap()
    }

    #[rstest]
    #[case("exit 3", End::Exited(3))]
    #[case("kill -SEGV $$", End::Signalled(11))]
    #[case("yes", End::Flooded)]
    #[case("yes >&2", End::Flooded)]
    fn each_end_is_named(#[case] script: &str, #[case] end: End) {
        assert_eq!(shell(script, b"", LIMITS).end, end);
    }

    #[test]
    fn a_hang_ends_at_the_time_limit() {
        let limits = Limits { time: Duration::from_millis(50), ..LIMITS };
        assert_eq!(shell("exec >&- 2>&-; sleep 600", b"", limits).end, End::TimedOut);
    }

    #[test]
    fn input_larger_than_a_pipe_comes_back_whole() {
        let input = vec![b'x'; 500_000];
        assert_eq!(shell("cat", &input, LIMITS).stdout, input);
        assert_eq!(shell("true", &input, LIMITS).end, End::Exited(0));
    }

    #[test]
    fn a_child_left_in_the_background_is_killed() {
        let finished = shell("sleep 600 & echo $!", b"", LIMITS);
        let status = format!("/proc/{}/status", String::from_utf8(finished.stdout).unwrap().trim());
        let is_gone = || {
            std::thread::sleep(Duration::from_millis(10));
            std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
        };
        assert!((0..3000).any(|_| is_gone()));
    }
}
