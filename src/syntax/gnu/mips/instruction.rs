//! One instruction, from its text to the pipeline.

use backpatch_base::source::Span;

use super::super::Reader;
use super::Mips;
use super::expand::{Expansion, Placed};
use super::explain::unknown_mnemonic;
use super::fit::Fit;
use super::forms::{Action, Form, Shape, forms_of};
use super::late::BareHalf;
use super::mode::FloatWidth;
use super::operands::{Item, Items};
use crate::asm::{Assembly, Definition, Error, Place, Result};
use crate::isa::mips::{Class, Gpr, Half, Instruction, Op, Operand, Register, Traits};
use crate::reloc::mips::R_MIPS_LO16;
use crate::syntax::cursor::{Cursor, Word};
use crate::syntax::float::Precision;

impl Mips {
    #[inline]
    pub(super) fn assemble(&mut self, reader: &mut Reader, mnemonic: Word<'_>, cursor: &mut Cursor<'_>) -> Result<()> {
        let span = mnemonic.span.to(cursor.span_of_rest());
        let forms = forms_of(mnemonic.bytes);
        let Some(first) = forms.first() else { return Err(unknown_mnemonic(mnemonic, cursor)) };
        let real = (first.shapes().get(1) == Some(&Shape::Real))
            .then(|| if first.traits.has(Traits::DOUBLE) { Precision::Double } else { Precision::Single });
        // Something may refer to a `.` before this, so nothing may move across it.
        if reader
            .last_dot
            .take()
            .is_some_and(|dot| reader.asm.symbols[dot].definition == Definition::Label(reader.asm.here()))
        {
            self.pipeline.keep_in_place();
        }
        let mut items = Items::new();
        self.operands(reader, cursor, real, &mut items)?;
        if let Some(dot) = reader.last_dot.take() {
            self.pipeline.label(dot);
        }
        let mut fit = Fit::EMPTY;
        let Some(form) = self.choose_form(forms, &items, &mut fit) else {
            return Err(self.explain(&reader.asm, mnemonic, forms, &items));
        };
        self.check_registers(&mut reader.asm, form, &fit, &items)?;
        match form.action {
            Action::Encode(op) => self.code(reader, span, |expansion| expansion.encode(op, form, &fit)),
            Action::Expand(it) => self.code(reader, span, |expansion| expansion.as_macro(|this| this.expand(it, &fit))),
        }
    }

    #[inline]
    pub(super) fn allows(&self, form: &Form) -> bool {
        form.isas.contains(self.mode.isa) && self.mode.has_hardware_for(form.traits)
    }

