//! Turning a sum of registers into a base and an index, as NASM does.
//!
//! `[eax+ebx]` has two encodings. NASM takes the first register written as the base, unless it was
//! multiplied. But once any two numbers have been added it forgets that, and goes by the alphabet.

use backpatch_base::source::Span;

use crate::asm::{Error, Result};
use crate::isa::x86::{Class, Memory, Register};

/// Registers, each with its factor, which is never zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Terms([(Register, i16); 3]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    None,
    Base(Register),
    NotBase(Register),
    Summed,
}

impl Hint {
    #[inline]
    pub fn see(&mut self, register: Register) {
        if *self == Self::None {
            *self = Self::Base(register);
        }
    }

    #[inline]
    pub fn scale(&mut self, terms: Terms) {
        if let Self::Base(base) = *self
            && terms.iter().any(|(register, _)| register == base)
        {
            *self = Self::NotBase(base);
        }
    }
}

impl Terms {
    const UNUSED: (Register, i16) = (Register::ST0, 0);
    pub const NONE: Self = Self([Self::UNUSED; 3]);

    #[inline]
    pub fn of(register: Register) -> Self {
        Self([(register, 1), Self::UNUSED, Self::UNUSED])
    }

    #[inline]
    fn iter(self) -> impl Iterator<Item = (Register, i16)> {
        self.0.into_iter().take_while(|term| term.1 != 0)
    }

    #[inline]
    pub fn first(self) -> Option<Register> {
        self.iter().next().map(|term| term.0)
    }

    /// The register, if that is all there is.
    pub fn alone(self) -> Option<Register> {
        self.first().filter(|&register| self == Self::of(register))
    }

    #[inline]
    pub fn times(self, factor: i64) -> Self {
        let factor = factor.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        if factor == 0 {
            Self::NONE
        } else {
            Self(self.0.map(|(register, old)| (register, old.saturating_mul(factor))))
        }
    }

    #[inline]
    pub fn plus(mut self, other: Self, hint: &mut Hint, span: Span) -> Result<Self> {
        for (register, factor) in other.iter() {
            let at = self.0.iter().position(|term| term.0 == register || term.1 == 0);
            let at = at.ok_or_else(|| Error::new(span, TOO_MANY))?;
            let old = self.0[at].1;
            self.0[at] = (register, old.saturating_add(factor));
            if self.0[at].1 == 0 {
                self.0[at] = Self::UNUSED;
                self.0[at..].rotate_left(1);
            } else if old != 0 {
                *hint = Hint::Summed;
            }
        }
        Ok(self)
    }

    /// Makes these the index of a split address, as in `[rax, rcx*4]`.
    pub fn arrange_as_index(self, memory: &mut Memory, span: Span) -> Result<()> {
        match self.0 {
            [(_, 0), ..] => {}
            [(index, scale @ (1 | 2 | 4 | 8)), (_, 0), _] if memory.index.is_none() => {
                (memory.index, memory.scale) = (Some(index), scale as u8);
            }
            _ => return Err(Error::new(span, TOO_MANY)),
        }
        Ok(())
    }

    /// Fills in the registers of `memory`. With `keeps_double`, `eax*2` does not become `eax+eax`.
    #[inline]
    pub fn arrange(self, hint: Hint, keeps_double: bool, memory: &mut Memory, span: Span) -> Result<()> {
        let is_stack_pointer = |it: Register| it.number == 4 && matches!(it.class, Class::Dword | Class::Qword);
        let (base, index, scale) = match self.0 {
            [(_, 0), ..] => return Ok(()),
            [(only, 1), (_, 0), _] if only.is_vector() => (None, Some(only), 1),
            [(only, 1), (_, 0), _] if keeps_double && hint == Hint::NotBase(only) && !is_stack_pointer(only) => {
                (None, Some(only), 1)
            }
            [(only, 1), (_, 0), _] => (Some(only), None, 1),
            [(only, factor @ (2 | 3 | 5 | 9)), (_, 0), _]
                if !only.is_vector() && (factor != 2 || !keeps_double || hint == Hint::Summed) =>
            {
                (Some(only), Some(only), factor - 1)
            }
            [(only, factor), (_, 0), _] => (None, Some(only), factor),
            [(one, 1), (other, 1), (_, 0)] => {
                let is_base = |it: Register, rival: Register| is_stack_pointer(it) || rival.is_vector();
                let is_one_first = match hint {
                    _ if is_base(one, other) || is_base(other, one) => is_base(one, other),
                    Hint::Base(base) if base == one || base == other => base == one,
                    Hint::NotBase(index) if index == one || index == other => index == other,
                    _ => alphabetical_rank(one) < alphabetical_rank(other),
                };
                if is_one_first { (Some(one), Some(other), 1) } else { (Some(other), Some(one), 1) }
            }
            [(base, 1), (index, factor), (_, 0)] | [(index, factor), (base, 1), (_, 0)] => {
                (Some(base), Some(index), factor)
            }
            _ => return Err(Error::new(span, TOO_MANY)),
        };
        if !matches!(scale, 1 | 2 | 4 | 8) {
            return Err(Error::new(span, format!("an index can be multiplied by 1, 2, 4 or 8, but not by {scale}")));
        }
        (memory.base, memory.index, memory.scale) = (base, index, scale as u8);
        Ok(())
    }
}

const TOO_MANY: &str = "an address can have only a base register and one index register";

/// The order of the names r10 to r15, r8, r9, rax, rbp, rbx, rcx, rdi, rdx, rsi and rsp, where
/// those that begin with `e` come before all that begin with `r`.
fn alphabetical_rank(register: Register) -> u8 {
    let rank = [8, 11, 13, 10, 15, 9, 14, 12, 6, 7, 0, 1, 2, 3, 4, 5][usize::from(register.number % 16)];
    if register.class == Class::Dword && register.number >= 8 { rank + 16 } else { rank }
}
