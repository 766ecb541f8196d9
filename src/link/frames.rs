//! `.eh_frame`: a chain of CIEs, which hold what functions share, and FDEs, one for each function.
//!
//! The FDE of a function that is not linked must go, and the records close up, because the unwinder
//! takes a zero word for the end. For the same reason only the last section keeps a terminator.

use std::ops::Range;

use backpatch_base::Endian;

use super::error::{Fallible, Stop};
use super::ids::{Id, SectionId, Table};
use super::input::elf::{Relocation, Section};
use super::program::{Program, Site};
use super::select::Selection;

#[derive(Default)]
pub struct Frames {
    pub sections: Vec<FrameSection>,
    records: Vec<Record>,
    numbers: Table<SectionId, Option<u32>>,
}

pub struct FrameSection {
    pub id: SectionId,
    pub size: u64,
    records: Range<usize>,
    has_terminator: bool,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub input: u32,
    pub size: u32,
    /// Where it goes, counted from the section's place in the output, if it is kept.
    pub output: Option<u32>,
    /// For an FDE: the number of its CIE among the section's records.
    cie: Option<u32>,
    /// For an FDE: the section of its function, and the number of the relocation that says so.
    pub code: Option<(SectionId, u32)>,
}

/// The place of the function's address in an FDE.
const FUNCTION_FIELD: u64 = 8;

/// Finds the record that holds an offset. Relocations come in order, so it tries the last answer first.
#[derive(Default)]
pub struct Cursor(usize);

impl Cursor {
    #[inline]
    fn seek(&mut self, records: &[Record], offset: u64) -> Option<usize> {
        let holds =
            |&index: &usize| records.get(index).is_some_and(|it| offset.wrapping_sub(it.input.into()) < it.size.into());
        let search =
            || records.partition_point(|record| u64::from(record.input) <= offset).checked_sub(1).filter(holds);
        self.0 = (self.0..self.0 + 2).find(holds).or_else(search)?;
        Some(self.0)
    }
}

impl Frames {
    pub fn parse(program: &Program<'_>, selection: &Selection<'_>) -> Fallible<Self> {
        let mut frames = Self { numbers: Table::filled(None, program.sections.len()), ..Self::default() };
        for (id, section) in program.sections.entries().filter(|(id, it)| it.is_frames() && selection.is_live(*id)) {
            let first = frames.records.len();
            let has_terminator = frames
                .split(section, program.target.endian())
                .ok_or_else(|| Stop::because(format!("{} has a malformed .eh_frame", program.object_of(id).name)))?;
            let (records, object) = (&mut frames.records[first..], program.object_of(id));
            let mut cursor = Cursor::default();
            for (number, relocation) in (0..).zip(section.relocations.iter()) {
                let Some(record) = cursor.seek(records, relocation.offset).map(|index| &mut records[index]) else {
                    continue;
                };
                if record.cie.is_some() && relocation.offset == u64::from(record.input) + FUNCTION_FIELD {
                    // The object's own copy, even if another's definition won the name.
                    let site = object.symbols.get(relocation.symbol).map(|symbol| object.site_of(&symbol));
                    if let Some(Site::In(code, _)) = site {
                        record.code = Some((code, number));
                    }
                }
            }
            frames.numbers[id] = Some(frames.sections.len() as u32);
            frames.sections.push(FrameSection { id, size: 0, records: first..frames.records.len(), has_terminator });
        }
        Ok(frames)
    }

    /// Adds the records of a section, and says whether a terminator is among them.
    fn split(&mut self, section: &Section<'_>, endian: Endian) -> Option<bool> {
        let word = |at: u32| Some(endian.read(section.data.get(at as usize..at as usize + 4)?) as u32);
        let (first, end) = (self.records.len(), u32::try_from(section.data.len()).ok()?);
        let (mut input, mut has_terminator) = (0, false);
        while input < end {
            let size = word(input)?.checked_add(4).filter(|&size| size <= end - input && !(5..8).contains(&size))?;
            has_terminator |= size == 4;
            if size > 4 {
                let earlier = &self.records[first..];
                let cie = match word(input + 4)? {
                    0 => None,
                    back => {
                        Some(earlier.binary_search_by_key(&(input + 4).checked_sub(back)?, |it| it.input).ok()? as u32)
                    }
                };
                self.records.push(Record { input, size, output: None, cie, code: None });
            }
            input += size;
        }
        Some(has_terminator)
    }

