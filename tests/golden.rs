//! Each program in programs/, for each of its targets, as a test of its own.

use std::process::{Command, ExitCode};

use backpatch_harness::report::{Outcome, Results};
use backpatch_harness::suite::{Selection, Suite};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use testkit::{Run, backpatch_path, repository};

fn main() -> ExitCode {
    let suite = Suite::load(&repository().join("programs"), &repository().join("golden"), &Selection::default());
    let suite = suite.unwrap_or_else(|errors| panic!("{}", errors[0]));
    let trial = |name: String| Trial::ignorable_test(name.clone(), move || judge(&name));
    let mut trials: Vec<_> =
        suite.tests().map(|(program, recipe)| trial(format!("{}:{}", program.name, recipe.target))).collect();
    let orphans = suite.orphans;
    trials.push(Trial::test("no_golden_is_an_orphan", move || {
        if orphans.is_empty() { Ok(()) } else { Err(format!("{orphans:?}").into()) }
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn judge(test: &str) -> Result<Completion, Failed> {
    let finished = Command::new(backpatch_path()).args(["test", test, "--json"]).current_dir(repository()).finish();
    let results = Results::from_json(&finished.stdout).map_err(|_| &finished.stderr)?;
    let verdict = &results.entries.iter().find(|entry| entry.test() == test).ok_or("the test did not run")?.verdict;
    match verdict.outcome {
        Outcome::Pass if finished.code == Some(0) => Ok(Completion::Completed),
        // `make test` installs no cross compiler. `make test-peers` runs these too.
        Outcome::Unsupported if verdict.summary.starts_with("no compiler") => {
            Ok(Completion::ignored_with(&verdict.summary))
        }
        _ => Err(finished.stderr.into()),
    }
}
