//! The host files that a guest may see.
//!
//! The kernel resolves every path inside the granted folder (`openat2`), so neither `..` nor a
//! symbolic link leads out of it. Times, owners and inode numbers are made up, to keep runs alike.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use backpatch_base::Arch;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Errno;
use super::temporary::{self, Temporary};
use crate::run::memory::Map;

/// Where the guest sees the granted folder.
pub const CURRENT_FOLDER: &[u8] = b"/data";

/// An open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle(u64);

/// How to open a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Open {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Regular,
    Folder,
    Pipe,
    Device,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Status {
    pub kind: FileKind,
    pub inode: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: Vec<u8>,
    pub is_folder: bool,
}

pub struct Files {
    folder: Option<OwnedFd>,
    sysroot: Option<OwnedFd>,
    temporary: Temporary,
    open: Map<Handle, File>,
    opened: u64,
    inodes: Map<(u64, u64), u64>,
    pub hidden: Vec<String>,
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::IO, |number| Self(number as u16))
    }
}

impl From<rustix::io::Errno> for Errno {
    fn from(error: rustix::io::Errno) -> Self {
        // The kernel's word for a path that leaves its folder.
        if error == rustix::io::Errno::XDEV { Self::ACCES } else { io::Error::from(error).into() }
    }
}

impl Open {
    pub const READ: Self = Self {
        read: true,
        write: false,
        append: false,
        create: false,
        exclusive: false,
        truncate: false,
        folder: false,
    };

    /// Reads the flags of Linux's `open`, whose bits differ on MIPS.
    pub fn from_linux(flags: u64, arch: Arch) -> Self {
        let has = |mips: u64, x86: u64| flags & if arch == Arch::Mips { mips } else { x86 } != 0;
        Self {
            read: flags & 3 != 1,
            write: flags & 3 != 0,
            append: has(0x8, 0x400),
            create: has(0x100, 0x40),
            exclusive: has(0x400, 0x80),
            truncate: has(0x200, 0x200),
            folder: has(0x1_0000, 0x1_0000),
        }
    }

    fn flags(self) -> OFlags {
        let access = match (self.read, self.write) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (_, false) => OFlags::RDONLY,
        };
        let extras = [
            (self.append, OFlags::APPEND),
            (self.create, OFlags::CREATE),
            (self.exclusive, OFlags::EXCL),
            (self.truncate, OFlags::TRUNC),
            (self.folder, OFlags::DIRECTORY),
        ];
        // Without NONBLOCK, opening a named pipe would wait for its other end.
        let always = access | OFlags::NONBLOCK | OFlags::NOCTTY;
        extras.into_iter().filter(|extra| extra.0).fold(always, |flags, extra| flags | extra.1)
    }
}

/// The part of `path` below the current folder, if it is there.
fn in_folder(path: &[u8]) -> Option<&[u8]> {
    match path.strip_prefix(CURRENT_FOLDER) {
        Some(b"" | b"/") => Some(b"."),
        Some([b'/', rest @ ..]) => Some(rest),
        _ => (!path.starts_with(b"/")).then_some(path),
    }
}

