//! Judges one run of a submission.

use std::borrow::Cow;
use std::io;

use super::assignment::Assignment;
use super::cause::{Cause, Fault, Suspect};
use super::course::{Exit, Sign, Strictness, template};
use super::format::{self, Product, bytes_to_words, words_to_bytes};
use super::test::{Case, Meaning, Wanted};
use super::tidy::without_carriage_returns;
use super::{elf, mips};
use crate::process;
use crate::sandbox::{End, Ran};

/// Every test's first input has this stem.
const STEM: &str = "input";

/// The start and the end of what a program said.
pub fn excerpt(bytes: &[u8]) -> String {
    const EACH_END: usize = 8;
    let text = String::from_utf8_lossy(bytes);
    let mut lines: Vec<String> =
        text.trim_end().lines().map(|line| format!("| {}", line.chars().take(200).collect::<String>())).collect();
    if lines.len() > 2 * EACH_END {
        lines.splice(EACH_END..lines.len() - EACH_END, ["| ...".to_owned()]);
    }
    lines.join("\n")
}

/// The fault of a run that did not come to an ordinary exit.
pub fn abnormal_end(ran: &Ran, crash_messages: &[String]) -> Option<Fault> {
    let said = |what: String| format!("{what}\n{}", excerpt(&ran.stderr)).trim_end().to_owned();
    let stderr = String::from_utf8_lossy(&ran.stderr);
    Some(match ran.end {
        // This is how a shell passes on the death of its child.
        End::Signalled(signal) | End::Exited(signal @ (132..=139 | 159)) => {
            Fault::new(Cause::Crash, said(format!("It {}.", process::End::Signalled(signal % 128))))
        }
        End::Exited(code) if code != 0 && crash_messages.iter().any(|message| stderr.contains(message)) => {
            Fault::new(Cause::Crash, said("It died of an uncaught error.".to_owned()))
        }
        End::Exited(_) => return None,
        End::NotStarted(ref why) => Fault::certain(Cause::NotStarted, why.clone()),
        End::Escaped => Fault::new(Cause::Crash, "It killed the process that started it."),
        End::TimedOut => Fault::new(Cause::Timeout, "It was stopped at the time limit."),
        End::Flooded => Fault::new(Cause::Limit.of("output"), "It wrote too much."),
        End::OutOfMemory => Fault::new(Cause::Limit.of("memory"), "It used too much memory."),
        End::TooManyProcesses => Fault::new(Cause::Limit.of("processes"), "It started too many processes or threads."),
    })
}

