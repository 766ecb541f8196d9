//! `backpatch ar`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use backpatch::Target;
use backpatch::link::archive;
use backpatch_base::output::{self, Mode};

use super::status::{Failure, Outcome, Status};

pub const HELP: &str = "\
Makes and reads archives. They always have an index, and never dates or owners.

Usage: backpatch ar OPERATION ARCHIVE [FILE...]

Operations:
  r    Add the files, replacing members of the same name
  q    Append the files
  d    Delete the members
  t    List the members
  x    Extract the members into the current folder
  p    Print the members
  s    Write the index again

After the operation: T makes a thin archive; c, s, u and D are the default.

Example:
  backpatch ar rcs libutil.a read.o write.o
";

type Member<'a> = (String, Cow<'a, [u8]>);

pub fn main(_: Option<Target>, arguments: Vec<OsString>) -> Outcome {
    let mut out = io::stdout();
    if arguments.iter().any(|argument| argument == "--help" || argument == "-h") {
        out.write_all(HELP.as_bytes())?;
        return Ok(Status::Success);
    }
    let [letters, path, files @ ..] = &arguments[..] else {
        return Err(Failure::new("expected an operation and an archive, as in `ar rcs libutil.a read.o`"));
    };
    let (letters, path) = (letters.to_string_lossy(), Path::new(path));
    let operation = match letters.chars().filter(|letter| !"-csuDT".contains(*letter)).collect::<Vec<_>>()[..] {
        [] if letters.contains('s') => 's',
        [operation @ ('r' | 'q' | 'd' | 't' | 'x' | 'p')] => operation,
        _ => return Err(Failure::new(format!("`{letters}` is not one of the operations r, q, d, t, x, p and s"))),
    };
    let old = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && "rq".contains(operation) => None,
        bytes => Some(bytes.map_err(Failure::of_file("read", path))?),
    };
    let is_thin = old.as_ref().map_or(letters.contains('T'), |old| old.starts_with(b"!<thin>"));
    let mut members = old.as_deref().map_or(Ok(Vec::new()), |old| members_of(path, old))?;
    let names: Vec<_> = files.iter().map(|file| member_name(path, file.as_ref(), is_thin)).collect::<Result<_, _>>()?;
    if let Some(name) = names.iter().find(|name| "dtxp".contains(operation) && members.iter().all(|it| it.0 != **name))
    {
        return Err(Failure::new(format!("{} has no member {name}", path.display())));
    }
    match operation {
        'r' | 'q' => add(&mut members, iter::zip(names, files), operation == 'r')?,
        'd' => members.retain(|member| !names.contains(&member.0)),
        's' => {}
        _ => {
            for (name, bytes) in members.iter().filter(|member| names.is_empty() || names.contains(&member.0)) {
                match operation {
                    't' => writeln!(out, "{name}")?,
                    'p' => out.write_all(bytes)?,
                    _ => extract(name, bytes)?,
                }
            }
            return Ok(Status::Success);
        }
    }
    let bytes = if is_thin { archive::write_thin(&members) } else { archive::write(&members) };
    bytes.and_then(|bytes| output::write(path, &bytes, Mode::Data)).map_err(Failure::of_file("write", path))?;
    Ok(Status::Success)
}

fn read(path: &Path) -> Result<Cow<'static, [u8]>, Failure> {
    Ok(fs::read(path).map_err(Failure::of_file("read", path))?.into())
}

fn members_of<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>, Failure> {
    let members = archive::read(bytes).map_err(Failure::of_file("read the archive", path))?.into_iter();
    let with_contents = members.map(|(name, contents)| {
        let contents = contents.map_or_else(|| read(&path.with_file_name(&name)), |bytes| Ok(bytes.into()))?;
        Ok((name, contents))
    });
    with_contents.collect()
}

/// A member has its file's name, or in a thin archive its path from the archive's folder.
fn member_name(archive: &Path, file: &Path, is_thin: bool) -> Result<String, Failure> {
    let name = if is_thin {
        let (folder, file) = (std::path::absolute(archive)?.with_file_name(""), std::path::absolute(file)?);
        let shared = iter::zip(&folder, &file).take_while(|(a, b)| a == b).count();
        folder.iter().skip(shared).map(|_| "..".as_ref()).chain(file.iter().skip(shared)).collect()
    } else {
        PathBuf::from(file.file_name().unwrap_or_default())
    };
    name.into_os_string().into_string().map_err(|_| Failure::new(format!("the name {} is not UTF-8", file.display())))
}

/// Only members that were there before are replaced, so two new files of one name both stay.
fn add<'f>(
    members: &mut Vec<Member<'_>>,
    files: impl Iterator<Item = (String, &'f OsString)>,
    replaces: bool,
) -> Result<(), Failure> {
    let mut replaceable = HashMap::<_, Vec<_>>::new();
    for (index, member) in members.iter().enumerate().rev().filter(|_| replaces) {
        replaceable.entry(member.0.clone()).or_default().push(index);
    }
    for (name, file) in files {
        let bytes = read(file.as_ref())?;
        match replaceable.get_mut(&name).and_then(Vec::pop) {
            Some(index) => members[index].1 = bytes,
            None => members.push((name, bytes)),
        }
    }
    Ok(())
}

fn extract(name: &str, bytes: &[u8]) -> Result<(), Failure> {
    let path = Path::new(name);
    if path.file_name() != Some(name.as_ref()) {
        return Err(Failure::new(format!("the member {name} would be written outside the current folder")));
    }
    output::write(path, bytes, Mode::Data).map_err(Failure::of_file("write", path))
}
