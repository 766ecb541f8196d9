//! Reads one relocatable object. Symbols and relocations stay in the file, and are decoded on use.

use std::fmt;

use backpatch_base::{Arch, Target};
use object::elf::{self, FileHeader32, FileHeader64, SectionFlags, SectionType, SymbolInfo, SymbolOther};
use object::read::elf::{FileHeader, Rela as _, SectionHeader, Sym};
use object::{Endianness, LittleEndian, pod};

use crate::link::error::show;
use crate::link::ids::{Id, ObjectId};

pub const MIPS_REGINFO: SectionType = SectionType(0x7000_0006);
pub const MIPS_ABIFLAGS: SectionType = SectionType(0x7000_002a);

/// A file, or a member of an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileName<'a> {
    pub path: &'a str,
    pub member: Option<&'a [u8]>,
}

impl fmt::Display for FileName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.path)?;
        self.member.map_or(Ok(()), |member| write!(formatter, "({})", show(member)))
    }
}

#[derive(Clone, Debug)]
pub struct Elf<'a> {
    pub target: Target,
    pub flags: u32,
    pub symbols: Symbols<'a>,
    /// The sections that hold contents, in the file's order.
    pub sections: Vec<Section<'a>>,
    pub groups: Vec<Group<'a>>,
    pub header_count: usize,
    pub notes: Notes<'a>,
}

/// What the sections that speak to the linker say. They are never copied to the output.
#[derive(Clone, Debug, Default)]
pub struct Notes<'a> {
    pub executable_stack: bool,
    pub control: &'a [u8],
    pub mips_registers: &'a [u8],
    pub mips_abi: &'a [u8],
    /// Symbols, each with a warning for whoever uses it.
    pub warnings: Vec<(&'a [u8], &'a [u8])>,
}

#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub data: &'a [u8],
    pub relocations: Relocations<'a>,
    pub size: u64,
    pub flags: SectionFlags,
    pub kind: SectionType,
    pub align: u32,
    pub entry_size: u32,
    /// Its number in the file.
    pub index: u32,
    pub link: u32,
    pub object: ObjectId,
}

