//! What is left when every check has claimed its bytes: it must be padding, or have a source.
//!
//! This is what keeps a section that was not found from passing as one that was removed.

use std::ops::Range;

use backpatch_base::Arch;
use foldhash::HashSet;
use goblin::elf::program_header::{PT_DYNAMIC, PT_TLS};
use goblin::elf::section_header::{SHF_STRINGS, SHT_FINI_ARRAY, SHT_INIT_ARRAY, SHT_PREINIT_ARRAY, SHT_PROGBITS};
use iced_x86::Mnemonic;

use super::Checker;
use crate::decode::x86::decoder;
use crate::verify::cause::Cause;
use crate::verify::elf::show;
use crate::verify::input::object::Role;
use crate::verify::output::{Action, Form, Maker, Region, RegionId, Spot};
use crate::verify::report::{Discard, Doubt};

/// The no-operation encodings that the processor manuals recommend, and those that older GNU tools use,
/// each without its operand-size and segment prefixes.
const X86_FILLERS: [&[u8]; 15] = [
    &[0x00],
    &[0x90],
    &[0xcc],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x89, 0xf6],
    &[0x8d, 0x76, 0x00],
    &[0x8d, 0x74, 0x26, 0x00],
    &[0x8d, 0xb6, 0x00, 0x00, 0x00, 0x00],
    &[0x8d, 0xbf, 0x00, 0x00, 0x00, 0x00],
    &[0x8d, 0xb4, 0x26, 0x00, 0x00, 0x00, 0x00],
    &[0x8d, 0xbc, 0x27, 0x00, 0x00, 0x00, 0x00],
];

/// What lld puts between MIPS functions.
const MIPS_TRAPS: [u64; 2] = [0x0417_0001, 0xefef_efef];

/// The merged pieces that no reference has accounted for, and the sizes of their characters or constants.
#[derive(Default)]
struct Pieces<'a> {
    known: HashSet<&'a [u8]>,
    /// Each unit size, and whether it is a string's.
    shapes: HashSet<(usize, bool)>,
}

impl Pieces<'_> {
    /// The length of the piece that `bytes` start with.
    fn length_at(&self, bytes: &[u8]) -> Option<usize> {
        let length = |&(unit, is_string): &(usize, bool)| match is_string {
            true => bytes
                .chunks_exact(unit)
                .position(|character| character.iter().all(|&byte| byte == 0))
                .map(|count| (count + 1) * unit),
            false => Some(unit),
        };
        self.shapes
            .iter()
            .filter_map(length)
            .filter(|&length| bytes.get(..length).is_some_and(|piece| self.known.contains(piece)))
            .max()
    }
}

/// Whether a region is made of the inputs' sections, stubs or slots, and is not one of the linker's own tables.
fn holds_inputs(region: &Region<'_>) -> bool {
    const MIPS_DWARF_OR_UNWIND: [u32; 2] = [0x7000_001e, 0x7000_0001];
    let is_program = matches!(region.kind, SHT_PROGBITS | SHT_INIT_ARRAY | SHT_FINI_ARRAY | SHT_PREINIT_ARRAY)
        || MIPS_DWARF_OR_UNWIND.contains(&region.kind);
    let is_own = matches!(region.name, b".interp" | b".sframe" | b".rld_map" | b".compact_rel");
    is_program
        && !is_own
        && (region.flags.is_loaded() || region.name.starts_with(b".debug_") && !matches!(region.name, b".debug_names"))
}

