//! The lines of a macro or a repeat, split into tokens once however often they run.

use std::ops::Range;
use std::rc::Rc;

use backpatch_base::source::{Span, Text};

use super::Preprocessor;
use super::directives::{Block, Directive};
use super::lines::Lines;
use super::token::{Token, trim};
use crate::asm::Result;

pub struct Line {
    pub tokens: Box<[Token]>,
    pub span: Span,
    pub directive: Option<Directive>,
    pub has_parameters: bool,
    /// For the start of a block or of a branch, the index of the line that ends it.
    partner: Option<usize>,
}

/// Some of the lines of an outermost block. Blocks within it share them.
#[derive(Clone)]
pub struct Body {
    all: Rc<[Line]>,
    range: Range<usize>,
}

/// Where the lines after a directive come from.
pub enum Following<'a> {
    File(Lines<'a>),
    Body { body: &'a Body, next: usize },
}

impl Body {
    pub fn lines(&self) -> &[Line] {
        &self.all[self.range.clone()]
    }
}

impl<'a> Following<'a> {
    pub fn file(text: &'a Text) -> Self {
        Self::File(Lines::new(text))
    }

    pub fn body(body: &'a Body) -> Self {
        Self::Body { body, next: body.range.start }
    }

    /// The next line of a body.
    #[inline]
    pub fn next_stored(&mut self) -> Option<&'a Line> {
        let Self::Body { body, next } = self else { return None };
        *next += 1;
        body.all[..body.range.end].get(*next - 1)
    }

    /// Goes to the line that ends what the last line began, if that is known, and gives the lines between.
    #[inline]
    pub fn skip_to_partner(&mut self) -> Option<Range<usize>> {
        let Self::Body { body, next } = self else { return None };
        let partner = body.all[*next - 1].partner.filter(|&partner| partner < body.range.end)?;
        Some(std::mem::replace(next, partner)..partner)
    }
}

impl Preprocessor<'_> {
    pub(super) fn line(&mut self, code: &[u8], span: Span) -> Line {
        let mut tokens = self.buffer();
        self.lexicon.split(code, &mut tokens);
        let line = Line {
            tokens: trim(&tokens).into(),
            span,
            directive: self.directive_of(trim(&tokens)),
            has_parameters: tokens.iter().any(|token| token.is_substituted()),
            partner: None,
        };
        self.recycle(tokens);
        line
    }

    /// Takes the lines up to the end of the `block` that has just begun.
    pub(super) fn capture(&mut self, block: Block, following: &mut Following<'_>) -> Result<Body> {
        let body = match following {
            Following::File(lines) => self.capture_from_file(block, lines),
            Following::Body { body, .. } => {
                let all = Rc::clone(&body.all);
                following.skip_to_partner().map(|range| Body { all, range }).inspect(|_| _ = following.next_stored())
            }
        };
        body.ok_or_else(|| {
            self.error(if block == Block::Macro { "this has no `%endmacro`" } else { "this has no `%endrep`" })
        })
    }

    fn capture_from_file(&mut self, block: Block, file: &mut Lines<'_>) -> Option<Body> {
        let mut lines: Vec<Line> = Vec::new();
        let mut open: [Vec<usize>; 3] = Default::default();
        loop {
            let raw = file.next(&self.filter)?;
            let line = self.line(&raw.code, raw.span);
            if let Some(ended) = line.directive.and_then(Directive::ends) {
                match open[ended as usize].pop() {
                    Some(start) => lines[start].partner = Some(lines.len()),
                    None if ended == block => return Some(Body { range: 0..lines.len(), all: lines.into() }),
                    None => {}
                }
            }
            if let Some(begun) = line.directive.and_then(Directive::begins) {
                open[begun as usize].push(lines.len());
            }
            lines.extend((!line.tokens.is_empty()).then_some(line));
        }
    }
}
