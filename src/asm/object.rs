//! The finished object, as data that any output format can write.

use backpatch_base::source::Span;
use backpatch_base::{Target, limits};
use object::elf::{self, SymbolBind, SymbolInfo, SymbolOther};

use super::eval::{Stage, Value};
use super::relocate::Subject;
use super::{Assembly, Definition, Error, Result, Section, SectionId};
use crate::expr::{Expr, SymbolId};
use crate::reloc::Kind;

/// Assembled code and data.
#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) target: Target,
    pub(crate) file_flags: u32,
    pub(crate) entry: Option<u64>,
    pub(crate) image_start: Option<u64>,
    pub(crate) sections: Vec<ObjectSection>,
    /// Local ones first. ELF's null symbol is not here, so a symbol's number is its index + 1.
    pub(crate) symbols: Vec<ObjectSymbol>,
    /// Empty unless a listing was asked for.
    pub(crate) statements: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct ObjectSection {
    pub header: Section,
    pub address: u64,
    pub size: u64,
    /// All of them, or the last if the first were streamed to the output.
    pub bytes: Vec<u8>,
    pub relocations: Vec<ObjectRelocation>,
    /// The number of the symbol that names its group, and whether the group is COMDAT.
    pub group: Option<(u32, bool)>,
    pub linked_to: Option<SectionId>,
}

#[derive(Clone, Copy, Debug)]
pub struct ObjectRelocation {
    pub offset: u64,
    pub kind: &'static Kind,
    pub symbol: u32,
    pub addend: i64,
}

#[derive(Clone, Debug)]
pub struct ObjectSymbol {
    pub name: Vec<u8>,
    pub home: Home,
    /// Its offset in its section, its value, or for a common symbol its alignment.
    pub value: u64,
    pub size: u64,
    pub info: SymbolInfo,
    pub other: SymbolOther,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Undefined,
    Absolute,
    Common,
    /// An otherwise undefined symbol that names a group lives in that group's own section.
    Group,
    Section(SectionId),
}

/// The bytes that one statement of the source produced.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    pub span: Span,
    pub section: SectionId,
    pub offset: u64,
    pub size: u64,
}

/// A statement of the source, and its bytes.
#[derive(Clone, Copy, Debug)]
pub struct StatementBytes<'a> {
    /// Its text.
    pub span: Span,
    /// The name of its section.
    pub section: &'a [u8],
    /// Its offset there, or in flat output its address.
    pub address: u64,
    /// What it produced.
    pub bytes: &'a [u8],
    /// Whether it is in an executable section.
    pub is_code: bool,
}

impl Object {
    /// The machine that it is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The size of all allocated sections.
    pub fn size(&self) -> u64 {
        self.sections.iter().filter(|section| section.header.has(elf::SHF_ALLOC)).map(|section| section.size).sum()
    }

    /// Every statement in the order of reading, if a listing was asked for.
    pub fn statements(&self) -> impl Iterator<Item = StatementBytes<'_>> {
        self.statements.iter().map(|&Statement { span, section, offset, size }| {
            let section = &self.sections[section.index()];
            let bytes = section.bytes.get(offset as usize..(offset + size) as usize).unwrap_or_default();
            StatementBytes {
                span,
                section: &section.header.name,
                address: section.address.wrapping_add(offset),
                bytes,
                is_code: section.header.has(elf::SHF_EXECINSTR),
            }
        })
    }
}

impl ObjectSymbol {
    fn local(name: Vec<u8>, kind: elf::SymbolType, home: Home) -> Self {
        Self {
            name,
            home,
            value: 0,
            size: 0,
            info: SymbolInfo::new(elf::STB_LOCAL, kind),
            other: SymbolOther::default(),
        }
    }
}

/// The number of each subject in the symbol table, or 0 if it is not there.
struct Numbers {
    sections: Vec<u32>,
    symbols: Vec<u32>,
}

impl Numbers {
    /// Marks a subject that must get a number.
    const WANTED: u32 = u32::MAX;
    /// Marks one that must get a number only because it names a group.
    const SIGNATURE: u32 = u32::MAX - 1;

    fn of(&mut self, subject: Subject) -> Option<&mut u32> {
        match subject {
            Subject::Nothing => None,
            Subject::Section(section) => Some(&mut self.sections[section.index()]),
            Subject::Symbol(symbol) => Some(&mut self.symbols[symbol.0 as usize]),
        }
    }
}

