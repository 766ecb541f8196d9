//! Infix expressions by precedence climbing, for any dialect's operators and operands.

use backpatch_base::limits;
use backpatch_base::source::Span;

use super::cursor::Cursor;
use crate::asm::{Error, Result};

/// How deep the brackets and unary operators are nested.
#[derive(Clone, Copy, Debug, Default)]
pub struct Depth(usize);

impl Depth {
    /// One level further in, unless that is past the limit.
    #[inline]
    pub fn deeper(self, cursor: &Cursor<'_>) -> Result<Self> {
        if self.0 >= limits::EXPRESSION_DEPTH {
            let message = format!("the expression is nested past the limit of {} levels", limits::EXPRESSION_DEPTH);
            return Err(Error::new(cursor.span_from(cursor.position()), message));
        }
        Ok(Self(self.0 + 1))
    }
}

pub trait Grammar: Sized {
    type Value;
    type Operator;

    /// Reads a number, a name, or something in brackets or behind a unary operator.
    fn operand(&mut self, cursor: &mut Cursor<'_>, depth: Depth) -> Result<Self::Value>;

    /// Takes a binary operator if one comes next, and gives its precedence: higher binds tighter.
    fn operator(&self, cursor: &mut Cursor<'_>) -> Option<(Self::Operator, u8)>;

    fn combine(
        &mut self,
        operator: Self::Operator,
        left: Self::Value,
        right: Self::Value,
        span: Span,
    ) -> Result<Self::Value>;

    /// Reads an expression whose operators all have a precedence of `weakest` or more.
    fn climb(&mut self, cursor: &mut Cursor<'_>, weakest: u8, depth: Depth) -> Result<Self::Value> {
        let start = cursor.start();
        let mut left = self.operand(cursor, depth)?;
        loop {
            let mut ahead = *cursor;
            match self.operator(&mut ahead) {
                Some((operator, precedence)) if precedence >= weakest => {
                    *cursor = ahead;
                    let right = self.climb(cursor, precedence + 1, depth)?;
                    left = self.combine(operator, left, right, cursor.span_from(start))?;
                }
                _ => return Ok(left),
            }
        }
    }
}
