//! Candidates from the linker's own account: the map, the symbol tables and the entry point.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use goblin::elf::sym::STT_FILE;
use smallvec::SmallVec;

use super::{Locator, Sources, Tally, is_wanted, map, vote};
use crate::verify::elf::{Home, Name, Symbol, as_path};
use crate::verify::files::tidy;
use crate::verify::input::object::Role;
use crate::verify::input::{Definition, Inputs, ObjectId, SectionId};
use crate::verify::output::Form;
use crate::verify::read::Reader;

/// A hint outweighs one reference, which may be the damaged one.
const HINT_WEIGHT: u32 = 3;
/// Past this many sections of one name in a file, a map says too little about each.
const MOST_NAMESAKES: usize = 8;

/// For each section, the addresses suggested.
type Hints = Vec<Tally<u64>>;

impl Locator<'_, '_> {
    pub(super) fn follow_hints(&mut self, sources: Sources<'_>) {
        let reader @ Reader { inputs, output } = self.reader;
        let mut hints: Hints = vec![Tally::new(); inputs.section_count()];
        if let Some(map) = sources.map.filter(|_| output.form != Form::Partial) {
            from_map(inputs, map, &mut hints);
            self.layout.map_lied = self.try_hints(&mut hints);
        }
        if sources.symbols {
            from_symbols(
                inputs,
                &output.symbols,
                |id| self.layout.spot(id).is_none(),
                sources.map.is_none(),
                &mut hints,
            );
            self.layout.symbols_lied = self.try_hints(&mut hints);
        }
        from_symbols(inputs, &output.dynamic.symbols, |id| self.layout.spot(id).is_none(), false, &mut hints);
        if let Some(Definition::Section(id, offset)) = inputs.entry().map(|entry| inputs.global(entry).definition) {
            vote(&mut hints[id.index()], output.entry.wrapping_sub(offset), 1);
        }
        for (id, section) in inputs.sections().filter(|(_, section)| is_wanted(section)) {
            for spot in
                hints[id.index()].iter().flat_map(|&(address, _)| reader.spots_for(section, address, section.size))
            {
                self.cast(id, spot, HINT_WEIGHT);
            }
        }
    }

    /// Places the sections whose one hint is borne out, and leaves the others' hints as votes.
    /// Returns whether some hint was plainly false.
    fn try_hints(&mut self, hints: &mut Hints) -> bool {
        let mut has_lied = false;
        for (id, section) in self.reader.inputs.sections().filter(|(_, section)| section.role == Role::Plain) {
            let tally = std::mem::take(&mut hints[id.index()]);
            if section.size == 0 {
                self.layout.empty.extend(super::ranked(&tally).next().map(|address| (id, address)));
                continue;
            }
            let spots: SmallVec<[_; 2]> =
                tally.iter().flat_map(|&(address, _)| self.reader.spots_for(section, address, section.size)).collect();
            match spots[..] {
                [spot] if tally.len() == 1 && self.is_free(id, spot) && self.starts_alike(id, spot) => {
                    self.place(id, spot)
                }
                _ => {
                    let is_false = |spot| {
                        !self.is_free(id, spot)
                            || !self.reader.likeness(section, Some(spot), &mut Vec::new()).is_close()
                    };
                    has_lied |= spots.len() < tally.len() || tally.len() > 1 || spots.iter().copied().any(is_false);
                    spots.into_iter().for_each(|spot| self.cast(id, spot, HINT_WEIGHT));
                }
            }
        }
        has_lied
    }
}

/// A file's path and member, as any linker might spell them.
fn split_origin(file: &str) -> (&Path, Option<&Path>) {
    match file.strip_suffix(')').and_then(|file| file.rsplit_once('(')) {
        Some((archive, member)) => (Path::new(archive), Some(Path::new(member))),
        None => (Path::new(file), None),
    }
}

