//! Copies a submission into a cell, and works out how to build and start it.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::course::{Course, Language, template};
use crate::sandbox::find_program;

const MOST_FILES: u64 = 100_000;

/// What is left of the limits on one submission's size.
struct Allowance {
    bytes: u64,
    files: u64,
}

impl Allowance {
    fn create(&mut self, path: &Path, contents: Option<(&mut dyn Read, u32)>) -> io::Result<()> {
        let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, "it is over the limit on disk space or files");
        self.files = self.files.checked_sub(1).ok_or_else(too_large)?;
        let Some((contents, mode)) = contents else { return fs::create_dir_all(path) };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = fs::File::options().write(true).create_new(true).mode(mode & 0o111 | 0o644).open(path)?;
        self.bytes =
            self.bytes.checked_sub(io::copy(&mut contents.take(self.bytes + 1), &mut file)?).ok_or_else(too_large)?;
        Ok(())
    }
}

fn is_clutter(name: &Path) -> bool {
    name.components().any(|part| [".git", "__MACOSX", ".DS_Store"].iter().any(|clutter| part.as_os_str() == *clutter))
}

/// Fills `folder` from a folder, a zip or a single file. No link is ever followed.
pub fn unpack(submission: &Path, folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut allowance = Allowance { bytes: most_bytes, files: MOST_FILES };
    if submission.is_dir() {
        copy_folder(submission, folder, &mut allowance)?;
    } else if submission.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) {
        unzip(submission, folder, &mut allowance)?;
    } else {
        let mut file = fs::File::open(submission)?;
        allowance.create(&folder.join(submission.file_name().unwrap_or_default()), Some((&mut file, 0o755)))?;
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path, allowance: &mut Allowance) -> io::Result<()> {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for entry in from.join(&folder).read_dir()? {
            let entry = entry?;
            let (name, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
            if is_clutter(&name) {
                continue;
            } else if metadata.is_dir() {
                allowance.create(&to.join(&name), None)?;
                pending.push(name);
            } else if metadata.is_symlink() {
                symlink(entry.path().read_link()?, to.join(name))?;
            } else if metadata.is_file() {
                let copy = to.join(name);
                allowance.create(&copy, Some((&mut fs::File::open(entry.path())?, metadata.permissions().mode())))?;
                // `make` goes by these times.
                fs::File::open(copy)?.set_modified(metadata.modified()?)?;
            }
        }
    }
    Ok(())
}

/// A link in a zip becomes a plain file. Zips made on Windows have no permissions, so all is executable.
fn unzip(path: &Path, to: &Path, allowance: &mut Allowance) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(fs::File::open(path)?))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = entry.enclosed_name().ok_or_else(|| io::Error::other("the zip has a name that leads out of it"))?;
        if !is_clutter(&name) {
            let is_dir = entry.is_dir();
            allowance.create(&to.join(name), (!is_dir).then_some((&mut entry, 0o755)))?;
        }
    }
    Ok(())
}

/// Zipping a folder leaves all inside that one folder. This lifts it out.
pub fn lift_single_folder(folder: &Path) -> io::Result<()> {
    let entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    match &entries[..] {
        [only] if only.file_type()?.is_dir() => {
            let aside = folder.with_extension("outer");
            fs::rename(folder, &aside)?;
            fs::rename(aside.join(only.file_name()), folder)?;
            fs::remove_dir(aside)
        }
        _ => Ok(()),
    }
}

pub struct Plan {
    pub build: Option<String>,
    /// A build that was only guessed may fail without harm, if the instructor's command does not need it.
    pub is_build_needed: bool,
    /// The program and the templates of its arguments.
    pub command: Vec<String>,
}

fn built_in_languages() -> Vec<Language> {
    #[derive(Deserialize)]
    struct Table {
        languages: Vec<Language>,
    }
    toml::from_str::<Table>(include_str!("course/languages.toml")).map(|table| table.languages).unwrap_or_default()
}

