//! Decides what a case's trial means: a pass, a feature that the tool declines, or a finding.

use std::io;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::Hunt;
use super::generate::tame;
use super::probe::{Definition, Demand, Probe};
use super::shrink::shrink;
use super::trial::{Symptom, Trial};
use super::write::{Sources, write};
use crate::report::{Outcome, Verdict, printable};
use crate::suite::layout;
use crate::toolchain::Toolchain;

/// A refusal of a valid target is a finding only if it says that the target does not fit.
const RANGE_WORDS: [&str; 7] = ["range", "truncated", "overflow", "fit", "reach", "align", "bounds"];

/// What became of one probe.
pub struct Event {
    /// The name that it shares with its like.
    pub group: String,
    pub verdict: Verdict,
    /// A finding's files.
    pub files: Sources,
}

pub struct Triage<'a> {
    hunt: &'a Hunt<'a>,
    toolchain: &'a dyn Toolchain,
    /// For each feature that has been tried at its tamest, the tool's refusal, if it gave one.
    refusals: Mutex<HashMap<(&'static str, Definition), Option<String>>>,
}

impl Event {
    fn pass(probe: &Probe, unverified: u64) -> Self {
        let mut verdict = Verdict::new(Outcome::Pass, "");
        verdict.unverified = unverified;
        Self { group: probe.form.name.to_owned(), verdict, files: Vec::new() }
    }

    fn declined(probe: &Probe, message: &str) -> Self {
        Self {
            group: format!("{} (declined)", probe.form.name),
            verdict: Verdict::new(Outcome::Unsupported, message),
            files: Vec::new(),
        }
    }
}

impl<'a> Triage<'a> {
    pub fn new(hunt: &'a Hunt<'a>, toolchain: &'a dyn Toolchain) -> Self {
        Self { hunt, toolchain, refusals: Mutex::default() }
    }

    fn attempt(&self, probes: &[Probe]) -> io::Result<Trial> {
        self.hunt.try_probes(self.toolchain, probes)
    }

    /// An event for each of `probes`, which make case `number`.
    pub fn judge(&self, number: u64, probes: Vec<Probe>) -> io::Result<Vec<Event>> {
        let trial = self.attempt(&probes)?;
        let Some(symptom) = trial.symptom() else {
            let share = |index| if index == 0 { trial.unverified } else { 0 };
            return Ok(probes.iter().enumerate().map(|(index, probe)| Event::pass(probe, share(index))).collect());
        };
        if let [probe] = probes[..] {
            return Ok(vec![self.judge_alone(number, probe, trial)?]);
        }
        let alone = probes.iter().map(|&probe| Ok((probe, self.attempt(&[probe])?))).collect::<io::Result<Vec<_>>>()?;
        if alone.iter().all(|(_, trial)| trial.fault.is_none()) && !matches!(symptom, Symptom::Refused(_)) {
            return Ok(vec![self.finding(number, probes, symptom, trial)?]);
        }
        alone.into_iter().map(|(probe, trial)| self.judge_alone(number, probe, trial)).collect()
    }

    fn judge_alone(&self, number: u64, probe: Probe, trial: Trial) -> io::Result<Event> {
        let Some((symptom, evidence)) = &trial.fault else { return Ok(Event::pass(&probe, trial.unverified)) };
        if let Symptom::Refused(_) = symptom {
            // A refusal proves nothing, good or bad, about a tool that refuses the feature at its tamest.
            if let Some(message) = self.refusal_of_feature(&probe)? {
                return Ok(Event::declined(&probe, &message));
            }
            if probe.demand() != Some(Demand::Accept) {
                return Ok(Event::pass(&probe, 0));
            }
            let message = evidence.join("\n").to_lowercase();
            let plain = Probe { symbol: probe.value(), addend: 0, padding: 0, ..probe };
            let is_about_range = RANGE_WORDS.iter().any(|word| message.contains(word));
            if !is_about_range || plain.is_sound() && self.attempt(&[plain])?.symptom() != Some(*symptom) {
                return Ok(Event::declined(&probe, &summary(&probe, evidence)));
            }
        }
        self.finding(number, vec![probe], *symptom, trial)
    }

