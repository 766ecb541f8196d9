//! A user's link command: a linker's, or that of a compiler driver, which is asked what it would run.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use typed_arena::Arena;

use super::elf::{self, as_path};
use super::files::Store;
use super::input::arguments::{Options, expand};
use super::{Disk, Error, Files};

/// The step of a command that links.
#[derive(Clone, Debug)]
pub struct LinkCommand {
    /// The linker, with any words that lead up to its arguments. Empty if only arguments were given.
    pub program: Vec<OsString>,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The file that it writes.
    pub output: PathBuf,
    /// The map that the arguments ask for.
    pub map: Option<PathBuf>,
    /// Whether `-Map` can be added without harm.
    pub takes_map: bool,
}

/// What a command comes down to.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The variables that a driver sets for its steps.
    pub environment: Vec<(OsString, OsString)>,
    /// The commands that come before the link, such as compilers.
    pub before: Vec<Vec<OsString>>,
    /// `None` if the command links nothing, as with `gcc -c` or `ld --version`.
    pub link: Option<LinkCommand>,
    /// The commands that come after it.
    pub after: Vec<Vec<OsString>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    Linker,
    Driver,
}

/// Knows a tool by its name, with any target before and any version after, as in `mips-linux-gnu-gcc-12`.
fn tool(word: &OsStr) -> Option<Tool> {
    let name = Path::new(word)
        .file_name()?
        .to_str()?
        .trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    let name = if name == "collect" { "ld" } else { name.trim_end_matches('-').rsplit('-').next()? };
    match name {
        "ld" | "ld.bfd" | "ld.gold" | "ld.lld" | "ld.mold" | "ld.wild" | "gold" | "lld" | "mold" | "wild" => {
            Some(Tool::Linker)
        }
        "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++" | "gfortran" => Some(Tool::Driver),
        _ => None,
    }
}

/// Finds the tool among the first words, which may be a launcher such as `ccache` or `backpatch`.
fn find_tool(words: &[OsString]) -> Option<(usize, Tool)> {
    let is_input = |word: &OsStr| {
        Disk.read(Path::new(word)).is_ok_and(|bytes| elf::type_of(&bytes) == Some(goblin::elf::header::ET_REL))
    };
    let leading = words.iter().take_while(|word| !word.as_bytes().starts_with(b"-") && !is_input(word));
    leading.take(4).enumerate().find_map(|(index, word)| Some((index, tool(word)?)))
}

fn with_store<T>(work: impl FnOnce(Store<'_>) -> T) -> T {
    let (maps, buffers) = (Arena::new(), Arena::new());
    work(Store { files: &Disk, maps: &maps, buffers: &buffers })
}

impl LinkCommand {
    fn new(words: &[OsString], program_length: usize, is_known: bool) -> Result<Option<Self>, Error> {
        let (program, arguments) = words.split_at(program_length.min(words.len()));
        with_store(|store| {
            let options = Options::parse(arguments, store)?;
            Ok((!options.prints_information && !options.arguments.is_empty()).then(|| Self {
                program: program.to_vec(),
                arguments: arguments.to_vec(),
                output: as_path(options.output.unwrap_or(b"a.out")).to_owned(),
                map: options.map.map(|map| as_path(map).to_owned()),
                takes_map: is_known && options.map.is_none() && !options.prints_map,
            }))
        })
    }
}

impl Plan {
    /// Plans a whole command. A driver's temporary files will be in `scratch`.
    pub fn of_command(words: &[OsString], scratch: &Path) -> Result<Self, Error> {
        match find_tool(words) {
            Some((index, Tool::Driver)) => Self::of_driver(words, index + 1, scratch),
            found => match LinkCommand::new(words, found.map_or(0, |found| found.0) + 1, found.is_some())? {
                None if found.is_none() => {
                    Err(Error::Arguments("the command names no linker, compiler or input file".to_owned()))
                }
                link => Ok(Self { link, ..Self::default() }),
            },
        }
    }

    /// Plans a linker's arguments, which the name of the linker or of a driver may precede.
    pub fn of_arguments(words: &[OsString], scratch: &Path) -> Result<Self, Error> {
        match find_tool(words) {
            Some(_) => Self::of_command(words, scratch),
            None => Ok(Self { link: LinkCommand::new(words, 0, false)?, ..Self::default() }),
        }
    }

    fn of_driver(words: &[OsString], program_length: usize, scratch: &Path) -> Result<Self, Error> {
        let (program, arguments) = words.split_at(program_length);
        // Given a response file, gcc would write one for the linker and remove it before we could read it.
        let mut arguments: Vec<_> = with_store(|store| {
            expand(arguments, store)
                .map(|words| words.into_iter().map(|word| OsStr::from_bytes(word).to_owned()).collect())
        })?;
        arguments.retain(|argument| argument != "-pipe");
        let mut driver = Command::new(&program[0]);
        driver.args(&program[1..]).arg("-###").args(arguments).env("TMPDIR", scratch).stdin(Stdio::null());
        let answer = driver
            .output()
            .map_err(|error| Error::Arguments(format!("cannot run {}: {error}", program[0].display())))?;
        let mut plan = Self::default();
        // A driver that has a complaint will make it again when it is run as it stands.
        for line in answer.stderr.split(|&byte| byte == b'\n').filter(|_| answer.status.success()) {
            if line.starts_with(b" ") && line != b" (in-process)" {
                let step: Vec<_> =
                    shlex::bytes::split(line).unwrap_or_default().into_iter().map(OsString::from_vec).collect();
                match step.first().map(|program| tool(program)) {
                    Some(Some(Tool::Linker)) => plan.link = LinkCommand::new(&step, 1, true)?,
                    Some(_) if plan.link.is_some() => plan.after.push(step),
                    Some(_) => plan.before.push(step),
                    None => {}
                }
            } else if let Some(at) = memchr::memchr(b'=', line)
                && line[..at].iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
            {
                plan.environment
                    .push((OsStr::from_bytes(&line[..at]).to_owned(), OsStr::from_bytes(&line[at + 1..]).to_owned()));
            }
        }
        Ok(plan)
    }
}
