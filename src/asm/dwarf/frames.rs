//! Call frame information: `.eh_frame` and `.debug_frame`, byte for byte as GNU as writes them.

use std::collections::BTreeSet;
use std::ops::Range;

use backpatch_base::Arch;
use backpatch_base::source::Span;
use foldhash::HashMap;
use gimli::constants as dw;
use object::elf;

use super::push_leb;
use crate::asm::{Assembly, Error, Place, Result};
use crate::expr::Expr;

/// What a target's ABI fixes.
#[derive(Clone, Copy, Debug)]
pub struct Conventions {
    pub return_column: u32,
    /// The state on entry to a function.
    pub initial: &'static [Step<'static>],
}

/// A change in how to find the caller's frame. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Cfa { register: u32, offset: i64 },
    CfaRegister(u32),
    CfaOffset(i64),
    SavedAt { register: u32, offset: i64 },
    ValueIs { register: u32, offset: i64 },
    InRegister { register: u32, holder: u32 },
    Restore(u32),
    Undefined(u32),
    SameValue(u32),
    RememberState,
    RestoreState,
    Raw(&'a [u8]),
}

/// An address, and the `DW_EH_PE` encoding to store it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub encoding: u8,
    pub value: Expr,
}

/// One function.
#[derive(Debug)]
pub struct Frame {
    pub personality: Option<Pointer>,
    pub lsda: Option<Pointer>,
    pub is_signal_frame: bool,
    pub return_column: u32,
    /// The frame address's offset from its register, after the steps so far.
    pub cfa_offset: i64,
    pub span: Span,
    remembered_offsets: Vec<i64>,
    start: Place,
    end: Place,
    /// In `Frames::code`: the steps before any instruction, which go into the shared CIE.
    shared: Range<usize>,
    /// In `Frames::steps`: the rest.
    own: Range<usize>,
}

#[derive(Debug)]
pub struct Frames {
    pub in_eh_frame: bool,
    pub in_debug_frame: bool,
    pub open: Option<Frame>,
    closed: Vec<Frame>,
    /// Each step's place, and where its encoding ends in `code`.
    steps: Vec<(Place, u32)>,
    code: Vec<u8>,
    /// Saved registers' offsets are multiples of this.
    data_alignment: i64,
}

/// What two functions must have in common to share a CIE.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Common<'a> {
    personality: Option<Pointer>,
    lsda_encoding: Option<u8>,
    is_signal_frame: bool,
    return_column: u32,
    code: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    Unwinding,
    Debugging,
}

/// How a function's address is stored. MIPS leaves it to the linker to make it PC-relative.
fn code_encoding(assembly: &Assembly) -> u8 {
    dw::DW_EH_PE_sdata4.0 | if assembly.target.arch() == Arch::Mips { 0 } else { dw::DW_EH_PE_pcrel.0 }
}

impl Pointer {
    /// Its size in bytes, if the encoding is one that relocations can express.
    pub fn size(encoding: u8, assembly: &Assembly) -> Option<usize> {
        match encoding & 0x67 {
            0 => Some(assembly.target.pointer_bytes().max(4)),
            size @ 2..=4 => Some(1 << (size - 1)),
            _ => None,
        }
    }

    fn write(self, assembly: &mut Assembly, span: Span) {
        let mut value = self.value;
        if self.encoding & dw::DW_EH_PE_pcrel.0 != 0 {
            let here = assembly.label_at(assembly.here());
            value = assembly.difference(value, here);
        }
        assembly.data(Self::size(self.encoding, assembly).unwrap_or(0), value, span);
    }
}

impl Frames {
    pub fn new(assembly: &Assembly) -> Self {
        Self {
            in_eh_frame: true,
            in_debug_frame: false,
            open: None,
            closed: Vec::new(),
            steps: Vec::new(),
            code: Vec::new(),
            data_alignment: -(assembly.target.pointer_bytes().max(4) as i64),
        }
    }

    pub fn begin(&mut self, start: Place, conventions: Conventions, span: Span) -> Result<()> {
        if let Some(open) = &self.open {
            return Err(
                Error::new(span, "the previous function's frame is still open").related(open.span, "opened here")
            );
        }
        self.open = Some(Frame {
            personality: None,
            lsda: None,
            is_signal_frame: false,
            return_column: conventions.return_column,
            cfa_offset: 0,
            span,
            remembered_offsets: Vec::new(),
            start,
            end: start,
            shared: self.code.len()..self.code.len(),
            own: self.steps.len()..self.steps.len(),
        });
        conventions.initial.iter().try_for_each(|&step| self.step(start, step, span))
    }

    pub fn frame(&mut self, span: Span) -> Result<&mut Frame> {
        self.open.as_mut().ok_or_else(|| not_open(span))
    }

    pub fn end(&mut self, end: Place, span: Span) -> Result<()> {
        self.closed.push(Frame { end, ..self.open.take().ok_or_else(|| not_open(span))? });
        Ok(())
    }

