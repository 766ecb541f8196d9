//! Spreads numbered jobs over threads, and over machines.

use std::fmt;
use std::io;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::process;

/// One machine's part of the work: every `of`th job, starting at the `index`th.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: usize,
    of: usize,
}

/// Text that is not `K/N`.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a shard is K/N, with K from 1 to N")]
pub struct BadShard;

impl Shard {
    /// All the work.
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// This shard's part of `jobs`.
    pub fn select<T>(self, jobs: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        jobs.into_iter().skip(self.index - 1).step_by(self.of)
    }

    /// Checks that `shards` make up the whole work, each part once.
    pub fn check_complete(shards: impl IntoIterator<Item = Self>) -> Result<(), String> {
        let mut shards: Vec<_> = shards.into_iter().collect();
        shards.sort();
        let of = shards.first().map_or(1, |shard| shard.of);
        if let Some(other) = shards.iter().find(|shard| shard.of != of) {
            return Err(format!("shards {} and {other} split the work in different ways", shards[0]));
        }
        if let Some(pair) = shards.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("shard {} is given twice", pair[0]));
        }
        let missing = (1..=of).map(|index| Self { index, of }).find(|shard| shards.binary_search(shard).is_err());
        missing.map_or(Ok(()), |shard| Err(format!("shard {shard} is missing")))
    }
}

impl FromStr for Shard {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        let (index, of) = text.split_once('/').ok_or(BadShard)?;
        let (index, of) = index.parse().ok().zip(of.parse().ok()).ok_or(BadShard)?;
        (1..=of).contains(&index).then_some(Self { index, of }).ok_or(BadShard)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.of)
    }
}

impl TryFrom<String> for Shard {
    type Error = BadShard;

    fn try_from(text: String) -> Result<Self, BadShard> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

/// Gives each of `jobs` to `work` on one of `threads` threads, and hands the results
/// to `collect` as they come. The first error, or an interruption, stops the rest.
pub fn for_each<Job, Done>(
    jobs: impl Iterator<Item = Job> + Send,
    threads: NonZeroUsize,
    work: impl Fn(Job) -> io::Result<Done> + Sync,
    collect: impl FnMut(Done) + Send,
) -> io::Result<()> {
    let threads = threads.get().min(jobs.size_hint().1.unwrap_or(usize::MAX));
    let (jobs, collect, has_failed) = (Mutex::new(jobs), Mutex::new(collect), AtomicBool::new(false));
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        while let Some(job) = next().filter(|_| !has_failed.load(Ordering::Relaxed)) {
            let done = work(job).inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            // What was cut short by the signal must not count as a result.
            process::check_interruption()?;
            collect.lock().unwrap_or_else(PoisonError::into_inner)(done);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, drain);
        let others: Vec<_> = (1..threads).map(spawn).collect::<io::Result<_>>()?;
        let own = drain();
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.fold(own, Result::and)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shards(texts: &[&str]) -> Vec<Shard> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn shards_share_out_every_job_once() {
        let mut jobs: Vec<_> =
            shards(&["1/3", "2/3", "3/3"]).into_iter().flat_map(|shard| shard.select(0..10)).collect();
        jobs.sort();
        assert_eq!(jobs, Vec::from_iter(0..10));
    }

    #[test]
    fn gaps_and_repeats_are_named() {
        assert_eq!(Shard::check_complete(shards(&["2/2", "1/2"])), Ok(()));
        assert_eq!(Shard::check_complete(shards(&["1/3", "3/3"])).unwrap_err(), "shard 2/3 is missing");
        assert_eq!(Shard::check_complete(shards(&["1/2", "1/2"])).unwrap_err(), "shard 1/2 is given twice");
        assert!(["0/2", "3/2", "1/0", "1"].iter().all(|text| text.parse::<Shard>().is_err()));
    }

    #[test]
    fn an_error_on_any_thread_is_returned() {
        let work = |job| if job == 70 { Err(io::Error::other("seventy")) } else { Ok(job) };
        let result = for_each(0..100, NonZeroUsize::new(3).unwrap(), work, drop);
        assert_eq!(result.unwrap_err().to_string(), "seventy");
    }
}
