//! The submissions of a class, and the record that lets an interrupted run go on.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use backpatch_base::output::{self, Mode};

use super::grader::Grader;
use super::results::{Fingerprint, Graded};
use super::tidy::has_extension;
use crate::sandbox::walk;

/// A submission, and a name that no other has.
#[derive(Clone, Debug)]
pub struct Entrant {
    /// The name of its folder or zip, with the folders above if that is not enough.
    pub name: String,
    /// Where it is.
    pub path: PathBuf,
}

/// Names each of `paths`, which must exist. One that is given twice counts once.
pub fn entrants(paths: &[PathBuf]) -> io::Result<Vec<Entrant>> {
    let mut seen = BTreeSet::new();
    let mut all = Vec::new();
    for path in paths {
        let real = path
            .canonicalize()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))?;
        let path = if path.file_name().is_some() { std::path::absolute(path)? } else { real.clone() };
        all.extend(seen.insert(real).then_some(path));
    }
    let name = |path: &Path, depth: usize| {
        let parts: Vec<_> = path.iter().skip(1).map(|part| part.to_string_lossy()).collect();
        let name = parts[parts.len().saturating_sub(depth)..].join("/");
        let stem = name.rsplit_once('.').filter(|_| has_extension(path, &["zip"]) && depth < usize::MAX);
        stem.map_or(name.clone(), |(stem, _)| stem.to_owned())
    };
    let is_enough =
        |&depth: &usize| all.iter().map(|path| name(path, depth)).collect::<BTreeSet<_>>().len() == all.len();
    let depth = (1..4).find(is_enough).unwrap_or(usize::MAX);
    Ok(all.iter().map(|path| Entrant { name: name(path, depth), path: path.clone() }).collect())
}

/// Keeps each submission's marks, under a key made of all that they depend on.
pub struct Journal<'a> {
    folder: PathBuf,
    grader: &'a Grader<'a>,
    assignment: Fingerprint,
}

impl<'a> Journal<'a> {
    /// Uses `folder`, which is made if need be.
    pub fn open(folder: PathBuf, grader: &'a Grader<'a>) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let course = grader.assignment.course;
        let options = (&course.submission.command, &course.submission.build, grader.containment() as u8);
        let memory = (course.limits.memory_mb, course.limits.build_memory_mb);
        let assignment = Fingerprint::of((env!("CARGO_PKG_VERSION"), grader.setting(), options, memory));
        Ok(Self { folder, grader, assignment })
    }

    /// The kept marks of `entrant`, or else new ones, which are kept unless the deadline may have cut them short.
    pub fn grade(&self, entrant: &Entrant) -> io::Result<Graded> {
        let mut stamps = BTreeMap::new();
        walk(&entrant.path.canonicalize()?, |path, metadata| {
            stamps.insert(path.to_owned(), (metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        });
        let path = self.folder.join(format!("{}.json", Fingerprint::of((&self.assignment, &entrant.name, stamps))));
        if let Some(kept) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(kept);
        }
        let graded = self.grader.grade(&entrant.name, &entrant.path)?;
        if !self.grader.is_out_of_time() {
            output::write(&path, &serde_json::to_vec(&graded)?, Mode::Data)?;
        }
        Ok(graded)
    }
}
