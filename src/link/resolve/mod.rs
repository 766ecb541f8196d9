//! The second phase: loads the objects, searches the libraries, and gives each name one meaning.
//!
//! A control statement holds for the whole link, even one that a library's member brings. When a
//! loaded object has statements that were not yet known, loading starts again with them.

mod globals;
mod loader;
mod made;
mod search;

use backpatch_base::diag::Diagnostic;
use backpatch_base::{Arch, limits};
use foldhash::{HashMap, HashSet};
use object::elf;

pub use self::globals::{Global, Globals, Strength, hash, widen};
use self::loader::Loader;
use self::search::Search;
use super::error::{Fallible, Stop, show};
use super::explain;
use super::ids::{GlobalId, Id, LibraryId, Table};
use super::input::control::{self, Control, Order};
use super::input::elf::{Elf, is_elf};
use super::input::library::{Library, Member};
use super::input::{Entry, Inputs, parse_object};
use super::layout::Marker;
use super::options::Options;
use super::program::{Program, Reason};

/// A statement, and the entry of the input list where it stands.
type Placed<'a> = (usize, Control<'a>);

struct Attempt<'a> {
    options: &'a Options,
    inputs: &'a Inputs<'a>,
    loader: Loader<'a>,
    libraries: Table<LibraryId, Library<'a>>,
    positions: Table<LibraryId, usize>,
    library_ids: HashMap<&'a str, LibraryId>,
    loaded_members: HashSet<(LibraryId, u64)>,
    roots: Vec<GlobalId>,
    entry_name: &'a [u8],
}

pub fn resolve<'a>(
    options: &'a Options,
    inputs: &'a Inputs<'a>,
    warnings: &mut Vec<Diagnostic>,
) -> Fallible<Program<'a>> {
    let listed = inputs.entries.iter().enumerate().filter_map(|(position, entry)| match entry {
        Entry::Control(control) => Some((position, *control)),
        _ => None,
    });
    let mut controls: Vec<Placed<'a>> = listed.collect();
    loop {
        let mut attempt = Attempt {
            options,
            inputs,
            loader: Loader::new(options, inputs.finder.store),
            libraries: Table::default(),
            positions: Table::default(),
            library_ids: HashMap::default(),
            loaded_members: HashSet::default(),
            roots: Vec::new(),
            entry_name: &[],
        };
        attempt.load_listed(&controls)?;
        if attempt.learn(&mut controls)? {
            continue;
        }
        attempt.search()?;
        if !attempt.learn(&mut controls)? {
            warnings.extend(controls.iter().filter_map(|(_, control)| attempt.warn_if_idle(control)));
            return attempt.finish();
        }
    }
}

