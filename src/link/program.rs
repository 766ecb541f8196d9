//! The objects of a link with their symbols resolved: what every later phase reads.

use std::ops::Range;

use backpatch_base::Target;
use object::elf::{self, SymbolType};

use super::ids::{GlobalId, Id, LibraryId, ObjectId, SectionId, Table};
use super::input::elf::{FileName, Group, Home, Notes, Section, Symbol, Symbols};
use super::input::library::Library;
use super::resolve::Globals;

pub struct Program<'a> {
    pub target: Target,
    /// In the order of loading. The last holds the sections that the linker makes.
    pub objects: Table<ObjectId, Object<'a>>,
    pub sections: Table<SectionId, Section<'a>>,
    /// The sections, in the order of the input list.
    pub order: Vec<SectionId>,
    pub dropped: Table<SectionId, Option<Dropped>>,
    pub globals: Globals<'a>,
    pub libraries: Table<LibraryId, Library<'a>>,
    pub made: Made,
    pub entry_name: &'a [u8],
    /// The symbols that the command line and the scripts use.
    pub roots: Vec<GlobalId>,
}

pub struct Object<'a> {
    pub name: FileName<'a>,
    pub flags: u32,
    pub symbols: Symbols<'a>,
    pub notes: Notes<'a>,
    pub groups: Vec<Group<'a>>,
    pub sections: Range<usize>,
    /// By the file's section numbers.
    pub section_ids: Vec<Option<SectionId>>,
    /// By the file's symbol numbers, from the first global on.
    pub global_ids: Vec<GlobalId>,
    /// The entry of the input list that it came from.
    pub position: usize,
    pub reason: Reason,
}

/// Why an object is in the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Listed,
    WholeArchive,
    Included,
    /// A round of the library search found this symbol in it.
    Pulled {
        symbol: GlobalId,
        round: u32,
    },
}

/// Why a section is not in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// An earlier object has the same COMDAT group, with this section in its place.
    Duplicate(Option<SectionId>),
    Deleted,
    Stripped,
    ByScript,
    Unused,
}

/// The sections that the linker fills.
#[derive(Clone, Copy, Debug)]
pub struct Made {
    pub object: ObjectId,
    pub got: SectionId,
    pub ifunc_slots: SectionId,
    pub ifunc_stubs: SectionId,
    pub ifunc_relocations: SectionId,
    pub pic_stubs: SectionId,
    pub build_id: SectionId,
    pub frame_index: SectionId,
    pub mips_abi: SectionId,
    pub mips_registers: SectionId,
}

/// Where a symbol is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Undefined,
    Absolute(u64),
    In(SectionId, u64),
    /// The layout gives its value.
    Computed(GlobalId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolId {
    Global(GlobalId),
    Local(ObjectId, u32),
}

/// What a relocation's symbol stands for.
#[derive(Clone, Copy, Debug)]
pub struct Referent {
    pub id: SymbolId,
    pub site: Site,
    pub kind: SymbolType,
}

impl Referent {
    #[inline]
    pub fn is_local(&self) -> bool {
        matches!(self.id, SymbolId::Local(..))
    }

    #[inline]
    pub fn is_section(&self) -> bool {
        self.kind == elf::STT_SECTION
    }

    #[inline]
    pub fn is_ifunc(&self) -> bool {
        self.kind == elf::STT_GNU_IFUNC && matches!(self.site, Site::In(..))
    }

    #[inline]
    pub fn section(&self) -> Option<SectionId> {
        if let Site::In(section, _) = self.site { Some(section) } else { None }
    }
}

impl Object<'_> {
    #[inline]
    pub fn section_id(&self, index: u32) -> Option<SectionId> {
        *self.section_ids.get(index as usize)?
    }

    pub fn own_sections(&self) -> impl Iterator<Item = SectionId> + use<> {
        self.sections.clone().map(SectionId::new)
    }

    /// Where the object itself says that `symbol` is.
    #[inline]
    pub fn site_of(&self, symbol: &Symbol) -> Site {
        match symbol.home {
            Home::Section(index) => self.section_id(index).map_or(Site::Undefined, |id| Site::In(id, symbol.value)),
            Home::Absolute => Site::Absolute(symbol.value),
            Home::Undefined | Home::Common | Home::SmallCommon => Site::Undefined,
        }
    }

    /// Each global symbol of the file, with the name that it resolved to.
    pub fn globals(&self) -> impl Iterator<Item = (GlobalId, Symbol)> {
        let numbered = self.global_ids.iter().zip(self.symbols.first_global..);
        numbered.filter_map(|(&id, index)| Some((id, self.symbols.get(index)?)))
    }
}

impl<'a> Program<'a> {
    /// What symbol number `index` of an object stands for, if it has such a symbol.
    #[inline(always)]
    pub fn referent(&self, id: ObjectId, index: u32) -> Option<Referent> {
        let object = &self.objects[id];
        if index == 0 {
            return Some(Referent { id: SymbolId::Local(id, 0), site: Site::Absolute(0), kind: elf::STT_NOTYPE });
        }
        if let Some(offset) = index.checked_sub(object.symbols.first_global) {
            return Some(self.global_referent(*object.global_ids.get(offset as usize)?));
        }
        let symbol = object.symbols.get(index)?;
        Some(Referent { id: SymbolId::Local(id, index), site: object.site_of(&symbol), kind: symbol.info.st_type() })
    }

    #[inline(always)]
    pub fn global_referent(&self, id: GlobalId) -> Referent {
        let global = &self.globals.table[id];
        let site = if global.is_computed { Site::Computed(id) } else { global.site };
        Referent { id: SymbolId::Global(id), site, kind: global.kind }
    }

    /// The symbol's name, or for a section's symbol the section's.
    pub fn name_of(&self, referent: &Referent) -> &'a [u8] {
        match (referent.id, referent.section()) {
            (SymbolId::Global(id), _) => self.globals.table[id].name,
            (_, Some(section)) if referent.is_section() => self.sections[section].name,
            (SymbolId::Local(object, index), _) => {
                let symbols = &self.objects[object].symbols;
                symbols.get(index).map_or(&[], |symbol| symbols.name(&symbol))
            }
        }
    }

    pub fn size_of(&self, referent: &Referent) -> u64 {
        match (referent.id, referent.section()) {
            (SymbolId::Global(id), _) => self.globals.table[id].size,
            (_, Some(section)) if referent.is_section() => self.sections[section].size,
            (SymbolId::Local(object, index), _) => self.objects[object].symbols.get(index).map_or(0, |it| it.size),
        }
    }

    pub fn object_of(&self, section: SectionId) -> &Object<'a> {
        &self.objects[self.sections[section].object]
    }

    pub fn is_made(&self, section: SectionId) -> bool {
        self.sections[section].object == self.made.object
    }

    /// The objects that came from files.
    pub fn inputs(&self) -> &[Object<'a>] {
        self.objects.split_at(self.made.object.index()).0
    }
}
