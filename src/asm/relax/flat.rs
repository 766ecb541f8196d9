//! Giving the sections of flat output their addresses.

use backpatch_base::source::Span;
use foldhash::{HashMap, HashSet};
use object::elf;

use crate::asm::{Assembly, Error, Placement, Result, RunsAt, SectionId};

impl Assembly {
    /// Changes the placement, and keeps every size as it was settled.
    pub fn place(&mut self, placement: Placement) {
        self.placement = placement;
        self.layout.tracks.iter_mut().for_each(|track| (track.address, track.load_address) = (0, 0));
        self.place_sections();
    }

    /// Stores the first section of each pair straight after the second. The rest keep their order.
    pub fn order_sections(&mut self, followers: &[(SectionId, SectionId, Span)]) -> Result<()> {
        let mut next = HashMap::default();
        if let Some(rival) = followers.iter().find(|(section, leader, _)| next.insert(*leader, *section).is_some()) {
            return Err(Error::new(rival.2, "another section already follows this one"));
        }
        let (following, mut placed): (HashSet<_>, _) = (next.values().copied().collect(), HashSet::default());
        let chains = self.section_ids().filter(|id| !following.contains(id));
        let chains = chains.flat_map(|first| std::iter::successors(Some(first), |id| next.get(id).copied()));
        let order: Vec<_> = chains.take_while(|&id| placed.insert(id)).collect();
        if let Some(stray) = followers.iter().find(|it| !placed.contains(&it.0) || following.len() < followers.len()) {
            return Err(Error::new(stray.2, "the sections cannot follow one another in this way"));
        }
        self.layout.order = Some(order);
        Ok(())
    }

    /// Where the bytes of `section` are stored. Its labels may count from somewhere else.
    pub fn load_address(&self, section: SectionId) -> u64 {
        self.track(section).load_address
    }

    /// Gives each section of flat output its address. Those without contents go last.
    pub(in crate::asm) fn place_sections(&mut self) {
        let Placement::Flat { origin } = self.placement else { return };
        let mut order = self.layout.order.clone().unwrap_or_else(|| self.section_ids().collect());
        order.retain(|&id| self.section(id).has(elf::SHF_ALLOC));
        order.sort_by_key(|&id| self.section(id).kind == elf::SHT_NOBITS);
        // Each round carries an address over one more link to a section that comes later.
        let links = self.sections.iter().filter(|section| matches!(section.runs_at, Some(RunsAt::After(_)))).count();
        for _ in 0..=links.min(backpatch_base::limits::READINGS) {
            self.place_in_order(&order, origin);
        }
    }

    fn place_in_order(&mut self, order: &[SectionId], origin: u64) {
        let aligned = |address: u64, alignment| address.checked_next_multiple_of(alignment).unwrap_or(address);
        let (mut stored_end, mut running_end) = (origin, origin);
        for &id in order {
            let (section, size) = (self.section(id), self.section_size(id));
            let next = if section.kind == elf::SHT_NOBITS { running_end } else { stored_end };
            let stored =
                section.address.unwrap_or(if id == SectionId::TEXT { next } else { aligned(next, section.alignment) });
            let running = match (section.runs_at, section.run_alignment) {
                (Some(RunsAt::Address(address)), _) => address,
                (Some(RunsAt::After(leader)), alignment) => {
                    let end = self.section_address(leader).wrapping_add(self.section_size(leader));
                    aligned(end, alignment.unwrap_or(section.alignment))
                }
                (None, Some(alignment)) => aligned(running_end, alignment),
                (None, None) => stored,
            };
            let track = &mut self.layout.tracks[id.index()];
            (track.load_address, track.address) = (stored, running);
            if size > 0 || running != stored {
                (stored_end, running_end) = (stored.wrapping_add(size), running.wrapping_add(size));
            }
        }
    }
}
