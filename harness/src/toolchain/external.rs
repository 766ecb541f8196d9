//! A toolchain made of commands.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use backpatch_base::diag::Diagnostic;
use backpatch_base::{Arch, limits};

use super::command::{self, Words};
use super::{CommandLine, Identity, Linking, Spec, Step, Syntax, Toolchain, Translation, Trouble, Workspace};
use crate::Target;
use crate::object::Object;
use crate::process::{self, End, Limits};

/// What tools print when they fail by their own fault, yet exit as they do for bad input.
const CRASH_PHRASES: [&str; 6] = [
    "internal error",
    "assertion fail",
    "please submit a bug report",
    "panicked at",
    "segmentation fault",
    "traceback (most",
];

/// What a linker for one machine prints when it is given another's objects.
const OTHER_MACHINE_PHRASES: [&str; 8] = [
    "file in wrong format",
    "is incompatible with",
    "incompatible target",
    "incompatible file type",
    "endian system and target is",
    "unknown machine type",
    "unsupported elf machine",
    "unknown architecture",
];

/// Runs the commands of a [`Spec`], and leaves the steps that it does not name to another toolchain.
pub struct External {
    assembler: Option<Tool>,
    linker: Option<Tool>,
    compiler: BTreeMap<Target, Words>,
    syntax: Option<Syntax>,
    targets: Vec<Target>,
    fallback: Arc<dyn Toolchain>,
    limits: Limits,
}

struct Tool {
    identity: Identity,
    commands: BTreeMap<Target, Words>,
    /// Nobody has said which targets the tool is for, so it may turn some away.
    may_lack_targets: bool,
}

impl External {
    /// Finds and identifies the tools that `targets` need. Unless `targets_are_stated`, one command for
    /// all targets counts as supporting only those that it turns out to work on.
    pub fn new(
        spec: &Spec,
        targets: &[Target],
        targets_are_stated: bool,
        time: Duration,
        fallback: Arc<dyn Toolchain>,
    ) -> Result<Self, Diagnostic> {
        let limits = Limits { time, output: 1 << 20, file: limits::OUTPUT_BYTES };
        let is_covered =
            |line: &Option<CommandLine>, target| line.as_ref().is_none_or(|line| line.for_target(target).is_some());
        let mut targets = targets.to_vec();
        targets.retain(|target| spec.targets.as_ref().is_none_or(|only| only.contains(target)));
        targets.retain(|&target| is_covered(&spec.assembler, target) && is_covered(&spec.linker, target));
        let words = |line: &CommandLine, target| {
            line.for_target(target)
                .map(|text| command::resolve(text, target, &line.folder).map(|words| (target, words)))
        };
        let tool = |line: &CommandLine| -> Result<_, Diagnostic> {
            let commands: BTreeMap<_, _> =
                targets.iter().filter_map(|&target| words(line, target)).collect::<Result<_, _>>()?;
            let identity = identify(commands.values().next(), limits)?;
            Ok(Tool {
                identity,
                commands,
                may_lack_targets: line.is_fixed() && !targets_are_stated && spec.targets.is_none(),
            })
        };
        let assembler = spec.assembler.as_ref().map(tool).transpose()?;
        let linker = spec.linker.as_ref().map(tool).transpose()?;
        // Few suites hold C, so a missing compiler is reported by the tests that need it.
        let compiler = spec
            .compiler
            .iter()
            .flat_map(|line| targets.iter().filter_map(|&target| words(line, target)?.ok()))
            .collect();
        let syntax = spec.syntax.or_else(|| assembler.as_ref()?.identity.family.only_syntax());
        let mut toolchain = Self { assembler, linker, compiler, syntax, targets, fallback, limits };
        // One fixed command writes objects for one target.
        if let Some(natural) =
            spec.assembler.as_ref().filter(|line| line.is_fixed()).and_then(|_| toolchain.natural_target())
        {
            let is_stated = targets_are_stated || spec.targets.is_some();
            if let Some(other) = toolchain.targets.iter().find(|&&target| is_stated && target != natural) {
                let error = Diagnostic::error(format!("the assembler writes objects for {natural}, not for {other}"));
                return Err(error.help("its command can hold flags, `{target}` and `{triple}`"));
            }
            toolchain.targets.retain(|&target| target == natural);
        }
        Ok(toolchain)
    }

    /// The target of the object that the assembler makes of an empty source.
    fn natural_target(&self) -> Option<Target> {
        let mut files = Workspace::default();
        files.add("empty.s", *b"\n");
        let target = *self.targets.first()?;
        let job = Translation { target, syntax: Syntax::Gnu, flags: &[], source: "empty.s", output: "empty.o" };
        self.assemble(job, &mut files).ok()?;
        Some(Object::parse(files.get(job.output)?).ok()?.target)
    }

