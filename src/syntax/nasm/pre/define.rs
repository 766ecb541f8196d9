//! Defining single-line macros.

use std::rc::Rc;

use backpatch_base::limits;
use smallvec::SmallVec;

use super::Preprocessor;
use super::token::{Kind, Token, trim};
use crate::asm::Result;

/// A macro's name, and whether a use must match its case.
#[derive(Clone, Copy)]
pub struct Name {
    pub token: Token,
    pub any_case: bool,
}

#[derive(Clone)]
pub struct Single {
    pub name: Name,
    pub parameters: Vec<Passing>,
    pub body: SmallVec<[Token; 4]>,
    /// Its body is another macro's name, and defining or undefining it does so to that one.
    pub is_alias: bool,
}

/// How an argument reaches the body.
#[derive(Clone, Copy, Default)]
pub struct Passing {
    /// `=`: as the value of its expression.
    pub as_number: bool,
    /// `&`: in quotes.
    pub as_string: bool,
    /// `+`: with the arguments after it.
    pub is_greedy: bool,
    /// `!`: with its white space and braces.
    pub is_verbatim: bool,
}

impl Name {
    /// Whether `namesake`, which differs from this at most in case, is a use of it.
    #[inline]
    pub fn answers_to(self, namesake: Token) -> bool {
        self.any_case || self.token.index == namesake.index
    }
}

impl Single {
    pub fn takes(&self, count: usize) -> bool {
        let is_greedy = self.parameters.last().is_some_and(|last| last.is_greedy);
        count == self.parameters.len() || is_greedy && count + 1 >= self.parameters.len()
    }
}

impl Preprocessor<'_> {
    /// Takes a macro's name from the start of `tokens`. One made of several tokens is expanded.
    pub(super) fn macro_name(&mut self, tokens: &mut &[Token]) -> Result<Token> {
        let pieces = tokens.iter().take_while(|it| it.can_name_macro() || it.kind == Kind::Number).count();
        let (pieces, rest) = tokens.split_at(pieces);
        *tokens = rest;
        let name = match *pieces {
            [name] => Some(name),
            _ => self.with_expanded(pieces, |_, name| Ok(name.first().copied().filter(|_| name.len() == 1)))?,
        };
        match name {
            Some(name) if name.kind == Kind::OfContext => self.in_context(name),
            Some(name) if name.can_name_macro() => Ok(name),
            _ => Err(self.error("expected the name of a macro")),
        }
    }

    /// The latest single-line macro that answers to `name`.
    #[inline]
    pub(super) fn single(&self, name: Token) -> Option<&Rc<Single>> {
        self.namesakes(name)?.singles.iter().rfind(|single| single.name.answers_to(name))
    }

    /// The name that `name` finally stands for.
    #[inline]
    pub(super) fn past_aliases(&self, mut name: Token) -> Token {
        const LONGEST_CHAIN: usize = 100;
        for _ in 0..LONGEST_CHAIN {
            match self.single(name).filter(|single| single.is_alias) {
                Some(alias) => name = alias.body[0],
                None => break,
            }
        }
        name
    }

    pub(super) fn store(&mut self, mut single: Single) {
        if !single.is_alias {
            single.name.token = self.past_aliases(single.name.token);
        }
        let singles = &mut self.namesakes_mut(single.name.token).singles;
        let is_replaced = |old: &&mut Rc<Single>| {
            let (had, has) = (old.parameters.len(), single.parameters.len());
            (single.name.any_case || old.name.answers_to(single.name.token)) && (had == has || had == 0 || has == 0)
        };
        match singles.iter_mut().rfind(is_replaced) {
            Some(old) => *Rc::make_mut(old) = single,
            None => singles.push(Rc::new(single)),
        }
    }

    pub(super) fn store_plain(&mut self, name: Name, body: &[Token]) {
        self.store(Single { name, parameters: Vec::new(), body: SmallVec::from_slice(body), is_alias: false });
    }

    pub(super) fn store_number(&mut self, name: Name, value: i64) {
        let mut body = self.buffer();
        self.lexicon.push_number(value, &mut body);
        self.store_plain(name, &body);
        self.recycle(body);
    }

    pub(super) fn undefine(&mut self, name: Token) {
        self.namesakes_mut(name).singles.retain(|single| !single.name.answers_to(name));
    }

    /// `%define`, or with `expands_now`, `%xdefine`.
    pub(super) fn define(&mut self, name: Name, rest: &[Token], expands_now: bool) -> Result<()> {
        let (mut parameters, mut body) = (Vec::new(), self.buffer());
        if let [Token::OPEN, rest @ ..] = rest {
            let end = rest.iter().position(|&token| token == Token::CLOSE);
            let end = end.ok_or_else(|| self.error("the list of parameters has no `)`"))?;
            let list = rest[..end].split(|&token| token == Token::COMMA).map(|written| self.parameter(written));
            let names: Vec<_>;
            (names, parameters) = list.collect::<Result<_>>()?;
            if names.len() > limits::MACRO_PARAMETERS {
                return Err(self.error(format!("this is past the limit of {} parameters", limits::MACRO_PARAMETERS)));
            }
            body.extend(trim(&rest[end + 1..]).iter().map(|&token| {
                let index = names.iter().position(|&name| name == Some(token));
                index.map_or(token, |index| Token { kind: Kind::Argument, index: index as u32 })
            }));
        } else {
            body.extend_from_slice(trim(rest));
        }
        if expands_now {
            self.expand(&mut body)?;
        }
        self.store(Single { name, parameters, body: SmallVec::from_slice(trim(&body)), is_alias: false });
        self.recycle(body);
        Ok(())
    }

    fn parameter(&self, written: &[Token]) -> Result<(Option<Token>, Passing)> {
        let (mut name, mut passing) = (None, Passing::default());
        for &token in written {
            match self.lexicon.text(token) {
                b" " => {}
                b"=" => passing.as_number = true,
                b"&" | b"&&" => passing.as_string = true,
                b"+" => passing.is_greedy = true,
                b"!" => passing.is_verbatim = true,
                _ if token.kind == Kind::Name && name.is_none() => name = Some(token),
                _ => return Err(self.error(format!("expected a parameter, but found `{}`", self.lexicon.shown(token)))),
            }
        }
        Ok((name, passing))
    }
}