#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    pub signature: &'a [u8],
    pub symbol: u32,
    pub is_comdat: bool,
    members: &'a [object::U32<Endianness>],
    endian: Endianness,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Symbols<'a> {
    bytes: &'a [u8],
    names: &'a [u8],
    wide_indices: &'a [u8],
    encoding: Encoding,
    pub count: u32,
    pub first_global: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Encoding {
    Big32,
    Little32,
    #[default]
    Little64,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    name: u32,
    pub value: u64,
    pub size: u64,
    pub info: SymbolInfo,
    pub other: SymbolOther,
    pub home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Undefined,
    Absolute,
    Common,
    /// A common symbol that MIPS code reaches from `_gp`.
    SmallCommon,
    Section(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Relocations<'a> {
    Implicit(&'a [elf::Rel32<Endianness>], Endianness),
    Explicit(&'a [elf::Rela64<LittleEndian>]),
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub number: u32,
    pub symbol: u32,
    /// Zero where the field holds the addend.
    pub addend: i64,
}

impl<'a> Section<'a> {
    /// A section that the linker adds.
    pub fn made(name: &'a [u8], kind: SectionType, flags: SectionFlags, align: u32, object: ObjectId) -> Self {
        let relocations = Relocations::Explicit(&[]);
        Self { name, data: &[], relocations, size: 0, flags, kind, align, entry_size: 0, index: 0, link: 0, object }
    }

    #[inline]
    pub fn has(&self, flags: SectionFlags) -> bool {
        self.flags.contains(flags)
    }

    #[inline]
    pub fn is_frames(&self) -> bool {
        self.name == b".eh_frame"
    }

    pub fn is_debug(&self) -> bool {
        let prefixes: [&[u8]; 4] = [b".debug", b".zdebug", b".stab", b".line"];
        !self.has(elf::SHF_ALLOC) && prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }
}

impl Group<'_> {
    pub fn members(&self) -> impl Iterator<Item = u32> {
        self.members.iter().map(|member| member.get(self.endian))
    }
}

impl<'a> Symbols<'a> {
    #[inline]
    pub fn get(&self, index: u32) -> Option<Symbol> {
        match self.encoding {
            Encoding::Little64 => self.decode::<elf::Sym64<Endianness>>(index, Endianness::Little),
            Encoding::Little32 => self.decode::<elf::Sym32<Endianness>>(index, Endianness::Little),
            Encoding::Big32 => self.decode::<elf::Sym32<Endianness>>(index, Endianness::Big),
        }
    }

    #[inline(always)]
    fn decode<Raw: Sym<Endian = Endianness>>(&self, index: u32, endian: Endianness) -> Option<Symbol> {
        const SMALL_COMMON: u16 = 0xff03;
        const SMALL_UNDEFINED: u16 = 0xff04;
        const LARGE_COMMON: u16 = 0xff02;
        let (raw, _) = pod::from_bytes::<Raw>(self.bytes.get(index as usize * size_of::<Raw>()..)?).ok()?;
        let home = match raw.st_shndx(endian) {
            elf::SymbolSection(index @ 1..0xff00) => Home::Section(index.into()),
            elf::SHN_UNDEF | elf::SymbolSection(SMALL_UNDEFINED) => Home::Undefined,
            elf::SHN_COMMON | elf::SymbolSection(LARGE_COMMON) => Home::Common,
            elf::SymbolSection(SMALL_COMMON) => Home::SmallCommon,
            elf::SHN_ABS => Home::Absolute,
            elf::SHN_XINDEX => {
                let wide = pod::from_bytes::<object::U32<_>>(self.wide_indices.get(index as usize * 4..)?).ok()?;
                Home::Section(wide.0.get(endian))
            }
            _ => return None,
        };
        let (value, size) = (raw.st_value(endian).into(), raw.st_size(endian).into());
        Some(Symbol { name: raw.st_name(endian), value, size, info: raw.st_info(), other: raw.st_other(), home })
    }

    #[inline]
    pub fn name(&self, symbol: &Symbol) -> &'a [u8] {
        string_at(self.names, symbol.name)
    }

    /// The name that references use: `name@@VERSION` defines `name`.
    #[inline]
    pub fn linking_name(&self, symbol: &Symbol) -> &'a [u8] {
        let rest = self.names.get(symbol.name as usize..).unwrap_or_default();
        match memchr::memchr2(0, b'@', rest) {
            Some(end) if rest[end] == 0 => &rest[..end],
            _ => without_default_version(self.name(symbol)),
        }
    }

    /// The global symbols that the object defines.
    pub fn definitions(&self) -> impl Iterator<Item = Symbol> {
        (self.first_global..self.count).filter_map(|index| self.get(index)).filter(|it| it.home != Home::Undefined)
    }
}

pub fn without_default_version(name: &[u8]) -> &[u8] {
    memchr::memchr(b'@', name).filter(|&at| name.get(at + 1) == Some(&b'@')).map_or(name, |at| &name[..at])
}

#[inline]
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

impl Relocations<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Implicit(list, _) => list.len(),
            Self::Explicit(list) => list.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Relocation> {
        Some(match *self {
            Self::Implicit(list, endian) => {
                let raw = list.get(index)?;
                let offset = raw.r_offset.get(endian).into();
                Relocation { offset, number: raw.r_type(endian).0, symbol: raw.r_sym(endian), addend: 0 }
            }
            Self::Explicit(list) => {
                let (raw, endian) = (list.get(index)?, LittleEndian);
                let (number, symbol) = (raw.r_type(endian, false).0, raw.r_sym(endian, false));
                Relocation { offset: raw.r_offset(endian), number, symbol, addend: raw.r_addend(endian) }
            }
        })
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Relocation> {
        (0..).map_while(move |index| self.get(index))
    }
}

