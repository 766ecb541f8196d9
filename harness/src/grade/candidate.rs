//! Runs a built submission on test cases.

use std::io;
use std::time::{Duration, Instant};

use super::assignment::Assignment;
use super::cause::{Cause, Fault, Suspect};
use super::test::{Case, Meaning, Test, Wanted};
use crate::sandbox::{Cell, End, Job, Limits, Ran};

pub struct Candidate<'a> {
    assignment: &'a Assignment<'a>,
    cell: Cell<'a>,
    command: Vec<String>,
    limits: Limits,
    deadline: Option<Instant>,
    slowest: Option<Duration>,
    hangs: u32,
}

impl<'a> Candidate<'a> {
    pub fn new(
        assignment: &'a Assignment<'a>,
        cell: Cell<'a>,
        command: Vec<String>,
        limits: Limits,
        deadline: Option<Instant>,
    ) -> Self {
        Self { assignment, cell, command, limits, deadline, slowest: None, hangs: 0 }
    }

    pub fn run(&mut self, case: &Case) -> io::Result<Ran> {
        const LARGE: usize = 1 << 15;
        const HANGS_BEFORE_GIVING_UP: u32 = 3;
        let (assignment, mut limits) = (self.assignment, self.limits);
        let is_large = case.inputs.iter().any(|file| file.bytes.len() > LARGE);
        // A submission that hangs must not hold up the class for the full limit on every test.
        match self.slowest {
            _ if self.deadline.is_some_and(|deadline| Instant::now() > deadline) => return Ok(End::TimedOut.into()),
            None if self.hangs >= HANGS_BEFORE_GIVING_UP => return Ok(End::TimedOut.into()),
            Some(slowest) if self.hangs > 0 && !is_large => {
                limits.time = limits.time.min(Duration::from_secs(1) + 10 * slowest)
            }
            _ => {}
        }
        let is_piped = assignment.course.call.stdin;
        let stdin = if is_piped {
            case.inputs.iter().map(|file| &file.bytes[..]).collect::<Vec<_>>().concat()
        } else {
            Vec::new()
        };
        let inputs = if is_piped && !self.command.iter().any(|word| word.contains("{input")) {
            Vec::new()
        } else {
            case.inputs.clone()
        };
        let start = Instant::now();
        let ran = self.cell.run(&Job {
            command: assignment.arguments(case, &self.command),
            stdin,
            inputs,
            outputs: assignment.output_names(case),
            limits,
        })?;
        match &ran.end {
            End::TimedOut => self.hangs += 1,
            End::NotStarted(why) => return Ok(End::NotStarted(format!("`{}`: {why}", self.command[0])).into()),
            _ if !is_large => self.slowest = self.slowest.max(Some(start.elapsed())),
            _ => {}
        }
        Ok(ran)
    }

    /// The spelling that passed, or else the first one and its fault.
    pub fn attempt(&mut self, test: &Test) -> io::Result<(usize, Option<Fault>)> {
        let first = &test.cases[0];
        let ran = self.run(first)?;
        let Some(mut fault) = self.assignment.judge(first, &ran)? else { return Ok((0, None)) };
        for (index, case) in test.cases.iter().enumerate().skip(1).filter(|_| !fault.is_cosmetic) {
            let other = self.run(case)?;
            match self.assignment.judge(case, &other)? {
                Some(other) if !other.is_cosmetic && (other.is_refusal() || !fault.is_refusal()) => {}
                better => return Ok((index, better)),
            }
        }
        if matches!(ran.end, End::Exited(_)) && !first.is_invalid() {
            let again = self.run(first)?;
            let [before, after] = [&ran, &again].map(|ran| self.assignment.written(first, ran));
            if before != after && fault.is_cosmetic {
                fault.detail += "\nThe output changes between runs of the same input; look for uninitialised memory.";
            } else if before != after {
                fault = Fault { line: fault.line, ..Fault::certain(Cause::Unstable, fault.detail) };
            }
        }
        Ok((0, Some(fault)))
    }

    /// Drops lines for as long as the source stays valid and fails in the same way.
    pub fn shrink(&mut self, case: &Case, fault: &Fault, culprit: &Suspect) -> io::Result<Option<(Case, Fault)>> {
        const MOST_RUNS: usize = 40;
        const MOST_LINES: usize = 1000;
        const PATIENCE: Duration = Duration::from_secs(3);
        let mut lines: Vec<_> = case.source.split_inclusive('\n').collect();
        if !matches!((&case.meaning, &case.wanted), (Meaning::Assembly(_), Wanted::Output))
            || lines.len() > MOST_LINES
            || case.inputs.len() > 1
            || fault.symptom.cause == Cause::Timeout
        {
            return Ok(None);
        }
        let is_frame = |line: &str| [".text", ".data", ".set"].iter().any(|word| line.trim().starts_with(word));
        let (start, mut runs, mut best) = (Instant::now(), 0, None);
        let mut size = lines.len().next_power_of_two() / 2;
        while size > 0 {
            for from in (0..lines.len()).step_by(size).rev() {
                let is_kept = |&(index, line): &(usize, &&str)| !(from..from + size).contains(&index) || is_frame(line);
                let fewer: Vec<_> = lines.iter().enumerate().filter(is_kept).map(|line| *line.1).collect();
                let is_useful = |smaller: &Case| {
                    let has_words =
                        matches!(&smaller.meaning, Meaning::Assembly(model) if !model.product.text.is_empty());
                    has_words
                        && fewer.len() < lines.len()
                        && (smaller.suspects.contains(culprit) || !case.suspects.contains(culprit))
                };
                let Some(smaller) = self.assignment.case(&fewer.concat(), Wanted::Output).ok().filter(is_useful) else {
                    continue;
                };
                runs += 1;
                if runs > MOST_RUNS || start.elapsed() > PATIENCE {
                    return Ok(best);
                }
                let ran = self.run(&smaller)?;
                let is_same = |new: &Fault| {
                    new.symptom == fault.symptom && new.matches.contains(culprit) == fault.matches.contains(culprit)
                };
                if let Some(new) = self.assignment.judge(&smaller, &ran)?.filter(is_same) {
                    let detail = if fault.is_cosmetic { fault.detail.clone() } else { new.detail };
                    (lines, best) = (fewer, Some((smaller, Fault { detail, ..new })));
                }
            }
            size /= 2;
        }
        Ok(best)
    }
}
