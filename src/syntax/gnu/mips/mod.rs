//! MIPS in GNU syntax.

use backpatch_base::source::Span;

use super::{Machine, Reader, Traits};
use crate::asm::dwarf::{Conventions, Step};
use crate::asm::{Assembly, Error, Padding, Result};
use crate::syntax::cursor::{Cursor, Word};

struct Mips;

pub(super) fn machine(_assembly: &mut Assembly, flags: &[String]) -> Result<Box<dyn Machine>> {
    match flags.first() {
        Some(flag) => Err(Error::new(Span::NONE, format!("unknown flag `{flag}`"))),
        None => Ok(Box::new(Mips)),
    }
}

impl Machine for Mips {
    fn traits(&self) -> Traits {
        Traits {
            word_bytes: 4,
            dollar_labels: true,
            slash_comments: false,
            suffixes: false,
            frames: Conventions { return_column: 31, initial: &[Step::CfaRegister(29)] },
        }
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
