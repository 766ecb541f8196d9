//! Copies a submission into a cell, and finds the code in it.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::course::Course;
use super::submission::likeness;
use super::tidy::{self, files_under, has_extension};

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
    name.components()
        .any(|part| [".git", "__MACOSX", ".DS_Store", "__pycache__"].iter().any(|clutter| part.as_os_str() == *clutter))
}

/// Fills `folder` from a folder, a zip or a single file, with the code at its top. No link is ever followed.
pub fn unpack(course: &Course, submission: &Path, folder: &Path, most_bytes: u64) -> io::Result<()> {
    const MOST_INNER_ZIPS: usize = 3;
    let mut allowance = Allowance { bytes: most_bytes, files: MOST_FILES };
    if submission.is_dir() {
        copy_folder(submission, folder, &mut allowance)?;
    } else if has_extension(submission, &["zip"]) {
        extract(fs::File::open(submission)?, folder, &mut allowance)?;
    } else {
        let mut file = fs::File::open(submission)?;
        allowance.create(&folder.join(submission.file_name().unwrap_or_default()), Some((&mut file, 0o755)))?;
    }
    for _ in 0..=MOST_INNER_ZIPS {
        tidy::remove_build_products(course, folder)?;
        if let Some(code) = find_code(course, folder)? {
            lift(&code, folder)?;
            return tidy::repair_scripts(folder);
        }
        let zips: Vec<_> = files_under(folder).into_iter().filter(|file| has_extension(file, &["zip"])).collect();
        let [zip] = &zips[..] else { break };
        let archive = fs::File::open(zip)?;
        // Its place is the one name that is sure to be no link.
        fs::remove_file(zip)?;
        extract(archive, zip, &mut allowance)?;
    }
    // Zipping a folder leaves all inside that one folder.
    if let [only] = &folder.read_dir()?.collect::<io::Result<Vec<_>>>()?[..]
        && only.file_type()?.is_dir()
        && !submission.is_dir()
    {
        lift(&only.path(), folder)?;
    }
    tidy::repair_scripts(folder)
}

/// The likeliest of the highest folders that hold code.
fn find_code(course: &Course, top: &Path) -> io::Result<Option<PathBuf>> {
    const DEEPEST: usize = 8;
    let mut level = vec![top.to_owned()];
    for _ in 0..=DEEPEST {
        let mut found: Vec<_> = level.iter().filter_map(|folder| Some((likeness(course, folder)?, folder))).collect();
        found.sort();
        match found[..] {
            [(best, first), (next, second), ..] if best == next => {
                let [first, second] = [first, second].map(|path| path.strip_prefix(top).unwrap_or(path).display());
                return Err(io::Error::other(format!(
                    "both {first} and {second} hold code, and only one can be graded"
                )));
            }
            [(_, folder), ..] => return Ok(Some(folder.clone())),
            [] => {}
        }
        for folder in std::mem::take(&mut level) {
            for entry in folder.read_dir()? {
                let entry = entry?;
                let is_open = entry.file_type()?.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".");
                level.extend(is_open.then(|| entry.path()));
            }
        }
    }
    Ok(None)
}

/// Puts `inner` in the place of `folder`.
fn lift(inner: &Path, folder: &Path) -> io::Result<()> {
    let Some(below) = inner.strip_prefix(folder).ok().filter(|_| inner != folder) else { return Ok(()) };
    let aside = folder.with_extension("outer");
    fs::rename(folder, &aside)?;
    fs::rename(aside.join(below), folder)?;
    fs::remove_dir_all(aside)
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
fn extract(zip: fs::File, to: &Path, allowance: &mut Allowance) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(zip))?;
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
