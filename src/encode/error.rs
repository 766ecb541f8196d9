//! What can go wrong.

use std::ops::RangeInclusive;

use backpatch_base::Target;
use backpatch_base::diag::Diagnostic;
use backpatch_base::source::SourceMap;

use super::Pending;
use crate::asm;

/// Why something could not be emitted or finished.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value does not fit its field.
    #[error("{what} cannot hold {value}, only {} to {}", allowed.start(), allowed.end())]
    OutOfRange {
        /// The instruction's mnemonic, or what else it is.
        what: &'static str,
        /// The value.
        value: i64,
        /// What would fit.
        allowed: RangeInclusive<i64>,
    },
    /// The label of this name was defined a second time.
    #[error("`{0}` is already defined")]
    AlreadyDefined(String),
    /// These fixups still wait for an address.
    #[error("{}", lines(.0))]
    Unknown(Vec<Pending>),
    /// A fixup's value does not fit, or the module breaks a limit.
    #[error("{}", lines(.0.iter().map(|diagnostic| &diagnostic.message)))]
    Invalid(Vec<Diagnostic>),
    /// iced-x86 refuses the instruction.
    #[error(transparent)]
    Iced(#[from] iced_x86::IcedError),
    /// The x86 instruction has no field of this kind for an address.
    #[error("the instruction has no {0} that can hold an address")]
    NoField(&'static str),
    /// The instruction is not for the module's target, which is given.
    #[error("the instruction is not for {0}")]
    WrongMachine(Target),
    /// A number cannot have this many bytes.
    #[error("a number has 1, 2, 4 or 8 bytes, not {0}")]
    Size(usize),
    /// An alignment is not a power of two, or a block's address is not a multiple of this one.
    #[error("the alignment of {0} bytes cannot be met")]
    Alignment(u32),
    /// The label or block is another module's.
    #[error("the label or block belongs to another module")]
    Foreign,
}

fn lines(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n")
}

impl From<asm::Error> for Error {
    fn from(error: asm::Error) -> Self {
        Self::Invalid(vec![error.resolve(&SourceMap::default()).1])
    }
}
