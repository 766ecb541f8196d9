//! Reads an ELF executable the way the kernel does: the program headers decide, and the section
//! headers only add names.

use goblin::container::Ctx;
use goblin::elf::program_header::{PT_GNU_STACK, PT_INTERP, PT_LOAD, PT_PHDR};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, Symtab, header, sym};

use super::{Image, ImageError, Permissions, Segment, Startup, Symbol};
use crate::Target;

const PT_MIPS_ABIFLAGS: u32 = 0x7000_0003;
const EF_MIPS_ABI2: u32 = 0x20;
const SHN_ABS: usize = 0xfff1;

/// An ELF file whose header has been read.
pub(super) struct File<'a> {
    bytes: &'a [u8],
    header: Header,
    context: Ctx,
    pub target: Target,
}

impl From<goblin::error::Error> for ImageError {
    fn from(error: goblin::error::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Image, ImageError> {
    let file = File::open(bytes)?;
    let headers = file.program_headers()?;
    let bias = file.bias(&headers);
    let loads = || headers.iter().filter(|header| header.p_type == PT_LOAD && header.p_memsz > 0);
    let find = |kind| headers.iter().find(|header| header.p_type == kind);
    let contents = |kind| find(kind).map(|header| file.slice(header.p_offset, header.p_filesz)).transpose();

    if loads().fold(0_u64, |sum, header| sum.saturating_add(header.p_filesz)) / 16 > bytes.len() as u64 {
        return Err(ImageError::Damaged("its segments load the same bytes many times over".into()));
    }
    let stack = find(PT_GNU_STACK);
    // Before PT_GNU_STACK existed, whatever a 32-bit program could read it could also run.
    let read_implies_execute = stack.is_none() && file.target == Target::I386;
    let segments = loads().map(|header| file.segment(header, bias, read_implies_execute));
    let segments = segments.collect::<Result<Vec<_>, _>>()?;
    if segments.is_empty() {
        return Err(ImageError::Damaged("it has nothing to load".into()));
    }

    let offset = file.header.e_phoff;
    let holder = loads().find(|header| offset.checked_sub(header.p_offset).is_some_and(|at| at < header.p_filesz));
    let header_address = holder.map(|header| header.p_vaddr.wrapping_add(offset - header.p_offset));
    let header_address = header_address.or(find(PT_PHDR).map(|header| header.p_vaddr));
    let startup = Startup {
        position_independent: file.header.e_type == header::ET_DYN,
        interpreter: contents(PT_INTERP)?.map(|path| until_nul(path).to_vec()),
        header_address: header_address.map_or(0, |address| address.wrapping_add(bias)),
        header_count: headers.len() as u64,
        executable_stack: stack.map_or(file.target != Target::X86_64, ProgramHeader::is_executable),
        // Byte 7 is the floating-point ABI; 6 and 7 are the two forms of FP64.
        wide_float_registers: matches!(contents(PT_MIPS_ABIFLAGS)?.and_then(|flags| flags.get(7)), Some(6 | 7)),
    };
    let entry = file.header.e_entry.wrapping_add(bias);
    Ok(Image { target: file.target, entry, segments, symbols: file.symbols(bias).unwrap_or_default(), startup })
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

impl<'a> File<'a> {
    /// An executable or a shared object.
    pub fn open(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let file = Self::any(bytes)?;
        if matches!(file.header.e_type, header::ET_EXEC | header::ET_DYN) {
            Ok(file)
        } else {
            Err(ImageError::NotLinked)
        }
    }

    pub fn any(bytes: &'a [u8]) -> Result<Self, ImageError> {
        if !bytes.starts_with(header::ELFMAG) {
            return Err(ImageError::NotElf);
        }
        let header = Elf::parse_header(bytes)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let other = |what: &str| Err(ImageError::OtherMachine(what.to_owned()));
        let target = match (header.e_machine, context.is_big(), context.is_little_endian()) {
            (header::EM_MIPS, true, _) => return other("64-bit MIPS"),
            (header::EM_MIPS, ..) if header.e_flags & EF_MIPS_ABI2 != 0 => return other("MIPS n32"),
            (header::EM_MIPS, ..) if header.e_flags >> 28 >= 9 => return other("MIPS Release 6"),
            (header::EM_MIPS, false, false) => Target::Mips,
            (header::EM_MIPS, false, true) => Target::Mipsel,
            (header::EM_386, false, true) => Target::I386,
            (header::EM_X86_64, true, true) => Target::X86_64,
            (header::EM_X86_64, false, true) => return other("x32"),
            (machine, ..) => return other(header::machine_to_str(machine)),
        };
        Ok(Self { bytes, header, context, target })
    }

    pub fn program_headers(&self) -> Result<Vec<ProgramHeader>, ImageError> {
        Ok(ProgramHeader::parse(self.bytes, self.header.e_phoff as usize, self.header.e_phnum.into(), self.context)?)
    }

    /// How far a position-independent program is moved.
    pub fn bias(&self, headers: &[ProgramHeader]) -> u64 {
        let lowest = headers.iter().filter(|header| header.p_type == PT_LOAD).map(|header| header.p_vaddr).min();
        match (self.header.e_type, lowest) {
            (header::ET_DYN, Some(..0x1000)) if self.target.is_64_bit() => 0x5555_4000_0000,
            (header::ET_DYN, Some(..0x1000)) => 0x4000_0000,
            _ => 0,
        }
    }

    fn slice(&self, offset: u64, size: u64) -> Result<&'a [u8], ImageError> {
        if size == 0 {
            return Ok(&[]);
        }
        let slice = self.bytes.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        slice.ok_or_else(|| ImageError::Damaged(format!("{size} bytes at offset {offset:#x} lie past its end")))
    }

    fn segment(&self, header: &ProgramHeader, bias: u64, read_implies_execute: bool) -> Result<Segment, ImageError> {
        let damaged = |why| Err(ImageError::Damaged(format!("the segment at {:#x} {why}", header.p_vaddr)));
        let top = if self.target.is_64_bit() { u64::MAX - 0xfff } else { 1 << 32 };
        let address = header.p_vaddr.saturating_add(bias);
        if address.saturating_add(header.p_memsz) > top {
            return damaged("runs past the end of the address space");
        }
        if header.p_filesz > header.p_memsz {
            return damaged("is larger in the file than in memory");
        }
        let execute = header.is_executable() || (read_implies_execute && header.is_read());
        let permissions = Permissions { read: header.is_read(), write: header.is_write(), execute };
        let bytes = self.slice(header.p_offset, header.p_filesz)?.to_vec();
        Ok(Segment { address, size: header.p_memsz, bytes, permissions })
    }

    fn sections(&self) -> Option<Vec<SectionHeader>> {
        SectionHeader::parse(self.bytes, self.header.e_shoff as usize, self.header.e_shnum.into(), self.context).ok()
    }

    fn string(&self, table: &SectionHeader, offset: usize) -> Option<&'a [u8]> {
        Some(until_nul(self.slice(table.sh_offset, table.sh_size).ok()?.get(offset..)?))
    }

    pub fn section_named(&self, name: &str) -> Option<&'a [u8]> {
        let sections = self.sections()?;
        let names = sections.get(usize::from(self.header.e_shstrndx))?;
        let section = sections.iter().find(|section| self.string(names, section.sh_name) == Some(name.as_bytes()))?;
        self.slice(section.sh_offset, section.sh_size).ok()
    }

