//! Multi-line macros and repeats: defining them, and running them.

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use std::sync::Arc;

use backpatch_base::source::Span;
use smallvec::SmallVec;

use super::body::Body;
use super::define::Name;
use super::token::{Kind, Token, trim};
use super::{Flow, Preprocessor};
use crate::asm::{Error, Result};
use crate::syntax::cursor::parse_digits;

pub struct Multi {
    pub name: Name,
    pub shown: Arc<str>,
    arity: Arity,
    defaults: Vec<Vec<Token>>,
    body: Body,
    is_recursive: bool,
    /// It uses `%00`, so a label before the call is its to place.
    takes_label: bool,
}

/// How many parameters a macro takes.
#[derive(Clone, PartialEq, Eq)]
pub struct Arity {
    counts: RangeInclusive<usize>,
    /// The last takes the rest of the line.
    is_greedy: bool,
}

/// A macro that is running.
pub struct Call {
    pub definition: Rc<Multi>,
    pub at: Span,
    pub serial: u64,
    /// Its name as the call spells it.
    pub name: Token,
    pub label: Option<Token>,
    pub tokens: Vec<Token>,
    /// Each is a part of `tokens`.
    pub arguments: Arguments,
}

type Arguments = SmallVec<[Range<usize>; 10]>;

impl Arity {
    fn takes(&self, count: usize) -> bool {
        self.counts.contains(&count) || self.is_greedy && count > *self.counts.end()
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.takes(*other.counts.start()) || other.takes(*self.counts.start())
    }
}

/// Splits at commas, except within braces that enclose a whole argument.
fn split_arguments(tokens: &[Token]) -> Arguments {
    let (mut arguments, mut start) = (Arguments::new(), 0);
    while start <= tokens.len() && !tokens.is_empty() {
        start += tokens[start..].iter().take_while(|&&token| token == Token::SPACE).count();
        let braced = braced_length(&tokens[start..]).unwrap_or(0);
        let length = tokens[start + braced..].iter().position(|&token| token == Token::COMMA);
        let end = length.map_or(tokens.len(), |length| start + braced + length);
        arguments.push(start..start + trim(&tokens[start..end]).len());
        start = end + 1;
    }
    arguments
}

fn braced_length(tokens: &[Token]) -> Option<usize> {
    tokens.first().filter(|&&first| first == Token::OPEN_BRACE)?;
    let mut depth = 0;
    let close = tokens.iter().position(|&token| {
        depth += i32::from(token == Token::OPEN_BRACE) - i32::from(token == Token::CLOSE_BRACE);
        depth == 0
    });
    close.map(|close| close + 1)
}

fn without_braces(tokens: &[Token], argument: Range<usize>) -> Range<usize> {
    let is_braced = braced_length(&tokens[argument.clone()]) == Some(argument.len());
    if is_braced { argument.start + 1..argument.end - 1 } else { argument }
}