    fn refusal_of_feature(&self, probe: &Probe) -> io::Result<Option<String>> {
        let (feature, known) =
            ((probe.form.name, probe.definition), || self.refusals.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(refusal) = known().get(&feature) {
            return Ok(refusal.clone());
        }
        let fault = self.attempt(&[tame(probe)])?.fault;
        let refusal = fault
            .filter(|(symptom, _)| matches!(symptom, Symptom::Refused(_)))
            .map(|(_, message)| summary(probe, &message));
        known().insert(feature, refusal.clone());
        Ok(refusal)
    }

    fn finding(&self, number: u64, probes: Vec<Probe>, symptom: Symptom, mut trial: Trial) -> io::Result<Event> {
        let (target, syntax) = (self.hunt.target, self.hunt.syntax(self.toolchain));
        let probes = shrink(probes, syntax, |fewer| {
            let smaller = self.attempt(fewer)?;
            let is_declined = matches!(symptom, Symptom::Refused(_)) && self.refusal_of_feature(&fewer[0])?.is_some();
            let still_fails = smaller.symptom() == Some(symptom) && !is_declined;
            if still_fails {
                trial = smaller;
            }
            Ok(still_fails)
        })?;
        let forms = Vec::from_iter(probes.iter().map(|probe| probe.form.name)).join("+");
        let about = [
            format!("With `{forms}` and a symbol that is {}, {}.", probes[0].definition.name(), symptom.describe()),
            format!(
                "Found with {} and {}, in case {number} of seed {}.",
                self.toolchain.assembler(),
                self.toolchain.linker(),
                self.hunt.seed
            ),
        ];
        let mut files = write(target, syntax, &probes, &about.clone().map(|line| printable(&line)));
        let mut verdict = Verdict::new(Outcome::Pass, "");
        let listing = files
            .iter()
            .flat_map(|(name, text)| [format!("== {name}")].into_iter().chain(text.lines().map(str::to_owned)));
        verdict.fail(
            symptom.describe(),
            trial.fault.take().into_iter().flat_map(|(_, evidence)| evidence).take(40).chain(listing),
        );
        verdict.outcome = match symptom {
            Symptom::Crashed(_) => Outcome::Crash,
            Symptom::Hung(_) => Outcome::Timeout,
            _ => Outcome::Fail,
        };
        files.extend(
            trial
                .files
                .get(layout::SCRIPT)
                .map(|script| (layout::SCRIPT.to_owned(), String::from_utf8_lossy(script).into_owned())),
        );
        files.push(("reproduce.sh".to_owned(), self.script(&about[0], symptom, trial.files.commands())));
        let group = format!("{}-{}", if probes.len() == 1 { &forms } else { "several" }, symptom.slug());
        Ok(Event { group, verdict: verdict.with_commands(trial.files.commands()), files })
    }

    /// The tools' own commands, and then one that shows the fault.
    fn script(&self, about: &str, symptom: Symptom, commands: &[String]) -> String {
        let target = self.hunt.target;
        let objdump = format!("{}-objdump", target.triple());
        let show = match symptom {
            Symptom::WrongObject | Symptom::LatentWrongObject => format!("{objdump} -Dr main.o\n"),
            Symptom::Accepted(_) => format!(
                "# A command above should have failed.\n{objdump} -D {}\n",
                if commands.iter().any(|command| command.contains("image.elf")) { "image.elf" } else { "main.o" }
            ),
            Symptom::WrongLink | Symptom::WrongRun => {
                format!("{objdump} -D image.elf\n# The exit code should be 42.\nqemu-{target} image.elf\n")
            }
            _ => String::new(),
        };
        format!("#!/bin/sh\n# {about}\nset -ex\ncd \"$(dirname \"$0\")\"\n{}\n{show}", commands.join("\n"))
    }
}

/// The line of a refusal that says most.
fn summary(probe: &Probe, message: &[String]) -> String {
    let line = message.iter().find(|line| line.to_lowercase().contains("error")).or(message.last());
    format!("for a symbol that is {}: {}", probe.definition.name(), line.map_or("no message", |line| line.trim()))
}
