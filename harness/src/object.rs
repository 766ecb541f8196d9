//! A relocatable object as an assembler wrote it, for goldens and for judging assemblers.

use goblin::elf::{Elf, header, reloc, section_header as sh, sym};

use crate::Target;

/// An ELF object.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    /// The machine that it is for.
    pub target: Target,
    /// The sections, by their index in the file.
    pub sections: Vec<Section<'a>>,
    /// The symbols, by their index in the file.
    pub symbols: Vec<Symbol<'a>>,
}

/// A section.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its size in memory.
    pub size: u64,
    /// Its contents, which are empty if the file holds none.
    pub bytes: &'a [u8],
    /// What is to be patched in it, in the file's order.
    pub relocations: Vec<Relocation>,
    flags: u64,
}

/// A symbol. That of a section carries the section's name.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// What its value counts from.
    pub place: Place,
    /// Its offset, its constant, or a common symbol's alignment.
    pub value: u64,
    /// Its size.
    pub size: u64,
    /// Who can see and override it.
    pub binding: Binding,
    /// Whether it stands for a section or a file, and not for a name in the source.
    pub is_marker: bool,
}

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In another file.
    Undefined,
    /// Nowhere: it is a constant.
    Absolute,
    /// In space that the linker allots.
    Common,
    /// In the section with this index.
    Section(usize),
}

/// Who can see and override a symbol, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Every file sees it.
    Global,
    /// Every file sees it, unless a global one has its name.
    Weak,
    /// Only this file sees it.
    Local,
}

/// A relocation.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// Its field's offset in the section.
    pub offset: u64,
    /// The ABI's name for its kind, such as `R_MIPS_26`.
    pub kind: String,
    /// The index of its symbol, which is in range.
    pub symbol: usize,
    /// Its addend, unless the field holds that.
    pub addend: Option<i64>,
}

/// Why some bytes are not an object.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotAnObject(String);

impl Section<'_> {
    /// Whether it is loaded.
    pub fn is_loaded(&self) -> bool {
        self.flags & u64::from(sh::SHF_ALLOC) != 0
    }

    /// Whether it holds instructions.
    pub fn is_code(&self) -> bool {
        self.flags & u64::from(sh::SHF_EXECINSTR) != 0
    }

    /// Whether a linker may reorder its entries and drop repeated ones.
    pub fn is_merged(&self) -> bool {
        self.flags & u64::from(sh::SHF_MERGE) != 0
    }
}

impl Symbol<'_> {
    /// Whether it has a name that every assembler and linker keeps.
    pub fn is_lasting(&self) -> bool {
        !self.is_marker && !self.name.is_empty() && !self.name.starts_with(['.', '$'])
    }
}

impl<'a> Object<'a> {
    /// Reads an object.
    pub fn parse(file: &'a [u8]) -> Result<Self, NotAnObject> {
        let damaged = |what: &str| NotAnObject(format!("{what} is out of bounds"));
        let elf = Elf::parse(file).map_err(|error| NotAnObject(format!("it is not ELF: {error}")))?;
        let machine = elf.header.e_machine;
        let target = match (elf.header.e_type, machine, elf.is_64, elf.little_endian) {
            (header::ET_REL, header::EM_MIPS, false, false) => Target::Mips,
            (header::ET_REL, header::EM_MIPS, false, true) => Target::Mipsel,
            (header::ET_REL, header::EM_386, false, true) => Target::I386,
            (header::ET_REL, header::EM_X86_64, true, true) => Target::X86_64,
            _ => return Err(NotAnObject("it is not a relocatable object for a known target".to_owned())),
        };
        let section = |section: &sh::SectionHeader| {
            let bytes = section.file_range().map_or(Some(&[][..]), |range| file.get(range));
            Ok(Section {
                name: elf.shdr_strtab.get_at(section.sh_name).unwrap_or_default(),
                size: section.sh_size,
                bytes: bytes.ok_or_else(|| damaged("a section"))?,
                relocations: Vec::new(),
                flags: section.sh_flags,
            })
        };
        let mut sections: Vec<_> = elf.section_headers.iter().map(section).collect::<Result<_, _>>()?;
        let symbols: Vec<_> = elf.syms.iter().map(|symbol| read_symbol(&elf, &sections, symbol)).collect();
        for (index, table) in &elf.shdr_relocs {
            let patched = sections.get_mut(elf.section_headers[*index].sh_info as usize);
            let patched = patched.ok_or_else(|| damaged("a relocation table's section"))?;
            for entry in table {
                symbols.get(entry.r_sym).ok_or_else(|| damaged("a relocation's symbol"))?;
                let kind = kind_name(machine, entry.r_type);
                patched.relocations.push(Relocation {
                    offset: entry.r_offset,
                    kind,
                    symbol: entry.r_sym,
                    addend: entry.r_addend,
                });
            }
        }
        Ok(Self { target, sections, symbols })
    }

    /// The symbol that the source calls `name`.
    pub fn symbol(&self, name: &str) -> Option<&Symbol<'a>> {
        self.symbols.iter().find(|symbol| symbol.name == name && !symbol.is_marker)
    }

    /// The section that holds `symbol`.
    pub fn section_of(&self, symbol: &Symbol<'_>) -> Option<&Section<'a>> {
        match symbol.place {
            Place::Section(index) => self.sections.get(index),
            _ => None,
        }
    }
}

fn read_symbol<'a>(elf: &Elf<'a>, sections: &[Section<'a>], symbol: sym::Sym) -> Symbol<'a> {
    const MIPS_SMALL_COMMON: u32 = 0xff03;
    let name = match symbol.st_type() {
        sym::STT_SECTION => sections.get(symbol.st_shndx).map(|section| section.name),
        _ => elf.strtab.get_at(symbol.st_name),
    };
    Symbol {
        name: name.unwrap_or_default(),
        place: match symbol.st_shndx as u32 {
            sh::SHN_UNDEF => Place::Undefined,
            sh::SHN_ABS => Place::Absolute,
            sh::SHN_COMMON | MIPS_SMALL_COMMON => Place::Common,
            _ => Place::Section(symbol.st_shndx),
        },
        value: symbol.st_value,
        size: symbol.st_size,
        binding: match symbol.st_bind() {
            sym::STB_LOCAL => Binding::Local,
            sym::STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        },
        is_marker: matches!(symbol.st_type(), sym::STT_SECTION | sym::STT_FILE),
    }
}

/// goblin's names lack the `R_`, and a few kinds.
fn kind_name(machine: u16, number: u32) -> String {
    match (machine, number) {
        (header::EM_X86_64, 0) => "R_X86_64_NONE".to_owned(),
        (header::EM_MIPS, 64) => "R_MIPS_PCHI16".to_owned(),
        (header::EM_MIPS, 65) => "R_MIPS_PCLO16".to_owned(),
        (header::EM_MIPS, 248) => "R_MIPS_PC32".to_owned(),
        _ => match reloc::r_to_str(number, machine) {
            name if name.contains("UNKNOWN") => format!("R_{number}"),
            name => format!("R_{}", name.trim_start_matches("R_")),
        },
    }
}