impl Assignment<'_> {
    /// The names of the files that a run of `case` should write.
    pub(super) fn output_names(&self, case: &Case) -> Vec<String> {
        self.outputs(case)
            .iter()
            .filter_map(|output| Some(template::fill(output.file.as_ref()?.get_ref(), &[("stem", STEM)])))
            .collect()
    }

    pub(super) fn arguments(&self, case: &Case, templates: &[String]) -> Vec<String> {
        let names: Vec<_> = case.inputs.iter().map(|file| file.name.clone()).collect();
        let output = self.output_names(case).into_iter().next().unwrap_or_default();
        let first = names.first().map_or("", String::as_str);
        let values = [("input", first), ("inputs", &names.join(" ")), ("stem", STEM), ("output", &output)];
        let fill = |text: &String| if text == "{inputs}" { names.clone() } else { vec![template::fill(text, &values)] };
        let own =
            self.outputs(case).into_iter().take(1).flat_map(|output| &output.arguments).map(|text| text.get_ref());
        templates.iter().chain(own).chain(&case.more_arguments).flat_map(fill).collect()
    }

    /// The contents of each output.
    pub(super) fn written(&self, case: &Case, ran: &Ran) -> Vec<Option<Vec<u8>>> {
        let mut names = self.output_names(case).into_iter();
        let is_other = matches!(case.wanted, Wanted::OtherOutputs);
        let read = |output: &&super::course::Output| match output.file.as_ref().and_then(|_| names.next()) {
            Some(name) => ran
                .files
                .iter()
                .find(|file| file.name == name)
                .map(|file| file.bytes.clone())
                .or(is_other.then(|| ran.stdout.clone())),
            None => Some(ran.stdout.clone()),
        };
        self.outputs(case).iter().map(read).collect()
    }

    pub(super) fn judge(&self, case: &Case, ran: &Ran) -> io::Result<Option<Fault>> {
        if let Some(fault) = abnormal_end(ran, &self.course.errors.crash_messages) {
            return Ok(Some(fault));
        }
        let written = self.written(case, ran);
        let is_silent = written.iter().flatten().all(Vec::is_empty);
        let is_reported = self.course.errors.reported_by.iter().any(|sign| sign.holds(ran, is_silent));
        let said = || {
            let code = if let End::Exited(code) = ran.end { code } else { 0 };
            let is_printed = self.outputs(case).iter().all(|output| output.file.is_some());
            format!(
                "It exited with code {code}.\n{}",
                excerpt(&[if is_printed { &ran.stdout[..] } else { &[] }, &ran.stderr].concat())
            )
            .trim_end()
            .to_owned()
        };
        if let Wanted::Rejection { if_accepted, mentions } = &case.wanted {
            return Ok(self.judge_rejection(ran, is_reported, is_silent, if_accepted, mentions).map(|cause| {
                let ways: Vec<_> = self.course.errors.reported_by.iter().map(Sign::describe).collect();
                Fault::certain(cause, format!("An error is reported by {}. {}", ways.join(", or by "), said()))
            }));
        }
        let outputs: Vec<_> = written.into_iter().flatten().collect();
        if is_reported
            && !is_silent
            && outputs.len() == self.outputs(case).len()
            && self.judge_meaning(case, &outputs)?.is_none()
        {
            return Ok(Some(Fault { is_cosmetic: true, ..Fault::certain(Cause::FalseError, said()) }));
        } else if is_reported {
            return Ok(Some(Fault::new(Cause::RejectsValid, said())));
        } else if outputs == case.exact && !outputs.is_empty() && !matches!(case.meaning, Meaning::Link(_)) {
            return Ok(None);
        } else if outputs.len() < self.outputs(case).len() || (is_silent && outputs != case.exact) {
            let names = self.output_names(case);
            return Ok(Some(Fault::new(
                Cause::NoOutput,
                format!(
                    "Nothing was written to {}. {}",
                    if names.is_empty() { "standard output".to_owned() } else { names.join(" or ") },
                    said()
                ),
            )));
        }
        Ok(match self.judge_meaning(case, &outputs)? {
            Some(fault) => Some(self.judge_repaired(case, &outputs, &fault)?.unwrap_or(fault)),
            None if self.course.strictness == Strictness::Exact && !case.exact.is_empty() && outputs != case.exact => {
                Some(Fault {
                    is_cosmetic: true,
                    ..Fault::certain(Cause::WhiteSpace, first_difference(&case.exact.concat(), &outputs.concat()))
                })
            }
            None => None,
        })
    }

    fn judge_rejection(
        &self,
        ran: &Ran,
        is_reported: bool,
        is_silent: bool,
        if_accepted: &Suspect,
        mentions: &[String],
    ) -> Option<Suspect> {
        let messages = String::from_utf8_lossy(&ran.stderr) + String::from_utf8_lossy(&ran.stdout);
        let is_complete = mentions.iter().all(|name| messages.contains(name))
            || messages.lines().filter(|line| !line.trim().is_empty()).count() >= mentions.len();
        match is_reported {
            true => (!is_complete).then(|| Cause::StopsAtFirstError.into()),
            false if is_silent || ran.end != End::Exited(0) || messages.to_lowercase().contains("error") => {
                Some(Cause::ErrorConvention.into())
            }
            false => Some(if_accepted.clone()),
        }
    }

    /// Judges the outputs by what they say, however they are written.
    pub(super) fn judge_meaning(&self, case: &Case, written: &[Vec<u8>]) -> io::Result<Option<Fault>> {
        let (course, outputs) = (self.course, self.outputs(case));
        let read = |written: &[Vec<u8>], expected: &Product| {
            let mut product = Product::default();
            if course.is_elf() {
                let loaded = elf::load(self, &written.concat())?;
                [product.text, product.data] =
                    [loaded.text, loaded.data].map(|bytes| bytes_to_words(course.target().endian(), &bytes));
                return Ok(product);
            }
            outputs
                .iter()
                .zip(written)
                .try_for_each(|(output, bytes)| format::read(course, output, bytes, expected, &mut product))?;
            Ok(product)
        };
        let or_fault = |product: Result<Product, Fault>, judge: &dyn Fn(&Product) -> io::Result<Option<Fault>>| {
            product.map_or_else(|fault| Ok(Some(fault)), |product| judge(&product))
        };
        match &case.meaning {
            Meaning::Assembly(model) => or_fault(read(written, &model.product), &|actual| {
                mips::judge(course, &self.isa, model, &outputs, actual)
            }),
            Meaning::Link(linked) => {
                or_fault(read(written, &linked.product), &|actual| linked.judge(course, &outputs, actual))
            }
            Meaning::Object(expected) => Ok(elf::load(self, &written.concat())
                .map_or_else(Some, |actual| expected.judge(self, &case.source, &actual))),
            &Meaning::Program { sum, address } => {
                elf::judge_program(course.target(), case, sum, address, &written.concat())
            }
            Meaning::Opaque => {
                let sorted = |mut product: Product| {
                    [&mut product.symbols, &mut product.relocations, &mut product.imports]
                        .into_iter()
                        .for_each(|rows| rows.sort());
                    product
                };
                let is_same = match read(&case.exact, &Product::default()) {
                    Ok(expected) => {
                        read(written, &Product::default()).is_ok_and(|actual| sorted(actual) == sorted(expected))
                    }
                    Err(_) => words_of(&case.exact.concat()).eq(words_of(&written.concat())),
                };
                Ok((!is_same)
                    .then(|| Fault::new(Cause::WrongOutput, first_difference(&case.exact.concat(), &written.concat()))))
            }
        }
    }

    /// Sees whether a slip in writing the output hides work that is otherwise right.
    fn judge_repaired(&self, case: &Case, written: &[Vec<u8>], fault: &Fault) -> io::Result<Option<Fault>> {
        const MOST_STRAY: usize = 16;
        let (Some(bytes), Some(exact)) = (written.first(), case.exact.first()) else { return Ok(None) };
        let is_unreadable = fault.symptom.cause == Cause::Unreadable;
        let is_raw = self.outputs(case).iter().all(|output| format::is_raw(output));
        let found_at = memchr::memmem::find(bytes, &exact[..exact.len().min(32)])
            .filter(|&at| at > 0 && (is_raw || is_unreadable || at % 32 != 0));
        let guesses = (1..=MOST_STRAY.min(bytes.len())).filter(|_| is_unreadable && !is_raw && bytes.len() < 1 << 16);
        let mut repairs: Vec<(Suspect, String, Cow<'_, [u8]>)> = Vec::new();
        for count in found_at.into_iter().chain(guesses) {
            let subject =
                if count == 1 { "1 stray byte comes".to_owned() } else { format!("{count} stray bytes come") };
            repairs.push((
                Cause::StrayPrefix.of(subject),
                format!("They are {:02x?}.", &bytes[..count.min(MOST_STRAY)]),
                bytes[count..].into(),
            ));
        }
        if let Some(rest) = bytes.strip_prefix(&exact[..]).filter(|_| is_unreadable) {
            repairs.push((
                Cause::StraySuffix.into(),
                format!("They begin {:02x?}.", &rest[..rest.len().min(MOST_STRAY)]),
                exact.into(),
            ));
        }
        if is_raw && memchr::memmem::find(bytes, b"\r\n").is_some() {
            repairs.push((
                Cause::TextMode.into(),
                first_difference(exact, bytes),
                without_carriage_returns(bytes).into(),
            ));
        }
        let mut product = Product::default();
        let swapped = if is_raw {
            Some(words_to_bytes(backpatch_base::Endian::Big, &bytes_to_words(backpatch_base::Endian::Little, bytes)))
        } else {
            let output = self.outputs(case)[0];
            format::read(self.course, output, bytes, &Product::default(), &mut product).ok().map(|()| {
                product.text.iter_mut().chain(&mut product.data).for_each(|word| *word = word.swap_bytes());
                format::write(self.course, output, &product)
            })
        };
        repairs.extend(
            swapped.map(|swapped| (Cause::BytesSwapped.into(), first_difference(exact, bytes), swapped.into())),
        );
        for (cause, detail, repaired) in repairs {
            let outputs = [&[repaired.into_owned()], &written[1..]].concat();
            if self.judge_meaning(case, &outputs)?.is_none() {
                return Ok(Some(Fault {
                    is_cosmetic: true,
                    ..Fault::certain(cause, format!("{detail}\nApart from that, every bit is right."))
                }));
            }
        }
        Ok(None)
    }
}