    fn run(
        &self,
        step: Step,
        words: &Words,
        arguments: &[&str],
        output: &str,
        files: &mut Workspace,
    ) -> Result<(), Trouble> {
        let ending = ["-o", output];
        files.log(words.shown().chain(arguments.iter().copied()).chain(ending));
        let mut command = words.command();
        let finished = process::run(confine(command.args(arguments).args(ending), files)?, b"", self.limits)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot run `{}`: {error}", words.program())))?;
        let message = String::from_utf8_lossy(&[finished.stderr, finished.stdout].concat()).trim_end().to_owned();
        let story = |what: &dyn std::fmt::Display| format!("the {step} {what}\n{message}").trim_end().to_owned();
        match finished.end {
            End::Exited(0) if files.collect(output)? => Ok(()),
            End::Exited(0) => Err(Trouble::BadOutput(story(&format!("succeeded, but wrote no {output}")))),
            End::TimedOut => Err(Trouble::TimedOut(story(&format!("was still running after {:?}", self.limits.time)))),
            // 101 is a Rust panic, and shells give 126 to 192 for a missing program or a signal.
            End::Exited(1..=100 | 102..=125 | 193..) if !mentions(&message, &CRASH_PHRASES) => {
                Err(Trouble::Refused(message))
            }
            end => Err(Trouble::Crashed(story(&end))),
        }
    }
}

/// Makes `command` work, and keep its own temporary files, in the workspace, and speak English.
fn confine<'a>(command: &'a mut Command, files: &mut Workspace) -> io::Result<&'a mut Command> {
    let folder = files.on_disk()?;
    Ok(command.current_dir(folder).env("TMPDIR", folder).env("LC_ALL", "C"))
}

fn identify(words: Option<&Words>, limits: Limits) -> Result<Identity, Diagnostic> {
    let Some(words) = words else { return Ok(Identity::recognise("none", "")) };
    let mut files = Workspace::default();
    let limits = Limits { time: limits.time.min(Duration::from_secs(5)), ..limits };
    let finished =
        confine(words.command().arg("--version"), &mut files).and_then(|command| process::run(command, b"", limits));
    let finished = finished.map_err(|error| Diagnostic::error(format!("cannot run `{}`: {error}", words.program())))?;
    Ok(Identity::recognise(words.program(), &String::from_utf8_lossy(&finished.stdout)))
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_ascii_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

fn not_for(step: Step, target: Target) -> Trouble {
    Trouble::Unsupported(format!("no {step} for {target}"))
}

impl Toolchain for External {
    fn assembler(&self) -> &Identity {
        self.assembler.as_ref().map_or_else(|| self.fallback.assembler(), |tool| &tool.identity)
    }

    fn linker(&self) -> &Identity {
        self.linker.as_ref().map_or_else(|| self.fallback.linker(), |tool| &tool.identity)
    }

    fn reads(&self, syntax: Syntax) -> bool {
        self.syntax.map_or(self.assembler.is_some() || self.fallback.reads(syntax), |only| only == syntax)
    }

    fn builds_for(&self, target: Target) -> bool {
        self.targets.contains(&target)
    }

    fn compile(&self, job: Translation<'_>, files: &mut Workspace) -> Result<(), Trouble> {
        let words = self.compiler.get(&job.target).ok_or_else(|| not_for(Step::Compile, job.target))?;
        let mut arguments = vec!["-S", "-O2", "-ffreestanding", "-fno-pic", "-fno-pie", "-fno-stack-protector"];
        if job.target.arch() == Arch::Mips {
            arguments.extend(["-mno-abicalls", "-G0"]);
        }
        arguments.extend(job.flags.iter().map(String::as_str).chain([job.source]));
        self.run(Step::Compile, words, &arguments, job.output, files)
    }

    fn assemble(&self, job: Translation<'_>, files: &mut Workspace) -> Result<(), Trouble> {
        let Some(tool) = &self.assembler else { return self.fallback.assemble(job, files) };
        let words = tool.commands.get(&job.target).ok_or_else(|| not_for(Step::Assemble, job.target))?;
        let arguments: Vec<_> =
            tool.identity.family.flags().chain(job.flags.iter().map(String::as_str)).chain([job.source]).collect();
        self.run(Step::Assemble, words, &arguments, job.output, files)
    }

    fn passes(&self, job: Translation<'_>, files: &mut Workspace) -> Option<Vec<String>> {
        if self.assembler.is_some() { None } else { self.fallback.passes(job, files) }
    }

    fn archive(&self, members: &[String], output: &str, files: &mut Workspace) -> Result<(), Trouble> {
        self.fallback.archive(members, output, files)
    }

    fn link(&self, job: Linking<'_>, files: &mut Workspace) -> Result<(), Trouble> {
        let Some(tool) = &self.linker else { return self.fallback.link(job, files) };
        let words = tool.commands.get(&job.target).ok_or_else(|| not_for(Step::Link, job.target))?;
        let map_flag = tool.identity.family.writes_map().then(|| format!("-Map={}", job.map));
        let arguments: Vec<_> =
            tool.identity.family.flags().chain(map_flag.iter().chain(job.arguments).map(String::as_str)).collect();
        match self.run(Step::Link, words, &arguments, job.output, files) {
            Ok(()) => Ok(files.collect(job.map).map(drop)?),
            Err(Trouble::Refused(message)) if tool.may_lack_targets && mentions(&message, &OTHER_MACHINE_PHRASES) => {
                Err(not_for(Step::Link, job.target))
            }
            Err(trouble) => Err(trouble),
        }
    }
}
