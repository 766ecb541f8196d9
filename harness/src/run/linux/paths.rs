//! The calls that name a file.

use super::abi::Arguments;
use super::descriptors::{Description, Descriptors, Source};
use super::numbers::Path as Call;
use super::{Reply, USER_ID};
use crate::Target;
use crate::run::cpu::Core;
use crate::run::host::{CURRENT_FOLDER, Errno, FileKind, Open, Status};

const AT_FDCWD: i32 = -100;

/// Writes a target's `struct stat` (`stat64` on the 32-bit ones), or with no target a `struct statx`.
pub fn write_status(cpu: &mut Core<'_, '_>, abi: Option<Target>, address: u64, status: Status) -> Reply {
    // The size, and the offset and width of: inode, mode, links, user, group, size, block size, blocks.
    #[rustfmt::skip]
    let (size, fields) = match abi {
        None =>                                 (256, [(32, 8), (28, 2), (16, 4), (20, 4), (24, 4), (40, 8), (4, 4), (48, 8)]),
        Some(Target::X86_64) =>                 (144, [(8, 8), (24, 4), (16, 8), (28, 4), (32, 4), (48, 8), (56, 8), (64, 8)]),
        Some(Target::I386 | Target::I8086) =>   (96, [(88, 8), (16, 4), (20, 4), (24, 4), (28, 4), (44, 8), (52, 4), (56, 8)]),
        Some(Target::Mips | Target::Mipsel) =>  (104, [(16, 8), (24, 4), (28, 4), (32, 4), (36, 4), (56, 8), (88, 4), (96, 8)]),
    };
    let mode = match status.kind {
        FileKind::Regular => 0o100_644,
        FileKind::Folder => 0o040_755,
        FileKind::Pipe => 0o010_600,
        FileKind::Device => 0o020_666,
    };
    let mut bytes = vec![0; size];
    let values = [status.inode, mode, 1, USER_ID, USER_ID, status.size, 4096, status.size.div_ceil(512)];
    for ((offset, width), value) in fields.into_iter().zip(values) {
        cpu.memory.endian.write(&mut bytes[offset..offset + width], value);
    }
    if abi.is_none() {
        const BASIC_FIELDS_ARE_PRESENT: u64 = 0x7ff;
        cpu.memory.endian.write(&mut bytes[..4], BASIC_FIELDS_ARE_PRESENT);
    }
    Ok(cpu.memory.write(address, &bytes).map(|()| 0)?)
}

impl Descriptors {
    /// The path at `address`, taken from the folder that is open as `base`.
    fn path(&self, cpu: &Core<'_, '_>, base: u64, address: u64) -> Result<Vec<u8>, Errno> {
        match cpu.memory.read_until(address, 0).map_err(|_| Errno::FAULT)? {
            path if path.is_empty() => Err(Errno::NOENT),
            path if path.starts_with(b"/") || base as i32 == AT_FDCWD => Ok(path),
            path => Ok([&self.get(base)?.path[..], b"/", &path].concat()),
        }
    }

    /// The files that every guest has.
    fn device(&self, path: &[u8]) -> Option<std::rc::Rc<Description>> {
        let source = match path.strip_prefix(b"/dev/")? {
            b"null" => Source::Null,
            b"zero" => Source::Zero,
            b"random" | b"urandom" => Source::Random,
            b"stdin" => return Some(self.standard(0)),
            b"stdout" => return Some(self.standard(1)),
            b"stderr" => return Some(self.standard(2)),
            _ => return None,
        };
        Some(Description::new(source, path.to_vec(), 2))
    }

    fn status(&self, cpu: &mut Core<'_, '_>, base: u64, address: u64, flags: u64) -> Result<Status, Errno> {
        const AT_EMPTY_PATH: u64 = 0x1000;
        if flags & AT_EMPTY_PATH != 0 && cpu.memory.view(address).first().is_none_or(|&byte| byte == 0) {
            return self.get(base)?.status(cpu);
        }
        let path = self.path(cpu, base, address)?;
        match self.device(&path) {
            Some(device) => device.status(cpu),
            None => cpu.host.files(|files| files.status_of(&path)),
        }
    }

    pub fn path_call(&mut self, cpu: &mut Core<'_, '_>, call: Call, arguments: &Arguments) -> Reply {
        const AT_REMOVEDIR: u64 = 0x200;
        let [first, second, third, fourth, fifth, _] = arguments.values;
        let here = AT_FDCWD as u64;
        // Each older call is its `at` form, from the current folder.
        let (base, name, next, last) = match call {
            Call::Open
            | Call::Creat
            | Call::Stat
            | Call::Access
            | Call::Readlink
            | Call::Unlink
            | Call::Rmdir
            | Call::Mkdir => (here, first, second, 0),
            Call::Rename => (here, first, here, second),
            _ => (first, second, third, fourth),
        };
        match call {
            Call::Getcwd if second <= CURRENT_FOLDER.len() as u64 => return Err(Errno::RANGE.into()),
            Call::Getcwd => return Description::deliver(cpu, first, &[CURRENT_FOLDER, &[0]].concat()),
            Call::Stat | Call::StatAt => {
                let status = self.status(cpu, base, name, last)?;
                return write_status(cpu, Some(arguments.abi), next, status);
            }
            Call::Statx => {
                let status = self.status(cpu, base, name, next)?;
                return write_status(cpu, None, fifth, status);
            }
            Call::Access | Call::AccessAt => return Ok(self.status(cpu, base, name, 0).map(|_| 0)?),
            Call::Readlink | Call::ReadlinkAt => {
                return Err(self.status(cpu, base, name, 0).err().unwrap_or(Errno::INVAL).into());
            }
            _ => {}
        }
        let path = self.path(cpu, base, name)?;
        match call {
            Call::Creat => {
                let how = Open { write: true, create: true, truncate: true, ..Open::default() };
                return self.open(cpu, path, how, 1);
            }
            Call::Open | Call::OpenAt => {
                return self.open(cpu, path, Open::from_linux(next, arguments.abi.arch()), next);
            }
            Call::Mkdir | Call::MkdirAt => cpu.host.files(|files| files.make_folder(&path))?,
            Call::Rename | Call::RenameAt => {
                let to = self.path(cpu, next, last)?;
                cpu.host.files(|files| files.rename(&path, &to))?;
            }
            _ => {
                let is_folder = call == Call::Rmdir || (call == Call::UnlinkAt && next & AT_REMOVEDIR != 0);
                cpu.host.files(|files| files.remove(&path, is_folder))?;
            }
        }
        Ok(0)
    }

    fn open(&mut self, cpu: &mut Core<'_, '_>, path: Vec<u8>, how: Open, flags: u64) -> Reply {
        let descriptor = self.lowest_free(0)?;
        let description = match self.device(&path) {
            Some(device) => device,
            None => Description::new(Source::File(cpu.host.files(|files| files.open(&path, how))?), path, flags),
        };
        self.put(cpu, descriptor, Some(description))
    }
}
