//! Whether two expansions do the same, judged by running both from the same register states.

use std::collections::HashMap;
use std::io;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::Target;
use crate::decode::mips::Word;
use crate::grade::format::words_to_bytes;
use crate::image::{Image, Permissions, Segment};
use crate::run::{self, Options, Outcome, Register, RegisterClass, Simulator, Stop};

/// Clear of a course's data. Branches are relative, so the code may stand anywhere.
const END: u32 = 0x2000_0000;
const BREAK: u32 = 0xd;
const EDGES: [u32; 5] = [0, 1, u32::MAX, 0x7fff_ffff, 0x8000_0000];
const STATES: u64 = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// It is the same only if every register starts at zero.
    OnlyFromZero(String),
    Differs(String),
}

/// Both run so that they end at the same address. A class mostly repeats a few expansions, so verdicts are kept.
pub fn compare(target: Target, expected: &[u32], actual: &[u32]) -> io::Result<Verdict> {
    type Key = (Target, Vec<u32>, Vec<u32>);
    static KNOWN: LazyLock<Mutex<HashMap<Key, Verdict>>> = LazyLock::new(Mutex::default);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (target, expected.to_vec(), actual.to_vec());
    if let Some(verdict) = known().get(&key) {
        return Ok(verdict.clone());
    }
    let verdict = try_states(target, expected, actual)?;
    known().insert(key, verdict.clone());
    Ok(verdict)
}

fn start(words: &[u32]) -> u32 {
    END - 4 * words.len() as u32
}

fn exits(words: &[u32]) -> impl Iterator<Item = u64> {
    let targets =
        words.iter().zip((u64::from(start(words))..).step_by(4)).filter_map(|(&word, at)| Word(word).flow(at).target());
    targets.filter(|target| !(u64::from(start(words))..=END.into()).contains(target))
}

fn try_states(target: Target, expected: &[u32], actual: &[u32]) -> io::Result<Verdict> {
    if exits(actual).any(|exit| !exits(expected).any(|due| due == exit)) {
        return Ok(Verdict::Differs("It branches to the wrong place.".to_owned()));
    }
    let accesses = || expected.iter().chain(actual).filter_map(|&word| Word(word).access());
    if accesses().any(|access| access.is_store)
        && !expected.iter().any(|&word| Word(word).access().is_some_and(|it| it.is_store))
    {
        return Ok(Verdict::Differs("It stores to memory.".to_owned()));
    }
    for state in 0..STATES {
        let mut random = fastrand::Rng::with_seed(state);
        let shared = random.u32(..);
        let mut value = || match state % 4 {
            _ if state == 0 => 0,
            0 => shared,
            1 => random.u32(..),
            _ => EDGES[random.usize(..EDGES.len())],
        };
        let is_set = |register: &Register| {
            matches!(register.name(), "hi" | "lo")
                || (register.class() == RegisterClass::General && register.name() != "zero")
        };
        let registers: Vec<_> =
            Register::all(target).filter(is_set).map(|register| (register, value().into())).collect();
        let memory = accesses().next().map(|_| state);
        let [due, found] = [expected, actual].map(|words| execute(target, words, &registers, memory));
        if let Some(difference) = difference(&due?, &found?, &registers) {
            return Ok(if state == 0 { Verdict::Differs(difference) } else { Verdict::OnlyFromZero(difference) });
        }
    }
    Ok(Verdict::Same)
}

fn execute(target: Target, words: &[u32], registers: &[(Register, u128)], memory: Option<u64>) -> io::Result<Outcome> {
    const DATA_BYTES: u64 = 1 << 16;
    let code =
        |address: u64, words: &[u32]| Segment::new(address, words_to_bytes(target.endian(), words), Permissions::CODE);
    let mut segments: Vec<_> = exits(words).map(|exit| code(exit, &[BREAK])).collect();
    segments.push(code(start(words).into(), &[words, &[BREAK]].concat()));
    let mut record = Vec::new();
    if let Some(mut random) = memory.map(fastrand::Rng::with_seed) {
        for base in [0, 0x1000_0000, 0x1001_0000] {
            segments.push(Segment::new(base, (0..DATA_BYTES).map(|_| random.u8(..)).collect(), Permissions::DATA));
            record.push(base..base + DATA_BYTES);
        }
    }
    let options = Options {
        machine: Simulator::Course.into(),
        registers: registers.to_vec(),
        record,
        max_steps: 100,
        ..Options::default()
    };
    run::execute(&Image::new(target, start(words).into(), segments), &options).map_err(io::Error::other)
}

fn difference(due: &Outcome, found: &Outcome, registers: &[(Register, u128)]) -> Option<String> {
    if found.stop != due.stop {
        return Some(format!("Run on Unicorn, it stops with: {}.", found.stop));
    }
    if found.pc != due.pc && due.stop == Stop::Breakpoint {
        return Some("Run on Unicorn, it branches when it should not, or the other way round.".to_owned());
    }
    let changed = registers.iter().find_map(|&(register, before)| {
        let (due, found) = (due.registers.get(register)?, found.registers.get(register)?);
        let name = register.name();
        (due != found && name != "at").then(|| {
            format!("Run on Unicorn with ${name} = {before:#x}, it leaves ${name} = {found:#x}, not {due:#x}.")
        })
    });
    changed.or((due.memory != found.memory).then(|| "Run on Unicorn, it leaves other values in memory.".to_owned()))
}
