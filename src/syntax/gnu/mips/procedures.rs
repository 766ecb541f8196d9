//! `.ent`, `.frame`, `.mask` and `.end`, which describe a function in `.pdr`, and the directives that
//! set up `$gp` in one.

use backpatch_base::source::Span;
use object::elf;

use super::super::Reader;
use super::Mips;
use crate::asm::{Error, Placement, Result, Section};
use crate::expr::{Expr, SymbolId};
use crate::isa::mips::{Gpr, Op};
use crate::syntax::cursor::{Cursor, Word};

/// A function between its `.ent` and its `.end`.
#[derive(Debug)]
pub(super) struct Procedure {
    symbol: SymbolId,
    pub span: Span,
    /// The mask of the saved general registers and their offset, and the same for floating-point ones.
    saved: [[u32; 2]; 2],
    /// The frame's size, its register, and the register with the return address.
    frame: [u32; 3],
}

/// Where a call finds `$gp` again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub register: Gpr,
    pub gp_offset: Option<i32>,
    /// Whether the present function has had a `.frame`, and a `.cprestore` since.
    pub is_declared: bool,
    pub saves_gp: bool,
}

impl Default for Frame {
    fn default() -> Self {
        Self { register: Gpr::SP, gp_offset: None, is_declared: false, saves_gp: false }
    }
}

pub(super) fn word(reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<u32> {
    Ok(reader.number_in(cursor, i32::MIN.into()..=u32::MAX.into())? as u32)
}

impl Mips {
    /// `.ent`, or `.aent` for a further entry to the same function.
    pub(super) fn enter(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>, is_further: bool) -> Result<()> {
        let (symbol, span) = reader.named_symbol(cursor)?;
        if cursor.eat(b',') || !cursor.at_end() {
            reader.number(cursor)?;
        }
        reader.asm.symbols[symbol].kind = elf::STT_FUNC;
        if !is_further {
            (self.frame.is_declared, self.frame.saves_gp) = (false, false);
            self.close_procedure(reader);
            self.procedure = Some(Procedure { symbol, span, saved: [[0; 2]; 2], frame: [0; 3] });
        }
        Ok(())
    }

    /// Warns of a function that is still open.
    pub(super) fn close_procedure(&mut self, reader: &mut Reader) {
        if let Some(open) = self.procedure.take() {
            reader.asm.report(Error::warning(open.span, "this function has no `.end`"));
        }
    }

    pub(super) fn end(&mut self, reader: &mut Reader, name: Word<'_>, cursor: &mut Cursor<'_>) -> Result<()> {
        (self.frame.is_declared, self.frame.saves_gp) = (false, false);
        let named = (!cursor.at_end()).then(|| reader.named_symbol(cursor)).transpose()?;
        let Some(procedure) = self.procedure.take() else {
            reader.asm.report(Error::warning(name.span, "this `.end` has no `.ent`"));
            return Ok(());
        };
        let (symbol, span) = named.unwrap_or((procedure.symbol, name.span));
        if named.is_none_or(|_| symbol != procedure.symbol) {
            reader.asm.report(
                Error::warning(span, "this should name the function").related(procedure.span, "which begins here"),
            );
        }
        if named.is_some() {
            let here = reader.asm.label_at(reader.asm.here());
            let size = reader.asm.difference(here, Expr::symbol(symbol));
            reader.asm.symbols.sizes.push((symbol, size, span));
        }
        self.pipeline.drain(&mut reader.asm, |_| {});
        if self.options.describes_procedures && reader.asm.placement == Placement::Relocatable {
            let section = reader.section(Section { alignment: 4, ..Section::named(b".pdr") });
            reader.aside(section, 0, |assembly| {
                assembly.data(4, Expr::symbol(symbol), span);
                procedure
                    .saved
                    .as_flattened()
                    .iter()
                    .chain(&procedure.frame)
                    .for_each(|&it| assembly.number(it.into(), 4));
            });
        }
        Ok(())
    }

    pub(super) fn declare_frame(&mut self, reader: &mut Reader, name: Word<'_>, cursor: &mut Cursor<'_>) -> Result<()> {
        let register = self.general_register(cursor)?;
        let size = cursor.expect(b',').and_then(|()| word(reader, cursor))?;
        let returns = cursor.expect(b',').and_then(|()| self.general_register(cursor))?;
        if let Some(procedure) = self.procedure_of(reader, name) {
            procedure.frame = [size, register.into(), returns.into()];
            let register = if register == Gpr::ZERO { Gpr::SP } else { register };
            self.frame = Frame { register, is_declared: true, saves_gp: false, ..self.frame };
        }
        Ok(())
    }

    pub(super) fn declare_saved(&mut self, reader: &mut Reader, name: Word<'_>, cursor: &mut Cursor<'_>) -> Result<()> {
        let saved = [word(reader, cursor)?, cursor.expect(b',').and_then(|()| word(reader, cursor))?];
        if let Some(procedure) = self.procedure_of(reader, name) {
            procedure.saved[usize::from(name.bytes == b".fmask")] = saved;
        }
        Ok(())
    }

    fn procedure_of(&mut self, reader: &mut Reader, directive: Word<'_>) -> Option<&mut Procedure> {
        if self.procedure.is_none() {
            reader.asm.report(Error::warning(directive.span, "this has no effect outside `.ent` and `.end`"));
        }
        self.procedure.as_mut()
    }

    /// `.cpload`, `.cprestore` or `.cpadd`. They are for position-independent code, and vanish in other code.
    pub(super) fn code_directive(
        &mut self,
        reader: &mut Reader,
        name: Word<'_>,
        cursor: &mut Cursor<'_>,
    ) -> Result<()> {
        let span = name.span.to(cursor.span_of_rest());
        if !self.options.is_pic {
            cursor.take_rest();
            return Ok(());
        }
        if name.bytes == b".cprestore" {
            let offset = word(reader, cursor)? as i32;
            (self.frame.gp_offset, self.frame.saves_gp) = (Some(offset).filter(|&it| it >= 0), true);
            return self.code(reader, span, |it| it.as_macro(|it| it.access_saved_gp(Op::sw, offset, Gpr::SP)));
        }
        let register = self.general_register(cursor)?;
        if name.bytes == b".cpadd" {
            return self.code(reader, span, |it| {
                it.emit(Op::addu.on([register, register, Gpr::GP]));
                Ok(())
            });
        }
        if !self.pipeline.is_verbatim() {
            reader.asm.report(Error::warning(span, "`.cpload` belongs under `.set noreorder`"));
        }
        let is_shareable = self.options.is_shareable;
        let bytes: &[u8] = if is_shareable { b"_gp_disp" } else { b"__gnu_local_gp" };
        let symbol = reader.symbol(Word { bytes, span });
        reader.asm.symbols[symbol].kind = elf::STT_OBJECT;
        self.code(reader, span, |it| {
            it.load_halves(Gpr::GP, Expr::symbol(symbol));
            if is_shareable {
                it.emit(Op::addu.on([Gpr::GP, Gpr::GP, register]));
            }
            Ok(())
        })
    }
}
