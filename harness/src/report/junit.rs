//! JUnit XML, with a test suite for each toolchain.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Entry, Outcome, Results, printable};

impl Results {
    /// The results as JUnit XML.
    pub fn junit(&self) -> io::Result<String> {
        let mut report = Report::new("backpatch");
        for tools in &self.toolchains {
            let mut suite = TestSuite::new(printable(&tools.name));
            suite.add_properties([("assembler", &*tools.assembler), ("linker", &*tools.linker)]);
            suite.add_test_cases(self.entries.iter().filter(|entry| entry.toolchain == tools.name).map(test_case));
            report.add_test_suite(suite);
        }
        report.to_string().map_err(io::Error::other)
    }
}

fn test_case(entry: &Entry) -> TestCase {
    let verdict = &entry.verdict;
    let mut status = match verdict.outcome {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Unsupported | Outcome::ExpectedFailure => TestCaseStatus::skipped(),
        Outcome::Fail | Outcome::UnexpectedPass => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Timeout | Outcome::Crash => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let detail: Vec<_> = verdict.detail.iter().map(|line| printable(line)).collect();
    status
        .set_type(verdict.outcome.to_string())
        .set_message(printable(&verdict.summary))
        .set_description(detail.join("\n"));
    let mut case = TestCase::new(printable(&entry.test()), status);
    case.set_classname(printable(&entry.toolchain));
    case
}
