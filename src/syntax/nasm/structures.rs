//! `struc`, which names offsets, and `istruc`, which lays out data by them.

use backpatch_base::source::Span;

use super::{Parser, required_name};
use crate::asm::{Error, Result};
use crate::expr::{Expr, Operator};
use crate::syntax::cursor::{Cursor, Word};

/// A structure or an instance that has not ended yet.
pub struct Open {
    name: Vec<u8>,
    span: Span,
    /// Where an instance begins.
    instance: Option<Expr>,
}

impl Parser<'_> {
    pub(super) fn begin_structure(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = required_name(cursor, "the structure's name")?;
        let start = if cursor.eat(b',') { self.expression(cursor)? } else { Expr::ZERO };
        self.sections.absolute = Some(start);
        self.structures.push(Open { name: name.bytes.to_vec(), span: name.span, instance: None });
        self.label(name)
    }

    pub(super) fn end_structure(&mut self, span: Span) -> Result<()> {
        let open = self.structures.pop_if(|open| open.instance.is_none());
        let Open { name, .. } = open.ok_or_else(|| Error::new(span, "there is no `struc` before this"))?;
        let (end, start) = (self.here(), self.reference(Word { bytes: &name, span })?);
        self.return_to_chosen_section();
        let size = self.asm.binary(Operator::Subtract, end, start, span)?;
        self.define_value(Word { bytes: &[&name[..], b"_size"].concat(), span }, size)
    }

    pub(super) fn begin_instance(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let (name, instance) = (required_name(cursor, "the structure's name")?, Some(self.here()));
        self.structures.push(Open { name: name.bytes.to_vec(), span: name.span, instance });
        Ok(())
    }

    /// `at FIELD, STATEMENT`.
    pub(super) fn field(&mut self, cursor: &mut Cursor<'_>, span: Span) -> Result<()> {
        let (name, start) = self.instance(span)?;
        let field = if cursor.peek() == Some(b'.') {
            let local = required_name(cursor, "a field")?;
            self.reference(Word { bytes: &[&name[..], local.bytes].concat(), ..local })?
        } else {
            self.expression(cursor)?
        };
        let structure = self.reference(Word { bytes: &name, span })?;
        let offset = self.asm.binary(Operator::Subtract, field, structure, span)?;
        self.pad_instance(start, offset, span)?;
        if !cursor.eat(b',') || cursor.at_end() {
            return Ok(());
        }
        self.start = (self.asm.here(), None);
        self.input.enter(span)?;
        let result = self.bare_operation(cursor);
        self.input.leave();
        result
    }

    pub(super) fn end_instance(&mut self, span: Span) -> Result<()> {
        let (name, start) = self.instance(span)?;
        self.structures.pop();
        let size = self.reference(Word { bytes: &[&name[..], b"_size"].concat(), span })?;
        self.pad_instance(start, size, span)
    }

    fn instance(&self, span: Span) -> Result<(Vec<u8>, Expr)> {
        let open = self.structures.last().and_then(|open| Some((open.name.clone(), open.instance?)));
        open.ok_or_else(|| Error::new(span, "there is no `istruc` before this"))
    }

    fn pad_instance(&mut self, start: Expr, offset: Expr, span: Span) -> Result<()> {
        let here = self.here();
        let filled = self.asm.binary(Operator::Subtract, here, start, span)?;
        let gap = self.asm.binary(Operator::Subtract, offset, filled, span)?;
        self.reserve(gap, 1, span)
            .map_err(|error| error.help("the fields must come in order, and each must fit its room"))
    }

    pub(super) fn finish_structures(&mut self) {
        if let Some(open) = self.structures.pop().filter(|_| !self.asm.has_errors()) {
            let end = if open.instance.is_some() { "iend" } else { "endstruc" };
            self.asm.report(Error::warning(open.span, format!("this has no `{end}`")));
        }
    }
}
