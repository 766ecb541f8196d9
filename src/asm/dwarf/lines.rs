//! The line table, `.debug_line`, which maps addresses back to source lines.

use backpatch_base::source::Span;
use foldhash::HashMap;
use gimli::constants as dw;
use object::elf;

use crate::asm::section::Shape;
use crate::asm::{Assembly, Place, Result, SectionId};
use crate::expr::{Expr, Operator};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFile {
    /// Empty for the folder of compilation.
    pub folder: Vec<u8>,
    pub name: Vec<u8>,
    pub md5: Option<u128>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub discriminator: u32,
    pub isa: u8,
    pub is_statement: bool,
    pub begins_block: bool,
    pub ends_prologue: bool,
    pub begins_epilogue: bool,
    /// Its view is 0 even if the row before has the same address.
    pub resets_view: bool,
}

#[derive(Debug)]
struct Sequence {
    section: SectionId,
    rows: Vec<(Place, Row)>,
    /// The last row's view: how many rows before it share its address.
    view: Expr,
}

#[derive(Debug)]
pub struct LineTable {
    pub version: u16,
    /// By number. Before version 5 there is no file 0.
    pub files: Vec<Option<SourceFile>>,
    sequences: Vec<Sequence>,
    sequence_of: HashMap<SectionId, usize>,
    numbers: HashMap<String, u32>,
}

const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
/// The operand counts of the standard opcodes, from 1 up.
const OPERAND_COUNTS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: i64 = OPERAND_COUNTS.len() as i64 + 1;

impl LineTable {
    pub fn new(version: u16) -> Self {
        Self {
            version,
            files: vec![None],
            sequences: Vec::new(),
            sequence_of: HashMap::default(),
            numbers: HashMap::default(),
        }
    }

    /// Adds a row at the current place, and returns its view.
    pub fn add(&mut self, assembly: &mut Assembly, row: Row) -> Result<Expr> {
        let (section, here) = (assembly.current_section(), assembly.here());
        let index = *self.sequence_of.entry(section).or_insert_with(|| {
            self.sequences.push(Sequence { section, rows: Vec::new(), view: Expr::ZERO });
            self.sequences.len() - 1
        });
        let sequence = &mut self.sequences[index];
        sequence.view = match sequence.rows.last().map(|last| last.0).filter(|_| !row.resets_view) {
            Some(last) if last == here => sequence.view.plus(1),
            Some(last) if may_be_empty(assembly, last, here) => {
                let [from, to] = [last, here].map(|place| assembly.label_at(place));
                let is_same_address = assembly.binary(Operator::Equal, from, to, Span::NONE)?;
                assembly.binary(Operator::Multiply, is_same_address, sequence.view.plus(1), Span::NONE)?
            }
            _ => Expr::ZERO,
        };
        sequence.rows.push((here, row));
        Ok(sequence.view)
    }

    /// Moves the latest rows, which describe an instruction that was to start at `from`.
    pub fn follow(&mut self, section: SectionId, from: Place, to: Place) {
        if let Some(&index) = self.sequence_of.get(&section) {
            self.sequences[index].rows.iter_mut().rev().take_while(|row| row.0 == from).for_each(|row| row.0 = to);
        }
    }

