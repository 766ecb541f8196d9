//! Each relocation kind as one row of data, shared by the assembler and the linker.
//!
//! A row says what to compute (a [`Formula`]) and where the result goes (a [`Field`]). Values
//! carry the ABI's names: S is the symbol's address, A the addend, P the address of the field,
//! GOT the base of the global offset table, and G the offset of the symbol's slot in it.

mod field;

pub mod i386;
pub mod mips;
pub mod x86_64;

use backpatch_base::Target;

pub use field::{Field, FieldError, Range};

/// What a relocation computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// Nothing.
    None,
    /// S + A.
    Absolute,
    /// S + A - P.
    PcRelative,
    /// S + A - P, where S may be a stub that leads to the symbol.
    PltRelative,
    /// S + A, which must lie in the same 256 MiB region as P + 4.
    Region,
    /// S + A - GOT.
    GotRelative,
    /// S + A - GOT, where S may be a stub that leads to the symbol.
    PltGotRelative,
    /// S + A - `_gp`.
    GpRelative,
    /// GOT + A - P.
    GotFromPc,
    /// G + A. On MIPS, G counts from `_gp`.
    SlotOffset(Slot),
    /// GOT + G + A.
    SlotAddress(Slot),
    /// GOT + G + A - P.
    SlotFromPc(Slot),
    /// S + A less the 64 KiB page that the matching [`Slot::Page`] holds.
    PageOffset,
    /// S + A, counted from the thread pointer.
    ThreadOffset,
    /// The negation of [`Formula::ThreadOffset`].
    NegatedThreadOffset,
    /// S + A, counted within the module's block of thread-local data.
    ModuleOffset,
    /// The number of the module that defines a thread-local symbol.
    Module,
    /// The symbol's size + A.
    Size,
    /// No value: it marks an instruction that a linker may rewrite.
    Hint,
}

/// What a slot of the global offset table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// The symbol's address.
    Address,
    /// The 64 KiB page nearest to S + A.
    Page,
    /// [`Slot::Page`] for a local symbol, and [`Slot::Address`] for any other.
    PageIfLocal,
    /// The symbol's offset from the thread pointer.
    ThreadOffset,
    /// The negation of that.
    NegatedThreadOffset,
    /// Two words: the symbol's module, and its offset there.
    ModuleAndOffset,
    /// Two words: this module, and zero.
    Module,
    /// Two words: a function that finds the symbol, and its argument.
    Descriptor,
}

/// One kind of relocation, or a field that only the assembler can fill.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The ABI's name for it, or a description of the field.
    pub name: &'static str,
    /// Its `r_type`, if ELF can express it.
    pub number: Option<u32>,
    /// What it computes.
    pub formula: Formula,
    /// Where the result goes.
    pub field: Field,
}

impl Kind {
    /// A field with no ELF relocation, so its value must be known when assembly ends.
    pub const fn assembler_only(name: &'static str, formula: Formula, field: Field) -> Self {
        Self { name, number: None, formula, field }
    }

    /// Every ELF kind that an object for `target` can hold.
    pub fn all(target: Target) -> &'static [&'static Self] {
        match target {
            Target::Mips | Target::Mipsel => mips::ALL,
            Target::I386 | Target::I8086 => i386::ALL,
            Target::X86_64 => x86_64::ALL,
        }
    }

    /// The kind with this `r_type`.
    #[inline]
    pub fn by_number(target: Target, number: u32) -> Option<&'static Self> {
        match target {
            Target::Mips | Target::Mipsel => mips::by_number(number),
            Target::I386 | Target::I8086 => i386::by_number(number),
            Target::X86_64 => x86_64::by_number(number),
        }
    }

    /// The kind that the ABI calls `name`.
    pub fn by_name(target: Target, name: &str) -> Option<&'static Self> {
        Self::all(target).iter().copied().find(|kind| kind.name == name)
    }

    /// The kind for plain data of this many bytes.
    pub fn data(target: Target, bytes: usize) -> Option<&'static Self> {
        let kinds = match target {
            Target::Mips | Target::Mipsel => [&mips::BYTE, &mips::HALFWORD, &mips::R_MIPS_32, &mips::R_MIPS_64],
            Target::I386 | Target::I8086 => [&i386::R_386_8, &i386::R_386_16, &i386::R_386_32, &i386::QUAD],
            Target::X86_64 => [&x86_64::R_X86_64_8, &x86_64::R_X86_64_16, &x86_64::R_X86_64_32, &x86_64::R_X86_64_64],
        };
        kinds.into_iter().find(|kind| kind.field.size() == bytes)
    }

    /// The kind that stores S + A - P in the same bits where this one stores S + A.
    pub fn pc_relative_twin(&self, target: Target) -> Option<&'static Self> {
        let same_bits = |kind: &&Self| Field { range: self.field.range, ..kind.field } == self.field;
        let twin = Self::all(target).iter().copied().filter(same_bits).find(|kind| kind.formula == Formula::PcRelative);
        twin.filter(|_| self.formula == Formula::Absolute)
    }
}

/// Whether relocations carry their addends (RELA) or leave them in the field (REL).
pub const fn has_explicit_addends(target: Target) -> bool {
    target.is_64_bit()
}

/// Declares a target's table, a row a line: `NAME = r_type, formula, field;`.
macro_rules! kinds {
    ($($name:ident = $number:literal, $formula:expr, $field:expr;)*) => {
        $(
            #[doc = concat!("`", stringify!($formula), "` into `", stringify!($field), "`.")]
            pub static $name: Kind =
                Kind { name: stringify!($name), number: Some($number), formula: $formula, field: $field };
        )*

        pub(super) static ALL: &[&Kind] = &[$(&$name),*];

        #[inline]
        pub(super) fn by_number(number: u32) -> Option<&'static Kind> {
            match number {
                $($number => Some(&$name),)*
                _ => None,
            }
        }
    };
}
use kinds;
