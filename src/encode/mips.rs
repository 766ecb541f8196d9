//! One procedure for each MIPS instruction, from MIPS I to MIPS32r2.
//!
//! They come from the same table as the text assembler's instructions. Operands are in the order
//! of the text, so `lw $v0, 8($sp)` is `lw(V0, 8, SP)`, and a dot in a mnemonic becomes `_`. A
//! number that does not fit is an error when the instruction is emitted:
//!
//! ```
//! use backpatch::Target;
//! use backpatch::encode::{Error, Module, mips::*};
//!
//! let mut module = Module::new(Target::Mipsel);
//! module.emit(cvt_d_s(F0, F12))?;
//! assert!(matches!(module.emit(addiu(SP, SP, 40_000)), Err(Error::OutOfRange { .. })));
//! # Ok::<(), Error>(())
//! ```
//!
//! A register of the wrong class does not compile:
//!
//! ```compile_fail,E0308
//! use backpatch::encode::mips::*;
//!
//! addu(V0, A0, F12);
//! ```

use backpatch_base::Arch;
use backpatch_base::source::Span;

use super::{Address, Emit, Error, Module};
use crate::isa::mips::{self as isa, Half, Op, Operand, OutOfRange, with_instructions};
use crate::reloc::mips::R_MIPS_GPREL16;

