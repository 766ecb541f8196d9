//! Results as text for a terminal, a spreadsheet, web pages and grading platforms.

mod html;
mod platforms;

use std::collections::BTreeMap;
use std::io;

pub use html::{class_page, page_name, student_page};
pub use platforms::{classroom, gradescope};

use super::results::{Graded, Points, Problem, Results, Status};
use crate::report::printable;

fn indented(text: &str, by: &str) -> String {
    text.lines().map(|line| format!("{by}{line}\n")).collect()
}

fn failed_tests(problem: &Problem) -> String {
    const MOST_NAMED: usize = 4;
    let more =
        problem.tests.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!("; and {more} more"));
    format!("Fails: {}{}", problem.tests[..problem.tests.len().min(MOST_NAMED)].join("; "), more.unwrap_or_default())
}

fn hidden_failures(graded: &Graded) -> Option<String> {
    let count = graded.tests.iter().filter(|test| test.hidden && test.status == Status::Failed).count();
    (count > 0).then(|| format!("Hidden tests that fail: {count}."))
}

/// One submission's marks, and each of its problems in full.
pub fn feedback(graded: &Graded) -> String {
    let mut text = format!("{}: {} of {}\n", printable(&graded.name), graded.score, graded.max_score);
    for problem in &graded.problems {
        text += &format!("\n  -{}: {}\n    {}\n", problem.lost, problem.summary, printable(&failed_tests(problem)));
        if !problem.input.is_empty() {
            text += &format!("    Input:\n{}", indented(&problem.input, "      "));
        }
        text += &indented(&problem.detail, "    ");
    }
    text + &hidden_failures(graded).map(|line| format!("\n  {line}\n")).unwrap_or_default()
}

/// A line for each submission.
pub fn table(results: &Results) -> String {
    let width = results.submissions.iter().map(|graded| printable(&graded.name).chars().count()).max().unwrap_or(0);
    let line = |graded: &Graded| {
        let more = if graded.problems.len() > 1 {
            format!(" (and {} more)", graded.problems.len() - 1)
        } else {
            String::new()
        };
        let worst =
            graded.problems.first().map(|problem| problem.summary.clone() + &more).or_else(|| hidden_failures(graded));
        format!(
            "{:width$}  {:>6} of {}  {}",
            printable(&graded.name),
            graded.score,
            graded.max_score,
            worst.unwrap_or_default()
        )
        .trim_end()
        .to_owned()
            + "\n"
    };
    results.submissions.iter().map(line).collect()
}

/// Each problem and the number of submissions that have it, the commonest first.
fn common_problems(results: &Results) -> Vec<(&str, usize)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    results
        .submissions
        .iter()
        .flat_map(|graded| &graded.problems)
        .for_each(|problem| *counts.entry(&problem.summary).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|count| std::cmp::Reverse(count.1));
    counts
}

/// A row for each submission, and a column for each topic.
pub fn csv(results: &Results) -> io::Result<Vec<u8>> {
    // A spreadsheet would run text that starts like a formula, and some split cells at semicolons too.
    let text = |cell: &str| {
        let cell = printable(cell).replace(';', ",");
        if cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with('\t') {
            format!("'{cell}")
        } else {
            cell
        }
    };
    let number = |points: Points| f64::from(points).to_string();
    // Without the mark, Excel reads accents in names as Windows-1252.
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    let topics = results.submissions.first().map(Graded::topics).unwrap_or_default();
    writer.write_record(
        ["name", "score", "max_score"]
            .into_iter()
            .chain(topics.iter().map(|topic| topic.0))
            .chain(["problems"])
            .map(text),
    )?;
    for graded in &results.submissions {
        let problems: Vec<_> = graded.problems.iter().map(|problem| problem.summary.as_str()).collect();
        let marks = [graded.score, graded.max_score]
            .into_iter()
            .chain(graded.topics().into_iter().map(|topic| topic.1))
            .map(number);
        writer.write_record([text(&graded.name)].into_iter().chain(marks).chain([text(&problems.join(" | "))]))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
