//! Tests the assignment itself.

use std::collections::BTreeSet;
use std::io;

use super::assignment::Assignment;
use super::cause::{Cause, Suspect};
use super::course::{Course, Tool};
use super::grader::Grader;
use super::results::Graded;

/// What is wrong with an assignment.
#[derive(Debug)]
pub struct Checked {
    /// Each topic, and its number of tests.
    pub topics: Vec<(String, usize)>,
    /// The marks of the reference solution, if the course names one.
    pub reference: Option<Graded>,
    /// The goldens and invalid inputs that disagree with the course file.
    pub stale: Vec<String>,
    /// The kinds of bug that no test gives a chance to show.
    pub missed: Vec<String>,
}

impl Checked {
    /// Whether the assignment would take marks from a right submission.
    pub fn is_unfair(&self) -> bool {
        !self.stale.is_empty() || self.reference.as_ref().is_some_and(|graded| graded.score != graded.max_score)
    }
}

fn exercised(assignment: &Assignment<'_>) -> BTreeSet<Suspect> {
    assignment.tests.iter().flat_map(|test| &test.cases[0].suspects).cloned().collect()
}

/// Compares the tests with all that could be generated for the course, and grades its reference solution.
pub fn check(grader: &Grader<'_>) -> io::Result<Checked> {
    let assignment = &grader.assignment;
    let (course, origin) = (assignment.course, &assignment.course.origin);
    let mut whole = Course::parse(origin.text.clone(), origin.name.clone(), origin.path.clone())
        .map_err(|error| io::Error::other(error.message))?;
    (whole.marks.generated, whole.topics, whole.tests, whole.seed) =
        (true, Default::default(), Vec::new(), course.seed);
    let possible = Assignment::new(&whole, assignment.toolchain).map_err(|error| io::Error::other(error.message))?;
    let (all, own) = (exercised(&possible), exercised(assignment));
    let missing: Vec<_> = all.difference(&own).collect();
    let sentence = |same: &[&Suspect]| {
        let subjects: Vec<_> = same.iter().map(|suspect| suspect.subject.as_str()).collect();
        let joint = if same[0].cause.text().contains("`_`") { "`, `" } else { " or " };
        same[0].cause.of(subjects.join(joint)).text()
    };
    let mut missed: Vec<_> = missing.chunk_by(|a, b| a.cause == b.cause).map(sentence).collect();
    if course.tool == Tool::Assembler && !course.is_elf() && !course.errors.exact_ranges {
        missed.push(format!(
            "{}, if it is just past the limit (`exact_ranges` is off)",
            Cause::AcceptsOutOfRange.of("value").text()
        ));
    }
    if course.tool == Tool::Assembler && !course.is_elf() && !course.errors.strict_syntax {
        missed.push("a malformed register, label or separator is accepted (`strict_syntax` is off)".to_owned());
    }
    if course.tool == Tool::Linker && course.is_elf() && course.call.address_arguments.is_empty() {
        missed.push("the program works at one address only (there are no `address_arguments`)".to_owned());
    }
    if let Some(path) = course.reference.as_ref().map(|path| course.path(path.get_ref())).filter(|path| !path.exists())
    {
        return Err(io::Error::other(format!("the `reference` solution {} does not exist", path.display())));
    }
    let reference = course
        .reference
        .as_ref()
        .map(|path| grader.grade("the reference solution", &course.path(path.get_ref())))
        .transpose()?;
    let topics = assignment
        .tests
        .chunk_by(|a, b| a.topic == b.topic)
        .map(|tests| (tests[0].topic.clone(), tests.len()))
        .collect();
    Ok(Checked { topics, reference, stale: assignment.doubts.clone(), missed })
}
