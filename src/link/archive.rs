//! Reading and writing `ar` archives.

use std::io::{self, Cursor};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use object::read::archive::ArchiveFile;

/// An archive of the named members, with an index of their symbols. It holds no dates or owners.
pub fn write(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> io::Result<Vec<u8>> {
    write_kind(members, false)
}

/// As [`write()`], but the archive holds only the members' paths, counted from its own folder.
pub fn write_thin(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> io::Result<Vec<u8>> {
    write_kind(members, true)
}

fn write_kind(members: &[(impl AsRef<str>, impl AsRef<[u8]>)], thin: bool) -> io::Result<Vec<u8>> {
    let members: Vec<_> = members
        .iter()
        .map(|(name, bytes)| NewArchiveMember::new(bytes.as_ref(), &DEFAULT_OBJECT_READER, name.as_ref().to_owned()))
        .collect();
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, thin, None)?;
    Ok(archive.into_inner())
}

/// A member's name, and its contents unless the archive is thin.
pub type Member<'a> = (String, Option<&'a [u8]>);

/// The members of an archive.
pub fn read(archive: &[u8]) -> io::Result<Vec<Member<'_>>> {
    let members = ArchiveFile::parse(archive).and_then(|file| {
        let members = file.members().map(|member| {
            let member = member?;
            let contents = if member.is_thin() { None } else { Some(member.data(archive)?) };
            Ok((String::from_utf8_lossy(member.name()).into_owned(), contents))
        });
        members.collect()
    });
    members.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