impl Preprocessor<'_> {
    /// Takes `2`, `1-3`, `0-*` or the like, and any `+` and `.nolist` after it.
    pub(super) fn arity(&self, tokens: &mut &[Token]) -> Result<Arity> {
        let mut length = tokens.iter().take_while(|&&token| token != Token::SPACE && token != Token::COMMA).count();
        let text: Vec<_> = tokens[..length].iter().flat_map(|&token| self.lexicon.text(token)).copied().collect();
        if let [Token::SPACE, next, ..] = tokens[length..]
            && self.lexicon.text(next).eq_ignore_ascii_case(b".nolist")
        {
            length += 2;
        }
        *tokens = trim(&tokens[length..]);
        let text = text.split(|&byte| byte == b'.').next().unwrap_or_default();
        let counts = text.strip_suffix(b"+").unwrap_or(text);
        let mut bounds = counts.splitn(2, |&byte| byte == b'-').map(|bound| match bound {
            b"*" => Some(usize::MAX),
            _ => parse_digits(bound, 10).map(|count| count as usize),
        });
        let least = bounds.next().flatten();
        match least.zip(bounds.next().unwrap_or(least)) {
            Some((least, most)) if least <= most => Ok(Arity { counts: least..=most, is_greedy: counts != text }),
            _ => Err(self.error("expected a count of parameters, such as `2`, `1-3` or `1-*`")),
        }
    }

    pub(super) fn define_multi(&mut self, name: Name, rest: &[Token], body: Body, is_recursive: bool) -> Result<()> {
        let (arity, defaults) = self.with_expanded(rest, |this, mut rest| {
            let arity = this.arity(&mut rest)?;
            Ok((arity, split_arguments(rest).into_iter().map(|it| rest[without_braces(rest, it)].to_vec()).collect()))
        })?;
        let label = self.lexicon.token(Kind::Parameter, b"%00");
        let takes_label = body.lines().iter().any(|line| line.has_parameters && line.tokens.contains(&label));
        let shown = self.lexicon.shown(name.token).into();
        let multi = Rc::new(Multi { name, shown, arity, defaults, body, is_recursive, takes_label });
        let multis = &mut self.namesakes_mut(name.token).multis;
        multis.retain(|old| old.name.token != name.token || old.arity != multi.arity);
        multis.push(multi);
        Ok(())
    }

    pub(super) fn undefine_multi(&mut self, name: Token, rest: &[Token]) -> Result<()> {
        let arity = self.with_expanded(rest, |this, mut rest| this.arity(&mut rest))?;
        self.namesakes_mut(name).multis.retain(|old| !old.name.answers_to(name) || old.arity != arity);
        Ok(())
    }

    /// The macros that answer to `name`, the latest first.
    #[inline]
    fn multis(&self, name: Token) -> impl Iterator<Item = &Rc<Multi>> {
        let all = self.namesakes(name).filter(|_| name.kind == Kind::Name).map_or(&[][..], |it| &it.multis);
        all.iter().rev().filter(move |multi| multi.name.answers_to(name))
    }

    pub(super) fn has_multi(&self, name: Token, arity: Option<&Arity>) -> bool {
        self.multis(name).any(|multi| arity.is_none_or(|arity| multi.arity.overlaps(arity)))
    }

    fn is_running(&self, multi: &Rc<Multi>) -> bool {
        !multi.is_recursive && self.calls.iter().any(|call| Rc::ptr_eq(&call.definition, multi))
    }

    /// The macro that `name` calls with the arguments `rest`.
    fn callee(&self, name: Token, rest: &[Token]) -> Option<(Rc<Multi>, Arguments)> {
        self.multis(name).next()?;
        let mut arguments = split_arguments(rest);
        let taking = |count| self.multis(name).find(|multi| multi.arity.takes(count));
        let mut multi = taking(arguments.len());
        // NASM forgets an empty last argument, and lets it stand for none.
        if arguments.len() > 1 && arguments.last().is_some_and(Range::is_empty) {
            arguments.pop();
            multi = multi.or_else(|| taking(arguments.len()));
        }
        multi.filter(|multi| !self.is_running(multi)).map(|multi| (Rc::clone(multi), arguments))
    }

    /// Runs the macro that the line calls, after any label, and returns whether there is one.
    pub(super) fn call(&mut self, line: &[Token]) -> Result<bool> {
        let Some((&first, rest)) = line.split_first() else { return Ok(false) };
        let (mut label, mut name, mut rest) = (None, first, trim(rest));
        let mut callee = self.callee(name, rest);
        if callee.is_none()
            && matches!(first.kind, Kind::Name | Kind::OfContext)
            && let [second, after @ ..] = trim(rest.strip_prefix(&[Token::COLON]).unwrap_or(rest))
        {
            (label, name, rest) = (Some(first), *second, trim(after));
            callee = self.callee(name, rest);
        }
        let Some((definition, mut arguments)) = callee else { return Ok(false) };
        if let Some(label) = label.filter(|_| !definition.takes_label) {
            self.assemble(&[label, Token::COLON])?;
        }
        let (least, most) = definition.arity.counts.clone().into_inner();
        if arguments.len() > most {
            let end = arguments.last().map_or(0, |last| last.end);
            arguments.truncate(most);
            arguments.last_mut().into_iter().for_each(|last| last.end = end);
        }
        arguments.iter_mut().for_each(|argument| *argument = without_braces(rest, argument.clone()));
        let mut tokens = self.buffer();
        tokens.extend_from_slice(rest);
        if arguments.len() < least {
            arguments.push(0..0);
        }
        for default in definition.defaults.iter().skip(arguments.len() - least) {
            arguments.push(tokens.len()..tokens.len() + default.len());
            tokens.extend_from_slice(default);
        }
        self.parser.input.enter(self.at)?;
        self.serial += 1;
        let call = Call {
            definition: Rc::clone(&definition),
            at: self.at,
            serial: self.serial,
            name,
            label,
            tokens,
            arguments,
        };
        self.calls.push(call);
        self.run_body(&definition.body);
        self.calls.pop().into_iter().for_each(|call| self.recycle(call.tokens));
        self.parser.input.leave();
        self.resume_after(Flow::LeaveMacro);
        Ok(true)
    }

    pub(super) fn repeat(&mut self, count: i64, body: &Body) -> Result<()> {
        let count = u64::try_from(count).unwrap_or_else(|_| {
            self.report(Error::warning(self.this_line(), format!("the count is negative: {count}")));
            0
        });
        self.parser.input.enter(self.at)?;
        self.repeats += 1;
        let (spent, mut result) = (self.parser.input.spent(), Ok(()));
        for done in 1..=if body.lines().is_empty() { 0 } else { count } {
            self.run_body(body);
            result = self.parser.input.afford_repeats(spent, done, count - done, self.at);
            if result.is_err() || self.flow != Flow::Next {
                break;
            }
        }
        self.repeats -= 1;
        self.parser.input.leave();
        self.resume_after(Flow::LeaveRepeat);
        result.or_else(|error| if self.flow == Flow::Stop { Ok(()) } else { Err(error) })
    }

    fn resume_after(&mut self, exit: Flow) {
        if self.flow == exit {
            self.flow = Flow::Next;
        }
    }

    /// Adds to the error in `line` why the macro that it seems to call was passed over.
    #[cold]
    pub(super) fn explain_missed_call(&self, line: &[Token], error: Error) -> Error {
        let Some(multi) = self.multis(line[0]).next().filter(|multi| !self.is_running(multi)) else { return error };
        let count = split_arguments(trim(&line[1..])).len();
        error.help(format!("there is a macro `{}`, but none that takes {count} parameters", multi.shown))
    }
}
