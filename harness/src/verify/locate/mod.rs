//! Finds where each input section landed.
//!
//! Candidates come from the map, the symbol tables, the references of sections already found, the
//! order of the inputs and a search of the bytes. None is believed: a candidate is tried against
//! the bytes here, and the checks that follow hold for whatever was chosen. So a wrong choice can
//! cause a false alarm, but not a false pass.

mod got;
mod hints;
mod map;
mod references;
mod search;

use std::collections::BTreeMap;

use foldhash::HashMap;
use goblin::elf::section_header::{SHT_FINI_ARRAY, SHT_INIT_ARRAY, SHT_PREINIT_ARRAY};
use smallvec::SmallVec;

pub use got::GotBases;

use super::elf::is_in_family;
use super::input::object::{Role, Section};
use super::input::{Inputs, SectionId};
use super::kinds::Kind;
use super::output::{Form, Maker, Output, Spot};
use super::read::Reader;
use super::read::frames::Unwinding;
use super::script::Fate;

/// Which sources of candidates to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sources<'m> {
    pub map: Option<&'m str>,
    pub symbols: bool,
    /// Whether to search also for sections that the linker was free to remove.
    pub thorough: bool,
}

pub struct Layout {
    spots: Vec<Option<Spot>>,
    /// Each run of placed bytes: its start, its size and a section that lies there.
    occupied: BTreeMap<Spot, (u64, SectionId)>,
    /// The addresses that hints give to empty sections, which need not lie in any region.
    pub empty: HashMap<SectionId, u64>,
    pub gots: GotBases,
    /// Whether the symbol table put a section somewhere that the bytes or the table itself contradict.
    pub symbols_lied: bool,
    pub map_lied: bool,
    /// Whether the search ran out of budget, so that a section which was not found may still be there.
    pub gave_up: bool,
}

impl Layout {
    #[inline]
    pub fn spot(&self, id: SectionId) -> Option<Spot> {
        self.spots[id.index()]
    }

    /// A section that has some of the `size` bytes from `spot`.
    #[inline]
    pub fn occupant(&self, spot: Spot, size: u64) -> Option<SectionId> {
        let (start, &(length, id)) = self.occupied.range(..spot.plus(size)).next_back()?;
        (start.region == spot.region && start.offset + length > spot.offset).then_some(id)
    }
}

/// Whether the linker was allowed to remove sections that nothing refers to.
pub fn may_remove(inputs: &Inputs<'_, '_>, output: &Output<'_>) -> bool {
    let by_default = output.maker() == Maker::Wild && output.form != Form::Partial;
    inputs.options.collects_garbage.unwrap_or(by_default) || inputs.options.folds
}

/// Whether a section is run or kept although nothing refers to it.
pub fn is_root(inputs: &Inputs<'_, '_>, id: SectionId) -> bool {
    const SHF_GNU_RETAIN: u32 = 1 << 21;
    let section = inputs.section(id);
    let is_kept = inputs.pattern(id).is_some_and(|pattern| inputs.script.patterns[pattern.0].fate == Fate::Kept);
    let is_run = matches!(section.kind, SHT_INIT_ARRAY | SHT_FINI_ARRAY | SHT_PREINIT_ARRAY)
        || matches!(section.name, b".init" | b".fini")
        || [".ctors", ".dtors"].iter().any(|family| is_in_family(section.name, family));
    is_kept || (is_run && !inputs.script.has_sections) || section.flags.has(SHF_GNU_RETAIN)
}

/// How the bytes at a candidate compare with a section's, relocations aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Likeness {
    /// The section's bytes that are not zero, and so are some evidence.
    pub telling: usize,
    pub differing: usize,
}

impl Likeness {
    /// The same but for a little damage.
    pub fn is_close(self) -> bool {
        self.differing <= 1 + self.telling / 8
    }
}

/// Each candidate with its number of votes.
type Tally<T> = SmallVec<[(T, u32); 2]>;