fn words_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn first_difference(due: &[u8], found: &[u8]) -> String {
    let same = due.iter().zip(found).take_while(|(a, b)| a == b).count();
    let start = same.saturating_sub(16) / 4 * 4;
    let show = |bytes: &[u8]| {
        let part = &bytes[start..bytes.len().min(start + 48)];
        if due.is_ascii() && !due.contains(&0) {
            format!("\"{}\"", part.escape_ascii())
        } else {
            format!("{:02x?}", &part[..part.len().min(24)])
        }
    };
    format!(
        "The first difference is at byte {same}. From byte {start}:\nexpected  {}\nactual    {}",
        show(due),
        show(found)
    )
}

impl Sign {
    fn holds(&self, ran: &Ran, is_silent: bool) -> bool {
        let has = |bytes: &[u8], text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let is_said = |text: &String| {
            [&ran.stderr, &ran.stdout].iter().any(|bytes| has(&bytes.to_ascii_lowercase(), &text.to_ascii_lowercase()))
        };
        let is_exit = |exit| match exit {
            Exit::Nonzero => ran.end != End::Exited(0),
            Exit::Code(code) => ran.end == End::Exited(code.into()),
        };
        (is_silent || !self.no_output)
            && self.exit.is_none_or(is_exit)
            && self.stderr.iter().all(|text| has(&ran.stderr, text))
            && self.message.iter().all(is_said)
    }

    fn describe(&self) -> String {
        let exit = self.exit.map(|exit| {
            if let Exit::Code(code) = exit {
                format!("exit code {code}")
            } else {
                "an exit code other than 0".to_owned()
            }
        });
        let stderr = self.stderr.as_ref().map(|text| format!("`{text}` on standard error"));
        let message = self.message.as_ref().map(|text| format!("a message with `{text}`"));
        [exit, stderr, message, self.no_output.then(|| "no output".to_owned())]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" and ")
    }
}
