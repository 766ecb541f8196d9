//! Joining neighbouring tokens, by `%+` or because expansion left them side by side.

use super::Preprocessor;
use super::expand::LONGEST_LINE;
use super::token::{Kind, Token};
use crate::asm::Result;

/// The step after which tokens are joined. Each has its own rule for which ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum After {
    Parameters,
    Macros,
}

impl After {
    /// Whether `next` is drawn into a run that starts with `first`.
    #[inline]
    fn joins(self, first: Kind, next: Kind) -> bool {
        use Kind::{Environment, Float, Keyword, Mark, Name, Number, OfContext, Operator};
        match self {
            Self::Parameters => {
                matches!(
                    (first, next),
                    (Name, Name | Number | Float | Mark | Operator) | (Number | Float, Number | Float)
                )
            }
            Self::Macros => {
                matches!(first, Name | OfContext | Environment | Keyword)
                    && matches!(next, Name | OfContext | Environment | Keyword | Number | Float)
            }
        }
    }
}

impl Preprocessor<'_> {
    /// Returns whether any tokens were joined.
    #[inline]
    pub(super) fn paste(&mut self, tokens: &mut Vec<Token>, after: After) -> Result<bool> {
        let is_word = |token: Token| !matches!(token.kind, Kind::Space | Kind::Mark);
        let has_seam = tokens.array_windows().any(|&[left, right]| is_word(left) && is_word(right));
        if has_seam || after == After::Macros && tokens.iter().any(|token| token.kind == Kind::Paste) {
            self.paste_seams(tokens, after)
        } else {
            Ok(false)
        }
    }

    fn paste_seams(&mut self, tokens: &mut Vec<Token>, after: After) -> Result<bool> {
        let (mut out, mut rest, mut has_pasted) = (self.buffer(), &tokens[..], false);
        while let Some((&token, following)) = rest.split_first() {
            rest = following;
            if token.kind == Kind::Paste && after == After::Macros {
                while out.pop_if(|last| *last == Token::SPACE).is_some() {}
                rest = &rest[rest.iter().take_while(|it| matches!(it.kind, Kind::Space | Kind::Paste)).count()..];
                has_pasted = true;
                let (Some((&right, following)), false) = (rest.split_first(), out.is_empty()) else { continue };
                rest = following;
                let left = out.len() - 1;
                self.join(&mut out, left, &[right])?;
            } else if token != Token::SPACE || out.last() != Some(&token) {
                out.push(token);
            }
            let Some(&first) = out.last() else { continue };
            let (run, following) = rest.split_at(rest.iter().take_while(|it| after.joins(first.kind, it.kind)).count());
            rest = following;
            let mut pairs = std::iter::once(&first).chain(run).zip(run);
            if pairs.any(|(left, right)| left.kind != Kind::Mark && right.kind != Kind::Mark) {
                let left = out.len() - 1;
                self.join(&mut out, left, run)?;
                has_pasted = true;
            } else {
                out.extend_from_slice(run);
            }
        }
        self.recycle(std::mem::replace(tokens, out));
        Ok(has_pasted)
    }

    /// Reads the tokens of `out` from `first` on, and `more`, again as one text.
    fn join(&mut self, out: &mut Vec<Token>, first: usize, more: &[Token]) -> Result<()> {
        // A parameter has no text until its macro is used, so the joining waits until then.
        if let Some(parameter) = out[first..].iter().chain(more).position(|token| token.kind == Kind::Argument) {
            let paste = self.lexicon.token(Kind::Paste, b"%+");
            out.extend_from_slice(more);
            out.insert(first + parameter.max(1), paste);
            return Ok(());
        }
        self.text.clear();
        for &token in out[first..].iter().chain(more) {
            self.text.extend_from_slice(self.lexicon.text(token));
            if self.text.len() > LONGEST_LINE {
                return Err(self.too_long());
            }
        }
        self.spend(self.text.len())?;
        out.truncate(first);
        self.lexicon.split(&self.text, out);
        Ok(())
    }
}