fn vote<T: PartialEq>(tally: &mut Tally<T>, candidate: T, weight: u32) {
    const MOST_CANDIDATES: usize = 16;
    match tally.iter().position(|known| known.0 == candidate) {
        Some(index) => tally[index].1 += weight,
        None if tally.len() < MOST_CANDIDATES => tally.push((candidate, weight)),
        None => {}
    }
}

/// The candidates, best first. The earlier wins a tie.
fn ranked<T: Copy>(tally: &Tally<T>) -> impl Iterator<Item = T> + use<T> {
    let mut tally = tally.clone();
    tally.sort_by_key(|&(_, votes)| std::cmp::Reverse(votes));
    tally.into_iter().map(|(candidate, _)| candidate)
}

struct Locator<'l, 'a> {
    reader: Reader<'l, 'a>,
    unwinding: &'l Unwinding<'a>,
    layout: Layout,
    votes: BTreeMap<SectionId, Tally<Spot>>,
    /// Sections with new votes.
    voted: Vec<SectionId>,
    /// Placed sections whose references have not yet voted.
    unscanned: Vec<SectionId>,
    /// How many more bytes the searches may look at.
    budget: u64,
    is_blaming: bool,
    scratch: Vec<u8>,
}

pub fn locate<'a>(reader: Reader<'_, 'a>, unwinding: &Unwinding<'a>, sources: Sources<'_>) -> Layout {
    let Reader { inputs, output } = reader;
    let layout = Layout {
        spots: vec![None; inputs.section_count()],
        occupied: BTreeMap::new(),
        empty: HashMap::default(),
        gots: GotBases::new(inputs, output),
        symbols_lied: false,
        map_lied: false,
        gave_up: false,
    };
    let budget = (1 << 26) + 64 * output.elf.bytes.len() as u64;
    let (votes, voted, unscanned, scratch) = Default::default();
    let mut locator =
        Locator { reader, unwinding, layout, votes, voted, unscanned, budget, is_blaming: false, scratch };
    locator.follow_hints(sources);
    let mut sought = locator.worth_seeking(sources.thorough);
    // Each step is less sure than the one before, so any success sends us back to the first.
    loop {
        locator.follow_references();
        sought.retain(|&id| locator.layout.spot(id).is_none());
        let tables: Vec<_> = sought
            .iter()
            .copied()
            .filter(|&id| !inputs.section(id).flags.is_code() && !inputs.section(id).relocations.is_empty())
            .collect();
        let has_advanced = locator.follow_frames()
            || locator.search_unique(&sought)
            || locator.settle_votes(false)
            || locator.search_unreferenced(&sought)
            || locator.search(&tables, search::Demand::Supported)
            || locator.search(&sought, search::Demand::Exact)
            || locator.search(&sought, search::Demand::Close)
            || locator.settle_votes(true);
        if !has_advanced {
            return locator.layout;
        }
    }
}

fn is_wanted(section: &Section<'_>) -> bool {
    section.role == Role::Plain && section.size > 0
}

