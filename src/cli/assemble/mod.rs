//! `backpatch as`.

mod flags;
mod listing;
mod nasm;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use backpatch::syntax::{self, Assembled, Format, Image, Object, Source};
use backpatch::{Diagnostic, Target};
use backpatch_base::output::{self, Mode};
use backpatch_base::text::{self, Bytes};

use super::console;
use super::status::{Failure, Outcome, Status};
pub use flags::Invocation;
use flags::{Query, Warnings};

pub const HELP: &str = include_str!("help.txt");

pub fn main(target: Option<Target>, arguments: Vec<OsString>) -> Outcome {
    let invocation = Invocation::parse(target, arguments)?;
    match invocation.query {
        Some(Query::Help) => write!(io::stdout(), "{HELP}")?,
        Some(Query::Version) => writeln!(io::stdout(), "backpatch as {}", env!("CARGO_PKG_VERSION"))?,
        None => return assemble(&invocation),
    }
    Ok(Status::Success)
}

fn assemble(invocation: &Invocation) -> Outcome {
    let output = invocation.output.clone().unwrap_or_else(|| "a.out".into());
    for written in [Some(&output), invocation.listing.as_ref()].into_iter().flatten() {
        refuse_to_overwrite_input(written, &invocation.inputs)?;
    }
    let is_file = output != Path::new("-") && output.metadata().map_or(true, |metadata| metadata.is_file());
    if is_file
        && invocation.options.can_stream()
        && invocation.format == Format::Binary
        && invocation.only_section.is_none()
    {
        return stream(invocation, &output);
    }
    let assembled = syntax::assemble_all(read_sources(&invocation.inputs)?, &invocation.options);
    let Some(object) = report(&assembled, invocation.warnings) else { return Ok(Status::Wrong) };
    if invocation.format == Format::Elf {
        write_to(&output, |out| object.write_elf(out))?;
    } else {
        let Some(image) = image(object, invocation) else { return Ok(Status::Wrong) };
        write_to(&output, |out| image.write(invocation.format, out))?;
    }
    if let Some(path) = &invocation.listing {
        write_to(path, |out| listing::write(object, &assembled.sources, out))?;
    }
    // The process ends now, and freeing a large assembly piece by piece takes time.
    std::mem::forget(assembled);
    Ok(Status::Success)
}

/// Assembles in one pass, straight into the output's draft.
fn stream(invocation: &Invocation, output: &Path) -> Outcome {
    let sources =
        load(&invocation.inputs, |path| Bytes::spool(File::open(path)?), || Bytes::spool(io::stdin().lock()))?;
    let mut status = Status::Success;
    let written = output::write_with(output, Mode::Data, |file| {
        let assembled = syntax::assemble_streaming(sources, &invocation.options, file.try_clone()?);
        let image = report(&assembled, invocation.warnings).and_then(|object| image(object, invocation));
        if image.is_none() {
            status = Status::Wrong;
        }
        image.ok_or(io::ErrorKind::InvalidInput)?.complete(file)
    });
    if status == Status::Success {
        written.map_err(Failure::of_file("write", output))?;
    }
    Ok(status)
}

pub fn read_sources(paths: &[PathBuf]) -> Result<Vec<Source>, Failure> {
    load(paths, |path| text::read(path).map(Bytes::from), || text::read_from(io::stdin().lock()).map(Bytes::from))
}

fn load(
    paths: &[PathBuf],
    file: fn(&Path) -> io::Result<Bytes>,
    stdin: fn() -> io::Result<Bytes>,
) -> Result<Vec<Source>, Failure> {
    let load = |path: &PathBuf| match path.to_str() {
        Some("-") => Ok(Source { name: "{standard input}".to_owned(), text: stdin()? }),
        _ => Ok(Source { name: path.display().to_string(), text: file(path).map_err(Failure::of_file("read", path))? }),
    };
    if paths.is_empty() { Ok(vec![load(&"-".into())?]) } else { paths.iter().map(load).collect() }
}

/// Shows the diagnostics, and returns the object if they allow it.
pub fn report(assembled: &Assembled, warnings: Warnings) -> Option<&Object> {
    console::report(assembled.diagnostics.iter().filter(|it| it.is_error() || warnings != Warnings::Hidden));
    if warnings == Warnings::Fatal && assembled.object.is_some() && !assembled.diagnostics.is_empty() {
        console::report([&Diagnostic::error("warnings count as errors under `--fatal-warnings`")]);
        return None;
    }
    assembled.object.as_ref()
}

fn image<'a>(object: &'a Object, invocation: &Invocation) -> Option<Image<'a>> {
    object.image(invocation.only_section.as_deref()).map_err(|diagnostic| console::report([&diagnostic])).ok()
}

pub fn refuse_to_overwrite_input(output: &Path, inputs: &[PathBuf]) -> Result<(), Failure> {
    let existing = output.canonicalize().ok().filter(|path| path.is_file());
    if existing.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == existing) {
        return Err(Failure::new(format!("{} is an input, so it cannot be the output too", output.display())));
    }
    Ok(())
}

/// Writes a whole file or none of it. `-` is standard output.
pub fn write_to(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out)?;
        out.flush()
    };
    let result = match path.to_str() {
        Some("-") => buffered(&mut io::stdout().lock()),
        _ => output::write_with(path, Mode::Data, |file| buffered(file)),
    };
    result.map_err(Failure::of_file("write", path))
}
