//! Builds one submission, runs the tests, and turns the faults into feedback.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use backpatch_base::diag::Diagnostic;

use super::assignment::Assignment;
use super::blame::{Evidence, summary};
use super::candidate::Candidate;
use super::cause::{Cause, Fault};
use super::course::template;
use super::results::{Fingerprint, Graded, Points, Problem, Status, TestResult};
use super::test::{Case, Meaning, Test};
use super::unpack::unpack;
use super::verdict::{abnormal_end, excerpt};
use super::{own, submission};
use crate::report::printable;
use crate::sandbox::{Containment, End, Job, Limits, Policy, Sandbox};

/// An assignment and the sandbox for it.
pub struct Grader<'a> {
    pub(super) assignment: Assignment<'a>,
    sandbox: Sandbox,
    backpatch: PathBuf,
    /// Whether results tell all about hidden tests, for the instructor's eyes.
    pub reveals_hidden: bool,
    /// When all that is left counts as timed out.
    pub deadline: Option<Instant>,
}

struct Attempt<'a> {
    case: &'a Case,
    fault: Option<Fault>,
}

impl<'a> Grader<'a> {
    /// `backpatch` is this program, whose `grade warden` must call [`serve`](crate::sandbox::serve).
    /// No submission can read `secret`, nor the course's own files.
    pub fn new(
        assignment: Assignment<'a>,
        backpatch: &Path,
        containment: Option<Containment>,
        mut secret: Vec<PathBuf>,
    ) -> Result<Self, Diagnostic> {
        let course = assignment.course;
        let given = &course.submission;
        let mut readable: Vec<_> = given.readable.iter().map(|path| course.path(path)).collect();
        let own_lines = given.languages.iter().flat_map(|language| [&language.build, &language.command]);
        for line in [&given.command, &given.build].into_iter().chain(own_lines).flatten() {
            // What the instructor's own command names is meant to be used.
            let line = template::fill(
                line,
                &[("backpatch", &shlex::try_quote(&backpatch.to_string_lossy()).unwrap_or_default())],
            );
            let words = shlex::split(&line).unwrap_or_default();
            readable.extend(words.first().and_then(|word| crate::sandbox::find_program(word)));
            readable.extend(
                words.iter().flat_map(|word| word.split([':', '='])).map(PathBuf::from).filter(|path| is_a_tool(path)),
            );
        }
        secret.extend(
            course
                .origin
                .path
                .iter()
                .cloned()
                .chain(own::files(course))
                .chain(course.reference.iter().map(|path| course.path(path.get_ref()))),
        );
        secret.extend(given.unreadable.iter().map(|path| course.path(path)));
        // Beside a secret are likely others, such as submissions that this run was not given.
        let folders = secret.iter().filter_map(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
        let unlisted = folders.chain([backpatch.to_owned()]).collect::<BTreeSet<_>>().into_iter().collect();
        let warden = vec![backpatch.into(), "grade".into(), "warden".into()];
        let sandbox = Sandbox::new(Policy { containment, warden, readable, secret, unlisted }).map_err(|error| {
            Diagnostic::error(format!("submissions cannot be contained here: {error}"))
                .help("`--containment none` runs them with all of your own rights")
        })?;
        let mut grader =
            Self { assignment, sandbox, backpatch: backpatch.to_owned(), reveals_hidden: false, deadline: None };
        grader.ask_reference()?;
        Ok(grader)
    }

    /// The barriers around each submission.
    pub fn containment(&self) -> Containment {
        self.sandbox.containment()
    }

    /// Whether the deadline has passed, so that tests may have been cut off.
    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// The same for two graders just when their results may stand side by side.
    pub fn setting(&self) -> Fingerprint {
        let course = self.assignment.course;
        let cases = self.assignment.tests.iter().flat_map(|test| &test.cases);
        let contents: Vec<_> =
            cases.map(|case| (&case.exact, case.inputs.iter().map(|file| &file.bytes).collect::<Vec<_>>())).collect();
        Fingerprint::of((&course.origin.text, course.seed, course.strictness as u8, self.reveals_hidden, contents))
    }

    /// Gives the reference solution's output to each test that has no other expected result.
    fn ask_reference(&mut self) -> Result<(), Diagnostic> {
        let course = self.assignment.course;
        let is_open =
            |case: &Case| matches!(case.meaning, Meaning::Opaque) && case.exact.is_empty() && !case.is_invalid();
        let Some(path) =
            course.reference.as_ref().filter(|_| self.assignment.tests.iter().any(|test| is_open(&test.cases[0])))
        else {
            return Ok(());
        };
        let failed = |why: String| course.mistake(path, format!("the reference solution fails: {why}"));
        let mut reference = self
            .prepare(&course.path(path.get_ref()))
            .map_err(|error| failed(error.to_string()))?
            .map_err(|fault| failed(fault.detail))?;
        let mut answers = Vec::new();
        for test in self.assignment.tests.iter().filter(|test| is_open(&test.cases[0])) {
            let ran = reference.run(&test.cases[0]).map_err(|error| failed(error.to_string()))?;
            let written: Option<Vec<_>> = self.assignment.written(&test.cases[0], &ran).into_iter().collect();
            answers.push(
                written
                    .filter(|_| ran.end == End::Exited(0))
                    .ok_or_else(|| failed(format!("it gives no output for {}", test.name)))?,
            );
        }
        drop(reference);
        let open = self.assignment.tests.iter_mut().map(|test| &mut test.cases[0]).filter(|case| is_open(case));
        open.zip(answers).for_each(|(case, answer)| case.exact = answer);
        Ok(())
    }

    fn prepare(&self, path: &Path) -> io::Result<Result<Candidate<'_>, Fault>> {
        let (course, mut cell) = (self.assignment.course, self.sandbox.cell()?);
        let (given, megabytes) = (course.limits, |count: u32| u64::from(count) << 20);
        let limits = Limits {
            time: Duration::from_secs_f64(given.seconds.0),
            memory: megabytes(given.memory_mb),
            output: megabytes(given.output_mb.into()),
            disk: megabytes(given.disk_mb),
            processes: given.processes.into(),
        };
        match unpack(course, path, cell.folder(), limits.disk) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
            Err(error) => {
                return Ok(Err(Fault::certain(
                    Cause::BuildFailed,
                    format!("The submission cannot be unpacked: {error}."),
                )));
            }
            Ok(()) => {}
        }
        let plan = match submission::plan(course, cell.folder(), &self.backpatch) {
            Ok(plan) => plan,
            Err(fault) => return Ok(Err(fault)),
        };
        if let Some(build) = plan.build {
            let limits = Limits {
                time: Duration::from_secs_f64(given.build_seconds.0),
                memory: megabytes(given.build_memory_mb),
                output: limits.disk.min(megabytes(128)),
                ..limits
            };
            let command = ["/bin/sh", "-c", &build].map(String::from).into();
            let ran = cell.run(&Job { command, stdin: Vec::new(), inputs: Vec::new(), outputs: Vec::new(), limits })?;
            if ran.end != End::Exited(0) && plan.is_build_needed {
                let said = || excerpt(&[&ran.stdout[..], &ran.stderr].concat());
                let why = abnormal_end(&ran, &[]).map_or_else(said, |fault| fault.detail);
                return Ok(Err(Fault::certain(Cause::BuildFailed, format!("$ {build}\n{why}"))));
            }
        }
        Ok(Ok(Candidate::new(&self.assignment, cell, plan.command, limits, self.deadline)))
    }

    /// Grades the folder or zip at `path`. An error is the system's fault or an interruption, never the submission's.
    pub fn grade(&self, name: &str, path: &Path) -> io::Result<Graded> {
        let tests = &self.assignment.tests;
        let is_shown = |test: &Test| !test.is_hidden || self.reveals_hidden;
        let shown_count = tests.iter().take_while(|test| is_shown(test)).count();
        let mut candidate = self.prepare(path)?;
        let mut attempts = Vec::new();
        attempt_all(&mut candidate, &tests[..shown_count], &mut attempts)?;
        // All that the student will read is settled before the submission sees any hidden input.
        let (mut results, mut problems) = self.explain(&attempts, candidate.as_mut().ok())?;
        attempt_all(&mut candidate, &tests[shown_count..], &mut attempts)?;
        for (index, (test, attempt)) in tests.iter().zip(&attempts).skip(shown_count).enumerate() {
            let result = self.result(test, attempt.fault.as_ref());
            results.push(TestResult {
                name: format!("hidden test {}", index + 1),
                topic: "hidden".to_owned(),
                ..result
            });
        }
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.lost));
        let (score, max_score) =
            (results.iter().map(|test| test.score).sum(), results.iter().map(|test| test.max_score).sum());
        Ok(Graded { name: name.to_owned(), score, max_score, problems, tests: results })
    }

    fn result(&self, test: &Test, fault: Option<&Fault>) -> TestResult {
        let credit = fault.map_or(1.0, |fault| {
            if fault.is_cosmetic { self.assignment.course.marks.format_credit.get_ref().0 } else { 0.0 }
        });
        let status = if fault.is_none() { Status::Passed } else { Status::Failed };
        let (name, topic, score) =
            (test.name.clone(), test.topic.clone(), Points::from(f64::from(test.worth) * credit));
        TestResult {
            name,
            topic,
            hidden: test.is_hidden,
            status,
            score,
            max_score: test.worth,
            cause: None,
            feedback: String::new(),
        }
    }

    fn explain(
        &self,
        attempts: &[Attempt<'_>],
        mut candidate: Option<&mut Candidate<'_>>,
    ) -> io::Result<(Vec<TestResult>, Vec<Problem>)> {
        const MOST_SHRUNK: usize = 6;
        let is_right = |attempt: &&Attempt<'_>| attempt.fault.as_ref().is_none_or(|fault| fault.is_cosmetic);
        let valid = || attempts.iter().filter(|attempt| !attempt.case.is_invalid());
        let passed: Vec<_> = valid().filter(is_right).map(|attempt| attempt.case).collect();
        let mut evidence = Evidence::new(&passed, valid().count());
        let (mut results, mut problems, mut culprits) = (Vec::new(), Vec::<Problem>::new(), Vec::new());
        for (test, &Attempt { case, ref fault }) in self.assignment.tests.iter().zip(attempts) {
            let mut result = self.result(test, fault.as_ref());
            if let Some(fault) = fault {
                let culprit = evidence.blame(case, fault);
                let summary = summary(case, &culprit, fault);
                (result.cause, result.feedback) =
                    (Some(culprit.cause), format!("{summary}\n{}", detail(case, fault)).trim_end().to_owned());
                let lost = result.max_score - result.score;
                let known = culprits.iter().position(|known| *known == (culprit.clone(), case.is_invalid()));
                let known = known.or_else(|| problems.iter().position(|problem| problem.summary == summary));
                if let Some(problem) = known.and_then(|index| problems.get_mut(index)) {
                    problem.lost = [problem.lost, lost].into_iter().sum();
                    problem.tests.push(test.name.clone());
                } else {
                    culprits.push((culprit.clone(), case.is_invalid()));
                    let smaller = candidate
                        .as_mut()
                        .filter(|_| problems.len() < MOST_SHRUNK)
                        .map(|candidate| candidate.shrink(case, fault, &culprit))
                        .transpose()?
                        .flatten();
                    let (case, fault) = smaller.as_ref().map_or((case, fault), |(case, fault)| (case, fault));
                    let input =
                        if matches!(culprit.cause, Cause::NothingToBuild | Cause::BuildFailed | Cause::NotStarted) {
                            String::new()
                        } else {
                            listing(&case.source)
                        };
                    problems.push(Problem {
                        cause: culprit.cause,
                        summary,
                        lost,
                        tests: vec![test.name.clone()],
                        input,
                        detail: detail(case, fault),
                    });
                }
            }
            results.push(result);
        }
        Ok((results, problems))
    }
}

