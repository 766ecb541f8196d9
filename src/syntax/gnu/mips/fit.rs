//! Fitting the operands of a statement to one form of its mnemonic.

use std::ops::RangeInclusive;

use backpatch_base::source::Span;

use super::forms::{Form, Shape};
use super::operands::Item;
use crate::expr::Expr;
use crate::isa::mips::{Class, Gpr, Operand, OutOfRange, Traits};
use crate::reloc::Kind;

/// Operands in the places that a form has for them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fit {
    /// The bits of all registers and plain numbers.
    pub word: u32,
    /// For each operand that is a register or a small number, that number.
    pub fields: [u8; 4],
    /// A macro's 32-bit constant.
    pub constant: Option<i32>,
    /// An address, a destination, 16 bits that are not yet known, or the bits of a floating-point number.
    pub value: Expr,
    pub operator: Option<&'static Kind>,
    /// The operand that `value` came from, if `word` still lacks it.
    pub open: Option<(Class, Span)>,
}

/// Why the operands do not fit.
#[derive(Clone, Debug)]
pub(super) struct Misfit {
    /// Which item is wrong. It is one past the last if there are too few.
    pub item: usize,
    pub why: Why,
}

#[derive(Clone, Debug)]
pub(super) enum Why {
    TooMany,
    Expected(Shape),
    NotKnown,
    OutOfRange(OutOfRange),
}

/// What GNU as takes as a 32-bit value. The lower end admits the complement of an unsigned one.
const WORD: RangeInclusive<i64> = -(1 << 32)..=u32::MAX as i64;

impl Form {
    /// If `is_last_resort`, 16 bits may also be a value that is not yet known, or unsigned where
    /// the instruction takes them as signed. So a macro that does better gets the first chance.
    /// This fills `fit` in place, since copying it costs as much as the matching.
    #[inline]
    pub(super) fn fit(&self, items: &[(Item, Span)], is_last_resort: bool, fit: &mut Fit) -> Result<(), Misfit> {
        let shapes = self.shapes();
        let repeats_first = self.traits.has(Traits::TWO_ADDRESS)
            && match items {
                [_] => shapes.len() == 2,
                [_, _] => shapes.len() > 2,
                [_, (second, _), ..] => !matches!(second, Item::Register(_)),
                [] => false,
            };
        *fit = Fit::EMPTY;
        let mut next = 0;
        for (index, &shape) in shapes.iter().enumerate() {
            next = if repeats_first && index == 1 { 0 } else { next };
            match items.get(next) {
                Some((item, span)) => {
                    fit.take(index, shape, item, *span, is_last_resort).map_err(|why| Misfit { item: next, why })?
                }
                None if shape == Shape::Field(Operand::base) => return Ok(()),
                None => return Err(Misfit { item: next, why: Why::Expected(shape) }),
            }
            next += 1;
        }
        if next < items.len() { Err(Misfit { item: next, why: Why::TooMany }) } else { Ok(()) }
    }
}

impl Fit {
    pub const EMPTY: Self =
        Self { word: 0, fields: [0; 4], constant: None, value: Expr::ZERO, operator: None, open: None };

    #[inline]
    fn take(&mut self, index: usize, shape: Shape, item: &Item, span: Span, is_last_resort: bool) -> Result<(), Why> {
        match (shape, *item) {
            (Shape::Field(operand), Item::Register(register) | Item::Base(register)) => {
                let is_in_place = (operand == Operand::base) == matches!(item, Item::Base(_));
                let number = operand.accept(register).filter(|_| is_in_place).ok_or(Why::Expected(shape))?;
                (self.word, self.fields[index]) = (self.word | operand.place(number.into()), number);
            }
            (Shape::Field(operand), Item::Value(value, operator)) => {
                match (operand.class(), value.as_constant(), operator) {
                    (Class::Half, Some(number @ 0x8000..=0xffff), None) if is_last_resort => self.word |= number as u32,
                    (Class::Half | Class::Number, Some(number), None) => {
                        self.word = operand.encode(self.word, number).map_err(Why::OutOfRange)?;
                        self.fields[index] = number as u8;
                    }
                    (Class::Half, None, None) if !is_last_resort => return Err(Why::NotKnown),
                    (class @ Class::Half, ..) | (class @ Class::Destination, _, None) => {
                        (self.value, self.operator, self.open) = (value, operator, Some((class, span)));
                    }
                    (Class::Number, ..) => return Err(Why::NotKnown),
                    _ => return Err(Why::Expected(shape)),
                }
            }
            (Shape::Zero, Item::Register(register)) if register.general() == Some(Gpr::ZERO) => {}
            (Shape::Spare, Item::Register(register)) if register.general().is_some() => {}
            (Shape::Constant, Item::Value(value, operator)) => {
                self.constant =
                    Some(as_word(value.as_constant().filter(|_| operator.is_none()).ok_or(Why::NotKnown)?)?);
            }
            (Shape::Address, Item::Value(value, operator)) => {
                (self.value, self.operator) = (Expr { addend: as_word(value.addend)?.into(), ..value }, operator);
            }
            (Shape::Real, Item::Real(bits)) => self.value = Expr::constant(bits as i64),
            _ => return Err(Why::Expected(shape)),
        }
        Ok(())
    }
}

fn as_word(value: i64) -> Result<i32, Why> {
    let allowed = i32::MIN.into()..=u32::MAX.into();
    if WORD.contains(&value) { Ok(value as i32) } else { Err(Why::OutOfRange(OutOfRange { value, allowed })) }
}