    fn symbols(&self, bias: u64) -> Option<Vec<Symbol>> {
        let sections = self.sections()?;
        let of_type = |kind| sections.iter().find(|section| section.sh_type == kind);
        let table = of_type(SHT_SYMTAB).or_else(|| of_type(SHT_DYNSYM))?;
        let names = sections.get(table.sh_link as usize)?;
        let count = table.sh_size as usize / sym::Sym::size(self.context.container);
        let table = Symtab::parse(self.bytes, table.sh_offset as usize, count, self.context).ok()?;
        let named = |symbol: sym::Sym| {
            if symbol.st_shndx == 0 || matches!(symbol.st_type(), sym::STT_SECTION | sym::STT_FILE | sym::STT_TLS) {
                return None;
            }
            let name = self.string(names, symbol.st_name).filter(|name| !name.is_empty())?;
            let section = sections.get(symbol.st_shndx).filter(|section| section.is_alloc());
            let start = |section: &SectionHeader| section.sh_addr.wrapping_add(bias);
            Some(Symbol {
                name: String::from_utf8_lossy(name).into_owned(),
                address: symbol.st_value.wrapping_add(if symbol.st_shndx == SHN_ABS { 0 } else { bias }),
                size: symbol.st_size,
                global: symbol.st_bind() != sym::STB_LOCAL,
                section: section.map(|section| start(section)..start(section).saturating_add(section.sh_size)),
            })
        };
        Some(table.iter().filter_map(named).collect())
    }
}
