//! Gives one source to both assemblers.

use std::collections::BTreeSet;

use backpatch::syntax::{Options, assemble};
use testkit::{Scratch, Target, objects, peers};

/// An object, or the lines that have errors.
pub type Outcome = Result<Vec<u8>, BTreeSet<usize>>;

pub struct Duel {
    target: Target,
    flags: String,
    scratch: Scratch,
}

impl Duel {
    pub fn new(target: Target, flags: &str) -> Self {
        Self { target, flags: flags.to_owned(), scratch: Scratch::new() }
    }

    pub fn ours(&self, source: &str) -> Outcome {
        let machine_flags = self.flags.split_whitespace().map(str::to_owned).collect();
        let assembled = assemble("a.s", source, &Options { machine_flags, ..Options::new(self.target) });
        let errors = assembled.diagnostics.iter().filter(|it| it.is_error());
        let lines = errors.map(|error| error.location.as_ref().map_or(0, |location| location.line));
        assembled.object.map(|object| object.elf()).ok_or_else(|| lines.collect())
    }

    pub fn theirs(&self, source: &str) -> Outcome {
        let command = format!("{} {} a.s -o a.o", peers::gnu(self.target, "as"), self.flags);
        let finished = self.scratch.write("a.s", source).run(&command);
        if finished.code == Some(0) {
            return Ok(self.scratch.read("a.o"));
        }
        let errors =
            finished.stderr.lines().filter(|line| line.contains(" Error: ") || line.contains("Internal error"));
        Err(errors.map(|line| line.split(':').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0)).collect())
    }

    /// How the results differ. Lines that both refuse are dropped, and the rest is tried again.
    pub fn differences(&self, lines: &[String]) -> Vec<String> {
        let source = lines.join("\n") + "\n";
        match (self.ours(&source), self.theirs(&source)) {
            (Ok(ours), Ok(theirs)) => {
                objects::differences_also_in(&ours, &theirs, &|name| [".pdr", ".gnu.attributes"].contains(&name))
            }
            (Err(ours), Err(theirs)) if ours.iter().any(|&line| line > 0 && theirs.contains(&line)) => {
                let kept = lines.iter().zip(1..).filter(|(_, line)| !(ours.contains(line) && theirs.contains(line)));
                self.differences(&kept.map(|(text, _)| text.clone()).collect::<Vec<_>>())
            }
            (ours, theirs) => vec![format!("lines with errors: ours {:?}, theirs {:?}", ours.err(), theirs.err())],
        }
    }

    /// Asserts that the results are the same. If not, it shows the fewest lines on which they differ.
    #[track_caller]
    pub fn assert_same(&self, mut lines: Vec<String>) {
        let Some(first) = self.differences(&lines).into_iter().next() else { return };
        let is_about_errors = |difference: &String| difference.starts_with("lines with errors");
        let mut chunk = lines.len();
        while chunk > 1 {
            chunk = chunk.div_ceil(2);
            for start in (0..lines.len()).step_by(chunk).rev() {
                let fewer = [&lines[..start], lines.get(start + chunk..).unwrap_or_default()].concat();
                if self.differences(&fewer).first().is_some_and(|it| is_about_errors(it) == is_about_errors(&first)) {
                    lines = fewer;
                }
            }
        }
        panic!("{} {}\n{}\n{}", self.target, self.flags, lines.join("\n"), self.differences(&lines).join("\n"));
    }
}