    /// Adds a row for the assembly source itself: the line of `span`, or of the macro call behind it.
    pub fn add_statement(&mut self, assembly: &mut Assembly, span: Span) -> Result<()> {
        let Some((name, line)) = assembly.sources.file_and_line(assembly.sources.outermost(span)) else {
            return Ok(());
        };
        let file = self.numbers.get(name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.files.len() as u32);
            self.files.push(Some(SourceFile { name: name.into(), ..SourceFile::default() }));
            self.files.len() as u32 - 1
        });
        self.add(assembly, Row { file, line: line as u32, is_statement: true, ..Row::default() }).map(drop)
    }

    /// Appends the table once the code is laid out, and a compilation unit if the source has none.
    pub fn write(&mut self, assembly: &mut Assembly, folder: &[u8]) {
        self.sequences.retain(|sequence| assembly.section(sequence.section).has(elf::SHF_ALLOC));
        let has_contents = |name: &[u8]| {
            assembly.section_ids().any(|id| assembly.section(id).name == name && assembly.section_size(id) > 0)
        };
        let has_unit = has_contents(b".debug_info");
        // A unit needs a table for its file names, even if it describes no code.
        if self.sequences.is_empty() && (!has_unit || has_contents(b".debug_line")) {
            return;
        }
        let section = assembly.section_named(b".debug_line");
        assembly.switch_to_end_of(section);
        let table = assembly.here();
        assembly.with_length(|assembly| {
            self.write_header(assembly, folder);
            self.sequences.iter_mut().for_each(|sequence| sequence.write(assembly));
        });
        if !has_unit {
            let sections: Vec<_> = self.sequences.iter().map(|sequence| sequence.section).collect();
            let name = self.files.iter().flatten().next().map_or(&[][..], |file| &file.name);
            super::unit::write(assembly, table, &sections, name, folder);
        }
    }

    fn write_header(&self, assembly: &mut Assembly, folder: &[u8]) {
        assembly.number(self.version.into(), 2);
        if self.version >= 5 {
            assembly.bytes(&[assembly.target.pointer_bytes().max(4) as u8, 0]);
        }
        assembly.with_length(|assembly| {
            // The least instruction length, and from version 4 the operations in one.
            assembly.bytes(if self.version >= 4 { &[1, 1] } else { &[1] });
            assembly.bytes(&[true.into(), LINE_BASE as u8, LINE_RANGE as u8, OPCODE_BASE as u8]);
            assembly.bytes(&OPERAND_COUNTS);
            self.write_files(assembly, folder);
        });
    }

    fn write_files(&self, assembly: &mut Assembly, default_folder: &[u8]) {
        // A number that the source skipped still needs an entry, and an empty name would end the list.
        let unnamed = SourceFile { name: b"<unknown>".to_vec(), ..SourceFile::default() };
        let first = self.files.iter().flatten().next().unwrap_or(&unnamed);
        let files: Vec<_> =
            [first].into_iter().chain(self.files[1..].iter().map(|it| it.as_ref().unwrap_or(&unnamed))).collect();
        let mut folders = vec![self.files[0].as_ref().map_or(default_folder, |file| &file.folder)];
        let mut numbers = HashMap::from_iter([(&[][..], 0)]);
        for file in &files {
            numbers.entry(&file.folder[..]).or_insert_with(|| {
                folders.push(&file.folder);
                folders.len() as u64 - 1
            });
        }
        if self.version < 5 {
            folders[1..].iter().for_each(|folder| assembly.c_string(folder));
            assembly.bytes(&[0]);
            for file in &files[1..] {
                assembly.c_string(&file.name);
                [numbers[&file.folder[..]], 0, 0].into_iter().for_each(|number| assembly.unsigned_leb(number));
            }
            return assembly.bytes(&[0]);
        }
        let path = [dw::DW_LNCT_path.0 as u8, dw::DW_FORM_string.0 as u8];
        let folder_index = [dw::DW_LNCT_directory_index.0 as u8, dw::DW_FORM_udata.0 as u8];
        let md5 = [dw::DW_LNCT_MD5.0 as u8, dw::DW_FORM_data16.0 as u8];
        let has_md5 = files.iter().all(|file| file.md5.is_some());
        let begin_list = |assembly: &mut Assembly, columns: &[[u8; 2]], count: usize| {
            assembly.bytes(&[columns.len() as u8]);
            assembly.bytes(columns.as_flattened());
            assembly.unsigned_leb(count as u64);
        };
        begin_list(assembly, &[path], folders.len());
        folders.iter().for_each(|folder| assembly.c_string(folder));
        begin_list(assembly, &[path, folder_index, md5][..2 + usize::from(has_md5)], files.len());
        for file in files {
            assembly.c_string(&file.name);
            assembly.unsigned_leb(numbers[&file.folder[..]]);
            file.md5.filter(|_| has_md5).into_iter().for_each(|md5| assembly.bytes(&md5.to_be_bytes()));
        }
    }
}

