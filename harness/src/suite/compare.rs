//! Sets a run beside its golden, or writes the golden.

use std::io;
use std::path::Path;

use backpatch_base::output::{self, Mode};
use backpatch_base::text;

use super::Judge;
use super::build::{Builder, Stumble};
use super::execute::{Ran, execute};
use super::lines::SourceLines;
use crate::golden::{self, Golden, Listing, Observation};
use crate::report::{Outcome, Verdict};
use crate::run::Stop;
use crate::toolchain::Trouble;

/// How many other layouts tell addresses from constants. A flag that depends on an address survives
/// each with a chance of one in two.
const LAYOUTS: usize = 8;

pub struct Comparison<'a, 'b> {
    pub judge: &'a Judge<'a>,
    pub builder: &'a mut Builder<'b>,
    pub ran: &'a Ran,
    pub path: &'a Path,
}

impl Comparison<'_, '_> {
    pub fn add_to(mut self, verdict: &mut Verdict) -> io::Result<()> {
        let recipe = self.builder.recipe;
        let observation = Observation::new(recipe, &self.ran.outcome, self.ran.landmarks.clone());
        let objects = self.builder.parsed_objects();
        let names = self.builder.objects.iter().map(String::as_str);
        let listing = (!recipe.has_c()).then(|| Listing::new(recipe.target, names.zip(&objects)));
        let shown = self.path.to_string_lossy();
        let golden = match text::read_string(self.path).map(|text| Golden::parse(&shown, &text)) {
            Ok(Ok(golden)) => Some(golden),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(io::Error::new(error.kind(), format!("cannot read {shown}: {error}"))),
            // Not even `--bless` replaces it: it may hold a newer format, or half of a merge.
            Ok(Err(error)) => {
                verdict.fail_by_suite(
                    format!("{shown} cannot be read; mend or delete it"),
                    error.to_string().lines().map(str::to_owned),
                );
                return Ok(());
            }
        };
        match golden {
            _ if self.judge.bless && verdict.outcome == Outcome::Pass => {
                return self.bless(golden, &observation, listing.as_ref(), verdict);
            }
            Some(golden) => self.compare(&golden, &observation, listing.as_ref(), verdict),
            None if self.judge.bless => {}
            None => verdict.fail_by_suite(format!("{shown} is missing; `--bless` writes it"), []),
        }
        Ok(())
    }

    fn assembler(&self) -> &str {
        self.builder.toolchain.assembler().family.name()
    }

    /// Whether the code is other than that from which the golden's values came.
    fn encodings_may_differ(golden: &Golden, listing: Option<&Listing>) -> bool {
        listing.is_none_or(|listing| golden.encodings.iter().any(|pinned| !listing.matches(&pinned.lines)))
    }

    fn compare(
        &mut self,
        golden: &Golden,
        observation: &Observation,
        listing: Option<&Listing>,
        verdict: &mut Verdict,
    ) {
        let actual = observation.in_words_of(&golden.behaviour, Self::encodings_may_differ(golden, listing));
        if actual != golden.behaviour {
            verdict.fail(
                format!("the run differs from {}", self.path.display()),
                golden::diff_lines(&golden.behaviour.lines(), &actual.lines()),
            );
        }
        if let Some(passes) = self.builder.passes().filter(|passes| *passes != golden.passes) {
            let [expected, actual] =
                [&golden.passes, &passes].map(|lines| Vec::from_iter(lines.iter().map(String::as_str)));
            verdict.fail(
                format!("the passes differ from {}", self.path.display()),
                golden::diff_lines(&expected, &actual),
            );
        }
        let Some(listing) = listing else { return };
        let own = golden.pinned_for(self.assembler());
        let nearest =
            own.or(golden.encodings.iter().find(|pinned| listing.matches(&pinned.lines))).or(golden.encodings.first());
        let Some(pinned) = nearest.filter(|pinned| !listing.matches(&pinned.lines)) else { return };
        let complaint = format!("the encodings differ from those of {}", pinned.assemblers.join(" and "));
        if own.is_some() || self.judge.strict_encodings || verdict.outcome == Outcome::Fail {
            let lines = SourceLines::find(self.builder, listing);
            verdict.fail(complaint, listing.diff(&pinned.lines, |encoding| lines.describe(encoding)));
        } else {
            verdict.note(&complaint);
        }
    }

    fn bless(
        &mut self,
        old: Option<Golden>,
        observation: &Observation,
        listing: Option<&Listing>,
        verdict: &mut Verdict,
    ) -> io::Result<()> {
        let mut golden = old.clone().unwrap_or_default();
        let is_unchanged =
            |listing: &Listing| golden.pinned_for(self.assembler()).is_none_or(|pinned| listing.matches(&pinned.lines));
        let may_differ = listing.is_none_or(is_unchanged) && Self::encodings_may_differ(&golden, listing);
        if observation.in_words_of(&golden.behaviour, may_differ) != golden.behaviour {
            let (others, unlike) =
                self.under_other_layouts()?.into_iter().partition::<Vec<_>, _>(|other| observation.resembles(other));
            golden.behaviour = observation.settle(&others);
            if others.is_empty() && !unlike.is_empty() {
                verdict.note("the program's output or exit depends on its layout");
            }
        }
        match listing {
            Some(listing) => golden.pin(self.assembler(), listing),
            None => golden.encodings.clear(),
        }
        golden.passes = self.builder.passes().unwrap_or(golden.passes);
        if old.as_ref() != Some(&golden) {
            output::write_in_new_folder(self.path, golden.to_string().as_bytes(), Mode::Data)?;
            verdict.is_blessed = true;
            if !matches!(self.ran.outcome.stop, Stop::Exited(_)) {
                verdict.note(&format!("the run ends with: {}", self.ran.ending(self.builder.recipe)));
            }
        }
        Ok(())
    }

    /// A layout that puts something out of reach is left out.
    fn under_other_layouts(&mut self) -> io::Result<Vec<Observation>> {
        let (recipe, mut observations) = (self.builder.recipe, Vec::new());
        for round in 0..LAYOUTS {
            let linked = match self.builder.link_padded(round) {
                Ok(linked) => linked,
                Err(Stumble { trouble: Trouble::Aborted(error), .. }) => return Err(error),
                Err(_) => continue,
            };
            let ran = execute(recipe, &linked.image, &self.builder.parsed_objects(), self.judge.max_steps)?;
            observations.extend(ran.map(|ran| Observation::new(recipe, &ran.outcome, ran.landmarks)));
        }
        Ok(observations)
    }
}
