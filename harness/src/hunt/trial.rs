//! Builds and runs some probes, and judges the object, the link and the run.

use std::io;
use std::path::Path;

use super::probe::{Definition, Demand, Probe};
use super::write::{Sources, write};
use super::{Hunt, meaning};
use crate::program::{Program, Recipe};
use crate::suite::build::{Builder, Stumble};
use crate::suite::execute::execute;
use crate::suite::link_check::check_link;
use crate::toolchain::{Step, Toolchain, Trouble, Workspace};

const MAX_STEPS: u64 = 10_000;

/// What went wrong, in the order in which a build can show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Crashed(Step),
    Hung(Step),
    Refused(Step),
    Accepted(Demand),
    WrongObject,
    /// The object is wrong, but this program comes to no harm by it.
    LatentWrongObject,
    WrongLink,
    WrongRun,
}

/// What went wrong, with the evidence.
pub type Fault = (Symptom, Vec<String>);

/// How a trial went.
pub struct Trial {
    pub fault: Option<Fault>,
    pub unverified: u64,
    pub files: Workspace,
}

impl Symptom {
    /// For a finding's name.
    pub fn slug(self) -> String {
        match self {
            Self::Crashed(step) => format!("crashes-{step}"),
            Self::Hung(step) => format!("hangs-{step}"),
            Self::Refused(step) => format!("refused-by-{step}"),
            Self::Accepted(Demand::RefuseAlignment) => "accepted-misaligned".to_owned(),
            Self::Accepted(_) => "accepted-out-of-reach".to_owned(),
            Self::WrongObject => "wrong-object".to_owned(),
            Self::LatentWrongObject => "latent-wrong-object".to_owned(),
            Self::WrongLink => "wrong-link".to_owned(),
            Self::WrongRun => "wrong-run".to_owned(),
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Crashed(step) => format!("the {step} crashes"),
            Self::Hung(step) => format!("the {step} hangs"),
            Self::Refused(step) => format!("the {step} refuses a target that is within reach"),
            Self::Accepted(Demand::RefuseAlignment) => {
                "a misaligned target is accepted, though the field cannot hold it".to_owned()
            }
            Self::Accepted(_) => "a target that is out of reach is accepted, and so truncated".to_owned(),
            Self::WrongObject => "the assembler's object does not mean what the source says".to_owned(),
            Self::LatentWrongObject => Self::WrongObject.describe() + ", though this program does not show it",
            Self::WrongLink => "the linker's image does not hold what the objects ask for".to_owned(),
            Self::WrongRun => "the program computes a wrong value".to_owned(),
        }
    }
}

impl Trial {
    pub fn symptom(&self) -> Option<Symptom> {
        self.fault.as_ref().map(|fault| fault.0)
    }
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

/// A case is read back as a user's program would be, so what is saved is what was tried.
fn recipe(sources: &Sources) -> io::Result<Recipe> {
    let find = |path: &Path| {
        sources.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.clone().into_bytes())
    };
    let (name, text) = &sources[0];
    let program = Program::parse(name, Path::new(name), text.as_bytes(), &|path| {
        find(path).ok_or(io::ErrorKind::NotFound.into())
    });
    let recipe = program.ok().flatten().and_then(|mut program| program.recipes.pop());
    recipe.ok_or_else(|| io::Error::other(format!("the generator wrote a bad header:\n{text}")))
}

impl Hunt<'_> {
    pub(super) fn try_probes(&self, toolchain: &dyn Toolchain, probes: &[Probe]) -> io::Result<Trial> {
        let recipe = recipe(&write(self.target, self.syntax(toolchain), probes, &[]))?;
        let mut builder = Builder::new(&recipe, toolchain, self.own);
        let mut unverified = 0;
        let fault = match judge(&mut builder, probes, &mut unverified) {
            Ok(fault) => fault,
            Err(Stumble { step, trouble }) => Some(match trouble {
                Trouble::Refused(message) | Trouble::Unsupported(message) => (Symptom::Refused(step), lines(&message)),
                Trouble::BadOutput(what) if step == Step::Link => (Symptom::WrongLink, lines(&what)),
                Trouble::BadOutput(what) => (Symptom::WrongObject, lines(&what)),
                Trouble::Crashed(what) => (Symptom::Crashed(step), lines(&what)),
                Trouble::TimedOut(what) => (Symptom::Hung(step), lines(&what)),
                Trouble::Aborted(error) => return Err(error),
            }),
        };
        Ok(Trial { fault, unverified, files: builder.files })
    }
}

fn judge(builder: &mut Builder<'_>, probes: &[Probe], unverified: &mut u64) -> Result<Option<Fault>, Stumble> {
    builder.assemble()?;
    let refusal = probes.iter().filter_map(Probe::demand).find(|demand| demand.is_refusal());
    let main = builder.object(&builder.objects[0]);
    let misread = main.ok().and_then(|main| probes.iter().find_map(|probe| meaning::check(probe, &main).err()));
    let later = link_and_run(builder, refusal, unverified);
    let Some(why) = misread else { return later };
    let is_assemblers_limit = probes.iter().any(|probe| probe.definition == Definition::Beside);
    let symptom = match (refusal, later) {
        (_, Err(stumble @ Stumble { trouble: Trouble::Aborted(_), .. })) => return Err(stumble),
        (Some(demand), _) if is_assemblers_limit => Symptom::Accepted(demand),
        (None, Ok(None)) | (Some(_), Err(_)) => Symptom::LatentWrongObject,
        _ => Symptom::WrongObject,
    };
    Ok(Some((symptom, vec![why])))
}

fn link_and_run(
    builder: &mut Builder<'_>,
    refusal: Option<Demand>,
    unverified: &mut u64,
) -> Result<Option<Fault>, Stumble> {
    let linked = builder.link()?;
    let check = check_link(&builder.files, &linked);
    *unverified = check.unverified;
    if let Some(demand) = refusal {
        return Ok(Some((Symptom::Accepted(demand), check.findings)));
    }
    let aborted = |error| Stumble { step: Step::Link, trouble: Trouble::Aborted(error) };
    let broken: Vec<_> =
        match execute(builder.recipe, &linked.image, &builder.parsed_objects(), MAX_STEPS).map_err(aborted)? {
            Ok(ran) => ran.broken_expectations(builder.recipe).into_iter().map(|(_, why)| why).collect(),
            Err(why) => vec![why],
        };
    // Bytes that nothing uses are no ground for an accusation.
    if broken.is_empty() && check.is_only_stray {
        return Ok(None);
    }
    let symptom = if check.findings.is_empty() { Symptom::WrongRun } else { Symptom::WrongLink };
    let evidence = [check.findings, broken].concat();
    Ok((!evidence.is_empty()).then_some((symptom, evidence)))
}
