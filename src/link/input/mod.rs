//! The first phase: finds and opens what the input list names.

pub mod control;
pub mod elf;
pub mod files;
pub mod library;

mod raw;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use backpatch_base::diag::Diagnostic;
use backpatch_base::{Target, limits};

use self::control::Control;
use self::elf::{Elf, FileName, Unusable, is_elf};
use self::files::{Store, path_of};
use self::library::{Library, is_archive};
use super::error::{Fallible, Position, Stop, show};
use super::options::{Input, Mode, Options};
use super::script::{self, Request, Script};
use super::workers::Workers;

/// The input list, opened, with scripts' INPUT and GROUP in place.
pub struct Inputs<'a> {
    pub entries: Vec<Entry<'a>>,
    pub script: Script<'a>,
    pub finder: Finder<'a>,
}

pub enum Entry<'a> {
    Object(FileName<'a>, Box<Elf<'a>>),
    Library(Library<'a>),
    WholeArchive(Library<'a>),
    Control(Control<'a>),
}

/// Finds files in the library folders.
pub struct Finder<'a> {
    pub store: &'a Store<'a>,
    options: &'a Options,
    folders: Vec<PathBuf>,
    /// The target of the first listed object, or else the one that the options ask for.
    target: Option<Target>,
}

/// A file that has been read, and parsed if it is an object.
enum Opened<'a> {
    Object(FileName<'a>, Box<Elf<'a>>),
    Other(&'a str, &'a [u8]),
}

pub fn open<'a>(options: &'a Options, store: &'a Store<'a>) -> Fallible<Inputs<'a>> {
    let mut finder = Finder { store, options, folders: Vec::new(), target: None };
    finder.folders = options.library_folders.iter().map(|folder| finder.in_sysroot(folder)).collect();
    let opened = Workers::for_files(options.inputs.len()).map(&options.inputs, |input| match input {
        Input::File(path, mode) if !mode.raw_binary => Some(finder.open(path)),
        _ => None,
    });
    let mut targets = opened
        .iter()
        .flatten()
        .flatten()
        .filter_map(|it| if let Opened::Object(_, elf) = it { Some(elf.target) } else { None });
    finder.target = targets.next().or(options.target);
    let mut inputs = Inputs { entries: Vec::with_capacity(opened.len()), script: Script::default(), finder };
    let mut errors = Vec::new();
    for (input, opened) in options.inputs.iter().zip(opened) {
        match inputs.add(input, opened) {
            Ok(()) => {}
            Err(Stop::Invalid(more)) => errors.extend(more),
            Err(stop) => return Err(stop),
        }
    }
    Stop::if_any(errors)?;
    Ok(inputs)
}

pub fn parse_object<'a>(name: FileName<'_>, bytes: &'a [u8], store: &'a Store<'_>) -> Fallible<Elf<'a>> {
    let parsed = Elf::parse(bytes).and_then(|elf| raw::decompress(elf, store));
    parsed.map_err(|Unusable(reason)| Stop::because(format!("{name} {reason}")))
}

impl<'a> Inputs<'a> {
    /// Whether `path` is one of the objects or archives.
    pub fn holds(&self, path: &Path) -> bool {
        let paths = self.entries.iter().filter_map(|entry| match entry {
            Entry::Object(FileName { path, .. }, _)
            | Entry::Library(Library { path, .. })
            | Entry::WholeArchive(Library { path, .. }) => Some(Path::new(path)),
            Entry::Control(_) => None,
        });
        let mut namesakes = paths.filter(|input| input.file_name() == path.file_name());
        namesakes
            .any(|input| input.canonicalize().is_ok_and(|input| path.canonicalize().is_ok_and(|path| path == input)))
    }

    fn add(&mut self, input: &'a Input, opened: Option<Fallible<Opened<'a>>>) -> Fallible<()> {
        match input {
            Input::File(path, mode) => match opened {
                Some(opened) => self.add_opened(opened?, *mode, 0),
                None => self.add_raw(path),
            },
            Input::Library(name, mode) => self.add_opened(self.finder.library(name, *mode)?, *mode, 0),
            Input::Script(path) => {
                let (name, text) = self.finder.text(&self.finder.find(path).unwrap_or(path.clone()))?;
                self.add_script(name, text, Mode::default(), 0)
            }
            Input::ControlFile(path) => {
                let (name, text) = self.finder.text(path)?;
                self.add_controls(name, text)
            }
            Input::ControlStatement(text) => self.add_controls("the command line", text.as_bytes()),
            Input::Definition(text) => Ok(script::parse_definition(text.as_bytes(), &mut self.script)?),
        }
    }