    pub fn step(&mut self, place: Place, step: Step<'_>, span: Span) -> Result<()> {
        let frame = self.open.as_mut().ok_or_else(|| not_open(span))?;
        match step {
            Step::Cfa { offset, .. } | Step::CfaOffset(offset) => frame.cfa_offset = offset,
            Step::RememberState => frame.remembered_offsets.push(frame.cfa_offset),
            Step::RestoreState => {
                let offset = frame.remembered_offsets.pop();
                frame.cfa_offset = offset.ok_or_else(|| Error::new(span, "no state has been remembered"))?;
            }
            _ => {}
        }
        encode(&mut self.code, step, self.data_alignment).map_err(|offset| {
            Error::new(span, format!("the offset {offset} is not a multiple of {}", -self.data_alignment))
        })?;
        if frame.own.is_empty() && place == frame.start && !matches!(step, Step::RememberState | Step::Raw(_)) {
            frame.shared.end = self.code.len();
        } else {
            self.steps.push((place, self.code.len() as u32));
            frame.own.end = self.steps.len();
        }
        Ok(())
    }

    /// Appends the tables, once the code is laid out.
    pub fn write(&self, assembly: &mut Assembly) {
        for (is_wanted, table) in [(self.in_eh_frame, Table::Unwinding), (self.in_debug_frame, Table::Debugging)] {
            if is_wanted && !self.closed.is_empty() {
                self.write_table(assembly, table);
            }
        }
    }

    fn write_table(&self, assembly: &mut Assembly, table: Table) {
        let pointer_bytes = -self.data_alignment as u64;
        let section = assembly.section_named(if table == Table::Unwinding { b".eh_frame" } else { b".debug_frame" });
        let header = assembly.section_mut(section);
        header.alignment = header.alignment.max(pointer_bytes);
        if table == Table::Unwinding {
            header.flags |= elf::SHF_ALLOC;
        }
        assembly.switch_to_end_of(section);
        let pad = |assembly: &mut Assembly, is_last: bool| {
            let unit = if is_last || table == Table::Debugging { pointer_bytes } else { 4 };
            assembly.number(0, (assembly.section_size(section).wrapping_neg() % unit) as usize);
        };
        let mut entries: HashMap<_, Place> = HashMap::default();
        let mut code_lengths = BTreeSet::new();
        for (index, frame) in self.closed.iter().enumerate() {
            let unwinding = |pointer: Option<Pointer>| pointer.filter(|_| table == Table::Unwinding);
            let common = Common {
                personality: unwinding(frame.personality),
                lsda_encoding: unwinding(frame.lsda).map(|lsda| lsda.encoding),
                is_signal_frame: frame.is_signal_frame,
                return_column: frame.return_column,
                code: &self.code[frame.shared.clone()],
            };
            // On MIPS, GNU as shares no entry between a COMDAT section and any other.
            let home = assembly.section_of(frame.start);
            let is_apart =
                assembly.target.arch() == Arch::Mips && assembly.section(home).group.is_some_and(|group| group.1);
            let key = |length: usize| (Common { code: &common.code[..length], ..common }, is_apart.then_some(home));
            // The latest entry whose steps begin this frame's will do. The frame then holds the rest.
            let usable = code_lengths
                .range(..=common.code.len())
                .filter_map(|&length| Some((*entries.get(&key(length))?, length)));
            let (entry, length) = usable.max_by_key(|(entry, _)| entry.offset).unwrap_or_else(|| {
                let (entry, length) = (assembly.here(), common.code.len());
                entries.insert(key(length), entry);
                code_lengths.insert(length);
                assembly.with_length(|assembly| {
                    self.write_common(assembly, table, common, frame.span);
                    pad(assembly, false);
                });
                (entry, length)
            });
            assembly.with_length(|assembly| {
                self.write_frame(assembly, table, frame, entry, &common.code[length..]);
                pad(assembly, index + 1 == self.closed.len());
            });
        }
    }

    fn write_common(&self, assembly: &mut Assembly, table: Table, common: Common<'_>, span: Span) {
        const VERSION: u8 = 1;
        let is_unwinding = table == Table::Unwinding;
        assembly.number(if is_unwinding { 0 } else { u64::MAX }, 4);
        assembly.bytes(&[VERSION]);
        let letters = [
            (is_unwinding, b'z'),
            (common.personality.is_some(), b'P'),
            (common.lsda_encoding.is_some(), b'L'),
            (is_unwinding, b'R'),
            (common.is_signal_frame, b'S'),
        ];
        assembly.c_string(&letters.iter().filter(|letter| letter.0).map(|letter| letter.1).collect::<Vec<_>>());
        assembly.unsigned_leb(1);
        assembly.signed_leb(self.data_alignment);
        assembly.data(1, Expr::constant(common.return_column.into()), span);
        if is_unwinding {
            let personality_size = common.personality.and_then(|pointer| Pointer::size(pointer.encoding, assembly));
            let size = personality_size.map_or(0, |size| size + 1) + usize::from(common.lsda_encoding.is_some()) + 1;
            assembly.unsigned_leb(size as u64);
            if let Some(personality) = common.personality {
                assembly.bytes(&[personality.encoding]);
                personality.write(assembly, span);
            }
            assembly.bytes(common.lsda_encoding.as_slice());
            assembly.bytes(&[code_encoding(assembly)]);
        }
        assembly.bytes(common.code);
    }

