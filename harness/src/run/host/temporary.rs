//! A guest's own `/tmp`: files in memory, with no folders, that go when the run ends.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{MemfdFlags, Mode, OFlags};

use super::Errno;
use crate::run::memory::Map;

#[derive(Default)]
pub struct Temporary(Map<Vec<u8>, OwnedFd>);

/// The name of `path` within `/tmp`, if it is there. The folder's own is empty.
pub fn name(path: &[u8]) -> Option<&[u8]> {
    match path.strip_prefix(b"/tmp")? {
        [b'/', name @ ..] | name @ [] => Some(name),
        _ => None,
    }
}

impl Temporary {
    pub fn open(&mut self, name: &[u8], flags: OFlags) -> Result<File, Errno> {
        match (self.0.contains_key(name), flags.contains(OFlags::CREATE)) {
            _ if name.is_empty() || name.contains(&b'/') => return Err(Errno::NOENT),
            (true, true) if flags.contains(OFlags::EXCL) => return Err(Errno::EXIST),
            (false, true) => {
                drop(self.0.insert(name.to_vec(), rustix::fs::memfd_create("guest", MemfdFlags::empty())?))
            }
            _ => {}
        }
        // Opening it anew gives a position and an access mode of its own.
        let path = format!("/proc/self/fd/{}", self.0.get(name).ok_or(Errno::NOENT)?.as_raw_fd());
        Ok(rustix::fs::open(path, flags - OFlags::CREATE - OFlags::EXCL, Mode::empty())?.into())
    }

    /// Gives a file another name, or none.
    pub fn rename(&mut self, from: &[u8], to: Option<&[u8]>) -> Result<(), Errno> {
        let file = self.0.remove(from).ok_or(Errno::NOENT)?;
        self.0.extend(to.map(|to| (to.to_vec(), file)));
        Ok(())
    }
}