impl<'a> Checker<'_, 'a> {
    pub(super) fn check_coverage(&mut self) {
        let output = self.output;
        let mut pieces = None;
        if self.layout.gave_up {
            self.doubt(Doubt::NotFound, None, 0);
        }
        for id in output
            .region_ids()
            .filter(|&id| output.has_section_headers() && !self.layout.gave_up && holds_inputs(output.region(id)))
        {
            let region = output.region(id);
            for gap in self.claims.unclaimed(id, region.data.len()) {
                if region.is_got() {
                    self.check_spare_slots(id, gap);
                } else if let Some(offset) =
                    self.first_stray(id, gap, &mut pieces).filter(|_| !self.filling.mixed.contains(&id))
                {
                    self.image_flaw(
                        Cause::StrayBytes,
                        Some(Spot { region: id, offset: offset as u64 }),
                        format!("in {}", show(region.name)),
                    );
                }
            }
        }
        self.check_spare_relocations();
    }

    fn first_stray(&mut self, id: RegionId, gap: Range<usize>, pieces: &mut Option<Pieces<'a>>) -> Option<usize> {
        let region = self.output.region(id);
        let mut offset = gap.start;
        // A constant may start with zeros, which look like padding.
        let mut zeros = 0;
        while offset < gap.end {
            let bytes = &region.data[offset..gap.end];
            let length = if region.is_plt() { self.spare_stub_length(region, offset, bytes) } else { None }
                .or_else(|| self.filler_length(id, bytes))
                .or_else(|| {
                    self.output
                        .la25(region.address + offset as u64)
                        .filter(|_| self.output.target.arch() == Arch::Mips)
                        .map(|stub| (stub.code[0].end - stub.code[0].start) as usize)
                });
            let length = length.or_else(|| {
                (!region.flags.is_writable() || self.inputs.script.has_sections).then_some(())?;
                let pieces = pieces.get_or_insert_with(|| self.spare_pieces());
                (0..=zeros.min(64))
                    .filter_map(|back| pieces.length_at(&region.data[offset - back..])?.checked_sub(back))
                    .max()
                    .filter(|&length| length > 0)
            });
            let length = length.or_else(|| self.losing_copy_length(Spot { region: id, offset: offset as u64 }, zeros));
            let Some(length) = length else { return Some(offset) };
            zeros = if bytes[0] == 0 { zeros + length } else { 0 };
            offset += length;
        }
        None
    }

    /// Unless it collects garbage, wild keeps the losing copies of groups, which nothing refers to.
    fn losing_copy_length(&mut self, spot: Spot, zeros: usize) -> Option<usize> {
        let (reader, keeps_them) = (self.reader, self.output.maker() == Maker::Wild && !self.may_remove);
        let losers = self
            .inputs
            .sections()
            .filter(|(_, section)| keeps_them && section.role == Role::Dropped(Discard::Duplicate));
        let (start, size) = losers
            .filter(|(_, section)| !section.data.is_empty())
            .flat_map(|(_, section)| {
                let skipped = section.data.iter().take_while(|&&byte| byte == 0).count().min(zeros) as u64;
                let start = Spot { offset: spot.offset - skipped, ..spot };
                let is_there = reader.output.bytes(start, section.size).is_some()
                    && self.layout.occupant(start, section.size).is_none();
                (is_there && reader.likeness(section, Some(start), &mut Vec::new()).differing == 0)
                    .then_some((start, section.size))
            })
            .max_by_key(|&(start, size)| start.offset + size)
            .filter(|(start, size)| start.offset + size > spot.offset)?;
        let address = self.output.address(start);
        (address..address + size).for_each(|address| self.claims.claim_fixup(self.output, address));
        Some((start.offset + size - spot.offset) as usize)
    }

    fn spare_pieces(&self) -> Pieces<'a> {
        let mut pieces = Pieces::default();
        // Linkers keep the exception tables of some functions that they remove.
        for (id, section) in
            self.inputs.sections().filter(|(_, section)| section.name.starts_with(b".gcc_except_table"))
        {
            if section.role == Role::Plain
                && self.layout.spot(id).is_none()
                && section.relocations.is_empty()
                && !section.data.is_empty()
            {
                pieces.known.insert(section.data);
                pieces.shapes.insert((section.data.len(), false));
            }
        }
        for (id, section) in self.inputs.sections().filter(|(_, section)| section.role == Role::Merged) {
            let unreferenced = section.pieces().filter(|piece| !self.pieces.contains_key(&(id, piece.start as u32)));
            pieces.known.extend(unreferenced.map(|piece| &section.data[piece]));
            pieces.shapes.insert((section.entry_size as usize, section.flags.has(SHF_STRINGS)));
        }
        pieces
    }

    fn filler_length(&self, id: RegionId, bytes: &[u8]) -> Option<usize> {
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        let is_scripted =
            |&(region, pattern): &(RegionId, u64)| region == id && pattern.to_le_bytes().contains(&bytes[0]);
        if zeros > 0 || self.filling.patterns.iter().any(is_scripted) {
            return Some(zeros.max(1));
        }
        if !self.output.region(id).flags.is_code() {
            return None;
        }
        if self.output.target.arch() == Arch::Mips {
            // lld repeats its pattern from the start of each gap, and cuts it short at the end.
            let is_trap = |trap: &u64| {
                [(*trap as u32).to_be_bytes(), (*trap as u32).to_le_bytes()]
                    .iter()
                    .any(|trap| trap.starts_with(&bytes[..bytes.len().min(4)]))
            };
            return MIPS_TRAPS.iter().any(is_trap).then_some(4);
        }
        // gold jumps over a long gap.
        match *bytes {
            [0xe9, a, b, c, d, ref rest @ ..] if u32::from_le_bytes([a, b, c, d]) as usize <= rest.len() => {
                return Some(5);
            }
            [0xeb, distance, ref rest @ ..]
                if rest.iter().take_while(|&&byte| byte == 0x90).count() == usize::from(distance) =>
            {
                return Some(2);
            }
            _ => {}
        }
        let prefixes = bytes.iter().take_while(|byte| matches!(byte, 0x66 | 0x2e)).count();
        let fits = |filler: &&&[u8]| {
            bytes[prefixes..].starts_with(filler) && (prefixes == 0 || matches!(filler[0], 0x90 | 0x0f))
        };
        X86_FILLERS.iter().find(fits).map(|filler| prefixes + filler.len())
    }

    /// The parts of a PLT that no reference reaches never run, and need only look like a PLT.
    fn spare_stub_length(&self, region: &Region<'a>, offset: usize, bytes: &[u8]) -> Option<usize> {
        if self.output.target.arch() == Arch::Mips {
            return Some(4);
        }
        let instruction = decoder(self.output.target, region.address + offset as u64, bytes).decode();
        let is_usual = matches!(
            instruction.mnemonic(),
            Mnemonic::Jmp | Mnemonic::Push | Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Endbr32 | Mnemonic::Endbr64
        );
        (is_usual && (instruction.len() >= 4 || instruction.mnemonic() != Mnemonic::Mov)).then_some(instruction.len())
    }

    /// A slot that nothing uses may be reserved, or left from a load that was rewritten. It holds no arbitrary number.
    fn check_spare_slots(&mut self, id: RegionId, gap: Range<usize>) {
        let (output, region) = (self.output, self.output.region(id));
        let block = output.thread_block;
        let block_size = output.segment(PT_TLS).map_or(0, |segment| segment.p_memsz);
        let (low, high) = output
            .loads()
            .fold((u64::MAX, 0), |(low, high), load| (low.min(load.p_vaddr), high.max(load.p_vaddr + load.p_memsz)));
        let table = output.segment(PT_DYNAMIC).map_or(0, |segment| segment.p_vaddr);
        let reserved = match output.target.arch() {
            Arch::Mips => 2,
            // A static program's table may start with the slots of its indirect functions.
            Arch::X86 if region.name == b".got.plt" && output.dynamic.fixup_at(region.address).is_none() => 3,
            Arch::X86 => 0,
        };
        for offset in gap.step_by(output.word_size() as usize) {
            let address = region.address + offset as u64;
            let Some(stored) = output.word(address) else { continue };
            let is_thread_offset = [block.pointer, block.module_base, block.start]
                .iter()
                .any(|base| output.wrap(base.wrapping_add(stored).wrapping_sub(block.start)) <= block_size);
            // lld reserves more MIPS pages than a section can need.
            let is_page = stored & 0xffff == 0 && (low..high.saturating_add(0x3_0000)).contains(&stored);
            let is_in_image = output.spot(stored).is_some_and(|spot| {
                let region = output.region(spot.region);
                holds_inputs(region) || !region.has_contents()
            });
            let is_boundary = || output.loaded_regions().any(|region| [region.address, region.end()].contains(&stored));
            let is_symbol = || {
                self.inputs.names.all().any(|global| self.address_of(global) == Some(stored))
                    || output.named_symbols().iter().chain(&output.symbols).any(|symbol| symbol.value == stored)
            };
            // The loader owns the first slots, and the second of a MIPS GOT has its top bit set for it.
            let is_blank =
                [0, table].contains(&stored) || (stored == 0x8000_0000 && output.target.arch() == Arch::Mips);
            let is_reserved = (offset as u64) < reserved * output.word_size();
            if !is_blank
                && (is_reserved
                    || !(is_in_image
                        || is_page
                        || (block_size > 0 && is_thread_offset)
                        || is_boundary()
                        || is_symbol()))
            {
                self.image_flaw(
                    Cause::StrayBytes,
                    Some(Spot { region: id, offset: offset as u64 }),
                    "in a GOT slot that nothing uses",
                );
            }
        }
    }

    fn check_spare_relocations(&mut self) {
        let output = self.output;
        let mut previous = None;
        for (index, fixup) in output.dynamic.fixups.iter().enumerate() {
            let spot = output.spot(fixup.address);
            let is_slot = spot.is_some_and(|spot| {
                let region = output.region(spot.region);
                region.is_got()
                    || (self.layout.occupant(spot, 1).is_none()
                        && (self.filling.mixed.contains(&spot.region) || !output.has_section_headers()))
            });
            let is_repeated = previous.replace(fixup.address) == Some(fixup.address);
            let is_harmless = is_slot
                && !is_repeated
                && fixup.action != Action::Unknown
                && fixup.address.is_multiple_of(output.word_size());
            if !self.claims.fixups[index] && !is_harmless {
                self.image_flaw(
                    Cause::StrayRelocation,
                    spot,
                    format!("the loader would write to {:#x}", fixup.address),
                );
            }
        }
        for (region, section) in
            output.region_ids().zip(&output.partial.sections).filter(|_| output.form == Form::Partial)
        {
            let mut wanted: HashSet<(u64, u32)> = HashSet::default();
            let mut known = None;
            for relocation in
                section.relocations.iter().filter(|relocation| relocation.number != 0 && section.role != Role::Frames)
            {
                let spot = Spot { region, offset: relocation.offset.into() };
                if let Some((id, start)) =
                    self.layout.occupant(spot, 1).and_then(|id| Some((id, self.layout.spot(id)?)))
                    && known.replace(id) != Some(id)
                {
                    wanted.extend(
                        self.inputs
                            .section(id)
                            .relocations
                            .iter()
                            .map(|input| (start.offset + u64::from(input.offset), input.number)),
                    );
                }
                if !wanted.contains(&(spot.offset, relocation.number)) {
                    self.image_flaw(Cause::StrayRelocation, Some(spot), format!("in {}", show(section.name)));
                }
            }
        }
    }
}