    fn write_frame(&self, assembly: &mut Assembly, table: Table, frame: &Frame, common: Place, first_steps: &[u8]) {
        let distance = |assembly: &mut Assembly, from, to| {
            let distance = assembly.distance(from, to).and_then(|distance| u32::try_from(distance).ok());
            distance.map(u64::from).unwrap_or_else(|| {
                assembly.report(Error::new(frame.span, "this function's frame directives are not in one run of code"));
                0
            })
        };
        let length = distance(assembly, frame.start, frame.end);
        if table == Table::Unwinding {
            assembly.number((assembly.here().offset - common.offset).into(), 4);
            Pointer { encoding: code_encoding(assembly), value: assembly.label_at(frame.start) }
                .write(assembly, frame.span);
            assembly.number(length, 4);
            assembly
                .unsigned_leb(frame.lsda.and_then(|lsda| Pointer::size(lsda.encoding, assembly)).unwrap_or(0) as u64);
            frame.lsda.into_iter().for_each(|lsda| lsda.write(assembly, frame.span));
        } else {
            let size = -self.data_alignment as usize;
            assembly.address_of(common, 4);
            assembly.address_of(frame.start, size);
            assembly.number(length, size);
        }
        assembly.bytes(first_steps);
        let (mut place, mut written) = (frame.start, frame.shared.end);
        for &(next, end) in &self.steps[frame.own.clone()] {
            let (opcode, advance, size) = match distance(assembly, place, next) {
                0 => (None, 0, 0),
                advance @ ..0x40 => (Some(dw::DW_CFA_advance_loc.0 | advance as u8), 0, 0),
                advance @ ..0x100 => (Some(dw::DW_CFA_advance_loc1.0), advance, 1),
                advance @ ..0x1_0000 => (Some(dw::DW_CFA_advance_loc2.0), advance, 2),
                advance => (Some(dw::DW_CFA_advance_loc4.0), advance, 4),
            };
            assembly.bytes(opcode.as_slice());
            assembly.number(advance, size);
            assembly.bytes(&self.code[written..end as usize]);
            (place, written) = (next, end as usize);
        }
    }
}

fn not_open(span: Span) -> Error {
    Error::new(span, "this needs a `.cfi_startproc` before it")
}

/// Appends one step's encoding, or returns an offset that the encoding cannot hold.
fn encode(code: &mut Vec<u8>, step: Step<'_>, data_alignment: i64) -> std::result::Result<(), i64> {
    const PACKED_REGISTERS: u32 = 0x40;
    let factored = |offset: i64| if offset % data_alignment == 0 { Ok(offset / data_alignment) } else { Err(offset) };
    let (opcode, registers, offset): (_, &[u32], _) = match step {
        Step::Cfa { register, offset: offset @ 0.. } => (dw::DW_CFA_def_cfa, &[register], Some((offset, false))),
        Step::Cfa { register, offset } => (dw::DW_CFA_def_cfa_sf, &[register], Some((factored(offset)?, true))),
        Step::CfaRegister(register) => (dw::DW_CFA_def_cfa_register, &[register], None),
        Step::CfaOffset(offset @ 0..) => (dw::DW_CFA_def_cfa_offset, &[], Some((offset, false))),
        Step::CfaOffset(offset) => (dw::DW_CFA_def_cfa_offset_sf, &[], Some((factored(offset)?, true))),
        Step::SavedAt { register, offset } => match factored(offset)? {
            offset @ ..0 => (dw::DW_CFA_offset_extended_sf, &[register], Some((offset, true))),
            offset if register >= PACKED_REGISTERS => (dw::DW_CFA_offset_extended, &[register], Some((offset, false))),
            offset => (dw::DwCfa(dw::DW_CFA_offset.0 | register as u8), &[], Some((offset, false))),
        },
        Step::ValueIs { register, offset } => match factored(offset)? {
            offset @ ..0 => (dw::DW_CFA_val_offset_sf, &[register], Some((offset, true))),
            offset => (dw::DW_CFA_val_offset, &[register], Some((offset, false))),
        },
        Step::InRegister { register, holder } => (dw::DW_CFA_register, &[register, holder], None),
        Step::Restore(register @ PACKED_REGISTERS..) => (dw::DW_CFA_restore_extended, &[register], None),
        Step::Restore(register) => (dw::DwCfa(dw::DW_CFA_restore.0 | register as u8), &[], None),
        Step::Undefined(register) => (dw::DW_CFA_undefined, &[register], None),
        Step::SameValue(register) => (dw::DW_CFA_same_value, &[register], None),
        Step::RememberState => (dw::DW_CFA_remember_state, &[], None),
        Step::RestoreState => (dw::DW_CFA_restore_state, &[], None),
        Step::Raw(bytes) => {
            code.extend_from_slice(bytes);
            return Ok(());
        }
    };
    code.push(opcode.0);
    registers.iter().for_each(|&register| push_leb(code, register.into(), false));
    offset.into_iter().for_each(|(offset, signed)| push_leb(code, offset, signed));
    Ok(())
}