impl<'a> Attempt<'a> {
    fn load_listed(&mut self, controls: &[Placed<'a>]) -> Fallible<()> {
        let Inputs { entries, finder, script } = self.inputs;
        let listed =
            entries.iter().filter_map(|entry| if let Entry::Object(_, file) = entry { Some(&**file) } else { None });
        let listed: Vec<&Elf<'a>> = listed.collect();
        self.reserve(&listed);
        for &(position, control) in controls {
            self.loader.obey(control, &listed)?;
            if let Order::Library(name) = control.order {
                self.add_library(finder.controlled_library(control.at, name)?, position);
            }
        }
        for assignment in script.assignments().filter(|assignment| !assignment.provide) {
            let id = self.loader.globals.intern(assignment.name);
            self.loader.globals.table[id].is_computed = true;
        }
        for (position, entry) in entries.iter().enumerate() {
            match entry {
                Entry::Object(name, file) => self.loader.load(*name, file, position, Reason::Listed)?,
                Entry::Library(library) => drop(self.add_library(*library, position)),
                Entry::WholeArchive(library) => {
                    for member in library.members(finder.store) {
                        self.load_member(member?, position, Reason::WholeArchive)?;
                    }
                }
                Entry::Control(_) => {}
            }
            for (_, control) in controls.iter().filter(|control| control.0 == position) {
                self.include(control, position)?;
            }
        }
        Ok(())
    }

    /// Growing a table touches its memory twice, while room that stays unused is never touched.
    fn reserve(&mut self, listed: &[&Elf<'a>]) {
        const MOST_FROM_LIBRARIES: usize = 3000;
        let offered = self
            .inputs
            .entries
            .iter()
            .map(|entry| if let Entry::Library(it) = entry { it.directory_size() } else { 0 });
        let pulled = offered.sum::<usize>().min(MOST_FROM_LIBRARIES);
        let mentions: usize = listed.iter().map(|file| (file.symbols.count - file.symbols.first_global) as usize).sum();
        self.loader.globals.reserve(mentions / 2 + pulled);
        self.loader.sections.reserve(listed.iter().map(|file| file.sections.len()).sum::<usize>() + 2 * pulled + 16);
        self.loader.objects.reserve(listed.len() + pulled / 4 + 1);
    }

    fn add_library(&mut self, library: Library<'a>, position: usize) -> LibraryId {
        *self.library_ids.entry(library.path).or_insert_with(|| {
            self.positions.push(position);
            self.libraries.add(library)
        })
    }

    fn load_member(&mut self, member: Member<'a>, position: usize, reason: Reason) -> Fallible<()> {
        self.loader.load(
            member.name,
            &parse_object(member.name, member.bytes, self.inputs.finder.store)?,
            position,
            reason,
        )
    }

    fn include(&mut self, control: &Control<'a>, position: usize) -> Fallible<()> {
        let Order::Include { member: wanted, library } = control.order else { return Ok(()) };
        let store = self.inputs.finder.store;
        let library = self.inputs.finder.controlled_library(control.at, library)?;
        let members = library.members(store).collect::<Fallible<Vec<_>>>()?;
        let file_name = |member: &Member<'a>| member.name.member?.rsplit(|&byte| byte == b'/').next();
        let is_named = |member: &&Member<'a>| {
            file_name(member).is_some_and(|name| name == wanted || name.strip_suffix(b".o") == Some(wanted))
        };
        let mut offset =
            members.iter().filter(|member| is_elf(member.bytes)).find(is_named).map(|member| member.offset);
        library.directory(store, |name, member| offset = offset.or((name == wanted).then_some(member)))?;
        let Some(offset) = offset else {
            let error = control.at.error(format!("{} has no member or symbol `{}`", library.path, show(wanted)));
            let names = members.iter().filter_map(file_name).map(|name| show(name.strip_suffix(b".o").unwrap_or(name)));
            return Err(error.suggest(&show(wanted), names).into());
        };
        let member = library.member_at(offset, store)?;
        if self.loader.objects.iter().any(|object| object.name == member.name) {
            return Ok(());
        }
        self.load_member(member, position, Reason::Included)
    }

    /// Adds the statements that loaded objects carry. True if any is new.
    fn learn(&self, controls: &mut Vec<Placed<'a>>) -> Fallible<bool> {
        let (known, store) = (controls.len(), self.inputs.finder.store);
        for object in self.loader.objects.iter().filter(|object| !object.notes.control.is_empty()) {
            let file = store.keep_name(format!("{}(.backpatch.control)", object.name).as_ref());
            for control in control::parse(file, object.notes.control).map_err(Stop::Invalid)? {
                if controls.iter().all(|(_, other)| other.order != control.order) {
                    controls.push((object.position, control));
                }
            }
        }
        controls.sort_by_key(|control| control.0);
        Ok(controls.len() > known)
    }

    fn add_root(&mut self, name: &'a [u8]) {
        let id = self.loader.globals.intern(self.loader.changed(name));
        self.loader.want(id, None);
        self.roots.push(id);
    }

    fn search(&mut self) -> Fallible<()> {
        let (options, script, store) = (self.options, &self.inputs.script, self.inputs.finder.store);
        options.wanted.iter().chain(&options.required).for_each(|name| self.add_root(name.as_bytes()));
        script.externs.iter().for_each(|name| self.add_root(name));
        script.visit_used_symbols(&mut |name| self.add_root(name));
        self.choose_entry();
        let mut search = Search::new(&self.libraries, store)?;
        let mut round = 0;
        loop {
            for symbol in self.loader.fresh.drain(..).filter(|&id| self.loader.globals.table[id].is_undefined()) {
                search.want(symbol, self.loader.globals.table[symbol].name);
            }
            let Some((library, queue)) = search.next_round() else {
                if self.provide() { continue } else { return Ok(()) }
            };
            let count = self.loader.objects.len();
            for wanted in queue {
                if self.loader.globals.table[wanted.symbol].is_undefined()
                    && self.loaded_members.insert((library, wanted.member))
                {
                    let member = self.libraries[library].member_at(wanted.member, store)?;
                    let reason = Reason::Pulled { symbol: wanted.symbol, round: round + 1 };
                    self.load_member(member, self.positions[library], reason)?;
                }
            }
            round += u32::from(self.loader.objects.len() > count);
        }
    }

    fn choose_entry(&mut self) {
        let given = self.options.entry.as_deref().map(str::as_bytes).or(self.inputs.script.entry);
        let defines = |name: &[u8]| self.loader.globals.named(name).is_some_and(|global| !global.is_undefined());
        let is_mips = self.loader.target.or(self.options.target).is_some_and(|target| target.arch() == Arch::Mips);
        let (usual, other): (&[u8], &[u8]) = if is_mips { (b"__start", b"_start") } else { (b"_start", b"__start") };
        let name = given.unwrap_or(if defines(other) && !defines(usual) { other } else { usual });
        self.entry_name = self.loader.changed(name);
        match given {
            Some(name) if super::script::number(name).is_none() || defines(name) => self.add_root(name),
            None if !self.options.is_relocatable() => self.add_root(name),
            _ => {}
        }
    }

    /// Lets PROVIDE define what is still undefined. True if it did.
    fn provide(&mut self) -> bool {
        let mut provided = false;
        for assignment in self.inputs.script.assignments().filter(|assignment| assignment.provide) {
            if let Some(id) =
                self.loader.globals.find(assignment.name).filter(|&id| self.loader.globals.table[id].is_undefined())
            {
                self.loader.globals.table[id].is_computed = true;
                assignment.value.visit_symbols(&mut |name| self.add_root(name));
                provided = true;
            }
        }
        provided
    }

    fn warn_if_idle(&self, control: &Control<'a>) -> Option<Diagnostic> {
        let (name, what) = match control.order {
            Order::Delete(name) => (name, "DELETE finds no section or symbol"),
            Order::Change { old, .. } => (old, "CHANGE finds no external symbol"),
            _ => return None,
        };
        let warning = || Diagnostic::warning(format!("{what} `{}`", show(name))).at(control.at.locate());
        let known = self.loader.globals.table.iter().map(|global| show(global.name));
        (!self.loader.matched.contains(name)).then(|| warning().suggest(&show(name), known))
    }

    fn finish(self) -> Fallible<Program<'a>> {
        let Self { options, inputs: Inputs { script, finder, .. }, mut loader, libraries, roots, entry_name, .. } =
            self;
        let target = loader.target.ok_or_else(|| Stop::because("there is no object to link"))?;
        if let Some((at, _)) = script.targets.as_ref().filter(|allowed| !allowed.1.contains(&target)) {
            return Err(at.error(format!("the inputs are for {target}, which this format is not")).into());
        }
        if !options.is_relocatable() || options.define_commons || script.forces_commons {
            made::allocate_commons(&mut loader, target, options)?;
        }
        let made = made::add_sections(&mut loader, target);
        let Loader { objects, sections, dropped, mut globals, duplicates, .. } = loader;
        let mut order: Vec<_> = (0..sections.len()).map(Id::new).collect();
        order.sort_by_key(|&id| (objects[sections[id].object].position, sections[id].object));
        for assignment in script.assignments() {
            if let Some(id) = globals.find(assignment.name).filter(|&id| globals.table[id].is_computed) {
                globals.table[id].restrict(elf::SymbolOther(0).with_visibility(if assignment.hidden {
                    elf::STV_HIDDEN
                } else {
                    elf::STV_DEFAULT
                }));
            }
        }
        let mut program =
            Program { target, objects, sections, order, dropped, globals, libraries, made, entry_name, roots };
        if !options.is_relocatable() {
            Marker::claim(&mut program, script);
        }
        let lines = explain::Lines::new(&program, finder.store);
        let mut errors: Vec<_> =
            duplicates.iter().take(limits::ERRORS).map(|clash| explain::duplicate(&lines, *clash)).collect();
        let missing = options
            .required
            .iter()
            .filter(|name| program.globals.named(name.as_bytes()).is_none_or(Global::is_undefined));
        errors.extend(missing.map(|name| Diagnostic::error(format!("the required symbol `{name}` is not defined"))));
        Stop::if_any(errors)?;
        Ok(program)
    }
}
