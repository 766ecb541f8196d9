//! Reading and writing `ar` archives.

use std::fs;
use std::io::{self, Cursor};
use std::path::Path;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream};
use object::archive::{Header, MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember};

use super::input::files::path_of;
pub use super::input::library::is_archive;
use super::thin::{Thin, number};

/// A file in an archive.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// In a thin archive, this is a path from the archive's folder.
    pub name: String,
    /// Its bytes, wherever they are kept.
    pub contents: Vec<u8>,
    /// In a thin archive, `name` may be that of another archive, which holds the member here.
    pub nested: Option<Nested>,
    /// What the header that was read says. It is not written again.
    pub stamp: Stamp,
}

/// Which member of another archive is meant.
#[derive(Clone, Debug)]
pub struct Nested {
    /// Its name there.
    pub name: String,
    /// Where its header starts.
    pub offset: u64,
}

/// A member's permissions, owner and date.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// The permission bits.
    pub mode: u64,
    /// The owner's number.
    pub user: u64,
    /// The group's number.
    pub group: u64,
    /// Seconds since 1970.
    pub time: u64,
}

/// The kind of archive to write.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// Whether it holds only its members' paths.
    pub is_thin: bool,
    /// Whether it has an index of their symbols.
    pub has_index: bool,
}

impl Member {
    /// Its name in the archive that holds its bytes, or else its path.
    pub fn own_name(&self) -> &str {
        self.nested.as_ref().map_or(&self.name, |nested| &nested.name)
    }
}

impl Stamp {
    fn of(header: &Header) -> Self {
        let decimal = |field| number(field, 10).unwrap_or(0);
        let mode = number(&header.mode, 8).unwrap_or(0);
        Self { mode, user: decimal(&header.uid), group: decimal(&header.gid), time: decimal(&header.date) }
    }
}

/// Whether `archive` holds only its members' paths.
pub fn is_thin(archive: &[u8]) -> bool {
    archive.starts_with(&THIN_MAGIC)
}

/// An archive of the named members, with an index of their symbols. It holds no dates or owners.
pub fn write(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> io::Result<Vec<u8>> {
    let members = members.iter().map(|(name, bytes)| (name.as_ref(), bytes.as_ref()));
    write_plain(members, Style { is_thin: false, has_index: true })
}

/// As [`write()`], in any style.
pub fn write_as(members: &[Member], style: Style) -> io::Result<Vec<u8>> {
    let mut archive = write_plain(members.iter().map(|it| (&it.name[..], &it.contents[..])), style)?;
    let references = Thin::parse(&archive).map_err(invalid)?.into_iter().flat_map(Thin::references);
    let mut names = Vec::new();
    for (reference, nested) in references.zip(members).filter_map(|(it, member)| Some((it, member.nested.as_ref()?))) {
        let reference = reference.map_err(invalid)?;
        let name = format!("{}:{}", text(reference.header.name.trim_ascii_end()), nested.offset);
        if name.len() > reference.header.name.len() {
            return Err(invalid("a thin archive cannot refer so far into another archive"));
        }
        names.push((reference.offset as usize, name));
    }
    for (offset, name) in names {
        archive[offset..][..name.len()].copy_from_slice(name.as_bytes());
    }
    Ok(archive)
}

fn write_plain<'a>(members: impl Iterator<Item = (&'a str, &'a [u8])>, style: Style) -> io::Result<Vec<u8>> {
    const FINDS_NO_SYMBOLS: ObjectReader = ObjectReader { get_symbols: |_, _| Ok(false), ..DEFAULT_OBJECT_READER };
    let reader = if style.has_index { &DEFAULT_OBJECT_READER } else { &FINDS_NO_SYMBOLS };
    let members: Vec<_> = members.map(|(name, bytes)| NewArchiveMember::new(bytes, reader, name.to_owned())).collect();
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, style.is_thin, None)?;
    let mut archive = archive.into_inner();
    // The writer leaves an empty index, which a linker would believe.
    if !style.has_index
        && let Ok((header, _)) = object::pod::from_bytes::<Header>(&archive[MAGIC.len()..])
        && header.name.trim_ascii_end() == b"/"
    {
        let size = size_of::<Header>() + number(&header.size, 10).unwrap_or(0) as usize;
        archive.drain(MAGIC.len()..MAGIC.len() + size);
    }
    Ok(archive)
}

/// The members of `archive`, which is the file at `path`. Those of a thin one are read from disk.
pub fn read(path: &Path, archive: &[u8]) -> io::Result<Vec<Member>> {
    let Some(thin) = Thin::parse(archive).map_err(invalid)? else {
        return Ok(held_members(archive)?.into_iter().map(|(member, _)| member).collect());
    };
    let members = thin.references().map(|reference| {
        let reference = reference.map_err(invalid)?;
        let path = path.with_file_name(path_of(reference.path));
        let file =
            fs::read(&path).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
        let (name, contents) = reference.member_in(&file).map_err(invalid)?;
        let nested = reference.origin.map(|offset| Nested { name: text(name), offset });
        Ok(Member { name: text(reference.path), contents: contents.into(), nested, stamp: Stamp::of(reference.header) })
    });
    members.collect()
}

/// As [`read()`], but as a thin archive in the same folder would refer to the members.
pub fn read_as_references(path: &Path, archive: &[u8]) -> io::Result<Vec<Member>> {
    if is_thin(archive) {
        return read(path, archive);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let members = held_members(archive)?.into_iter().map(|(member, offset)| Member {
        name: name.to_string(),
        nested: Some(Nested { name: member.name, offset }),
        ..member
    });
    Ok(members.collect())
}

/// Each with the offset of its header.
fn held_members(archive: &[u8]) -> io::Result<Vec<(Member, u64)>> {
    let members = ArchiveFile::parse(archive).map_err(invalid)?.members().map(|member| {
        let member = member?;
        let (contents, stamp) = (member.data(archive)?.into(), member.header().map(Stamp::of).unwrap_or_default());
        Ok((Member { name: text(member.name()), contents, nested: None, stamp }, header_offset(&member, archive)))
    });
    members.collect::<object::Result<_>>().map_err(invalid)
}

pub(super) fn header_offset(member: &ArchiveMember<'_>, archive: &[u8]) -> u64 {
    member.header().map_or(0, |header| std::ptr::from_ref(header).addr() - archive.as_ptr().addr()) as u64
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

fn invalid(error: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.to_string())
}
