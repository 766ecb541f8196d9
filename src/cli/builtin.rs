//! Our own assembler and linker, as a toolchain that the harness can judge without starting a process.

use std::ffi::OsString;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use backpatch::link::{self, Contents, Disk, Files};
use backpatch::{Diagnostic, syntax};
use backpatch_harness::toolchain::{Family, Identity, Linking, Syntax, Toolchain, Translation, Trouble, Workspace};

use super::assemble::Invocation;
use super::passes::Report;

pub struct Builtin(Identity);

impl Default for Builtin {
    fn default() -> Self {
        Self(Identity { family: Family::Backpatch, version: env!("CARGO_PKG_VERSION").to_owned() })
    }
}

impl Toolchain for Builtin {
    fn assembler(&self) -> &Identity {
        &self.0
    }

    fn linker(&self) -> &Identity {
        &self.0
    }

    fn reads(&self, syntax: Syntax) -> bool {
        syntax.name().parse::<syntax::Syntax>().is_ok()
    }

    fn assemble(&self, job: Translation<'_>, files: &mut Workspace) -> Result<(), Trouble> {
        files.log(["backpatch", "as"].into_iter().chain(flags(job)).chain([job.source, "-o", job.output]));
        let (text, options) = prepare(job, files)?;
        let folder = options.include_folders.first().map(|root| format!("{}/", root.display())).unwrap_or_default();
        let object = survive("assembler", || {
            let assembled = syntax::assemble(job.source, text, &options);
            match assembled.object {
                Some(object) => Ok(object.elf()),
                None => Err(Trouble::Refused(message(&assembled.diagnostics).replace(&folder, ""))),
            }
        })?;
        files.add(job.output, object);
        Ok(())
    }

    fn passes(&self, job: Translation<'_>, files: &mut Workspace) -> Option<Vec<String>> {
        let trace = prepare(job, files).and_then(|(text, options)| {
            let options = syntax::Options { trace: true, ..options };
            survive("assembler", || Ok(Report::new(&syntax::assemble(job.source, text, &options), &options)))
        });
        // A trace that could not be made differs from any golden.
        Some(trace.ok().flatten().map(|report| report.lines()).unwrap_or_default())
    }

    fn archive(&self, members: &[String], output: &str, files: &mut Workspace) -> Result<(), Trouble> {
        files.log(["ar", "rcs", output].into_iter().chain(members.iter().map(String::as_str)));
        let members: Vec<_> =
            members.iter().filter_map(|name| Some((name.rsplit('/').next()?, files.get(name)?))).collect();
        let archive = link::archive::write(&members)
            .map_err(|error| Trouble::BadOutput(format!("cannot make {output}: {error}")))?;
        files.add(output, archive);
        Ok(())
    }

    fn link(&self, job: Linking<'_>, files: &mut Workspace) -> Result<(), Trouble> {
        let arguments = || job.arguments.iter().map(String::as_str);
        files.log(["backpatch", "ld"].into_iter().chain(arguments()).chain(["-o", job.output]));
        let (image, map) = survive("linker", || {
            let inputs = Inputs(files);
            let options = link::Options::parse(arguments().chain(["-Map", job.map]), &inputs)
                .map_err(|error| refusal(&[error]))?;
            let linked = link::link(&options, &inputs);
            Ok((linked.image.ok_or_else(|| refusal(&linked.diagnostics))?, linked.map))
        })?;
        files.add(job.output, image);
        map.into_iter().for_each(|map| files.add(job.map, map.into_bytes()));
        Ok(())
    }
}

fn flags(job: Translation<'_>) -> impl Iterator<Item = &str> {
    ["--target", job.target.name(), "--syntax", job.syntax.name()]
        .into_iter()
        .chain(job.flags.iter().map(String::as_str))
}

/// The source, and how to assemble it.
fn prepare(job: Translation<'_>, files: &mut Workspace) -> Result<(Vec<u8>, syntax::Options), Trouble> {
    let invocation = Invocation::parse(None, flags(job).map(OsString::from).collect());
    let mut options = invocation.map_err(|failure| refusal(&[failure.0]))?.options;
    let text = files.get(job.source).map(|text| text.to_vec()).unwrap_or_default();
    let named = std::mem::take(&mut options.include_folders);
    // The assembler looks for included files on disk only.
    if [&b"include"[..], b"incbin"].iter().any(|word| memchr::memmem::find(&text, word).is_some()) {
        let root = files.on_disk()?;
        options.include_folders =
            [root.to_owned()].into_iter().chain(named.iter().map(|named| root.join(named))).collect();
    }
    Ok((text, options))
}

fn message(diagnostics: &[Diagnostic]) -> String {
    Vec::from_iter(diagnostics.iter().map(Diagnostic::to_string)).join("\n")
}

fn refusal(diagnostics: &[Diagnostic]) -> Trouble {
    Trouble::Refused(message(diagnostics))
}

/// A panic costs one test, as another tool's crash would.
fn survive<T>(tool: &str, step: impl FnOnce() -> Result<T, Trouble>) -> Result<T, Trouble> {
    panic::catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Trouble::Crashed(format!("the {tool} panicked"))))
}

/// The workspace, and the disk for the absolute paths of a system's libraries.
struct Inputs<'a>(&'a Workspace);

impl Files for Inputs<'_> {
    fn read(&self, path: &Path) -> io::Result<Contents<'_>> {
        if path.is_absolute() { Disk.read(path) } else { Ok(self.0.find(path)?.into()) }
    }

    fn exists(&self, path: &Path) -> bool {
        if path.is_absolute() { Disk.exists(path) } else { self.0.find(path).is_ok() }
    }
}