    fn add_opened(&mut self, opened: Opened<'a>, mode: Mode, depth: usize) -> Fallible<()> {
        match opened {
            Opened::Object(name, elf) => self.entries.push(Entry::Object(name, elf)),
            Opened::Other(name, bytes) if is_archive(bytes) => {
                let entry = if mode.whole_archive { Entry::WholeArchive } else { Entry::Library };
                self.entries.push(entry(Library::parse(name, bytes)?));
            }
            Opened::Other(name, bytes) => {
                let text = self.finder.store.decode(bytes).map_err(|error| Stop::unreadable(name.as_ref(), &error))?;
                if bytes.starts_with(b"BC\xc0\xde") {
                    return Err(Stop::because(format!("{name} is LLVM bitcode; compile it without -flto")));
                } else if text.contains(&0) {
                    return Err(Stop::because(format!("{name} is not an ELF object, an archive or a linker script")));
                } else if control::starts_statement(text) {
                    self.add_controls(name, text)?;
                } else {
                    self.add_script(name, text, mode, depth).map_err(|stop| taken_for_script(stop, name))?;
                }
            }
        }
        Ok(())
    }

    fn add_raw(&mut self, path: &Path) -> Fallible<()> {
        let target = self.finder.target.unwrap_or(Target::X86_64);
        let (name, bytes) = self.finder.read(path)?;
        let name = FileName { path: name, member: None };
        let object = self.finder.store.keep(raw::wrap(name.path, bytes, target));
        self.entries.push(Entry::Object(name, parse_object(name, object, self.finder.store)?.into()));
        Ok(())
    }

    fn add_controls(&mut self, name: &'a str, text: &'a [u8]) -> Fallible<()> {
        self.entries.extend(control::parse(name, text).map_err(Stop::Invalid)?.into_iter().map(Entry::Control));
        Ok(())
    }

    fn add_script(&mut self, name: &'a str, text: &'a [u8], mode: Mode, depth: usize) -> Fallible<()> {
        let start = Position { file: name, text, offset: 0 };
        if depth == limits::EXPANSION_DEPTH {
            return Err(start.error(format!("scripts name one another over {depth} deep")).into());
        }
        for request in script::parse(start, &mut self.script, &mut self.finder)? {
            let (Request::File(at, wanted) | Request::Startup(at, wanted)) = request;
            let opened = match wanted.strip_prefix(b"-l") {
                Some(library) => self.finder.library(&show(library), mode)?,
                None => self.finder.open(&self.finder.named_by_script(at, wanted)?)?,
            };
            let count = self.entries.len();
            self.add_opened(opened, mode, depth + 1)?;
            if matches!(request, Request::Startup(..)) {
                self.entries.rotate_left(count);
            }
        }
        Ok(())
    }
}

fn taken_for_script(mut stop: Stop, name: &str) -> Stop {
    if let Stop::Invalid(errors) = &mut stop {
        let in_file = |error: &&mut Diagnostic| error.location.as_ref().is_some_and(|location| location.file == name);
        let note = format!("{name} is not an object or an archive, so it was read as a linker script");
        errors
            .iter_mut()
            .filter(in_file)
            .filter(|it| !it.help.contains(&note))
            .for_each(|it| it.help.push(note.clone()));
    }
    stop
}

impl<'a> Finder<'a> {
    fn read(&self, path: &Path) -> Fallible<(&'a str, &'a [u8])> {
        Ok((self.store.keep_name(path), self.store.read(path).map_err(|error| Stop::unreadable(path, &error))?))
    }

    pub fn text(&self, path: &Path) -> Fallible<(&'a str, &'a [u8])> {
        let (name, bytes) = self.read(path)?;
        Ok((name, self.store.decode(bytes).map_err(|error| Stop::unreadable(path, &error))?))
    }