macro_rules! register_class {
    ($(#[$about:meta])* $class:ident, $count:literal: $($name:ident)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $class(u8);

        impl $class {
            /// The register of this number, if there is one.
            pub const fn new(number: u8) -> Option<Self> {
                if number < $count { Some(Self(number)) } else { None }
            }
        }

        impl From<$class> for Argument {
            #[inline]
            fn from(register: $class) -> Self {
                Self::Number(register.0.into())
            }
        }

        register_class!(@constants $class, 0, $($name)*);
    };
    (@constants $class:ident, $number:expr, $($name:ident $($rest:ident)*)?) => {$(
        #[doc = concat!("The register `", stringify!($name), "`.")]
        pub const $name: $class = $class($number);
        register_class!(@constants $class, $number + 1, $($rest)*);
    )?};
}

register_class! {
    /// A general register.
    Gpr, 32: ZERO AT V0 V1 A0 A1 A2 A3 T0 T1 T2 T3 T4 T5 T6 T7 S0 S1 S2 S3 S4 S5 S6 S7 T8 T9 K0 K1 GP SP FP RA
}
register_class! {
    /// A floating-point register.
    Fpr, 32: F0 F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12 F13 F14 F15 F16 F17 F18 F19 F20 F21 F22 F23 F24 F25 F26 F27 F28 F29 F30 F31
}
register_class! {
    /// A register of a coprocessor.
    Cpr, 32:
}
register_class! {
    /// A condition flag.
    Flag, 8: FCC0 FCC1 FCC2 FCC3 FCC4 FCC5 FCC6 FCC7
}

/// Sixteen bits: a number, or a part of an address from [`high`], [`low`] or [`gp_relative`].
#[derive(Clone, Copy, Debug)]
pub struct Immediate(Argument);

#[derive(Clone, Copy, Debug)]
enum Argument {
    Number(i64),
    Half(Half),
    Destination(Address),
}

/// An encoded instruction, or the reason why its operands make none.
#[derive(Clone, Debug)]
#[must_use = "an instruction does nothing until a module emits it"]
pub struct Instruction(Result<isa::Instruction, (Op, OutOfRange)>);

/// The upper half of an address, with the carry that [`low`] needs: `%hi`.
pub fn high(address: impl Into<Address>) -> Immediate {
    Immediate(Argument::Half(Half::high(address.into().0)))
}

/// The lower half of an address: `%lo`.
pub fn low(address: impl Into<Address>) -> Immediate {
    Immediate(Argument::Half(Half::low(address.into().0)))
}

/// The distance from `_gp` to small data, which only a linker can fill in: `%gp_rel`.
pub fn gp_relative(address: impl Into<Address>) -> Immediate {
    Immediate(Argument::Half(Half::Open(&R_MIPS_GPREL16, address.into().0)))
}

impl<T: Into<i64>> From<T> for Immediate {
    #[inline]
    fn from(number: T) -> Self {
        Self(Argument::Number(number.into()))
    }
}

impl From<i64> for Argument {
    #[inline]
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl Instruction {
    #[inline]
    fn with(self, operand: Operand, argument: Argument) -> Self {
        Self(self.0.and_then(|instruction| match argument {
            Argument::Number(number) => match operand.encode(instruction.word, number) {
                Ok(word) => Ok(isa::Instruction { word, ..instruction }),
                Err(error) => Err((instruction.op, error)),
            },
            Argument::Half(half) => Ok(instruction.half(half)),
            Argument::Destination(address) => Ok(instruction.to(address.0)),
        }))
    }
}

impl Emit for Instruction {
    #[inline]
    fn emit_into(self, module: &mut Module) -> Result<(), Error> {
        module.require(Arch::Mips)?;
        let instruction = self.0.map_err(|(op, OutOfRange { value, allowed })| Error::OutOfRange {
            what: op.row().mnemonic,
            value,
            allowed,
        })?;
        if let Some((_, value)) = instruction.open {
            module.check(value)?;
        }
        instruction.append_to(module.changed(), Span::NONE);
        Ok(())
    }
}

/// Calls `$for_class` with the class of the operand `$name`, and with any further tokens.
macro_rules! classify {
    ($for_class:ident, $name:ident $($more:tt)*) => { classify!(@ $name $for_class $($more)*) };
    (@ rd $then:ident $($more:tt)*) => { $then!(Gpr $($more)*) };
    (@ rs $then:ident $($more:tt)*) => { $then!(Gpr $($more)*) };
    (@ rt $then:ident $($more:tt)*) => { $then!(Gpr $($more)*) };
    (@ rd_and_rt $then:ident $($more:tt)*) => { $then!(Gpr $($more)*) };
    (@ base $then:ident $($more:tt)*) => { $then!(Gpr $($more)*) };
    (@ fd $then:ident $($more:tt)*) => { $then!(Fpr $($more)*) };
    (@ fs $then:ident $($more:tt)*) => { $then!(Fpr $($more)*) };
    (@ ft $then:ident $($more:tt)*) => { $then!(Fpr $($more)*) };
    (@ fr $then:ident $($more:tt)*) => { $then!(Fpr $($more)*) };
    (@ cop_rd $then:ident $($more:tt)*) => { $then!(Cpr $($more)*) };
    (@ cop_rt $then:ident $($more:tt)*) => { $then!(Cpr $($more)*) };
    (@ fcc $then:ident $($more:tt)*) => { $then!(Flag $($more)*) };
    (@ result_fcc $then:ident $($more:tt)*) => { $then!(Flag $($more)*) };
    (@ cop_cc $then:ident $($more:tt)*) => { $then!(Flag $($more)*) };
    (@ signed $then:ident $($more:tt)*) => { $then!(Immediate $($more)*) };
    (@ unsigned $then:ident $($more:tt)*) => { $then!(Immediate $($more)*) };
    (@ offset $then:ident $($more:tt)*) => { $then!(Immediate $($more)*) };
    (@ label $then:ident $($more:tt)*) => { $then!(Address $($more)*) };
    (@ target $then:ident $($more:tt)*) => { $then!(Address $($more)*) };
    (@ $number:ident $then:ident $($more:tt)*) => { $then!(i64 $($more)*) };
}

macro_rules! parameter {
    (Immediate) => { impl Into<Immediate> };
    (Address) => { impl Into<Address> };
    ($class:ident) => { $class };
}

macro_rules! argument {
    (Immediate $value:ident) => {
        $value.into().0
    };
    (Address $value:ident) => {
        Argument::Destination($value.into())
    };
    ($class:ident $value:ident) => {
        Argument::from($value)
    };
}

macro_rules! define_procedures {
    ($(
        $op:ident $mnemonic:literal ($($operand:ident),*) $bits:literal $isas:ident ($($uses:tt)*) $($trait:ident)*;
    )*) => {$(
        #[doc = concat!("`", $mnemonic, $(" ", stringify!($operand),)* "`")]
        #[inline]
        pub fn $op($($operand: classify!(parameter, $operand)),*) -> Instruction {
            Instruction(Ok(Op::$op.bare()))$(.with(Operand::$operand, classify!(argument, $operand $operand)))*
        }
    )*};
}
with_instructions!(define_procedures);
