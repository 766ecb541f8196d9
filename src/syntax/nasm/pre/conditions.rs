//! `%if` and its kin.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use backpatch_base::source::Span;

use super::body::Line;
use super::builtin::Package;
use super::token::{Kind, Token, trim};
use super::{Flow, Preprocessor};
use crate::asm::{Error, Result};
use crate::syntax::nasm::strings::unquote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    If(Condition),
    ElseIf(Condition),
    Else,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    test: Test,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Test {
    NotZero,
    Defined,
    Alias,
    Macro,
    Context,
    Environment,
    Identical,
    IdenticalButForCase,
    StartsWith(Kind),
    OneToken,
    Empty,
    Usable,
    Using,
}

pub struct Conditional {
    state: State,
    has_else: bool,
    at: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Taking,
    Seeking,
    /// A branch was taken, or none may be.
    Done,
}

impl Condition {
    /// The condition that `suffix` names after `%if`, `%elif` or `%is`.
    pub fn named(suffix: &[u8]) -> Option<Self> {
        let test = |name: &[u8]| {
            Some(match name {
                b"" => Test::NotZero,
                b"def" => Test::Defined,
                b"defalias" => Test::Alias,
                b"macro" => Test::Macro,
                b"ctx" => Test::Context,
                b"env" => Test::Environment,
                b"idn" => Test::Identical,
                b"idni" => Test::IdenticalButForCase,
                b"id" => Test::StartsWith(Kind::Name),
                b"num" => Test::StartsWith(Kind::Number),
                b"str" => Test::StartsWith(Kind::String),
                b"token" => Test::OneToken,
                b"empty" => Test::Empty,
                b"usable" => Test::Usable,
                b"using" => Test::Using,
                _ => return None,
            })
        };
        let plain = test(suffix).map(|test| Self { test, is_negated: false });
        plain.or_else(|| Some(Self { test: test(suffix.strip_prefix(b"n")?)?, is_negated: true }))
    }
}

fn words(tokens: &[Token]) -> impl Iterator<Item = Token> {
    tokens.iter().copied().filter(|&token| token != Token::SPACE)
}

impl Preprocessor<'_> {
    #[inline]
    pub(super) fn is_skipping(&self) -> bool {
        self.conditionals.last().is_some_and(|open| open.state != State::Taking)
    }

    pub(super) fn conditional(&mut self, step: Step, line: &Line) -> Result<()> {
        if let Step::If(_) = step {
            let state = if self.is_skipping() { State::Done } else { State::Seeking };
            self.conditionals.push(Conditional { state, has_else: false, at: self.at });
        }
        let Some(open) = self.conditionals.last_mut() else { return Err(self.error("there is no `%if` before this")) };
        let (is_seeking, had_else) = (open.state == State::Seeking, open.has_else);
        open.state = State::Done;
        let is_taken = match step {
            Step::End => {
                self.conditionals.pop();
                return Ok(());
            }
            _ if had_else => {
                return Err(Error::warning(self.this_line(), "this follows `%else`, so it is never taken"));
            }
            Step::Else => {
                open.has_else = true;
                true
            }
            Step::If(condition) | Step::ElseIf(condition) => {
                is_seeking && self.with_parameters(line, |this, tokens| this.holds(condition, trim(&tokens[1..])))?
            }
        };
        if let Some(open) = self.conditionals.last_mut().filter(|_| is_seeking) {
            open.state = if is_taken { State::Taking } else { State::Seeking };
        }
        Ok(())
    }

    /// Reports the conditionals that a file leaves open, above the `outer` ones.
    pub(super) fn close_conditionals(&mut self, outer: usize) {
        if let Some(open) = self.conditionals.get(outer).filter(|_| self.flow == Flow::Next) {
            self.report(Error::new(open.at, "this has no `%endif`"));
        }
        self.conditionals.truncate(outer);
    }

    pub(super) fn holds(&mut self, condition: Condition, mut tokens: &[Token]) -> Result<bool> {
        let holds = match condition.test {
            test @ (Test::Defined | Test::Alias) => {
                let mut is_defined = false;
                for name in words(tokens) {
                    let name = self.macro_name(&mut &[name][..])?;
                    is_defined |= match test {
                        Test::Alias => self.single(name).is_some_and(|single| single.is_alias),
                        _ => self.is_defined(self.past_aliases(name)),
                    };
                    if is_defined {
                        break;
                    }
                }
                is_defined
            }
            Test::Macro => {
                let name = self.macro_name(&mut tokens)?;
                self.with_expanded(tokens, |this, mut rest| {
                    let arity = (!rest.is_empty()).then(|| this.arity(&mut rest)).transpose()?;
                    Ok(this.has_multi(name, arity.as_ref()))
                })?
            }
            Test::Context => {
                let current = self.contexts.last().and_then(|context| context.name);
                current.is_some_and(|current| words(tokens).any(|name| self.is_same(name, current, true)))
            }
            test => self.with_expanded(tokens, |this, tokens| this.holds_for_expanded(test, tokens))?,
        };
        Ok(holds != condition.is_negated)
    }

    fn is_defined(&self, name: Token) -> bool {
        self.single(name).is_some() || self.lexicon.entry(name).builtin.is_some()
    }

    fn holds_for_expanded(&mut self, test: Test, tokens: &[Token]) -> Result<bool> {
        Ok(match test {
            Test::Identical | Test::IdenticalButForCase => {
                let comma = tokens.iter().position(|&token| token == Token::COMMA);
                let comma = comma.ok_or_else(|| self.error("expected two texts with a comma between them"))?;
                let (mut left, mut right) = (words(&tokens[..comma]), words(&tokens[comma + 1..]));
                let any_case = test == Test::IdenticalButForCase;
                left.all(|left| right.next().is_some_and(|right| self.is_same(left, right, any_case)))
                    && right.next().is_none()
            }
            Test::StartsWith(kind) => {
                let is_sign = |token: &Token| kind == Kind::Number && matches!(*token, Token::PLUS | Token::MINUS);
                words(tokens).find(|token| !is_sign(token)).is_some_and(|first| first.kind == kind)
            }
            Test::OneToken => tokens.len() == 1,
            Test::Empty => tokens.is_empty(),
            Test::Environment => words(tokens).any(|name| self.environment(name).is_some()),
            Test::Usable | Test::Using => Package::named(&self.word_or_string(tokens)?)
                .is_some_and(|package| test == Test::Usable || self.packages.contains(&package)),
            _ => self.number(tokens)? != 0,
        })
    }

    pub(super) fn is_same(&self, left: Token, right: Token, any_case: bool) -> bool {
        if left.kind == Kind::String && right.kind == Kind::String {
            let [left, right] = [left, right].map(|token| unquote(self.lexicon.text(token)));
            return left == right || any_case && left.eq_ignore_ascii_case(&right);
        }
        left == right || any_case && self.lexicon.entry(left).folded == self.lexicon.entry(right).folded
    }

    /// The value of the environment variable that `name` names, with or without `%!` and quotes.
    pub(super) fn environment(&self, name: Token) -> Option<Vec<u8>> {
        let text = self.lexicon.text(name);
        let name = match text.strip_prefix(b"%!").unwrap_or(text) {
            quoted @ [b'\'' | b'"' | b'`', ..] => unquote(quoted),
            bare => bare.to_vec(),
        };
        std::env::var_os(OsStr::from_bytes(&name)).map(OsStringExt::into_vec)
    }
}