/// Whether a word of a command names files to use, rather than a device or a place for temporary ones.
fn is_a_tool(path: &Path) -> bool {
    path.is_absolute()
        && !path.starts_with("/dev")
        && !std::env::temp_dir().starts_with(path)
        && path != Path::new("/tmp")
}

fn attempt_all<'a>(
    candidate: &mut Result<Candidate<'_>, Fault>,
    tests: &'a [Test],
    attempts: &mut Vec<Attempt<'a>>,
) -> io::Result<()> {
    for test in tests {
        let (spelling, mut fault) = match candidate {
            Ok(candidate) => candidate.attempt(test)?,
            Err(fault) => (0, Some(fault.clone())),
        };
        let case = &test.cases[spelling];
        let mut valid = attempts.iter().filter(|attempt| !attempt.case.is_invalid()).peekable();
        let is_refused = |attempt: &Attempt<'_>| attempt.fault.as_ref().is_some_and(Fault::is_refusal);
        if case.is_invalid() && fault.is_none() && valid.peek().is_some() && valid.all(is_refused) {
            fault = Some(Fault::certain(Cause::RejectsEverything, ""));
        }
        attempts.push(Attempt { case, fault });
    }
    Ok(())
}

fn detail(case: &Case, fault: &Fault) -> String {
    let line =
        fault.line.and_then(|index| Some(format!("Line {}: {}\n", index + 1, case.source.lines().nth(index)?.trim())));
    (line.unwrap_or_default() + &fault.detail).lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A source, with long runs of one line folded and control characters written out.
fn listing(source: &str) -> String {
    const MOST_LINES: usize = 60;
    let lines: Vec<_> = source.split_terminator('\n').collect();
    let fold = |run: &[&str]| match run.len() {
        ..4 => run.iter().map(|line| printable(line)).collect(),
        count => vec![printable(run[0]), format!("... and that line {} more times", count - 1)],
    };
    let mut shown: Vec<_> = lines.chunk_by(|a, b| a == b).flat_map(fold).collect();
    if shown.len() > MOST_LINES {
        shown.splice(MOST_LINES.., ["...".to_owned()]);
    }
    shown.join("\n")
}
