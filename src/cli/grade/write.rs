//! Where results go.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use backpatch_base::output::{self, Mode};
use backpatch_base::text;
use backpatch_harness::grade::{Fingerprint, Graded, Results, report};

use crate::cli::status::Failure;

/// Up to this many submissions, the terminal shows each one's feedback and not just a line.
const MOST_IN_FULL: usize = 5;

#[derive(clap::Args)]
pub struct Reports {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Write results.json, marks.csv, index.html and each student's page here. An interrupted run resumes from it
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Write Gradescope's results.json for one submission
    #[arg(long, value_name = "FILE")]
    gradescope: Option<PathBuf>,
    /// Append GitHub Classroom's result for one submission, as to "$GITHUB_OUTPUT"
    #[arg(long, value_name = "FILE")]
    classroom: Option<PathBuf>,
}

pub fn save(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    output::write(path, bytes, Mode::Data).map_err(Failure::of_file("write", path))
}

pub fn read(path: &Path) -> Result<Results, Failure> {
    let text = text::read_string(path).map_err(Failure::of_file("read", path))?;
    serde_json::from_str(&text)
        .map_err(|error| Failure::new(format!("{} holds no results of `grade --json`: {error}", path.display())))
}

impl Reports {
    /// Fails now on what would fail after all the work.
    pub fn prepare(&self, submissions: usize) -> Result<(), Failure> {
        if submissions != 1 && (self.gradescope.is_some() || self.classroom.is_some()) {
            return Err(Failure::new("--gradescope and --classroom are for one submission"));
        }
        self.out
            .iter()
            .try_for_each(|out| fs::create_dir_all(out.join("students")).map_err(Failure::of_file("make", out)))
    }

    /// The marks in `--out` of all but `names`. They stay, so they must have come from the same `setting`.
    pub fn others(&self, setting: &Fingerprint, names: &BTreeSet<&str>) -> Result<Vec<Graded>, Failure> {
        let Some(path) = self.out.as_ref().map(|out| out.join("results.json")).filter(|path| path.exists()) else {
            return Ok(Vec::new());
        };
        let mut earlier = read(&path)?;
        earlier.submissions.retain(|graded| !names.contains(graded.name.as_str()));
        match earlier.submissions.first() {
            Some(other) if earlier.setting != *setting => Err(Failure::new(format!(
                "{} has the marks of others, such as {:?}, from another course file, seed, strictness or `--reveal`; \
                 grade them all again, or choose another `--out`",
                path.display(),
                other.name
            ))),
            _ => Ok(earlier.submissions),
        }
    }

    pub fn write(&self, results: &Results) -> Result<(), Failure> {
        let json =
            |results: &Results| serde_json::to_string_pretty(results).map(|json| json + "\n").map_err(Failure::new);
        if let Some(out) = &self.out {
            let names = results.submissions.iter().map(|graded| graded.name.as_str()).collect();
            let results = &results.joined_by(self.others(&results.setting, &names)?);
            save(&out.join("results.json"), json(results)?.as_bytes())?;
            save(&out.join("marks.csv"), &report::csv(results)?)?;
            save(&out.join("index.html"), report::class_page(results).as_bytes())?;
            for graded in &results.submissions {
                save(
                    &out.join("students").join(report::page_name(&graded.name)),
                    report::student_page(&results.course, graded).as_bytes(),
                )?;
            }
        }
        if let Some((path, graded)) = self.gradescope.as_ref().zip(results.submissions.first()) {
            save(path, report::gradescope(graded).as_bytes())?;
        }
        if let Some((path, graded)) = self.classroom.as_ref().zip(results.submissions.first()) {
            let file = fs::File::options().create(true).append(true).open(path);
            file.and_then(|mut file| file.write_all(report::classroom(graded).as_bytes()))
                .map_err(Failure::of_file("write", path))?;
        }
        let text = match results.submissions.len() {
            _ if self.json => json(results)?,
            ..=MOST_IN_FULL => results.submissions.iter().map(report::feedback).collect::<Vec<_>>().join("\n"),
            _ => report::table(results),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}
