//! Merges equal strings and constants. The first section of each pool holds the whole pool.

use hashbrown::HashTable;
use object::elf;

use super::ids::{Id, SectionId, Table};
use super::input::elf::Section;
use super::layout::{Item, Plan};
use super::program::Program;
use super::resolve::{hash, widen};
use super::scan::Needs;
use super::workers::Workers;

#[derive(Default)]
pub struct Merged {
    member_numbers: Table<SectionId, Option<u32>>,
    members: Vec<Member>,
    pools: Vec<Pool>,
}

struct Pool {
    leader: SectionId,
    bytes: Vec<u8>,
}

pub struct Member {
    pub leader: SectionId,
    pool: usize,
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy)]
struct Piece {
    input: u32,
    /// Its offset in the pool, or until that is known its hash.
    output: u32,
}

impl Member {
    /// Where the byte at `offset` went, counted from the pool's start.
    #[inline]
    pub fn moved(&self, offset: u64) -> u64 {
        let after = self.pieces.partition_point(|piece| i64::from(piece.input) <= offset as i64);
        let piece = self.pieces[after.saturating_sub(1)];
        u64::from(piece.output).wrapping_add(offset.wrapping_sub(piece.input.into()))
    }
}

fn is_mergeable(section: &Section<'_>) -> bool {
    let (size, unit) = (section.data.len(), section.entry_size as usize);
    section.has(elf::SHF_MERGE)
        && !section.has(elf::SHF_WRITE)
        && section.relocations.is_empty()
        && (1..1 << 31).contains(&size)
        && unit > 0
        && size % unit == 0
        && (!section.has(elf::SHF_STRINGS) || section.data[size - unit..].iter().all(|&byte| byte == 0))
}

fn split(section: &Section<'_>) -> Vec<Piece> {
    let (data, unit) = (section.data, section.entry_size as usize);
    let mut start = 0;
    let piece = |last: usize| {
        let range = std::mem::replace(&mut start, last + unit)..last + unit;
        Piece { input: range.start as u32, output: hash(&data[range]) }
    };
    let units = (0..data.len()).step_by(unit);
    match (section.has(elf::SHF_STRINGS), unit) {
        (true, 1) => memchr::memchr_iter(0, data).map(piece).collect(),
        (true, _) => units.filter(|&at| data[at..at + unit].iter().all(|&byte| byte == 0)).map(piece).collect(),
        (false, _) => units.map(piece).collect(),
    }
}

impl Merged {
    pub fn build(program: &Program<'_>, plan: &Plan<'_>, needs: &Needs, sizes: &mut Table<SectionId, u64>) -> Self {
        let mut merged = Self { member_numbers: Table::filled(None, program.sections.len()), ..Self::default() };
        // A symbol assigned between two sections must still divide them.
        for run in plan.outputs.iter().flat_map(|output| output.items.split(Item::divides)) {
            let sections = run.iter().filter_map(Item::section).filter(|id| is_mergeable(&program.sections[*id]));
            let mut sections: Vec<_> = sections.filter(|id| !needs.unmergeable.contains(id)).collect();
            let class = |id: &SectionId| {
                let section = &program.sections[*id];
                (section.has(elf::SHF_STRINGS), section.entry_size, section.align)
            };
            sections.sort_by_key(class);
            for pool in sections.chunk_by(|a, b| class(a) == class(b)) {
                merged.add_pool(program, pool);
                pool.iter()
                    .for_each(|&id| sizes[id] = merged.contents(id).map_or(sizes[id], |bytes| bytes.len() as u64));
            }
        }
        merged
    }

    fn add_pool(&mut self, program: &Program<'_>, sections: &[SectionId]) {
        let size: u64 =
            sections.iter().map(|&id| program.sections[id].size + u64::from(program.sections[id].align)).sum();
        if size >= 1 << 31 {
            return;
        }
        let split = Workers::for_bytes(size * 8).map(sections, |&id| split(&program.sections[id]));
        let (leader, mut bytes) = (sections[0], Vec::with_capacity(size as usize));
        // Each entry: a hash, and where a piece with that hash lies in the pool.
        let mut seen = HashTable::<(u32, u32)>::with_capacity(split.iter().map(Vec::len).sum::<usize>().min(1 << 14));
        for (&id, mut pieces) in sections.iter().zip(split) {
            let section = &program.sections[id];
            for index in 0..pieces.len() {
                let Piece { input, output: hash } = pieces[index];
                let end = pieces.get(index + 1).map_or(section.data.len(), |next| next.input as usize);
                let piece = &section.data[input as usize..end];
                // A piece keeps whatever alignment it had.
                let align = 1 << (input | section.align).trailing_zeros();
                let is_same = |it: &(u32, u32)| {
                    it.0 == hash && it.1 & (align - 1) == 0 && bytes[it.1 as usize..].starts_with(piece)
                };
                let entry = seen.entry(widen(hash), is_same, |entry| widen(entry.0)).or_insert_with(|| {
                    bytes.resize(bytes.len().next_multiple_of(align as usize), 0);
                    bytes.extend_from_slice(piece);
                    (hash, (bytes.len() - piece.len()) as u32)
                });
                pieces[index].output = entry.get().1;
            }
            self.member_numbers[id] = Some(self.members.len() as u32);
            self.members.push(Member { leader, pool: self.pools.len(), pieces });
        }
        self.pools.push(Pool { leader, bytes });
    }

    #[inline]
    pub fn member(&self, section: SectionId) -> Option<&Member> {
        self.member_numbers.get(section.index())?.map(|number| &self.members[number as usize])
    }

    /// What a merged section now holds: the pool, or nothing.
    pub fn contents(&self, section: SectionId) -> Option<&[u8]> {
        let pool = &self.pools[self.member(section)?.pool];
        Some(if pool.leader == section { &pool.bytes } else { &[] })
    }
}
