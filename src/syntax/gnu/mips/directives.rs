//! The directives that only MIPS has, or reads in its own way.

use object::elf::{self, SectionFlags, SectionType};

use super::super::expression::{name, required_name};
use super::super::{Event, Machine, Reader, strings};
use super::Mips;
use super::operands::mark_thread_local;
use super::sections::{Attribute, FLOAT_ABI_TAG, standard_section};
use crate::asm::{Definition, Error, Padding, Result, Section};
use crate::reloc::Kind;
use crate::reloc::mips::{R_MIPS_32, R_MIPS_GPREL32, R_MIPS_PC32, R_MIPS_TLS_DTPREL32, R_MIPS_TLS_TPREL32};
use crate::syntax::cursor::{Cursor, Word};

#[rustfmt::skip]
pub(super) const NAMES: &[&str] = &[
    ".abicalls", ".aent", ".cpadd", ".cpload", ".cprestore", ".dtprelword", ".ehword", ".ent", ".fmask", ".frame",
    ".gnu_attribute", ".gpword", ".insn", ".mask", ".module", ".nan", ".option", ".rdata", ".sbss", ".sdata",
    ".tprelword", ".weakext",
];

impl Mips {
    #[inline]
    pub(super) fn own_directive(
        &mut self,
        reader: &mut Reader,
        name: Word<'_>,
        cursor: &mut Cursor<'_>,
    ) -> Result<bool> {
        match name.bytes {
            b".set" if !cursor.rest().contains(&b',') => self.set(reader, cursor.take_rest())?,
            b".module" => self.set_for_module(cursor.take_rest())?,
            b".option" => self.option(&mut reader.asm, cursor.take_rest())?,
            b".abicalls" => self.option(&mut reader.asm, Word { bytes: b"pic2", ..name })?,
            b".nan" => match cursor.take_rest() {
                Word { bytes: bytes @ (b"2008" | b"legacy"), .. } => self.options.is_nan_2008 = bytes == b"2008",
                other => return Err(other.error("expected `2008` or `legacy`")),
            },
            b".gnu_attribute" => self.attribute(reader, cursor)?,
            b".ent" | b".aent" => self.enter(reader, cursor, name.bytes == b".aent")?,
            b".end" => self.end(reader, name, cursor)?,
            b".frame" => self.declare_frame(reader, name, cursor)?,
            b".mask" | b".fmask" => self.declare_saved(reader, name, cursor)?,
            b".align" => self.align(reader, cursor)?,
            b".rdata" => self.enter_section(reader, b".rodata", cursor)?,
            b".sdata" | b".sbss" => self.enter_section(reader, name.bytes, cursor)?,
            b".section" => return self.numeric_section(reader, cursor),
            b".gpword" => {
                self.words(reader, cursor, if self.options.is_pic { &R_MIPS_GPREL32 } else { &R_MIPS_32 }, 4)?
            }
            b".ehword" => self.words(reader, cursor, &R_MIPS_PC32, 1)?,
            b".dtprelword" => self.words(reader, cursor, &R_MIPS_TLS_DTPREL32, 1)?,
            b".tprelword" => self.words(reader, cursor, &R_MIPS_TLS_TPREL32, 1)?,
            b".file" if !std::mem::replace(&mut self.has_named_file, true) => return name_file(reader, cursor),
            b".extern" => self.external(reader, cursor)?,
            b".weakext" => weak_alias(reader, cursor)?,
            b".globl" | b".global" => return Ok(global_in_section(reader, cursor)),
            b".gpdword" | b".dtpreldword" | b".tpreldword" => {
                return Err(name.error(format!("`{}` is for 64-bit MIPS, which is not supported", name.shown())));
            }
            // The first four serve other ABIs and vanish in o32. The rest tell nothing that an object keeps.
            b".cpsetup" | b".cplocal" | b".cpreturn" | b".gpvalue" | b".insn" | b".livereg" | b".bgnb" | b".endb"
            | b".verstamp" => drop(cursor.take_rest()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Aligns to a power of two, and takes the labels just before along. With 0, data is no longer
    /// aligned by itself.
    fn align(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<()> {
        let span = cursor.span_of_rest();
        let log2 = if cursor.at_end() { 0 } else { reader.number_in(cursor, 0..=28)? as u8 };
        let value = reader.optional_number(cursor, i8::MIN.into()..=u8::MAX.into())?.unwrap_or(0) as u32;
        self.aligns_data = log2 > 0;
        if log2 > 0 {
            self.pipeline.drain(&mut reader.asm, |asm| asm.align(log2, Padding::Value { value, size: 1 }, None, span));
        }
        Ok(())
    }

    fn enter_section(&mut self, reader: &mut Reader, name: &[u8], cursor: &mut Cursor<'_>) -> Result<()> {
        let subsection = if cursor.at_end() { 0 } else { reader.unsigned(cursor)? };
        self.notify(reader, Event::SectionChange);
        let section = standard_section(reader, name);
        reader.enter(section, subsection);
        Ok(())
    }

    /// IRIX's `.section name, type, flags, entry size, alignment`, whose alignment GNU as ignores.
    fn numeric_section(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<bool> {
        let name = name(cursor);
        if !cursor.eat(b',') || !cursor.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            return Ok(false);
        }
        let kind = SectionType(reader.unsigned(cursor)?);
        let mut number = || Ok::<_, Error>(reader.optional_number(cursor, 0..=u32::MAX.into())?.unwrap_or(0) as u64);
        let (flags, entry_size, _) = (SectionFlags(number()?), number()?, number()?);
        self.notify(reader, Event::SectionChange);
        let usual = Section::named(name.bytes);
        let kind = if kind == elf::SHT_NULL || kind == elf::SHT_MIPS_DWARF { usual.kind } else { kind };
        let section =
            reader.section(Section { kind, flags: flags | usual.flags, entry_size, span: name.span, ..usual });
        reader.enter(section, 0);
        Ok(true)
    }

    fn words(
        &mut self,
        reader: &mut Reader,
        cursor: &mut Cursor<'_>,
        kind: &'static Kind,
        alignment: usize,
    ) -> Result<()> {
        self.notify(reader, Event::Data { alignment });
        loop {
            let (value, span) = reader.expression(cursor)?;
            if kind.name.starts_with("R_MIPS_TLS") {
                mark_thread_local(reader, value, span)?;
            }
            reader.asm.field(kind, value, span);
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    /// `.extern name, size` says whether the symbol is small data.
    fn external(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<()> {
        let (symbol, _) = reader.named_symbol(cursor)?;
        reader.asm.symbols[symbol].binding.get_or_insert(elf::STB_GLOBAL);
        cursor.eat(b',');
        if !cursor.at_end() {
            let size = reader.unsigned(cursor)?;
            self.external_sizes.extend((size > 0).then_some((symbol, size.into())));
        }
        Ok(())
    }

    fn attribute(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<()> {
        /// The one tag that takes both a number and a text. Of the others, odd ones take a text.
        const COMPATIBILITY: u32 = 32;
        let span = cursor.span_of_rest();
        let tag = match cursor.peek() {
            Some(b'T') => match required_name(cursor, "a tag")? {
                Word { bytes: b"Tag_GNU_MIPS_ABI_FP", .. } => FLOAT_ABI_TAG,
                Word { bytes: b"Tag_GNU_MIPS_ABI_MSA", .. } => 8,
                other => return Err(other.error(format!("unknown attribute `{}`", other.shown()))),
            },
            _ => reader.unsigned(cursor)?,
        };
        let number = (tag % 2 == 0).then(|| cursor.expect(b',').and_then(|()| reader.unsigned(cursor))).transpose()?;
        let has_text = tag % 2 == 1 || tag == COMPATIBILITY;
        let text = has_text.then(|| cursor.expect(b',').and_then(|()| strings::string(cursor))).transpose()?;
        self.attributes.insert(tag, Attribute { number, text, span });
        Ok(())
    }
}

/// The first `.file` names the object's source even if it has a number. The common directive does the rest.
fn name_file(reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<bool> {
    if cursor.peek() != Some(b'"') {
        reader.number(cursor)?;
        let first = strings::string(cursor)?;
        let name = if cursor.peek() == Some(b'"') { strings::string(cursor)? } else { first };
        reader.asm.file_names.push(name);
    }
    Ok(false)
}

/// `.weakext name` or `.weakext name, original`.
fn weak_alias(reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<()> {
    let (symbol, span) = reader.named_symbol(cursor)?;
    reader.asm.symbols[symbol].binding = Some(elf::STB_WEAK);
    if cursor.eat(b',') || !cursor.at_end() {
        let (original, _) = reader.expression(cursor)?;
        reader.asm.define(symbol, Definition::Equated(original), span)?;
    }
    Ok(())
}

/// Takes IRIX's `.globl name section`, which makes a function of a symbol in code, if that is what follows.
fn global_in_section(reader: &mut Reader, cursor: &mut Cursor<'_>) -> bool {
    let (symbol, section) = (name(cursor), name(cursor));
    if symbol.bytes.is_empty() || !section.bytes.starts_with(b".") {
        return false;
    }
    let symbol = reader.symbol(symbol);
    let symbol = &mut reader.asm.symbols[symbol];
    symbol.binding.get_or_insert(elf::STB_GLOBAL);
    if Section::named(section.bytes).has(elf::SHF_EXECINSTR) {
        symbol.kind = elf::STT_FUNC;
    }
    true
}