impl Assembly {
    /// Builds the object from the present layout, unless errors have been reported.
    pub fn emit(&mut self) -> Option<Object> {
        let stored = |id: &SectionId| self.section(*id).kind != elf::SHT_NOBITS;
        let total = self.section_ids().filter(stored).map(|id| self.section_size(id)).fold(0, u64::saturating_add);
        let largest = self.section_ids().filter(stored).max_by_key(|&id| self.section_size(id));
        let over_its_limit = self.section_ids().find(|&id| self.section_size(id) > self.size_limit(id));
        if let Some(section) = over_its_limit.or(largest.filter(|_| total > limits::OUTPUT_BYTES)) {
            self.report_too_large(section);
            return None;
        }
        let mut errors = Vec::new();
        self.patch_stream(&mut errors);
        let object = self.object(&mut errors);
        errors.into_iter().for_each(|error| self.report(error));
        (!self.has_errors()).then_some(object)
    }

    fn object(&self, errors: &mut Vec<Error>) -> Object {
        let contents: Vec<_> = self.section_ids().map(|section| self.contents(section, errors)).collect();
        let mut numbers =
            Numbers { sections: vec![0; self.sections.len()], symbols: vec![0; self.symbols.ids().len()] };
        let relocated = contents.iter().flat_map(|contents| &contents.relocations).map(|relocation| relocation.subject);
        let signatures = self.sections.iter().filter_map(|section| Some(Subject::Symbol(section.group?.0)));
        for (subject, mark) in
            signatures.map(|it| (it, Numbers::SIGNATURE)).chain(relocated.map(|it| (it, Numbers::WANTED)))
        {
            numbers.of(subject).into_iter().for_each(|number| *number = mark);
        }
        let symbols = self.symbol_table(&mut numbers, errors);
        let sections = contents.into_iter().map(|contents| {
            let header = self.section(contents.section).clone();
            let mut number = |subject| numbers.of(subject).map_or(0, |number| *number);
            let relocations = contents.relocations.into_iter().map(|it| ObjectRelocation {
                offset: it.offset,
                kind: it.kind,
                symbol: number(it.subject),
                addend: it.addend,
            });
            ObjectSection {
                address: self.load_address(contents.section),
                size: self.section_size(contents.section),
                bytes: contents.bytes,
                relocations: relocations.collect(),
                group: header.group.map(|(signature, is_comdat)| (number(Subject::Symbol(signature)), is_comdat)),
                linked_to: header.linked_to.and_then(|symbol| {
                    let place = self.known_value(Expr::symbol(symbol)).and_then(|value| value.plus?.place);
                    errors.extend(place.is_none().then(|| self.undefined(symbol, header.span)));
                    place.map(|place| self.section_of(place))
                }),
                header,
            }
        });
        let sections = sections.collect();
        Object {
            image_start: self.image_start,
            target: self.target,
            file_flags: self.file_flags,
            entry: self.entry.and_then(|entry| self.final_number(entry, Span::NONE).ok()).map(|entry| entry as u64),
            sections,
            symbols,
            statements: self.statement_extents(),
        }
    }

    fn symbol_table(&self, numbers: &mut Numbers, errors: &mut Vec<Error>) -> Vec<ObjectSymbol> {
        let files = self.file_names.iter().map(|name| ObjectSymbol::local(name.clone(), elf::STT_FILE, Home::Absolute));
        let mut table: Vec<_> = files.collect();
        for (section, number) in self.section_ids().zip(&mut numbers.sections).filter(|(_, number)| **number != 0) {
            table.push(ObjectSymbol::local(Vec::new(), elf::STT_SECTION, Home::Section(section)));
            *number = table.len() as u32;
        }
        let mut entries = Vec::new();
        for id in self.symbols.ids() {
            let (symbol, is_named) = (&self.symbols[id], numbers.symbols[id.0 as usize] != 0);
            let is_wanted = match symbol.definition {
                // As in GNU as, a mere mention of a name asks the linker for it, unless that is weak.
                Definition::Undefined => match symbol.binding {
                    None => self.undefined_is_external && !symbol.temporary && !self.is_flat(),
                    binding => binding == Some(elf::STB_GLOBAL),
                },
                _ => !symbol.temporary || symbol.is_exported(),
            };
            if numbers.symbols[id.0 as usize] == Numbers::SIGNATURE
                && symbol.binding != Some(elf::STB_GLOBAL)
                && !symbol.is_defined()
            {
                entries.push((id, ObjectSymbol::local(self.symbols.name(id).to_vec(), elf::STT_NOTYPE, Home::Group)));
            } else if is_named || is_wanted {
                entries
                    .extend(self.table_entry(id).map_err(|error| errors.push(error)).ok().flatten().map(|it| (id, it)));
            }
        }
        entries.sort_by_key(|(_, entry)| entry.info.st_bind() != elf::STB_LOCAL);
        for (id, entry) in entries {
            table.push(entry);
            numbers.symbols[id.0 as usize] = table.len() as u32;
        }
        for &(id, size, span) in &self.symbols.sizes {
            if let Some(index) = numbers.symbols[id.0 as usize].checked_sub(1)
                && let Some(entry) = table.get_mut(index as usize)
            {
                entry.size = self.final_number(size, span).map_err(|error| errors.push(error)).unwrap_or(0) as u64;
            }
        }
        self.copy_sizes_to_aliases(numbers, &mut table);
        table
    }

