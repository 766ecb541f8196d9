//! `brk`, `mmap` and their kin.

use std::ops::Range;

use super::abi::Arguments;
use super::descriptors::Descriptors;
use super::numbers::Memory as Call;
use super::{Exit, Reply};
use crate::Target;
use crate::image::Permissions;
use crate::run::Access;
use crate::run::cpu::Core;
use crate::run::host::Errno;
use crate::run::memory::{Exhausted, PAGE, page_up};

pub const STACK_BYTES: u64 = 8 << 20;

pub struct Layout {
    heap: Range<u64>,
    /// Mappings go down from here.
    top: u64,
}

impl From<Exhausted> for Exit {
    fn from(_: Exhausted) -> Self {
        Errno::NOMEM.into()
    }
}

fn permissions(bits: u64) -> Permissions {
    Permissions { read: bits & 1 != 0, write: bits & 2 != 0, execute: bits & 4 != 0 }
}

/// The pages that a call names, which must lie in the program's part of the address space.
fn pages(abi: Target, address: u64, size: u64) -> Result<Range<u64>, Errno> {
    let top = match abi {
        Target::Mips | Target::Mipsel => 1 << 31,
        Target::I386 | Target::I8086 => 0xffff_e000,
        Target::X86_64 => 1 << 47,
    };
    let end = address.saturating_add(page_up(size));
    match address % PAGE {
        0 if end <= top => Ok(address..end),
        0 => Err(Errno::NOMEM),
        _ => Err(Errno::INVAL),
    }
}

impl Layout {
    pub fn new(heap: u64, top: u64) -> Self {
        Self { heap: heap..heap, top }
    }

    pub fn call(&mut self, cpu: &mut Core<'_, '_>, call: Call, arguments: &Arguments, files: &Descriptors) -> Reply {
        const MADV_DONTNEED: u64 = 4;
        let [address, size, third, ..] = arguments.values;
        let named = pages(arguments.abi, address, size);
        match call {
            Call::Brk => return Ok(self.brk(cpu, address)),
            // i386's first `mmap` takes its arguments in memory.
            Call::Mmap if arguments.abi == Target::I386 => {
                let mut values = [0; 6];
                for (value, at) in values.iter_mut().zip((address..).step_by(4)) {
                    *value = cpu.memory.read_number(at, 4)?;
                }
                return self.mmap(cpu, &Arguments { values, ..*arguments }, 1, files);
            }
            Call::Mmap => return self.mmap(cpu, arguments, 1, files),
            Call::Mmap2 => return self.mmap(cpu, arguments, PAGE, files),
            Call::Mremap => return self.mremap(cpu, named?, arguments),
            Call::Munmap if size == 0 => return Err(Errno::INVAL.into()),
            Call::Munmap => cpu.memory.unmap(named.map_err(|_| Errno::INVAL)?),
            Call::Mprotect if !cpu.memory.is_mapped(named.clone()?) => return Err(Errno::NOMEM.into()),
            Call::Mprotect => cpu.memory.protect(named?, permissions(third)),
            Call::Madvise if third == MADV_DONTNEED => cpu.memory.discard(named?),
            Call::Madvise => {}
            Call::CacheFlush => cpu.memory.touch(address..address + size),
        }
        Ok(0)
    }

    fn brk(&mut self, cpu: &mut Core<'_, '_>, end: u64) -> u64 {
        let (old, new) = (page_up(self.heap.end), page_up(end));
        if end < self.heap.start {
            return self.heap.end;
        }
        cpu.memory.unmap(new..old.max(new));
        let fits = pages(cpu.target, old, new.saturating_sub(old)).is_ok() && cpu.memory.is_free(old..new);
        if new <= old || (fits && cpu.memory.map(old..new, Permissions::DATA).is_ok()) {
            self.heap.end = end;
        }
        self.heap.end
    }

    fn mmap(&self, cpu: &mut Core<'_, '_>, arguments: &Arguments, offset_unit: u64, files: &Descriptors) -> Reply {
        const SHARED: u64 = 1;
        const FIXED: u64 = 0x10;
        const LOW_2GB: u64 = 0x40;
        const FIXED_NOREPLACE: u64 = 0x10_0000;
        let [hint, size, protection, flags, descriptor, offset] = arguments.values;
        let (abi, permissions, offset) = (arguments.abi, permissions(protection), offset * offset_unit);
        let is_anonymous = flags & if arguments.is_mips() { 0x800 } else { 0x20 } != 0;
        if size == 0 || flags & 3 == 0 || offset % PAGE != 0 {
            return Err(Errno::INVAL.into());
        }
        if !is_anonymous && flags & SHARED != 0 && permissions.write {
            return Err(Exit::Unknown);
        }
        let wanted = pages(abi, hint, size);
        let is_free = wanted.clone().is_ok_and(|wanted| cpu.memory.is_free(wanted));
        let place = match flags & (FIXED | FIXED_NOREPLACE) {
            0 if is_free && hint >= 0x1_0000 => wanted?,
            0 => {
                let is_low = cpu.target.is_64_bit() && (flags & LOW_2GB != 0 || abi != cpu.target);
                let start = cpu.memory.find_free(page_up(size), if is_low { 1 << 31 } else { self.top });
                pages(abi, start.ok_or(Errno::NOMEM)?, size)?
            }
            FIXED => wanted?,
            _ => wanted.and_then(|wanted| if is_free { Ok(wanted) } else { Err(Errno::EXIST) })?,
        };
        let contents =
            if is_anonymous { Vec::new() } else { files.contents(cpu, descriptor, offset, place.end - place.start)? };
        cpu.memory.map(place.clone(), permissions)?;
        cpu.memory.load(place.start, &contents)?;
        Ok(place.start)
    }

    fn mremap(&self, cpu: &mut Core<'_, '_>, old: Range<u64>, arguments: &Arguments) -> Reply {
        const MAY_MOVE: u64 = 1;
        let [_, _, size, flags, ..] = arguments.values;
        if flags & !MAY_MOVE != 0 {
            return Err(Exit::Unknown);
        }
        if size == 0 || old.is_empty() {
            return Err(Errno::INVAL.into());
        }
        cpu.memory.check(old.start, old.end - old.start, Access::Read)?;
        let (_, permissions) = cpu.memory.translate(old.start).ok_or(Errno::FAULT)?;
        match pages(arguments.abi, old.start, size) {
            Ok(new) if new.end <= old.end => cpu.memory.unmap(new.end..old.end),
            Ok(new) if cpu.memory.is_free(old.end..new.end) => cpu.memory.map(old.end..new.end, permissions)?,
            _ if flags & MAY_MOVE == 0 => return Err(Errno::NOMEM.into()),
            _ => {
                let start = cpu.memory.find_free(page_up(size), self.top).ok_or(Errno::NOMEM)?;
                cpu.memory.map(start + (old.end - old.start)..start + page_up(size), permissions)?;
                cpu.memory.relocate(old, start);
                return Ok(start);
            }
        }
        Ok(old.start)
    }
}
