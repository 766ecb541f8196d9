//! Labels and relocatable addresses.

use std::ops::{Add, Sub};

use crate::expr::{Expr, SymbolId};

/// A name for a place, which can be used before it is defined. It belongs to the module that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(super) SymbolId);

/// A label plus an offset, as in `table + 8`, or a fixed address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub(super) Expr);

impl Address {
    /// An address that is already known.
    pub const fn absolute(address: u64) -> Self {
        Self(Expr::constant(address as i64))
    }
}

impl From<Label> for Expr {
    fn from(label: Label) -> Self {
        Self::symbol(label.0)
    }
}

impl From<Label> for Address {
    fn from(label: Label) -> Self {
        Self(label.into())
    }
}

impl Add<i64> for Address {
    type Output = Self;

    fn add(self, offset: i64) -> Self {
        Self(self.0.plus(offset))
    }
}

impl Add<i64> for Label {
    type Output = Address;

    fn add(self, offset: i64) -> Address {
        Address::from(self) + offset
    }
}

impl Sub<i64> for Label {
    type Output = Address;

    fn sub(self, offset: i64) -> Address {
        self.add(offset.wrapping_neg())
    }
}
