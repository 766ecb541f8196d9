//! Timing, peak memory, and the rows of the table.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use testkit::Run;

/// One line of the table.
pub struct Row {
    pub job: String,
    pub ours: String,
    pub peer: String,
    /// How many times better we are.
    pub ratio: f64,
    /// The least ratio that meets the goal.
    pub goal: f64,
}

/// Something to time, with the name that the table gives it.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut());

impl Row {
    pub const HEADING: &str = "| Job | backpatch | Best peer | Ratio | Goal |\n| --- | --- | --- | --- | --- |";

    /// Times `ours` and the peers in turns, and sets it beside the fastest of them.
    pub fn race(job: &str, goal: f64, ours: &mut dyn FnMut(), peers: &mut [Contender<'_>]) -> Self {
        const ROUNDS: std::ops::RangeInclusive<usize> = 3..=101;
        const BUDGET: Duration = Duration::from_secs(3);
        let mut our_times = Vec::new();
        let mut peer_times = vec![Vec::new(); peers.len()];
        let start = Instant::now();
        while our_times.len() < *ROUNDS.start() || (our_times.len() < *ROUNDS.end() && start.elapsed() < BUDGET) {
            our_times.push(time(ours));
            peers.iter_mut().zip(&mut peer_times).for_each(|((_, peer), times)| times.push(time(peer)));
        }
        let ours = median(our_times);
        let (peer, name) = peer_times.into_iter().map(median).zip(peers.iter().map(|peer| peer.0)).min().unwrap();
        let ratio = peer.div_duration_f64(ours);
        Self { job: job.to_owned(), ours: format!("{ours:.1?}"), peer: format!("{name} {peer:.1?}"), ratio, goal }
    }

    /// [`Row::race`] for whole processes.
    pub fn processes(job: &str, goal: f64, ours: Command, peers: Vec<(&str, Command)>) -> Self {
        let mut runners: Vec<_> = peers.into_iter().map(|(name, command)| (name, runner(command))).collect();
        let mut peers: Vec<Contender<'_>> = runners.iter_mut().map(|(name, run)| (*name, run as _)).collect();
        Self::race(job, goal, &mut runner(ours), &mut peers)
    }

    /// Compares the peak resident memory of two processes.
    pub fn memory(job: &str, ours: &Command, (name, peer): (&str, &Command)) -> Self {
        let [ours, peer] = [ours, peer].map(peak_megabytes);
        let job = format!("{job}, peak memory");
        Self { job, ours: format!("{ours:.1} MB"), peer: format!("{name} {peer:.1} MB"), ratio: peer / ours, goal: 1.0 }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, ours, peer, ratio, goal } = self;
        let verdict = if ratio < goal { " **missed**" } else { "" };
        write!(formatter, "| {job} | {ours} | {peer} | {ratio:.2} | {goal:.2}{verdict} |")
    }
}

/// Runs `command` quietly, and insists that it succeeds.
fn runner(mut command: Command) -> impl FnMut() {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    move || assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed")
}

fn time(job: &mut dyn FnMut()) -> Duration {
    let start = Instant::now();
    job();
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn peak_megabytes(command: &Command) -> f64 {
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["-f", "%M"]).arg(command.get_program()).args(command.get_args());
    let report = timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref())).finish().ok().stderr;
    report.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}
