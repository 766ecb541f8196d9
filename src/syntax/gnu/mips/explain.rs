//! Saying why an instruction cannot be assembled.

use backpatch_base::source::Span;

use super::Mips;
use super::fit::{Fit, Misfit, Why};
use super::forms::{Form, Shape, foreign_family, mnemonics};
use super::operands::{Item, suggest_register};
use crate::asm::{Assembly, Error};
use crate::isa::mips::{Class, Operand, OutOfRange, Traits};
use crate::syntax::cursor::{Cursor, Word};

#[cold]
pub(super) fn unknown_mnemonic(mnemonic: Word<'_>, cursor: &mut Cursor<'_>) -> Error {
    let typed = mnemonic.shown();
    match foreign_family(&typed.to_ascii_lowercase()) {
        _ if typed.is_empty() => cursor.unexpected("an instruction, a directive or a label"),
        Some(family) => mnemonic.error(format!("`{typed}` is an instruction of {family}, which is not supported")),
        None => mnemonic.error(format!("unknown instruction `{typed}`")).suggest(&typed, mnemonics()),
    }
}

impl Mips {
    /// The error for `items`, which fit none of the `forms` that the present mode allows.
    #[cold]
    pub(super) fn explain(
        &self,
        assembly: &Assembly,
        mnemonic: Word<'_>,
        forms: &[Form],
        items: &[(Item, Span)],
    ) -> Error {
        let allowed: Vec<_> = forms.iter().filter(|form| self.allows(form)).collect();
        let fitting = forms.iter().filter(|form| form.fit(items, true, &mut { Fit::EMPTY }).is_ok());
        if let Some(form) =
            fitting.chain(forms.iter().filter(|_| allowed.is_empty())).min_by_key(|it| !it.isas.contains(self.mode.isa))
        {
            return self.not_allowed(mnemonic, form, !allowed.is_empty());
        }
        // The form that got furthest is the one that was meant. Of those, the last accepts the most.
        let rank = |misfit: &Misfit| (misfit.item, matches!(misfit.why, Why::NotKnown | Why::OutOfRange(_)));
        let misfits: Vec<_> =
            allowed.iter().filter_map(|form| form.fit(items, true, &mut { Fit::EMPTY }).err()).collect();
        let Some(best) = misfits.iter().max_by_key(|misfit| rank(misfit)) else {
            return mnemonic.error("invalid operands");
        };
        let (name, item) = (mnemonic.shown(), items.get(best.item));
        let span = item.or(items.last()).map_or(mnemonic.span, |item| item.1);
        let text = String::from_utf8_lossy(assembly.sources.bytes(span));
        let mut wanted: Vec<_> =
            misfits.iter().filter(|it| it.item == best.item).filter_map(Misfit::expected).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let wanted = wanted.join(" or ");
        let is_name =
            item.is_some_and(|item| matches!(item.0, Item::Value(value, None) if value.base_symbol().is_some()));
        let error = match &best.why {
            Why::OutOfRange(OutOfRange { value, allowed }) => {
                let (least, most) = (allowed.start(), allowed.end());
                let error = Error::new(
                    span,
                    format!("{value} is outside the range {least} to {most} that `{name}` takes here"),
                );
                let is_half = most - least == i64::from(u16::MAX);
                return if is_half { error.help("put a larger number in a register first, with `li`") } else { error };
            }
            _ if is_name && text.starts_with('$') && wanted.contains("register") => {
                Error::new(span, format!("unknown register `{text}`"))
            }
            Why::NotKnown => Error::new(span, format!("`{name}` needs a number here that is already known")),
            _ if item.is_none() => Error::new(span, format!("`{name}` needs another operand after this: {wanted}")),
            _ if wanted.is_empty() => Error::new(span, format!("`{name}` takes no more operands")),
            _ => Error::new(span, format!("expected {wanted}, but found `{text}`")),
        };
        let mut usages: Vec<_> = allowed.iter().map(|form| usage(form)).collect();
        usages.dedup();
        let error = if is_name { suggest_register(error, &text) } else { error };
        error.help(format!("write {}", usages.join(" or ")))
    }

    fn not_allowed(&self, mnemonic: Word<'_>, form: &Form, has_other_forms: bool) -> Error {
        let (isa, name) = (self.mode.isa, mnemonic.shown());
        let name = if has_other_forms { format!("this form of `{name}`") } else { format!("`{name}`") };
        match (form.isas.iter().find(|&it| it >= isa), form.isas.iter().next_back()) {
            (Some(needed), _) if needed > isa => mnemonic
                .error(format!("{name} needs {needed}, but the ISA here is {isa}"))
                .help(format!("pass `-{needed}`, or write `.set {needed}` before it")),
            (None, Some(last)) => mnemonic.error(format!("{name} exists only up to {last}, but the ISA here is {isa}")),
            _ if self.mode.is_soft_float => {
                mnemonic.error(format!("{name} needs an FPU, but the code here is `softfloat`"))
            }
            _ => mnemonic.error(format!("{name} needs double precision, but the code here is `singlefloat`")),
        }
    }
}

impl Misfit {
    fn expected(&self) -> Option<&'static str> {
        let Why::Expected(shape) = self.why else { return None };
        Some(match shape {
            Shape::Field(operand) => match operand.class() {
                Class::General => "a general register",
                Class::Base => "a general register in brackets",
                Class::Float => "a floating-point register",
                Class::Coprocessor => "a register's number, as in `$12`",
                Class::FloatCondition => "a condition register, as in `$fcc1`",
                Class::Condition => "a condition register, as in `$cc1`",
                Class::Half if operand == Operand::offset => "an address",
                Class::Number | Class::Half => "a number",
                Class::Destination => "a label",
            },
            Shape::Zero | Shape::Spare => "a general register",
            Shape::Constant => "a number",
            Shape::Address => "an address",
            Shape::Real => "a floating-point number",
        })
    }
}

/// The form as a manual shows it, as in `lw $reg, offset($reg)`.
fn usage(form: &Form) -> String {
    let mut text = format!("`{}", form.mnemonic);
    for (index, shape) in form.shapes().iter().enumerate() {
        let word = match *shape {
            Shape::Field(Operand::base) => "($reg)",
            Shape::Field(Operand::offset) | Shape::Address => "address",
            Shape::Field(operand) => match operand.class() {
                Class::General | Class::Base => "$reg",
                Class::Float => "$fN",
                Class::Coprocessor => "$N",
                Class::FloatCondition => "$fccN",
                Class::Condition => "$ccN",
                Class::Number | Class::Half => "number",
                Class::Destination => "label",
            },
            Shape::Zero => "$zero",
            Shape::Spare => "$reg",
            Shape::Constant | Shape::Real => "number",
        };
        let separator = if index == 0 {
            " "
        } else if word.starts_with('(') {
            ""
        } else {
            ", "
        };
        text += &if index == 1 && form.traits.has(Traits::TWO_ADDRESS) {
            format!("[, {word}]")
        } else {
            format!("{separator}{word}")
        };
    }
    text + "`"
}