    pub fn records(&self, section: &FrameSection) -> &[Record] {
        &self.records[section.records.clone()]
    }

    #[inline]
    pub fn find(&self, id: SectionId) -> Option<&FrameSection> {
        self.numbers.get(id.index())?.map(|number| &self.sections[number as usize])
    }

    /// Visits each code section with what unwinding through it needs: its handlers and personality.
    pub fn visit_dependencies(&self, program: &Program<'_>, mut visit: impl FnMut(SectionId, SectionId)) {
        for frames in &self.sections {
            let (section, records) = (&program.sections[frames.id], self.records(frames));
            let mut needs = vec![Vec::new(); records.len()];
            let mut cursor = Cursor::default();
            for Relocation { offset, symbol, .. } in section.relocations.iter() {
                if let Some(index) = cursor.seek(records, offset) {
                    needs[index].extend(program.referent(section.object, symbol).and_then(|it| it.section()));
                }
            }
            for (record, own) in records.iter().zip(&needs) {
                if let (Some(cie), Some((code, _))) = (record.cie, record.code) {
                    own.iter().chain(&needs[cie as usize]).filter(|&&it| it != code).for_each(|&it| visit(code, it));
                }
            }
        }
    }

    /// Gives a place to each record that a linked function needs.
    pub fn compact(&mut self, program: &Program<'_>, selection: &Selection<'_>) {
        for section in &mut self.sections {
            let records = &mut self.records[section.records.clone()];
            for index in 0..records.len() {
                if let Record { cie: Some(cie), code, .. } = records[index]
                    && code.is_none_or(|(code, _)| selection.is_live(code))
                {
                    (records[index].output, records[cie as usize].output) = (Some(0), Some(0));
                }
            }
            for record in records.iter_mut().filter(|record| record.output.is_some()) {
                record.output = Some(section.size as u32);
                section.size += u64::from(record.size);
            }
        }
        if self.sections.iter().any(|section| section.has_terminator)
            && let Some(last) = self.sections.iter_mut().max_by_key(|it| (program.object_of(it.id).position, it.id))
        {
            last.size += 4;
        }
    }

    /// The FDEs that are kept and whose functions are known, each with its section.
    pub fn functions(&self) -> impl Iterator<Item = (SectionId, &Record)> {
        let all =
            self.sections.iter().flat_map(|section| self.records(section).iter().map(|record| (section.id, record)));
        all.filter(|(_, record)| record.output.is_some() && record.code.is_some())
    }

    /// Where the byte at `offset` goes, if its record is kept.
    #[inline]
    pub fn moved(&self, section: &FrameSection, offset: u64, cursor: &mut Cursor) -> Option<u64> {
        let records = self.records(section);
        let record = &records[cursor.seek(records, offset)?];
        Some(u64::from(record.output?) + offset - u64::from(record.input))
    }

    /// Where a label at `offset` goes: if its record is gone, to the next that is kept.
    pub fn label(&self, section: &FrameSection, offset: u64) -> u64 {
        let kept = self.records(section).iter().filter(|record| record.output.is_some());
        let before = || kept.take_while(|record| u64::from(record.input) < offset).map(|it| u64::from(it.size)).sum();
        self.moved(section, offset, &mut Cursor::default()).unwrap_or_else(before)
    }

    /// Copies the records that are kept, and points each FDE at its CIE again.
    pub fn copy(&self, section: &FrameSection, data: &[u8], endian: Endian, output: &mut [u8]) {
        let records = self.records(section);
        for record in records {
            let Some(start) = record.output else { continue };
            let place = &mut output[start as usize..][..record.size as usize];
            place.copy_from_slice(&data[record.input as usize..][..record.size as usize]);
            if let Some(cie) = record.cie.and_then(|cie| records[cie as usize].output) {
                endian.write(&mut place[4..8], (start + 4 - cie).into());
            }
        }
    }
}
