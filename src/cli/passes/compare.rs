//! `passes --compare`: every strategy on one source, with a run of each result.

use std::io::{self, Write};

use backpatch::Target;
use backpatch::link::{self, MemoryFiles};
use backpatch::syntax::{self, Assembled, Object, Options, Placement, Source, Strategy};
use backpatch_base::source::Span;
use backpatch_harness::image::Image;
use backpatch_harness::run::{self, Machine, Stop};
use serde::Serialize;

use crate::cli::assemble::{self, Invocation};
use crate::cli::status::{Failure, Outcome, Status};

const MOST_STEPS: u64 = 50_000_000;
/// Where the code of a linked result goes.
const TEXT: u64 = 0x40_0000;

#[derive(Serialize)]
struct Comparison {
    version: u32,
    strategies: Vec<Row>,
    /// `None` if the runs could not show it either way.
    alike: Option<bool>,
}

#[derive(Serialize)]
struct Row {
    strategy: &'static str,
    size: Option<u64>,
    passes: usize,
    run: String,
    #[serde(skip)]
    behaviour: Option<Behaviour>,
}

/// What a run shows that does not depend on addresses.
#[derive(PartialEq, Eq)]
struct Behaviour {
    stop: &'static str,
    exit_code: Option<u8>,
    output: [Vec<u8>; 2],
    last_statement: Option<Span>,
}

pub fn main(invocation: &Invocation, sources: &[Source], json: bool) -> Outcome {
    let mut strategies = Vec::new();
    for strategy in Strategy::ALL {
        let mut options = Options { trace: false, listing: true, ..invocation.options.clone() };
        options.relaxation.strategy = Some(strategy);
        let copies =
            sources.iter().map(|source| Source { name: source.name.clone(), text: source.text.to_vec().into() });
        let assembled = syntax::assemble_all(copies.collect(), &options);
        // Only this one must succeed: a longer form may put a fixed-size jump out of reach.
        if strategy == Strategy::Optimistic && assemble::report(&assembled, invocation.warnings).is_none() {
            return Ok(Status::Wrong);
        }
        strategies.push(row(strategy, &assembled, &options)?);
    }
    let behaviours: Option<Vec<_>> = strategies.iter().map(|row| row.behaviour.as_ref()).collect();
    let alike = behaviours.and_then(|behaviours| {
        let are_same = behaviours.iter().all(|behaviour| *behaviour == behaviours[0]);
        // Longer code takes more steps, so runs that were cut short prove no difference.
        (are_same || behaviours.iter().all(|behaviour| behaviour.stop != Stop::StepLimit.name())).then_some(are_same)
    });
    let comparison = Comparison { version: 1, strategies, alike };
    if json {
        super::print_json(&comparison)?
    } else {
        print(&comparison)?
    }
    Ok(alike.map_or(Status::Unverified, |alike| if alike { Status::Success } else { Status::Wrong }))
}

fn row(strategy: Strategy, assembled: &Assembled, options: &Options) -> Result<Row, Failure> {
    let mut row =
        Row { strategy: strategy.name(), size: None, passes: assembled.passes, run: String::new(), behaviour: None };
    row.size = assembled.object.as_ref().map(Object::size);
    let first_error =
        || assembled.diagnostics.iter().find(|it| it.is_error()).map(|it| it.message.clone()).unwrap_or_default();
    let loaded =
        assembled.object.as_ref().ok_or_else(first_error).and_then(|object| Ok((object, load(object, options)?)));
    let (object, (image, bias)) = match loaded {
        Ok(loaded) => loaded,
        Err(why) => return Ok(Row { run: format!("not run: {why}"), ..row }),
    };
    let machine = if options.target == Target::I8086 { Machine::Bare } else { Machine::Linux };
    let outcome = run::execute(&image, &run::Options { machine, max_steps: MOST_STEPS, ..run::Options::default() })
        .map_err(Failure::new)?;
    let offset = outcome.pc.map(|pc| pc.wrapping_sub(bias));
    let mut in_text = object.statements().filter(|statement| statement.section == b".text");
    let last = offset
        .and_then(|offset| in_text.find(|it| offset.wrapping_sub(it.address) < it.bytes.len() as u64))
        .map(|it| it.span);
    let line = last.and_then(|span| assembled.sources.file_and_line(span)).map(|(_, line)| format!(" at line {line}"));
    let exit_code = if let Stop::Exited(code) = outcome.stop { Some(code) } else { None };
    let code = exit_code.map(|code| format!(" {code}")).unwrap_or_default();
    row.run =
        format!("{}{code}{}, {} bytes of output", outcome.stop.name(), line.unwrap_or_default(), outcome.stdout.len());
    if !matches!(outcome.stop, Stop::Unsupported(_) | Stop::EmulatorCrashed) {
        row.behaviour = Some(Behaviour {
            stop: outcome.stop.name(),
            exit_code,
            output: [outcome.stdout, outcome.stderr],
            last_statement: last,
        });
    }
    Ok(row)
}

/// The program, and how far its code lies from the addresses that its statements have.
fn load(object: &Object, options: &Options) -> Result<(Image, u64), String> {
    if options.placement != Placement::Relocatable {
        let flat = object.image(None).map_err(|error| error.message)?;
        // Linux maps nothing at zero, and a boot sector or COM file has its usual place.
        let address = if flat.address() == 0 && options.target != Target::I8086 { TEXT } else { flat.address() };
        return Ok((
            Image::flat(options.target, address, flat.bytes().map_err(|error| error.to_string())?),
            address - flat.address(),
        ));
    }
    let mut files = MemoryFiles::default();
    files.add("a.o", object.elf());
    let settings =
        link::Options::parse(["a.o".to_owned(), format!("-Ttext={TEXT:#x}")], &files).map_err(|error| error.message)?;
    let linked = link::link(&settings, &files);
    let first_error =
        || linked.diagnostics.iter().find(|it| it.is_error()).map(|it| it.message.clone()).unwrap_or_default();
    Ok((Image::from_elf(linked.image.as_ref().ok_or_else(first_error)?).map_err(|error| error.to_string())?, TEXT))
}

fn print(comparison: &Comparison) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{:12} {:>10} {:>7}  run", "strategy", "bytes", "passes")?;
    for Row { strategy, size, passes, run, .. } in &comparison.strategies {
        writeln!(out, "{strategy:12} {:>10} {passes:>7}  {run}", size.map_or("-".to_owned(), |size| size.to_string()))?;
    }
    let verdict = match comparison.alike {
        Some(true) => "they behave alike",
        Some(false) => "they do not behave alike",
        None => "the runs do not show whether they behave alike",
    };
    writeln!(out, "{verdict}")
}