/// Of several source files, the one with the program's name or a main function.
fn main_file(files: Vec<PathBuf>, program: &str) -> Option<PathBuf> {
    let rank = |path: &PathBuf| {
        let stem = path.file_stem().unwrap_or_default().to_ascii_lowercase();
        let is_plain = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        let text = if is_plain { backpatch_base::text::read_string(path).unwrap_or_default() } else { String::new() };
        (
            stem != program,
            stem != "main",
            !["void main(", "fn main(", "__main__", "sys.argv", "sys.stdin", "main:"]
                .iter()
                .any(|mark| text.contains(mark)),
        )
    };
    files.into_iter().min_by_key(rank)
}

/// Runs a command through the shell only if it needs one, since that would double the cost of each test.
pub fn words(line: &str) -> Vec<String> {
    let is_plain = !line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '(', '\n', '~']);
    let split = shlex::split(line)
        .filter(|words| is_plain && words.first().is_some_and(|first| !first.contains('=') && first != "exec"));
    split.unwrap_or_else(|| {
        ["/bin/sh", "-c", &format!("{} \"$@\"", line.trim_end().trim_end_matches(';')), "sh"].map(String::from).into()
    })
}

pub fn plan(course: &Course, folder: &Path, backpatch: &Path) -> Plan {
    let given = &course.submission;
    let first_word = given.command.as_deref().and_then(|command| words(command).into_iter().next());
    let is_local = first_word.as_deref().is_some_and(|word| word.contains('/') && !word.starts_with('/'));
    let named = first_word.as_deref().and_then(|word| word.strip_prefix("./")).filter(|name| !name.contains('/'));
    let program = named.unwrap_or(&given.program);
    let matches = |pattern: &str| template::glob(folder, &template::fill(pattern, &[("program", program)]));
    let languages = [given.languages.clone(), built_in_languages()].concat();
    let found: Vec<_> = languages
        .iter()
        .filter_map(|language| Some((language, main_file(matches(&language.when), program)?)))
        .collect();
    let fill = |text: &str, file: Option<&PathBuf>| {
        let quote = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let file = file.and_then(|file| file.strip_prefix(folder).ok()).unwrap_or("".as_ref());
        let class = quote(file.file_stem().unwrap_or_default().as_ref());
        template::fill(
            text,
            &[("program", program), ("file", &quote(file)), ("class", &class), ("backpatch", &quote(backpatch))],
        )
    };
    // A command that names the source, such as `java Main.java`, builds it itself.
    let is_named = |file: &Path| {
        given.command.iter().any(|command| command.contains(&*file.file_name().unwrap_or_default().to_string_lossy()))
    };
    let guessed = found.first().filter(|(language, file)| {
        language.built.as_deref().is_none_or(|built| matches(built).is_empty() && !is_named(file))
    });
    let build = given
        .build
        .as_deref()
        .map(|build| fill(build, None))
        .or_else(|| guessed.and_then(|(language, file)| Some(fill(language.build.as_deref()?, Some(file)))));
    let is_for_command = |language: &Language| {
        is_local || language.command.as_deref().and_then(|own| own.split(' ').next()) == first_word.as_deref()
    };
    let is_optional =
        |language: &Language| language.built.is_some() && given.command.is_some() && !is_for_command(language);
    let is_build_needed = given.build.is_some() || !guessed.is_some_and(|(language, _)| is_optional(language));
    // A Makefile says how to build, and the sources beside it how to start what has no program file.
    let is_own = given.languages.iter().any(|language| !matches(&language.when).is_empty());
    let is_source = |(language, _): &(&Language, PathBuf)| language.command.is_none() && language.built.is_some();
    let is_compiled = !is_own && (folder.join(program).is_file() || found.iter().any(is_source));
    let by_language = found
        .iter()
        .filter(|_| !is_compiled)
        .find_map(|(language, file)| Some(fill(language.command.as_deref()?, Some(file))));
    let line = given
        .command
        .as_deref()
        .map(|command| fill(command, None))
        .or(by_language)
        .unwrap_or_else(|| format!("./{program}"));
    let mut command = words(&line);
    if !template::placeholders(&line).any(|name| matches!(name, "input" | "inputs" | "output" | "stem")) {
        command.extend(course.call.arguments.iter().map(|argument| argument.get_ref().clone()));
    }
    if !command[0].contains('/') {
        command[0] = find_program(&command[0]).map_or(format!("./{}", command[0]), |path| path.display().to_string());
    }
    Plan { build: build.filter(|build| !build.trim().is_empty()), is_build_needed, command }
}