/// Whether the layout may put no bytes between two places.
fn may_be_empty(assembly: &Assembly, from: Place, to: Place) -> bool {
    let between = || &assembly.block().fragments[from.fragment as usize..to.fragment as usize];
    from.block == to.block
        && from.offset == to.offset
        && !between().iter().any(|it| matches!(it.shape, Shape::Choice { .. }))
}

impl Sequence {
    fn write(&mut self, assembly: &mut Assembly) {
        let extended =
            |assembly: &mut Assembly, opcode: dw::DwLne, size: u64| assembly.bytes(&[0, size as u8 + 1, opcode.0]);
        // Subsections leave rows out of order.
        if self.rows.iter().any(|row| row.0.block != self.rows[0].0.block) {
            self.rows.sort_by_key(|row| assembly.locate(row.0).1);
        }
        let mut state = Row { file: 1, line: 1, is_statement: true, ..Row::default() };
        let mut address = None;
        for &(place, row) in &self.rows {
            let offset = assembly.locate(place).1;
            if address.is_none_or(|address| row.resets_view && address == offset) {
                let size = assembly.target.pointer_bytes().max(4);
                extended(assembly, dw::DW_LNE_set_address, size as u64);
                assembly.address_of(place, size);
            }
            for (opcode, old, new) in [
                (dw::DW_LNS_set_file, state.file, row.file),
                (dw::DW_LNS_set_column, state.column, row.column),
                (dw::DW_LNS_set_isa, state.isa.into(), row.isa.into()),
            ] {
                if old != new {
                    assembly.bytes(&[opcode.0]);
                    assembly.unsigned_leb(new.into());
                }
            }
            if row.discriminator != 0 {
                extended(assembly, dw::DW_LNE_set_discriminator, super::leb_size(row.discriminator.into(), false));
                assembly.unsigned_leb(row.discriminator.into());
            }
            for (opcode, is_set) in [
                (dw::DW_LNS_negate_stmt, row.is_statement != state.is_statement),
                (dw::DW_LNS_set_basic_block, row.begins_block),
                (dw::DW_LNS_set_prologue_end, row.ends_prologue),
                (dw::DW_LNS_set_epilogue_begin, row.begins_epilogue),
            ] {
                if is_set {
                    assembly.bytes(&[opcode.0]);
                }
            }
            append_row(
                assembly,
                i64::from(row.line) - i64::from(state.line),
                offset.saturating_sub(address.unwrap_or(offset)),
            );
            (state, address) = (row, Some(offset));
        }
        assembly.bytes(&[dw::DW_LNS_advance_pc.0]);
        assembly.unsigned_leb(assembly.section_size(self.section).saturating_sub(address.unwrap_or(0)));
        extended(assembly, dw::DW_LNE_end_sequence, 0);
    }
}

/// Advances the line and the address and appends a row: in one special opcode, if they are small.
fn append_row(assembly: &mut Assembly, mut lines: i64, mut bytes: u64) {
    if !(LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines) {
        assembly.bytes(&[dw::DW_LNS_advance_line.0]);
        assembly.signed_leb(std::mem::take(&mut lines));
    }
    let opcode = (lines - LINE_BASE + OPCODE_BASE) as u64;
    if bytes > (255 - opcode) / LINE_RANGE as u64 {
        assembly.bytes(&[dw::DW_LNS_advance_pc.0]);
        assembly.unsigned_leb(std::mem::take(&mut bytes));
    }
    assembly.bytes(&[(opcode + bytes * LINE_RANGE as u64) as u8]);
}
