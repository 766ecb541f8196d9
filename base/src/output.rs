//! Writes a file so that it is either complete or left as it was.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

/// The permissions of a new file, before the umask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Readable and writable.
    Data = 0o666,
    /// Executable too.
    Executable = 0o777,
}

/// Replaces `path` with `bytes`.
pub fn write(path: &Path, bytes: &[u8], mode: Mode) -> io::Result<()> {
    write_with(path, mode, |file| file.write_all(bytes))
}

/// As [`write()`], but first makes any folders that `path` needs. An error names the path.
pub fn write_in_new_folder(path: &Path, bytes: &[u8], mode: Mode) -> io::Result<()> {
    let written = path.parent().into_iter().try_for_each(fs::create_dir_all).and_then(|()| write(path, bytes, mode));
    written.map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}

/// Lets `fill` write a file beside `path`, and moves it into place only if that succeeds.
pub fn write_with<T, E: From<io::Error>>(
    path: &Path,
    mode: Mode,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    // Renaming over /dev/null or a pipe would replace it.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return fill(&mut File::create(path)?);
    }
    // Likewise a symbolic link: the file behind it is the one to replace.
    let path = if path.is_symlink() { &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()) } else { path };
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let permissions = Permissions::from_mode(mode as u32);
    let mut draft = tempfile::Builder::new().prefix(".backpatch").permissions(permissions).tempfile_in(folder)?;
    let value = fill(draft.as_file_mut())?;
    draft.persist(path).map_err(|error| error.error)?;
    Ok(value)
}

/// Makes `file` at least `size` bytes long. With its blocks allocated at once, it is quicker to
/// write, and need not be flushed when it replaces another file.
pub fn allocate(file: &File, size: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, size) {
        Err(Errno::OPNOTSUPP | Errno::INVAL) => file.set_len(size.max(file.metadata()?.len())),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write(&path, b"old", Mode::Data).unwrap();
        let failed: io::Result<()> = write_with(&path, Mode::Data, |file| {
            file.write_all(b"ne")?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
