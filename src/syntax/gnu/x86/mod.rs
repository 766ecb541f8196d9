//! x86 in GNU syntax.

use backpatch_base::source::Span;

use super::{Machine, Reader, Traits};
use crate::asm::dwarf::{Conventions, Step};
use crate::asm::{Assembly, Error, Padding, Result};
use crate::syntax::cursor::{Cursor, Word};

struct X86 {
    is_64_bit: bool,
}

pub(super) fn machine(_assembly: &mut Assembly, flags: &[String]) -> Result<Box<dyn Machine>> {
    match flags.first() {
        Some(flag) => Err(Error::new(Span::NONE, format!("unknown flag `{flag}`"))),
        None => Ok(Box::new(X86 { is_64_bit: _assembly.target.is_64_bit() })),
    }
}

impl Machine for X86 {
    fn traits(&self) -> Traits {
        let frames = if self.is_64_bit {
            Conventions {
                return_column: 16,
                initial: &[Step::Cfa { register: 7, offset: 8 }, Step::SavedAt { register: 16, offset: -8 }],
            }
        } else {
            Conventions {
                return_column: 8,
                initial: &[Step::Cfa { register: 4, offset: 4 }, Step::SavedAt { register: 8, offset: -4 }],
            }
        };
        Traits { word_bytes: 2, dollar_labels: false, slash_comments: true, suffixes: true, frames }
    }

    fn instruction(&mut self, _reader: &mut Reader, mnemonic: Word<'_>, _cursor: &mut Cursor<'_>) -> Result<()> {
        Err(mnemonic.error(format!("unknown instruction `{}`", mnemonic.shown())))
    }

    fn directive(&mut self, _reader: &mut Reader, _name: Word<'_>, _cursor: &mut Cursor<'_>) -> Result<bool> {
        Ok(false)
    }

    fn directive_names(&self) -> &'static [&'static str] {
        &[]
    }

    fn code_padding(&self, _fill: Option<u32>) -> Option<Padding> {
        None
    }

    fn dwarf_register(&self, _cursor: &mut Cursor<'_>) -> Result<Option<u32>> {
        Ok(None)
    }
}