    fn open(&self, path: &Path) -> Fallible<Opened<'a>> {
        let (path, bytes) = self.read(path)?;
        let name = FileName { path, member: None };
        Ok(if is_elf(bytes) {
            Opened::Object(name, parse_object(name, bytes, self.store)?.into())
        } else {
            Opened::Other(path, bytes)
        })
    }

    /// The user's library folders, then the target's standard ones.
    pub fn folders(&self) -> impl Iterator<Item = Cow<'_, Path>> {
        let standard = self.target.filter(|_| !self.options.no_standard_folders).into_iter().flat_map(|target| {
            let (triple, multiarch) = (target.triple(), target.triple().replace("i686", "i386"));
            [
                format!("=/usr/{triple}/lib"),
                format!("=/usr/lib/{multiarch}"),
                "=/usr/local/lib".into(),
                "=/usr/lib".into(),
            ]
        });
        self.folders.iter().map(Cow::from).chain(standard.map(|folder| self.in_sysroot(folder.as_ref()).into()))
    }

    pub fn add_folder(&mut self, folder: &Path) {
        self.folders.push(self.in_sysroot(folder));
    }

    fn in_sysroot(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_encoded_bytes();
        match bytes.strip_prefix(b"=").or(bytes.strip_prefix(b"$SYSROOT")) {
            Some(rest) => path_of(&[self.options.sysroot.as_os_str().as_encoded_bytes(), rest].concat()).to_owned(),
            None => path.to_owned(),
        }
    }

    /// `path` itself, or the first file of that name in a library folder.
    fn find(&self, path: &Path) -> Option<PathBuf> {
        let in_folders = self.folders().map(|folder| folder.join(path));
        std::iter::once(path.to_owned()).chain(in_folders).find(|path| self.store.exists(path))
    }

    pub fn named_by_script(&self, at: Position<'_>, name: &[u8]) -> Result<PathBuf, Diagnostic> {
        let (path, script, sysroot) = (self.in_sysroot(path_of(name)), Path::new(at.file), &self.options.sysroot);
        let near_script = match path.strip_prefix("/") {
            Ok(relative) if sysroot.is_absolute() && script.starts_with(sysroot) => sysroot.join(relative),
            _ => script.with_file_name(&path),
        };
        let found = Some(near_script).filter(|path| self.store.exists(path)).or_else(|| self.find(&path));
        found.ok_or_else(|| at.error(format!("cannot find {}", path.display())))
    }

    /// What `-lNAME` stands for. Archives for another target are passed over.
    fn library(&self, name: &str, mode: Mode) -> Fallible<Opened<'a>> {
        let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.a"), str::to_owned);
        let mut error = Diagnostic::error(format!("cannot find -l{name}: no library folder has {file}"));
        for folder in self.folders() {
            let shared = folder.join(format!("lib{name}.so"));
            if !mode.only_static && !self.options.is_relocatable() && self.store.exists(&shared) {
                let message = format!("-l{name} is {}, and dynamic linking is not supported", shared.display());
                return Err(Diagnostic::error(message).help(format!("pass `-static` to link {file} instead")).into());
            }
            let path = folder.join(&file);
            if !self.store.exists(&path) {
                continue;
            }
            let opened = self.open(&path)?;
            if let (Opened::Other(path, bytes), Some(wanted)) = (&opened, self.target)
                && is_archive(bytes)
                && let Some(target) = Library::parse(path, bytes)?.target(self.store).filter(|&it| it != wanted)
            {
                error = error.help(format!("{path} is for {target}, not {wanted}"));
                continue;
            }
            return Ok(opened);
        }
        Err(error.help("`-L FOLDER` adds a library folder").into())
    }

    /// The archive that an INCLUDE or LIBRARY statement names.
    pub fn controlled_library(&self, at: Position<'_>, name: &[u8]) -> Fallible<Library<'a>> {
        let spellings = [name.to_vec(), [b"lib", name, b".a"].concat(), [name, b".a"].concat()];
        let Some(path) = spellings.iter().find_map(|file| self.find(path_of(file))) else {
            let name = show(name);
            let tried = format!("looked for {name}, lib{name}.a and {name}.a, here and in the `-L` folders");
            return Err(at.error(format!("cannot find the library {name}")).help(tried).into());
        };
        let (path, bytes) = self.read(&path)?;
        Library::parse(path, bytes)
    }
}
