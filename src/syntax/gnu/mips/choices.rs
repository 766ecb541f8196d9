//! Macros whose expansion depends on what a symbol is, which may be declared after its use.

use backpatch_base::source::Span;

use super::Mips;
use super::sections::is_small_data;
use crate::asm::{Assembly, ChoiceId, Definition, Error, FormsId, Placement};
use crate::expr::{Expr, SymbolId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Question {
    /// Is it within reach of `$gp`?
    IsSmall,
    /// Does it have its own slot in the GOT?
    IsGlobal,
}

/// A choice between a form for "yes" and one for "no".
#[derive(Debug)]
pub(super) struct OpenChoice {
    pub choice: ChoiceId,
    pub question: Question,
    pub subject: Expr,
    /// The forms for the layout to choose among instead, if the subject is no symbol at all.
    pub if_number: Option<FormsId>,
    /// What to warn of under each answer.
    pub warnings: [Option<&'static str>; 2],
    pub span: Span,
}

impl Question {
    /// The names of the two forms.
    pub fn answers(self) -> [&'static str; 2] {
        match self {
            Self::IsSmall => ["an offset from `$gp`", "a 32-bit address"],
            Self::IsGlobal => ["the GOT slot of a global symbol", "the GOT page of a local symbol"],
        }
    }
}

impl Mips {
    /// The size of the largest datum that `$gp` reaches. With 0, it reaches none.
    pub(super) fn small_data_limit(&self) -> u64 {
        const USUAL: u32 = 8;
        self.options.small_data.unwrap_or(USUAL).into()
    }

    /// Whether `value` is in small data, or nothing says yet that it is not.
    pub(super) fn may_be_small(&self, assembly: &Assembly, value: Expr) -> bool {
        const LARGEST_OFFSET: i64 = 0x7ff0;
        let is_possible = |symbol| self.is_small(assembly, symbol).unwrap_or(true);
        (0..=LARGEST_OFFSET).contains(&value.addend) && value.base_symbol().is_some_and(is_possible)
    }

    fn is_small(&self, assembly: &Assembly, symbol: SymbolId) -> Option<bool> {
        /// A linker defines these, and not in small data.
        const LANDMARKS: [&[u8]; 9] =
            [b"eprol", b"etext", b"edata", b"end", b"_gp", b"_gp_disp", b"_fbss", b"_fdata", b"_ftext"];
        let limit = self.small_data_limit();
        if limit == 0 || LANDMARKS.contains(&assembly.symbols.name(symbol)) {
            return Some(false);
        }
        let declared = self.external_sizes.get(&symbol).map(|&size| size <= limit);
        match assembly.symbols[symbol].definition {
            Definition::Undefined => declared,
            Definition::Common { size, .. } => Some(size <= limit || declared == Some(true)),
            Definition::Label(_) | Definition::Equated(_) => {
                let value = assembly.known_value(Expr::symbol(symbol)).filter(|it| it.minus.is_none());
                let Some(anchor) = value.and_then(|value| value.plus) else { return Some(false) };
                anchor.place.map(|place| is_small_data(&assembly.section(assembly.section_of(place)).name))
            }
        }
    }

    pub(super) fn settle_choices(&mut self, assembly: &mut Assembly) {
        for OpenChoice { choice, question, subject, if_number, warnings, span } in std::mem::take(&mut self.choices) {
            let anchor = assembly.known_value(subject).filter(|it| it.minus.is_none()).and_then(|it| it.plus);
            if let Some(forms) = if_number.filter(|_| anchor.is_none() || assembly.placement != Placement::Relocatable)
            {
                assembly.replace_forms(choice, forms);
                continue;
            }
            let is_yes = match (question, anchor) {
                (Question::IsSmall, _) => {
                    subject.base_symbol().and_then(|it| self.is_small(assembly, it)) == Some(true)
                }
                (Question::IsGlobal, Some(anchor)) => {
                    anchor.place.is_none() || assembly.symbols[anchor.symbol].is_exported()
                }
                (Question::IsGlobal, None) => {
                    let error = Error::new(span, "this number has no slot in the GOT");
                    assembly.report(
                        error.help("in position-independent code, define a number before it is used as an address"),
                    );
                    true
                }
            };
            assembly.pin(choice, (!is_yes).into());
            if let Some(warning) = warnings[usize::from(!is_yes)] {
                assembly.report(Error::warning(span, warning));
            }
        }
    }
}