impl Files {
    pub fn new(folder: Option<&Path>, sysroot: Option<&Path>) -> Result<Self, String> {
        let open = |path: &Path| {
            let folder = rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty());
            folder.map_err(|error| format!("cannot open the folder {}: {error}", path.display()))
        };
        let (folder, sysroot) = (folder.map(open).transpose()?, sysroot.map(open).transpose()?);
        Ok(Self {
            folder,
            sysroot,
            temporary: Temporary::default(),
            open: Map::default(),
            opened: 0,
            inodes: Map::default(),
            hidden: Vec::new(),
        })
    }

    fn resolve(&self, path: &[u8], flags: OFlags, changes: bool) -> Result<OwnedFd, Errno> {
        let (root, path, confine) = match in_folder(path) {
            Some(path) => (&self.folder, path, ResolveFlags::BENEATH),
            None if changes => return Err(Errno::ROFS),
            None => (&self.sysroot, path, ResolveFlags::IN_ROOT),
        };
        let root = root.as_ref().ok_or(if changes { Errno::ACCES } else { Errno::NOENT })?;
        let mode = Mode::from(if flags.contains(OFlags::CREATE) { 0o666 } else { 0 });
        Ok(rustix::fs::openat2(root, path, flags, mode, confine | ResolveFlags::NO_MAGICLINKS)?)
    }

    fn find(&mut self, path: &[u8], flags: OFlags, changes: bool) -> Result<File, Errno> {
        match temporary::name(path) {
            Some(name) => self.temporary.open(name, flags),
            None => Ok(self.resolve(path, flags, changes)?.into()),
        }
    }

    /// The folder that holds `path`, in order to change it, and the last name of the path.
    fn parent<'p>(&self, path: &'p [u8]) -> Result<(OwnedFd, &'p [u8]), Errno> {
        let path = &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)];
        let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
        let folder = if folder.is_empty() { b"." } else { folder };
        Ok((self.resolve(folder, OFlags::PATH | OFlags::DIRECTORY, true)?, name))
    }

    pub fn open(&mut self, path: &[u8], how: Open) -> Result<Handle, Errno> {
        const HIDDEN_KEPT: usize = 8;
        if self.folder.is_none() && in_folder(path).is_some() && self.hidden.len() < HIDDEN_KEPT {
            let name = String::from_utf8_lossy(path).into_owned();
            self.hidden.extend((!self.hidden.contains(&name)).then_some(name));
        }
        let file = self.find(path, how.flags(), how.write || how.create || how.truncate)?;
        self.describe(&file)?;
        self.opened += 1;
        self.open.insert(Handle(self.opened), file);
        Ok(Handle(self.opened))
    }

    fn describe(&mut self, file: &File) -> Result<Status, Errno> {
        let metadata = file.metadata()?;
        let (kind, size) = match metadata.file_type() {
            kind if kind.is_file() => (FileKind::Regular, metadata.len()),
            kind if kind.is_dir() => (FileKind::Folder, 4096),
            _ => return Err(Errno::ACCES),
        };
        let next = self.inodes.len() as u64 + 100;
        Ok(Status { kind, size, inode: *self.inodes.entry((metadata.dev(), metadata.ino())).or_insert(next) })
    }

    fn file(&self, handle: Handle) -> Result<&File, Errno> {
        self.open.get(&handle).ok_or(Errno::BADF)
    }

    pub fn close(&mut self, handle: Handle) -> Result<(), Errno> {
        self.open.remove(&handle).map(drop).ok_or(Errno::BADF)
    }

    pub fn status(&mut self, handle: Handle) -> Result<Status, Errno> {
        self.describe(&self.file(handle)?.try_clone()?)
    }

    pub fn status_of(&mut self, path: &[u8]) -> Result<Status, Errno> {
        if temporary::name(path) == Some(b"") {
            return Ok(Status { kind: FileKind::Folder, inode: 2, size: 4096 });
        }
        let file = self.find(path, OFlags::PATH, false)?;
        self.describe(&file)
    }

    /// Reads at `offset`, or else at the file's position.
    pub fn read(&mut self, handle: Handle, size: u64, offset: Option<u64>) -> Result<ByteBuf, Errno> {
        let mut file = self.file(handle)?;
        let mut bytes = vec![0; size as usize];
        let length = match offset {
            Some(offset) => file.read_at(&mut bytes, offset),
            None => file.read(&mut bytes),
        };
        bytes.truncate(length?);
        Ok(bytes.into())
    }

    /// Writes at `offset`, or else at the file's position.
    pub fn write(&mut self, handle: Handle, bytes: &[u8], offset: Option<u64>) -> Result<u64, Errno> {
        let mut file = self.file(handle)?;
        Ok(match offset {
            Some(offset) => file.write_at(bytes, offset),
            None => file.write(bytes),
        }? as u64)
    }

    pub fn seek(&mut self, handle: Handle, to: SeekFrom) -> Result<u64, Errno> {
        Ok(self.file(handle)?.seek(to)?)
    }

    pub fn truncate(&mut self, handle: Handle, size: u64) -> Result<(), Errno> {
        Ok(self.file(handle)?.set_len(size)?)
    }

    /// A folder's entries, by name.
    pub fn list(&mut self, handle: Handle) -> Result<Vec<Entry>, Errno> {
        let mut entries = Vec::new();
        for entry in Dir::read_from(self.file(handle)?)? {
            let entry = entry?;
            let is_folder = entry.file_type() == FileType::Directory;
            entries.push(Entry { name: entry.file_name().to_bytes().to_vec(), is_folder });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn remove(&mut self, path: &[u8], is_folder: bool) -> Result<(), Errno> {
        if let Some(name) = temporary::name(path) {
            return self.temporary.rename(name, None);
        }
        let (folder, name) = self.parent(path)?;
        Ok(rustix::fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }

    pub fn make_folder(&mut self, path: &[u8]) -> Result<(), Errno> {
        let (folder, name) = self.parent(path)?;
        Ok(rustix::fs::mkdirat(folder, name, Mode::from(0o777))?)
    }

    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        if let (Some(from), to @ Some(_)) = (temporary::name(from), temporary::name(to)) {
            return self.temporary.rename(from, to);
        }
        let (from, to) = (self.parent(from)?, self.parent(to)?);
        Ok(rustix::fs::renameat(from.0, from.1, to.0, to.1)?)
    }
}
