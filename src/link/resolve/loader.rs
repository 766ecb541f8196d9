//! Takes objects into the program, one at a time, under the control statements and `--wrap`.

use backpatch_base::diag::Diagnostic;
use backpatch_base::{Arch, Target};
use foldhash::{HashMap, HashSet};
use object::elf;

use super::globals::{Globals, Strength};
use crate::link::error::{Fallible, Stop, show};
use crate::link::ids::{GlobalId, ObjectId, SectionId, Table};
use crate::link::input::control::{Control, Order};
use crate::link::input::elf::{Elf, FileName, Home, Section};
use crate::link::input::files::Store;
use crate::link::options::{Options, Strip};
use crate::link::program::{Dropped, Object, Reason, Site};

pub struct Loader<'a> {
    options: &'a Options,
    pub target: Option<Target>,
    pub objects: Table<ObjectId, Object<'a>>,
    pub sections: Table<SectionId, Section<'a>>,
    pub dropped: Table<SectionId, Option<Dropped>>,
    pub globals: Globals<'a>,
    /// Symbols that have become wanted, and that the search has yet to hear of.
    pub fresh: Vec<GlobalId>,
    /// Each second definition of a symbol.
    pub duplicates: Vec<(GlobalId, ObjectId, Site)>,
    /// The operands of DELETE and CHANGE that have matched something.
    pub matched: HashSet<&'a [u8]>,
    /// For each COMDAT signature, the object that has the group, and the group's number there.
    groups: HashMap<&'a [u8], (ObjectId, usize)>,
    link_once: HashMap<&'a [u8], SectionId>,
    changes: HashMap<&'a [u8], &'a [u8]>,
    wraps: HashMap<&'a [u8], &'a [u8]>,
    deleted_names: HashSet<&'a [u8]>,
    /// The operands of DELETE that name no section of a listed object, and so name symbols.
    deleted_symbols: HashMap<&'a [u8], Control<'a>>,
}

/// The names by which DELETE knows a section.
fn control_names(section: &[u8]) -> impl Iterator<Item = &[u8]> {
    let prefixes: [&[u8]; 5] = [b"", b".text.", b".data.", b".rodata.", b".bss."];
    prefixes.into_iter().filter_map(|prefix| section.strip_prefix(prefix))
}

impl<'a> Loader<'a> {
    pub fn new(options: &'a Options, store: &'a Store<'_>) -> Self {
        let mut wraps = HashMap::default();
        for name in &options.wrapped {
            wraps.insert(name.as_bytes(), store.keep(format!("__wrap_{name}").into_bytes()));
            wraps.insert(store.keep(format!("__real_{name}").into_bytes()), name.as_bytes());
        }
        Self {
            options,
            target: None,
            objects: Table::default(),
            sections: Table::default(),
            dropped: Table::default(),
            globals: Globals::default(),
            fresh: Vec::new(),
            duplicates: Vec::new(),
            matched: HashSet::default(),
            groups: HashMap::default(),
            link_once: HashMap::default(),
            changes: HashMap::default(),
            wraps,
            deleted_names: HashSet::default(),
            deleted_symbols: HashMap::default(),
        }
    }

