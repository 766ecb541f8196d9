//! Whether two ELF objects mean the same to a linker.
//!
//! Sections are matched by name and group, and symbols by name, so their order is free. A relocation
//! is reduced to its place, type and target, where a local symbol counts as its section and offset.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use backpatch_base::Endian;
use goblin::elf::section_header::{self as sh, SectionHeader};
use goblin::elf::{Elf, Reloc, header, reloc, sym};

/// Asserts that there are no [`differences`].
#[track_caller]
pub fn assert_same(what: &str, ours: &[u8], theirs: &[u8]) {
    let found = differences(ours, theirs);
    assert!(found.is_empty(), "{what} differs from the peer's object:\n{}", found.join("\n"));
}

/// How the header, the allocated sections, their relocations and the symbols differ.
pub fn differences(ours: &[u8], theirs: &[u8]) -> Vec<String> {
    differences_also_in(ours, theirs, &|_| false)
}

/// As [`differences`], with the other sections whose names `also` accepts.
pub fn differences_also_in(ours: &[u8], theirs: &[u8], also: &dyn Fn(&str) -> bool) -> Vec<String> {
    let [ours, theirs] = [ours, theirs].map(|bytes| Reader::new(bytes).summary(also));
    let mut found = Vec::new();
    differ(&mut found, "header", &ours.header, &theirs.header);
    differ_by_key(&mut found, "symbol", &ours.symbols, &theirs.symbols);
    for name in ours.sections.keys().chain(theirs.sections.keys()).collect::<BTreeSet<_>>() {
        match (ours.sections.get(name), theirs.sections.get(name)) {
            (Some(ours), Some(theirs)) => {
                differ(&mut found, &format!("section {name}"), &ours.header, &theirs.header);
                if let Some(at) = ours.bytes.iter().zip(&theirs.bytes).position(|(ours, theirs)| ours != theirs) {
                    let [ours, theirs] =
                        [ours, theirs].map(|it| &it.bytes[at & !3..it.bytes.len().min((at & !3) + 16)]);
                    found.push(format!("bytes of {name} at {:#x}: ours {ours:02x?}, theirs {theirs:02x?}", at & !3));
                }
                differ_by_key(&mut found, &format!("relocation in {name} at"), &ours.relocations, &theirs.relocations);
            }
            // An empty section that only one side has changes no link.
            (Some(only), None) | (None, Some(only)) if only.header.size == 0 && name != ".note.GNU-stack" => {}
            (ours, _) => found.push(format!("section {name} is only in {}", ours.map_or("theirs", |_| "ours"))),
        }
    }
    found
}

fn differ<T: Debug + PartialEq>(found: &mut Vec<String>, what: &str, ours: &T, theirs: &T) {
    if ours != theirs {
        found.push(format!("{what}: ours {ours:x?}, theirs {theirs:x?}"));
    }
}

fn differ_by_key<K: Debug + Ord, V: Debug + PartialEq>(
    found: &mut Vec<String>,
    what: &str,
    ours: &BTreeMap<K, V>,
    theirs: &BTreeMap<K, V>,
) {
    const MOST_SHOWN: usize = 5;
    let keys = ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>();
    for key in keys.into_iter().filter(|key| ours.get(key) != theirs.get(key)).take(MOST_SHOWN) {
        differ(found, &format!("{what} {key:x?}"), &ours.get(key), &theirs.get(key));
    }
}

struct Summary {
    /// The machine, the byte order, the OS ABI and the flags.
    header: (u16, Endian, u8, u32),
    sections: BTreeMap<String, Section>,
    symbols: BTreeMap<String, Vec<Symbol>>,
}

struct Section {
    header: Header,
    bytes: Vec<u8>,
    relocations: BTreeMap<u64, Vec<Relocation>>,
}