pub fn is_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG)
}

/// What is wrong with a file, worded to follow its name.
#[derive(Debug)]
pub struct Unusable(pub String);

impl From<object::Error> for Unusable {
    fn from(error: object::Error) -> Self {
        damaged(error)
    }
}

fn damaged(how: impl fmt::Display) -> Unusable {
    Unusable(format!("is damaged or cut short: {how}"))
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Unusable> {
        match bytes.get(4) {
            _ if !is_elf(bytes) => Err(Unusable("is not an ELF object".into())),
            Some(2) => Self::parse_class::<FileHeader64<Endianness>>(bytes),
            _ => Self::parse_class::<FileHeader32<Endianness>>(bytes),
        }
    }

    fn parse_class<Header: FileHeader<Endian = Endianness>>(bytes: &'a [u8]) -> Result<Self, Unusable> {
        let header = Header::parse(bytes)?;
        let endian = header.endian()?;
        let target = identify(header, endian)?;
        let headers = header.section_headers(endian, bytes)?;
        let contents = |index: u32| match headers.get(index as usize) {
            Some(header) => Ok(header.data(endian, bytes)?),
            None => Err(damaged(format_args!("there is no section {index}"))),
        };
        let names = if headers.is_empty() { &[] } else { contents(header.shstrndx(endian, bytes)?)? };
        let mut file = Self {
            target,
            flags: header.e_flags(endian).0,
            symbols: Symbols::default(),
            sections: Vec::with_capacity(headers.len()),
            groups: Vec::new(),
            header_count: headers.len(),
            notes: Notes::default(),
        };
        for (index, header) in (0..).zip(headers) {
            match header.sh_type(endian) {
                elf::SHT_NULL | elf::SHT_STRTAB | elf::SHT_REL | elf::SHT_RELA | elf::SHT_GROUP => {}
                elf::SHT_SYMTAB_SHNDX => file.symbols.wide_indices = contents(index)?,
                elf::SHT_SYMTAB => {
                    let symbols = &mut file.symbols;
                    (symbols.bytes, symbols.names) = (contents(index)?, contents(header.sh_link(endian))?);
                    symbols.count = (symbols.bytes.len() / size_of::<Header::Sym>()) as u32;
                    symbols.first_global = header.sh_info(endian).clamp(symbols.count.min(1), symbols.count);
                }
                kind => {
                    let name = string_at(names, header.sh_name(endian));
                    let align = u32::try_from(header.sh_addralign(endian).into().max(1)).ok();
                    let align = align.filter(|align| align.is_power_of_two());
                    let align = align.ok_or_else(|| damaged(format_args!("{} has a bad alignment", show(name))))?;
                    file.add_section(Section {
                        data: contents(index)?,
                        size: header.sh_size(endian).into(),
                        entry_size: header.sh_entsize(endian).into() as u32,
                        index,
                        link: header.sh_link(endian),
                        ..Section::made(name, kind, header.sh_flags(endian), align, ObjectId::new(0))
                    });
                }
            }
        }
        file.symbols.encoding = match target {
            Target::X86_64 => Encoding::Little64,
            Target::Mips => Encoding::Big32,
            _ => Encoding::Little32,
        };
        for (index, header) in (0..).zip(headers) {
            let subject = header.sh_info(endian);
            match header.sh_type(endian) {
                kind @ (elf::SHT_REL | elf::SHT_RELA) => file.attach(kind, contents(index)?, subject, endian)?,
                elf::SHT_GROUP => file.add_group(contents(index)?, subject, endian, |section| {
                    headers.get(section as usize).map(|header| string_at(names, header.sh_name(endian)))
                })?,
                _ => {}
            }
        }
        Ok(file)
    }

    fn add_section(&mut self, section: Section<'a>) {
        const LLVM_ADDRESS_TABLE: SectionType = SectionType(0x6fff_4c03);
        let is_mips = self.target.arch() == Arch::Mips;
        match (section.name, section.kind) {
            (b".note.GNU-stack", _) => self.notes.executable_stack |= section.has(elf::SHF_EXECINSTR),
            (b".backpatch.control", _) => self.notes.control = section.data,
            (_, MIPS_REGINFO) if is_mips => self.notes.mips_registers = section.data,
            (_, MIPS_ABIFLAGS) if is_mips => self.notes.mips_abi = section.data,
            // Each of these describes one object, and would be false of the whole.
            (b".note.gnu.property" | b".note.gnu.build-id", _) | (_, elf::SHT_GNU_ATTRIBUTES | LLVM_ADDRESS_TABLE) => {}
            (name, _) => match name.strip_prefix(b".gnu.warning.") {
                Some(symbol) => self.notes.warnings.push((symbol, string_at(section.data, 0))),
                None => self.sections.push(section),
            },
        }
    }

    fn attach(&mut self, kind: SectionType, bytes: &'a [u8], subject: u32, endian: Endianness) -> Result<(), Unusable> {
        let relocations = match (kind, self.target.is_64_bit()) {
            (elf::SHT_RELA, true) => pod::slice_from_all_bytes(bytes).map(Relocations::Explicit),
            (elf::SHT_REL, false) => pod::slice_from_all_bytes(bytes).map(|list| Relocations::Implicit(list, endian)),
            _ => return Err(Unusable(format!("has REL or RELA relocations where {} uses the other", self.target))),
        };
        let relocations = relocations.map_err(|()| damaged("a relocation table has a bad size"))?;
        match self.sections.binary_search_by_key(&subject, |section| section.index) {
            Ok(at) if self.sections[at].relocations.is_empty() => self.sections[at].relocations = relocations,
            Ok(_) => return Err(damaged(format_args!("section {subject} has two relocation tables"))),
            Err(_) if relocations.is_empty() => {}
            Err(_) => return Err(damaged(format_args!("section {subject} cannot have relocations"))),
        }
        Ok(())
    }

    fn add_group(
        &mut self,
        bytes: &'a [u8],
        symbol: u32,
        endian: Endianness,
        section_name: impl Fn(u32) -> Option<&'a [u8]>,
    ) -> Result<(), Unusable> {
        let words = pod::slice_from_all_bytes::<object::U32<_>>(bytes).ok().and_then(<[_]>::split_first);
        let (Some((flags, members)), Some(key)) = (words, self.symbols.get(symbol)) else {
            return Err(damaged("a section group is malformed"));
        };
        let signature = match key.home {
            Home::Section(index) if key.info.st_type() == elf::STT_SECTION => section_name(index).unwrap_or_default(),
            _ => self.symbols.name(&key),
        };
        let is_comdat = flags.get(endian) & elf::GRP_COMDAT.0 != 0;
        self.groups.push(Group { signature, symbol, is_comdat, members, endian });
        Ok(())
    }
}

fn identify<Header: FileHeader<Endian = Endianness>>(header: &Header, endian: Endianness) -> Result<Target, Unusable> {
    match header.e_type(endian) {
        elf::ET_REL => {}
        elf::ET_DYN => return Err(Unusable("is a shared object, and dynamic linking is not supported".into())),
        _ => return Err(Unusable("is already linked: it is not a relocatable object".into())),
    }
    match (header.e_machine(endian), header.is_type_64(), endian) {
        (elf::EM_X86_64, true, Endianness::Little) => Ok(Target::X86_64),
        (elf::EM_386, false, Endianness::Little) => Ok(Target::I386),
        (elf::EM_MIPS, false, Endianness::Big) => Ok(Target::Mips),
        (elf::EM_MIPS, false, Endianness::Little) => Ok(Target::Mipsel),
        (machine, is_64, _) => {
            let bits = if is_64 { 64 } else { 32 };
            Err(Unusable(format!("is for an unsupported target: {bits}-bit ELF, machine {machine:?}")))
        }
    }
}