fn from_map(inputs: &Inputs<'_, '_>, map: &str, hints: &mut Hints) {
    let mut by_last_name: HashMap<_, SmallVec<[ObjectId; 1]>> = HashMap::default();
    let mut by_path: HashMap<(PathBuf, _), SmallVec<[ObjectId; 1]>> = HashMap::default();
    let mut sections: HashMap<(ObjectId, Name<'_>), SmallVec<[SectionId; 2]>> = HashMap::default();
    for (id, linked) in inputs.object_ids().zip(&inputs.objects) {
        let (path, member) = (as_path(linked.origin.path), linked.origin.member().map(as_path));
        by_last_name.entry(member.unwrap_or(path).file_name()).or_default().push(id);
        let plain =
            linked.section_ids().zip(&linked.object.sections).filter(|(_, section)| section.role == Role::Plain);
        plain.for_each(|(section_id, section)| sections.entry((id, section.name)).or_default().push(section_id));
    }
    for &id in by_last_name.values().filter(|objects| objects.len() > 1).flatten() {
        let origin = inputs.object(id).origin;
        by_path.entry((tidy(as_path(origin.path)), origin.member().map(as_path))).or_default().push(id);
    }
    for entry in map::entries(map) {
        let (path, member) = split_origin(entry.file);
        let Some(mut objects) = by_last_name.get(&member.unwrap_or(path).file_name()) else { continue };
        if objects.len() > 1 {
            objects = by_path.get(&(tidy(path), member)).unwrap_or(objects);
        }
        let namesakes = objects
            .iter()
            .take(MOST_NAMESAKES + 1)
            .filter_map(|&object| sections.get(&(object, entry.section.as_bytes())))
            .flatten();
        // The storage of common symbols is listed as one piece, which is not how it is checked.
        if entry.section != "COMMON"
            && objects.len() <= MOST_NAMESAKES
            && namesakes.clone().nth(MOST_NAMESAKES).is_none()
        {
            namesakes.for_each(|id| vote(&mut hints[id.index()], entry.address, 1));
        }
    }
}

/// Only a name that one symbol has on each side is a hint.
fn from_symbols(
    inputs: &Inputs<'_, '_>,
    table: &[Symbol<'_>],
    is_open: impl Fn(SectionId) -> bool,
    with_locals: bool,
    hints: &mut Hints,
) {
    let is_named = |symbol: &&Symbol<'_>| !symbol.name.is_empty() && symbol.kind != STT_FILE && !symbol.is_section();
    let mut ours: HashMap<Name<'_>, Option<(SectionId, &Symbol<'_>)>> = HashMap::default();
    for (object, linked) in inputs.object_ids().zip(&inputs.objects).filter(|_| !table.is_empty()) {
        for ((index, symbol), global) in
            (0..).zip(&linked.object.symbols).zip(&linked.globals).filter(|((_, symbol), _)| is_named(symbol))
        {
            let Home::Section(section) = symbol.home else { continue };
            let id = linked.section_id(section);
            let counts = global.map_or(with_locals, |global| inputs.global(global).definer == Some((object, index)));
            let role = linked.object.sections[section as usize].role;
            if counts && (is_open(id) || with_locals) && !matches!(role, Role::Dropped(_)) {
                ours.entry(symbol.name).and_modify(|known| *known = None).or_insert(Some((id, symbol)));
            }
        }
    }
    let mut theirs = HashMap::default();
    for symbol in
        table.iter().filter(is_named).filter(|symbol| matches!(symbol.home, Home::Section(_)) && !ours.is_empty())
    {
        let Some(&Some((id, own))) = ours.get(symbol.name) else { continue };
        // A local of the same name may stand in for a global that was removed.
        let is_alike = (own.size, own.kind) == (symbol.size, symbol.kind)
            || (!symbol.is_local() && own.is_indirect() == symbol.is_indirect());
        match theirs.entry(symbol.name) {
            Entry::Occupied(mut known) => *known.get_mut() = None,
            Entry::Vacant(free) => _ = free.insert(is_alike.then_some((id, symbol.value.wrapping_sub(own.value)))),
        }
    }
    let mut found: Vec<_> = theirs.into_values().flatten().filter(|&(id, _)| is_open(id)).collect();
    found.sort_unstable();
    found.into_iter().for_each(|(id, address)| vote(&mut hints[id.index()], address, 1));
}