#[derive(Debug, PartialEq)]
struct Header {
    kind: u32,
    flags: u64,
    size: u64,
    alignment: u64,
    entry_size: u64,
    linked_to: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    section: String,
    value: u64,
    size: u64,
    info: u8,
    other: u8,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Relocation {
    kind: u32,
    target: String,
    /// A local symbol's offset, plus an explicit addend. Any other addend is among the bytes.
    offset: i64,
    /// For a MIPS high half: the low half of the addend, from the LO16 that a linker will take.
    low_half: Option<u16>,
}

struct Reader<'a> {
    bytes: &'a [u8],
    elf: Elf<'a>,
    endian: Endian,
    /// For each section, a name that no other has.
    names: Vec<String>,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let elf = Elf::parse(bytes).expect("an object should be ELF");
        let endian = if elf.little_endian { Endian::Little } else { Endian::Big };
        let names = elf.section_headers.iter().map(|it| elf.shdr_strtab[it.sh_name].to_owned()).collect();
        let mut reader = Self { bytes, elf, endian, names };
        let mut names = reader.names.clone();
        for group in reader.elf.section_headers.iter().filter(|it| it.sh_type == sh::SHT_GROUP) {
            let signature = reader.symbol_name(&reader.elf.syms.get(group.sh_info as usize).unwrap());
            let words: Vec<_> = reader.contents(group).chunks(4).map(|word| endian.read(word) as usize).collect();
            words[1..].iter().for_each(|&member| names[member] += &format!("[{signature}, {}]", words[0]));
        }
        let mut seen = BTreeMap::new();
        for name in &mut names {
            let count = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if count > 1 {
                *name += &format!("#{count}");
            }
        }
        reader.names = names;
        reader
    }

    fn contents(&self, section: &SectionHeader) -> &'a [u8] {
        section.file_range().and_then(|range| self.bytes.get(range)).unwrap_or_default()
    }

    fn symbol_name(&self, symbol: &sym::Sym) -> &str {
        if symbol.st_type() == sym::STT_SECTION {
            &self.names[symbol.st_shndx]
        } else {
            &self.elf.strtab[symbol.st_name]
        }
    }

    fn home(&self, symbol: &sym::Sym) -> String {
        self.names.get(symbol.st_shndx).cloned().unwrap_or_else(|| format!("{:#x}", symbol.st_shndx))
    }

    fn summary(&self, also: &dyn Fn(&str) -> bool) -> Summary {
        let mut sections = BTreeMap::new();
        for (name, it) in self.names.iter().zip(&self.elf.section_headers) {
            let is_table = matches!(it.sh_type, sh::SHT_REL | sh::SHT_RELA | sh::SHT_GROUP);
            if it.is_alloc() || name == ".note.GNU-stack" || also(name) && !is_table {
                let is_ordered = it.sh_flags & u64::from(sh::SHF_LINK_ORDER) != 0;
                let header = Header {
                    kind: it.sh_type,
                    flags: it.sh_flags,
                    size: it.sh_size,
                    alignment: it.sh_addralign.max(1),
                    entry_size: it.sh_entsize,
                    linked_to: is_ordered.then(|| self.names[it.sh_link as usize].clone()),
                };
                let bytes = self.contents(it).to_vec();
                sections.insert(name.clone(), Section { header, bytes, relocations: BTreeMap::new() });
            }
        }
        for (index, table) in &self.elf.shdr_relocs {
            if let Some(section) = sections.get_mut(&self.names[self.elf.section_headers[*index].sh_info as usize]) {
                self.add_relocations(section, &table.to_vec());
            }
        }
        let file = &self.elf.header;
        let header = (file.e_machine, self.endian, file.e_ident[header::EI_OSABI], file.e_flags);
        Summary { header, sections, symbols: self.symbols() }
    }

    fn add_relocations(&self, section: &mut Section, table: &[Reloc]) {
        let is_mips = self.elf.header.e_machine == header::EM_MIPS;
        let mut next_low_half = BTreeMap::new();
        for it in table.iter().rev() {
            let symbol = self.elf.syms.get(it.r_sym).unwrap_or_default();
            let is_local = symbol.st_bind() == sym::STB_LOCAL;
            if is_mips && it.r_type == reloc::R_MIPS_LO16 {
                next_low_half.insert(it.r_sym, self.endian.read(&section.bytes[it.r_offset as usize..][..4]) as u16);
            }
            let is_high = is_mips && (it.r_type == reloc::R_MIPS_HI16 || it.r_type == reloc::R_MIPS_GOT16 && is_local);
            let (target, value) = match is_local && symbol.st_type() != sym::STT_GNU_IFUNC {
                true => (format!("section {}", self.home(&symbol)), symbol.st_value as i64),
                false => (self.symbol_name(&symbol).to_owned(), 0),
            };
            let here = section.relocations.entry(it.r_offset).or_default();
            here.push(Relocation {
                kind: it.r_type,
                target,
                offset: value.wrapping_add(it.r_addend.unwrap_or(0)),
                low_half: next_low_half.get(&it.r_sym).copied().filter(|_| is_high),
            });
            here.sort();
        }
    }

    /// All but those of sections, and the temporary labels that only a relocation keeps.
    fn symbols(&self) -> BTreeMap<String, Vec<Symbol>> {
        let is_mips = self.elf.header.e_machine == header::EM_MIPS;
        let mut symbols: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for it in self.elf.syms.iter().skip(1).filter(|it| it.st_type() != sym::STT_SECTION) {
            let name = self.symbol_name(&it);
            let is_temporary = name.starts_with(".L")
                || name.starts_with("..@")
                || name.contains(['\x01', '\x02'])
                || is_mips && name.starts_with('$');
            if !is_temporary || it.st_bind() != sym::STB_LOCAL {
                let same_name = symbols.entry(name.to_owned()).or_default();
                let (section, value, size) = (self.home(&it), it.st_value, it.st_size);
                same_name.push(Symbol { section, value, size, info: it.st_info, other: it.st_other });
                same_name.sort();
            }
        }
        symbols
    }
}