    /// Prepares for the statements that act on objects as they load.
    pub fn obey(&mut self, control: Control<'a>, listed: &[&Elf<'a>]) -> Result<(), Diagnostic> {
        match control.order {
            Order::Change { old, new } => match self.changes.insert(old, new) {
                Some(other) if other != new => {
                    return Err(control.at.error(format!("`{}` is already changed to `{}`", show(old), show(other))));
                }
                _ => {}
            },
            Order::Delete(name) => {
                self.deleted_names.insert(name);
                let mut sections = listed.iter().flat_map(|file| &file.sections);
                if !sections.any(|section| control_names(section.name).any(|known| known == name)) {
                    self.deleted_symbols.insert(name, control);
                }
            }
            Order::NoCall(name) => {
                let id = self.globals.intern(name);
                self.globals.table[id].is_nocall = true;
            }
            Order::Include { .. } | Order::Library(_) => {}
        }
        Ok(())
    }

    /// The name that a symbol has after CHANGE.
    pub fn changed(&self, name: &'a [u8]) -> &'a [u8] {
        self.changes.get(name).copied().unwrap_or(name)
    }

    /// Records a reference that is not weak.
    pub fn want(&mut self, id: GlobalId, user: Option<ObjectId>) {
        let global = &mut self.globals.table[id];
        if !global.is_wanted {
            (global.is_wanted, global.first_user) = (true, user);
            if global.is_undefined() && !global.is_nocall {
                self.fresh.push(id);
            }
        }
    }

    pub fn load(&mut self, name: FileName<'a>, file: &Elf<'a>, position: usize, reason: Reason) -> Fallible<()> {
        self.check_target(name, file.target)?;
        let (id, first) = (self.objects.next_id(), self.sections.len());
        let mut section_ids = vec![None; file.header_count];
        for section in &file.sections {
            let dropped = self.reason_to_drop(section);
            self.dropped.push(dropped);
            section_ids[section.index as usize] = Some(self.sections.add(Section { object: id, ..section.clone() }));
        }
        self.objects.push(Object {
            name,
            flags: file.flags,
            symbols: file.symbols,
            notes: file.notes.clone(),
            groups: file.groups.clone(),
            sections: first..self.sections.len(),
            section_ids,
            global_ids: Vec::new(),
            position,
            reason,
        });
        self.drop_duplicate_groups(id);
        if reason == Reason::Listed && !self.deleted_symbols.is_empty() {
            self.delete_by_symbol(id)?;
        }
        self.add_symbols(id)
    }

    fn check_target(&mut self, name: FileName<'_>, found: Target) -> Fallible<()> {
        let clash = |other: String| Err(Stop::because(format!("{name} is for {found}, but {other}")));
        match (*self.target.get_or_insert(found), self.options.target, self.options.endian) {
            (first, ..) if first != found => {
                clash(format!("{} is for {first}", self.objects.first().map_or(name, |it| it.name)))
            }
            (_, _, Some(endian)) if endian != found.endian() => {
                clash("the command line asks for the other byte order".into())
            }
            // `-EL` overrides the byte order of a MIPS emulation.
            (_, Some(asked), Some(_)) if asked.arch() == Arch::Mips && found.arch() == Arch::Mips => Ok(()),
            (_, Some(asked), _) if asked.triple() != found.triple() => {
                clash(format!("the command line asks for {asked}"))
            }
            _ => Ok(()),
        }
    }

    fn reason_to_drop(&mut self, section: &Section<'a>) -> Option<Dropped> {
        if !self.deleted_names.is_empty()
            && let Some(name) = control_names(section.name).find(|name| self.deleted_names.contains(name))
        {
            self.matched.insert(name);
            return Some(Dropped::Deleted);
        }
        let is_excluded =
            section.has(elf::SHF_EXCLUDE) && !section.has(elf::SHF_ALLOC) && !self.options.is_relocatable();
        if is_excluded || (self.options.strip != Strip::Nothing && section.is_debug()) {
            return Some(Dropped::Stripped);
        }
        if section.name.starts_with(b".gnu.linkonce.") {
            let id = self.sections.next_id();
            let first = *self.link_once.entry(section.name).or_insert(id);
            return (first != id).then_some(Dropped::Duplicate(Some(first)));
        }
        None
    }

    fn drop_duplicate_groups(&mut self, id: ObjectId) {
        let object = &self.objects[id];
        for (number, group) in object.groups.iter().enumerate().filter(|(_, group)| group.is_comdat) {
            let signature = self.changed(group.signature);
            let mut members = group.members().filter_map(|index| object.section_id(index));
            if !self.deleted_names.is_empty() && members.any(|member| self.dropped[member] == Some(Dropped::Deleted)) {
                continue;
            }
            let (owner, kept) = *self.groups.entry(signature).or_insert((id, number));
            if (owner, kept) == (id, number) {
                continue;
            }
            let owner = &self.objects[owner];
            for member in group.members().filter_map(|index| object.section_id(index)) {
                let section = &self.sections[member];
                let mut candidates = owner.groups[kept].members().filter_map(|index| owner.section_id(index));
                let twin = candidates
                    .find(|&twin| (self.sections[twin].name, self.sections[twin].size) == (section.name, section.size));
                self.dropped[member] = Some(Dropped::Duplicate(twin));
            }
        }
    }

    fn delete_by_symbol(&mut self, id: ObjectId) -> Result<(), Diagnostic> {
        let object = &self.objects[id];
        for symbol in object.symbols.definitions() {
            let name = object.symbols.linking_name(&symbol);
            let (Some(control), Site::In(section, _)) = (self.deleted_symbols.get(name), object.site_of(&symbol))
            else {
                continue;
            };
            let neighbours = object.symbols.definitions().filter(|other| other.home == symbol.home);
            let mut neighbours = neighbours.map(|other| object.symbols.linking_name(&other));
            if let Some(other) = neighbours.find(|other| !self.deleted_names.contains(other)) {
                let (name, other, section) = (show(name), show(other), show(self.sections[section].name));
                let message = format!("cannot delete `{name}`: {section} of {} also holds `{other}`", object.name);
                return Err(control
                    .at
                    .error(message)
                    .help("give it a section of its own, as -ffunction-sections does"));
            }
            self.dropped[section] = Some(Dropped::Deleted);
            self.matched.insert(name);
        }
        Ok(())
    }

    fn add_symbols(&mut self, id: ObjectId) -> Fallible<()> {
        let (symbols, file) = (self.objects[id].symbols, self.objects[id].name);
        let mut global_ids = Vec::with_capacity((symbols.count - symbols.first_global) as usize);
        for index in symbols.first_global..symbols.count {
            let symbol = symbols.get(index).filter(|symbol| symbol.info.st_bind() != elf::STB_LOCAL);
            let symbol =
                symbol.ok_or_else(|| Stop::because(format!("{file} is damaged: symbol {index} is malformed")))?;
            let mut name = symbols.linking_name(&symbol);
            if let Some(&new) = self.changes.get(name) {
                self.matched.insert(std::mem::replace(&mut name, new));
            }
            if symbol.home == Home::Undefined {
                name = self.wraps.get(name).unwrap_or(&name);
            } else if name == b"__gnu_lto_slim" {
                let error = Diagnostic::error(format!("{file} holds only LTO code, which is not supported"));
                return Err(error.help("compile it without -flto, or with -ffat-lto-objects").into());
            }
            let global_id = self.globals.intern(name);
            global_ids.push(global_id);
            let (site, global) = (self.objects[id].site_of(&symbol), &mut self.globals.table[global_id]);
            global.restrict(symbol.other);
            let is_lost = matches!(site, Site::In(section, _) if self.dropped[section].is_some());
            if symbol.home == Home::Undefined || is_lost {
                if global.strength == Strength::Undefined && symbol.info.st_type() == elf::STT_TLS {
                    global.kind = elf::STT_TLS;
                }
                if is_lost || symbol.info.st_bind() != elf::STB_WEAK {
                    self.want(global_id, Some(id));
                }
            } else if !global.offer(id, &symbol, site) && !self.options.allow_duplicates {
                self.duplicates.push((global_id, id, site));
            }
        }
        self.objects[id].global_ids = global_ids;
        Ok(())
    }
}
