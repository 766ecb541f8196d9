//! `@relax` and `@passes`: the same program under each of our assembler's strategies.

use std::io;

use super::Judge;
use super::build::Builder;
use super::execute::{Ran, execute};
use super::judge::judge_stumble;
use super::link_check::check_link;
use crate::golden::{self, Observation};
use crate::program::{Language, Recipe};
use crate::report::{Outcome, Verdict};
use crate::toolchain::{Family, Toolchain, Translation};

fn under(strategy: &str, recipe: &Recipe) -> Recipe {
    let mut recipe = recipe.clone();
    recipe.build.assembler_flags.push(format!("--relax={strategy}"));
    recipe
}

impl Judge<'_> {
    /// Requires of each named strategy what was required of the default, whose run was `usual`.
    pub(super) fn check_strategies(
        &self,
        recipe: &Recipe,
        toolchain: &dyn Toolchain,
        usual: &Ran,
        verdict: &mut Verdict,
    ) -> io::Result<()> {
        if recipe.checks.strategies.is_empty() || toolchain.assembler().family != Family::Backpatch {
            return Ok(());
        }
        let usual = Observation::new(recipe, &usual.outcome, usual.landmarks.clone()).settle(&[]);
        for strategy in &recipe.checks.strategies {
            let recipe = under(strategy, recipe);
            let mut builder = Builder::new(&recipe, toolchain, self.own);
            let mut own = Verdict::new(Outcome::Pass, "");
            match builder.assemble().and_then(|()| builder.link()) {
                Err(stumble) => own = judge_stumble(stumble, &recipe, toolchain)?,
                Ok(linked) => {
                    check_link(&builder.files, &linked).add_to(&mut own);
                    match execute(&recipe, &linked.image, &builder.parsed_objects(), self.max_steps)? {
                        Err(why) => own.fail(why, []),
                        Ok(ran) => {
                            ran.broken_expectations(&recipe).into_iter().for_each(|(_, why)| own.fail(why, []));
                            let actual =
                                Observation::new(&recipe, &ran.outcome, ran.landmarks).in_words_of(&usual, true);
                            if actual != usual {
                                own.fail(
                                    "the run differs from that under the default".to_owned(),
                                    golden::diff_lines(&usual.lines(), &actual.lines()),
                                );
                            }
                        }
                    }
                }
            }
            if own.outcome != Outcome::Pass {
                verdict.fail(format!("under `--relax {strategy}`: {}", own.summary), own.detail);
            }
        }
        Ok(())
    }
}

impl Builder<'_> {
    /// The lines for a golden's `[passes]`, unless the assembler cannot tell them.
    pub(super) fn passes(&mut self) -> Option<Vec<String>> {
        let (recipe, mut lines) = (self.recipe, Vec::new());
        if !recipe.checks.pins_passes {
            return Some(lines);
        }
        let (source, Language::Assembly(syntax)) = recipe.sources().next()? else { return None };
        for strategy in [None].into_iter().chain(recipe.checks.strategies.iter().map(Some)) {
            let flags =
                strategy.map_or_else(|| recipe.clone(), |strategy| under(strategy, recipe)).build.assembler_flags;
            let job = Translation { target: recipe.target, syntax, flags: &flags, source, output: "" };
            lines.push(format!("under {}:", strategy.map_or("the default", String::as_str)));
            lines.extend(self.toolchain.passes(job, &mut self.files)?);
        }
        Some(lines)
    }
}