    #[inline]
    fn choose_form(&self, forms: &'static [Form], items: &[(Item, Span)], fit: &mut Fit) -> Option<&'static Form> {
        for is_last_resort in [false, true] {
            for form in forms.iter().filter(|form| self.allows(form)) {
                if form.fit(items, is_last_resort, fit).is_ok() {
                    return Some(form);
                }
            }
        }
        None
    }

    /// Lets `emit` append the instructions of the statement at `span`.
    #[inline]
    pub(super) fn code(
        &mut self,
        reader: &mut Reader,
        span: Span,
        emit: impl FnOnce(&mut Expansion<'_>) -> Result<()>,
    ) -> Result<()> {
        let start = reader.asm.here();
        let mut expansion = Expansion::new(self, reader, span);
        let result = emit(&mut expansion);
        if let Some(Placed { at, moved_up }) = expansion.placed().filter(|it| it.moved_up || it.at != start) {
            reader.moved_start = Some((start, Place { offset: at.offset - 4 * u32::from(moved_up), ..at }));
        }
        result
    }

    #[inline]
    fn check_registers(&self, assembly: &mut Assembly, form: &Form, fit: &Fit, items: &[(Item, Span)]) -> Result<()> {
        for (index, &(item, span)) in items.iter().enumerate() {
            match item {
                Item::Register(Register::Float(number)) if number % 2 == 1 => {
                    self.check_odd_float(assembly, form, index, span)?
                }
                Item::Register(register) | Item::Base(register) if register.general() == self.mode.temporary => {
                    let is_general = |shape: &Shape| matches!(shape, Shape::Field(it) if matches!(it.class(), Class::General | Class::Base));
                    let mut fields = form.shapes().iter().zip(fit.fields);
                    if fields.any(|(shape, number)| {
                        is_general(shape) && Some(number) == self.mode.temporary.map(Gpr::number)
                    }) {
                        let warning = Error::warning(span, "macros may overwrite this register");
                        assembly.report(warning.help("write `.set noat` before it, to keep the register for yourself"));
                    }
                }
                _ => {}
            }
        }
        // After an exception in the delay slot the jump runs again, and must find its register unchanged.
        let relinks = match form.action {
            Action::Encode(Op::jalr_linking | Op::jalr_hb_linking) => fit.fields[0] == fit.fields[1],
            Action::Encode(Op::jalr | Op::jalr_hb | Op::bltzal | Op::bgezal | Op::bltzall | Op::bgezall) => {
                fit.fields[0] == Gpr::RA.number()
            }
            _ => false,
        };
        match items.first() {
            Some(&(_, span)) if relinks => {
                Err(Error::new(span, "the register that this reads must not be the one that takes the return address"))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn check_odd_float(&self, assembly: &mut Assembly, form: &Form, index: usize, span: Span) -> Result<()> {
        let Action::Encode(_) = form.action else { return Ok(()) };
        let width = self.mode.float_width;
        let is_single = match (form.traits.has(Traits::SINGLE), form.traits.has(Traits::DOUBLE)) {
            // A conversion names the format of its result, and then that of its operand.
            (true, true) => matches!(form.mnemonic.split('.').nth(if index == 1 { 2 } else { 1 }), Some("s" | "w")),
            (_, is_double) => !is_double,
        };
        let moves_half_a_pair = form.traits.has(Traits::SINGLE)
            && form.traits.has(Traits::LOAD.and(Traits::STORE).and(Traits::TO_COP).and(Traits::FROM_COP));
        let is_allowed = match is_single {
            true => self.mode.has_odd_singles() || moves_half_a_pair && width == FloatWidth::Narrow,
            false => width == FloatWidth::Wide,
        };
        let message = "this floating-point register should be even";
        let why = if is_single {
            "odd ones hold singles only from mips32 on, under `oddspreg`"
        } else {
            "a double takes an even and an odd one, except under `fp=64`"
        };
        match width {
            _ if is_allowed => {}
            FloatWidth::Narrow => assembly.report(Error::warning(span, message).help(why)),
            FloatWidth::Either | FloatWidth::Wide => return Err(Error::new(span, message).help(why)),
        }
        Ok(())
    }
}

impl Expansion<'_> {
    #[inline]
    fn encode(&mut self, op: Op, form: &Form, fit: &Fit) -> Result<()> {
        let instruction = Instruction { op, word: op.row().bits | fit.word, open: None };
        match (fit.open, fit.operator) {
            (None, _) => self.emit(instruction),
            (Some((Class::Destination, _)), _) => self.emit(instruction.to(fit.value)),
            (Some(_), Some(kind)) => self.emit(instruction.half(Half::of(kind, fit.value))),
            (Some(_), None) if form.mnemonic == "li" && self.lets_layout_choose() => {
                let to = Gpr::from_field(Operand::rt.extract(fit.word));
                return self.as_macro(|this| {
                    this.shorten_constant(to, fit.value);
                    Ok(())
                });
            }
            (Some((_, span)), None) => {
                self.watch(BareHalf { value: fit.value, span, is_whole_value: form.mnemonic == "li" });
                self.emit(instruction.half(Half::Open(&R_MIPS_LO16, fit.value)));
            }
        }
        Ok(())
    }
}
