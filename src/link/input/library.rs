//! Archives as inputs: their members, and the directory of who defines what.

use std::fmt::Display;
use std::path::Path;

use backpatch_base::Target;
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};

use super::elf::{Elf, FileName, is_elf, without_default_version};
use super::files::{Store, path_of};
use crate::link::archive::header_offset;
use crate::link::error::{Fallible, Stop};
use crate::link::thin::{self, Reference, Thin};

#[derive(Clone, Copy, Debug)]
pub struct Library<'a> {
    pub path: &'a str,
    bytes: &'a [u8],
    archive: ArchiveFile<'a>,
    thin: Option<Thin<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: FileName<'a>,
    pub bytes: &'a [u8],
    /// Where its header starts, which tells it from another of the same name.
    pub offset: u64,
}

/// Whether `bytes` start as an archive does, thin or not.
pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC)
}

fn damaged(path: &str, error: impl Display) -> Stop {
    Stop::because(format!("{path} is not an archive, or is damaged or cut short: {error}"))
}

impl<'a> Library<'a> {
    pub fn parse(path: &'a str, bytes: &'a [u8]) -> Fallible<Self> {
        let archive = ArchiveFile::parse(bytes).map_err(|error| damaged(path, error))?;
        Ok(Self { path, bytes, archive, thin: Thin::parse(bytes).map_err(|error| damaged(path, error))? })
    }

    pub fn member_at(&self, offset: u64, store: &'a Store<'_>) -> Fallible<Member<'a>> {
        match self.thin {
            Some(thin) => self.follow(thin.reference_at(offset), store),
            None => self.open(self.archive.member(ArchiveOffset(offset))),
        }
    }

    pub fn members(&self, store: &'a Store<'_>) -> impl Iterator<Item = Fallible<Member<'a>>> {
        let held = self.archive.members().take_while(|_| self.thin.is_none()).map(|member| self.open(member));
        held.chain(self.thin.into_iter().flat_map(Thin::references).map(move |it| self.follow(it, store)))
    }

    fn follow(&self, reference: thin::Parsed<Reference<'a>>, store: &'a Store<'_>) -> Fallible<Member<'a>> {
        let reference = reference.map_err(|error| damaged(self.path, error))?;
        let path = Path::new(self.path).with_file_name(path_of(reference.path));
        let file = store.read(&path).map_err(|error| Stop::unreadable(&path, &error))?;
        let (name, bytes) = reference.member_in(file).map_err(|error| damaged(self.path, error))?;
        Ok(Member { name: FileName { path: self.path, member: Some(name) }, bytes, offset: reference.offset })
    }

    fn open(&self, member: object::Result<ArchiveMember<'a>>) -> Fallible<Member<'a>> {
        let member = member.map_err(|error| damaged(self.path, error))?;
        let bytes = member.data(self.bytes).map_err(|error| damaged(self.path, error))?;
        let offset = header_offset(&member, self.bytes);
        Ok(Member { name: FileName { path: self.path, member: Some(member.name()) }, bytes, offset })
    }

    /// How many names [`Library::directory`] gives, if the archive has an index.
    pub fn directory_size(&self) -> usize {
        self.archive.symbols().ok().flatten().map_or(0, |symbols| symbols.size_hint().0)
    }

    /// Visits each defined name with the offset of its member. Without an index, every member is read.
    pub fn directory(&self, store: &'a Store<'_>, mut visit: impl FnMut(&'a [u8], u64)) -> Fallible<()> {
        if let Some(index) = self.archive.symbols().map_err(|error| damaged(self.path, error))? {
            for entry in index {
                let entry = entry.map_err(|error| damaged(self.path, error))?;
                visit(without_default_version(entry.name()), entry.offset().0);
            }
            return Ok(());
        }
        for member in self.members(store) {
            let member = member?;
            if is_elf(member.bytes) {
                let symbols = super::parse_object(member.name, member.bytes, store)?.symbols;
                symbols.definitions().for_each(|symbol| visit(symbols.linking_name(&symbol), member.offset));
            }
        }
        Ok(())
    }

    /// The target of the first member, if that is an object.
    pub fn target(&self, store: &'a Store<'_>) -> Option<Target> {
        Some(Elf::parse(self.members(store).next()?.ok()?.bytes).ok()?.target)
    }
}