    /// The entry for a symbol. An alias of an undefined symbol has none: its uses name that symbol.
    fn table_entry(&self, id: SymbolId) -> Result<Option<ObjectSymbol>> {
        let symbol = &self.symbols[id];
        let mut kind = symbol.kind;
        let (home, value, size) = match symbol.definition {
            Definition::Undefined => (Home::Undefined, 0, 0),
            Definition::Common { size, alignment } => (Home::Common, alignment.into(), size),
            Definition::Label(_) | Definition::Equated(_) => {
                match self.evaluate(Expr::symbol(id), Stage::LaidOut).map_err(|why| self.explain(why, symbol.span))? {
                    Value { plus: Some(anchor), minus: None, offset } => {
                        let Some((section, start)) = anchor.place.map(|place| self.locate(place)) else {
                            return Ok(None);
                        };
                        (Home::Section(section), start.wrapping_add_signed(anchor.bias.wrapping_add(offset)), 0)
                    }
                    _ => (Home::Absolute, self.final_number(Expr::symbol(id), symbol.span)? as u64, 0),
                }
            }
        };
        if kind == elf::STT_NOTYPE {
            kind = self.aliased(id).map(|original| self.symbols[original].kind).find(|&it| it != kind).unwrap_or(kind);
        }
        if matches!(home, Home::Section(section) if self.section(section).has(elf::SHF_TLS)) {
            kind = elf::STT_TLS;
        }
        let binding: SymbolBind = match home {
            Home::Undefined | Home::Common => {
                symbol.binding.filter(|_| symbol.is_exported()).unwrap_or(elf::STB_GLOBAL)
            }
            Home::Absolute | Home::Group | Home::Section(_) => symbol.binding.unwrap_or(elf::STB_LOCAL),
        };
        let (name, info) = (self.symbols.name(id).to_vec(), SymbolInfo::new(binding, kind));
        Ok(Some(ObjectSymbol { name, home, value, size, info, other: symbol.other }))
    }

    /// The symbols that `alias` is defined by, nearest first.
    fn aliased(&self, alias: SymbolId) -> impl Iterator<Item = SymbolId> {
        const LONGEST_CHAIN: usize = 16;
        let original = |id: &SymbolId| match self.symbols[*id].definition {
            Definition::Equated(value) => value.base_symbol(),
            _ => None,
        };
        std::iter::successors(original(&alias), original).take(LONGEST_CHAIN)
    }

    fn copy_sizes_to_aliases(&self, numbers: &Numbers, table: &mut [ObjectSymbol]) {
        let index = |id: SymbolId| (numbers.symbols[id.0 as usize] as usize).wrapping_sub(1);
        for alias in self.symbols.ids().filter(|&id| numbers.symbols[id.0 as usize] != 0) {
            let size = self.aliased(alias).filter_map(|id| table.get(index(id))).map(|it| it.size).find(|&it| it != 0);
            if let Some((size, entry)) = size.zip(table.get_mut(index(alias)).filter(|entry| entry.size == 0)) {
                entry.size = size;
            }
        }
    }

    /// The statements in the order of the source. Each reaches to the next one in its section.
    fn statement_extents(&self) -> Vec<Statement> {
        let located = self.statements.iter().flatten().map(|&(place, span)| {
            let (section, offset) = self.locate(place);
            Statement { span, section, offset, size: 0 }
        });
        let mut statements: Vec<_> = located.collect();
        let mut by_address: Vec<_> = statements.iter_mut().collect();
        by_address.sort_by_key(|statement| (statement.section, statement.offset));
        let mut next = None;
        for statement in by_address.into_iter().rev() {
            let end = next.filter(|&(section, _)| section == statement.section);
            statement.size = end.map_or(self.section_size(statement.section), |(_, offset)| offset) - statement.offset;
            next = Some((statement.section, statement.offset));
        }
        statements
    }
}
