//! `backpatch test`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use backpatch::{Diagnostic, Target};
use backpatch_harness::report::Entry;
use backpatch_harness::suite::{Judge, Selection, Suite};
use clap::Args;

use super::init;
use super::reports::ReportFlags;
use super::tools::ToolFlags;
use crate::cli::builtin::Builtin;
use crate::cli::console;
use crate::cli::status::{Failure, Outcome};

/// Build and run test programs, and compare them with their goldens
#[derive(Args)]
#[command(after_help = "Examples:
  backpatch test --bless                       write the goldens of programs/
  backpatch test --shipped --ld build/ld.lld   our suite, through your linker
  backpatch test -t gnu,llvm --mix mips/       every pair of two toolchains")]
pub struct Arguments {
    /// Run only the tests whose `program:target` holds one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// The folder of programs [default: programs]
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    /// The folder of goldens [default: golden, beside the programs]
    #[arg(long, value_name = "DIR")]
    golden: Option<PathBuf>,
    /// Run the suite that is built into backpatch
    #[arg(long, conflicts_with_all = ["programs", "golden", "bless"])]
    shipped: bool,
    /// Run only these targets, and require the tools to work on them
    #[arg(long = "target", value_name = "T", value_delimiter = ',')]
    targets: Vec<Target>,
    /// Write the goldens that are missing or differ
    #[arg(long, conflicts_with = "mix")]
    bless: bool,
    /// Also pair each toolchain's assembler with each other's linker
    #[arg(long)]
    mix: bool,
    /// Fail an assembler whose encodings differ from those of the assemblers that a golden names
    #[arg(long)]
    strict_encodings: bool,
    /// The step budget of a program with no @steps
    #[arg(long, value_name = "N", default_value_t = Judge::MAX_STEPS)]
    max_steps: u64,
    /// Save each test's sources, objects, image and commands here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn main(arguments: &Arguments) -> Outcome {
    let Arguments { tools, targets, .. } = arguments;
    let config = tools.config()?;
    let shipped = arguments.shipped.then(init::unpack_shipped).transpose()?;
    let own_folders = (arguments.programs.clone(), arguments.golden.clone());
    let (programs, golden) = match (&shipped, own_folders) {
        (Some(folder), _) => (Some(folder.path().join("programs")), None),
        (None, (None, golden)) => (config.programs.clone(), golden.or(config.golden.clone())),
        (None, folders) => folders,
    };
    if programs.is_none() && !Path::new("programs").exists() {
        let advice = "`--programs` names another folder, `--shipped` runs our suite, and `backpatch init` starts yours";
        return Err(Diagnostic::error("no tests found: there is no folder called programs here").help(advice).into());
    }
    let programs = programs.unwrap_or_else(|| "programs".into());
    let golden = golden.unwrap_or_else(|| programs.with_file_name("golden"));
    let selection = Selection { filters: arguments.filters.clone(), targets: targets.clone() };
    let suite = Suite::load(&programs, &golden, &selection).map_err(|mut errors| {
        let last = errors.pop();
        console::report(&errors);
        last.map_or_else(|| Failure::new("no tests found"), Failure)
    })?;
    let contenders = tools.contenders(&config, &suite.targets(), !targets.is_empty(), arguments.mix)?;
    if arguments.bless && contenders.len() > 1 {
        return Err(Failure::new("`--bless` takes its values from one toolchain; choose it with `--toolchain`"));
    }
    let Arguments { max_steps, bless, strict_encodings, .. } = *arguments;
    let judge = Judge { own: &Builtin::default(), max_steps, bless, strict_encodings, keep: arguments.keep.as_deref() };
    let bar = console::progress(tools.shard.select(0..suite.tests().count() * contenders.len()).count() as u64);
    let failures = AtomicUsize::new(0);
    let advance = |entry: &Entry| {
        if entry.verdict.outcome.is_bad() {
            bar.set_message(format!("{} failed", failures.fetch_add(1, Ordering::Relaxed) + 1));
        }
        bar.inc(1);
    };
    let mut results = suite.run(judge, &contenders, tools.shard, tools.threads(), &advance)?;
    drop(bar);
    if let Some(folder) = &shipped {
        results.strip_folder(folder.path());
    }
    arguments.reports.finish(&results)
}