impl<'a> Reader<'_, 'a> {
    /// The places that `address` may mean for a section, which must fit there.
    pub fn spots_for(self, section: &Section<'a>, address: u64, size: u64) -> SmallVec<[Spot; 2]> {
        let output = self.output;
        let address = output.wrap(address);
        let within = |region| Spot { region, offset: address.wrapping_sub(output.region(region).address) };
        let mut spots: SmallVec<[Spot; 2]> = if output.form == Form::Partial {
            output.spots(address).collect()
        } else if !section.flags.is_loaded() {
            output.all_named(section.name).iter().copied().map(within).collect()
        } else if section.flags.is_thread_local() {
            let is_thread_local = |&id: &_| {
                output.region(id).flags.is_thread_local() || (!output.has_section_headers() && section.has_contents())
            };
            output.region_ids().filter(is_thread_local).map(within).collect()
        } else {
            output.spots(address).collect()
        };
        spots.retain(|spot| self.has_room(section, *spot, size));
        spots
    }

    fn has_room(self, section: &Section<'a>, spot: Spot, size: u64) -> bool {
        let region = self.output.region(spot.region);
        // Without section headers, zeros at the end of a segment may be in the file or not.
        let is_loose = !self.output.has_section_headers() && !section.has_contents();
        spot.offset < region.size && (size <= region.size - spot.offset || is_loose)
    }

    /// As many of the section's bytes as `image` has, with those that relocations may change taken from it.
    fn blend(self, section: &Section<'a>, image: &[u8], into: &mut Vec<u8>) {
        into.clear();
        into.extend_from_slice(&section.data[..image.len()]);
        for relocation in section.relocations.iter().filter(|relocation| relocation.offset as usize <= image.len() + 4)
        {
            let offset = relocation.offset as usize;
            let kind = Kind::of(self.output.target, relocation.number);
            let window = kind
                .map_or(offset..offset + 4, |kind| kind.window(self.output.target, offset, section.flags.is_code()));
            let window = window.start.min(into.len())..window.end.min(into.len());
            into[window.clone()].copy_from_slice(&image[window]);
        }
    }

    /// The section's bytes, with zeros where relocations may change them.
    fn fixed_bytes(self, section: &Section<'a>) -> Vec<u8> {
        let mut fixed = Vec::new();
        self.blend(section, &vec![0; section.data.len()], &mut fixed);
        fixed
    }

    /// With no spot, every telling byte differs.
    pub fn likeness(self, section: &Section<'a>, spot: Option<Spot>, scratch: &mut Vec<u8>) -> Likeness {
        let telling = self.fixed_bytes(section).iter().filter(|&&byte| byte != 0).count();
        let Some(image) =
            spot.and_then(|spot| self.output.bytes(spot, section.size)).filter(|_| section.has_contents())
        else {
            return Likeness { telling, differing: if section.has_contents() { telling } else { 0 } };
        };
        self.blend(section, image, scratch);
        Likeness { telling, differing: scratch.iter().zip(image).filter(|(ours, theirs)| ours != theirs).count() }
    }
}

impl<'l, 'a> Locator<'l, 'a> {
    fn section(&self, id: SectionId) -> &'l Section<'a> {
        self.reader.inputs.section(id)
    }

    /// Whether the section's first bytes are there. The checks compare the rest.
    fn starts_alike(&mut self, id: SectionId, spot: Spot) -> bool {
        const ENOUGH: u64 = 4096;
        let section = self.section(id);
        match self.reader.output.bytes(spot, section.size.min(ENOUGH)) {
            _ if !section.has_contents() => true,
            Some(image) if section.relocations.is_empty() => section.data.starts_with(image),
            Some(image) => {
                self.reader.blend(section, image, &mut self.scratch);
                self.scratch == image
            }
            None => section.relocations.is_empty() && section.data.iter().all(|&byte| byte == 0),
        }
    }

    /// Whether the section could lie at `spot` without displacing another.
    fn is_free(&self, id: SectionId, spot: Spot) -> bool {
        let section = self.section(id);
        self.layout.occupant(spot, section.size).is_none_or(|other| self.reader.may_fold(id, spot, other, &self.layout))
    }

    fn place(&mut self, id: SectionId, spot: Spot) {
        self.layout.spots[id.index()] = Some(spot);
        if self.layout.occupant(spot, self.section(id).size).is_none() {
            self.layout.occupied.insert(spot, (self.section(id).size, id));
        }
        self.layout.gots.learn(self.reader, id, spot);
        self.votes.remove(&id);
        self.unscanned.push(id);
    }
}

impl Reader<'_, '_> {
    /// Whether identical code folding may have made one of these two sections.
    pub fn may_fold(self, id: SectionId, spot: Spot, other: SectionId, layout: &Layout) -> bool {
        let (section, twin) = (self.inputs.section(id), self.inputs.section(other));
        let is_constant =
            |section: &Section<'_>| !section.flags.is_writable() || is_in_family(section.name, ".data.rel.ro");
        self.inputs.options.folds
            && layout.spot(other) == Some(spot)
            && section.size == twin.size
            && is_constant(section)
            && is_constant(twin)
    }
}
