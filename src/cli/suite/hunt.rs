//! `backpatch hunt`.

use std::path::PathBuf;

use backpatch::Target;
use backpatch_harness::hunt::Hunt;
use backpatch_harness::toolchain::Syntax;
use clap::Args;

use super::reports::ReportFlags;
use super::tools::ToolFlags;
use crate::cli::builtin::Builtin;
use crate::cli::console;
use crate::cli::status::{Failure, Outcome};

/// Look for faults in an assembler or a linker, with generated programs
#[derive(Args)]
#[command(after_help = "Example:\n  backpatch hunt --target mips --as mips-linux-gnu-as --ld ld.lld-19 --count 400")]
pub struct Arguments {
    /// mips, mipsel, i386 or x86_64
    #[arg(long, value_name = "T")]
    target: Target,
    /// gnu or nasm [default: what the assembler reads]
    #[arg(long, value_name = "S", value_parser = |name: &str| Syntax::named(name).ok_or("expected gnu or nasm"))]
    syntax: Option<Syntax>,
    /// The same seed gives the same cases
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many cases to try
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Where to save findings
    #[arg(long, value_name = "DIR", default_value = "findings")]
    out: PathBuf,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub fn main(arguments: &Arguments) -> Outcome {
    let Arguments { target, syntax, seed, count, ref out, ref tools, .. } = *arguments;
    let contenders = tools.contenders(&tools.config()?, &[target], true, false)?;
    if let Some(lacking) = contenders.iter().find(|contender| !contender.toolchain.builds_for(target)) {
        return Err(Failure::new(format!("the toolchain `{}` is not for {target}", lacking.name)));
    }
    if out.ancestors().find(|path| path.exists()).is_some_and(|path| !path.is_dir()) {
        return Err(Failure::new(format!("findings cannot be saved in {}, which is not a folder", out.display())));
    }
    let cases = tools.shard.select(0..count).size_hint().0 as u64;
    let bar = console::progress(cases.saturating_mul(contenders.len() as u64));
    let advance = |findings| {
        if findings > 0 {
            bar.set_message(format!("{findings} found"));
        }
        bar.inc(1);
    };
    let hunt = Hunt { target, syntax, seed, count, own: &Builtin::default(), out };
    let results = hunt.run(&contenders, tools.shard, tools.threads(), &advance)?;
    drop(bar);
    arguments.reports.finish(&results)
}
