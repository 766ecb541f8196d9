//! The preprocessor's tokens. Each distinct text is stored once, so a token is one number, and
//! finding the macro that it names takes no hashing.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::builtin::Builtin;
use super::directives::Directive;
use crate::syntax::nasm::lexical::{name_length, number_length, starts_name};
use crate::syntax::nasm::strings::{is_quote, quoted_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Space,
    Name,
    Number,
    Float,
    String,
    /// A byte that never joins its neighbours to make another token.
    Mark,
    Operator,
    /// `%name`: a directive or a function.
    Keyword,
    /// `%$name`.
    OfContext,
    /// `%!name`.
    Environment,
    /// `%+`.
    Paste,
    /// `%1`, `%-1`, `%{1:3}` and so on.
    Parameter,
    /// `%%name`.
    OfCall,
    /// `%[...]`.
    Indirect,
    /// `%?` and `%??`, with or without a star.
    OwnName,
    /// `%,`.
    OptionalComma,
    /// A single-line macro's parameter. Its index is its position, and it has no text.
    Argument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub index: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    start: u32,
    length: u32,
    /// The index of the same text in lower case.
    pub folded: u32,
    pub directive: Option<Directive>,
    pub builtin: Option<Builtin>,
}

pub struct Lexicon {
    entries: Vec<Entry>,
    texts: Vec<u8>,
    by_text: HashTable<u32>,
}

impl Token {
    pub const SPACE: Self = Self { kind: Kind::Space, index: b' ' as u32 };
    pub const COMMA: Self = Self::mark(b',');
    pub const OPEN: Self = Self::mark(b'(');
    pub const CLOSE: Self = Self::mark(b')');
    pub const OPEN_BRACE: Self = Self::mark(b'{');
    pub const CLOSE_BRACE: Self = Self::mark(b'}');
    pub const COLON: Self = Self::mark(b':');
    pub const PLUS: Self = Self::mark(b'+');
    pub const MINUS: Self = Self::mark(b'-');

    const fn mark(byte: u8) -> Self {
        Self { kind: Kind::Mark, index: byte as u32 }
    }

    /// Whether it is replaced before the line is looked at.
    #[inline]
    pub fn is_substituted(self) -> bool {
        matches!(self.kind, Kind::Parameter | Kind::OfCall | Kind::Indirect | Kind::OwnName)
    }

    #[inline]
    pub fn can_name_macro(self) -> bool {
        matches!(self.kind, Kind::Name | Kind::Keyword | Kind::OfContext)
    }
}

#[inline]
pub fn trim(mut tokens: &[Token]) -> &[Token] {
    while let [Token::SPACE, rest @ ..] | [rest @ .., Token::SPACE] = tokens {
        tokens = rest;
    }
    tokens
}

/// The digits of `value`, written into the end of `room`.
#[inline]
pub fn decimal(mut value: u64, room: &mut [u8; 20]) -> &[u8] {
    let mut start = room.len();
    while start == room.len() || value > 0 {
        start -= 1;
        (room[start], value) = (b'0' + (value % 10) as u8, value / 10);
    }
    &room[start..]
}

impl Entry {
    #[inline]
    fn text<'a>(&self, texts: &'a [u8]) -> &'a [u8] {
        &texts[self.start as usize..][..self.length as usize]
    }
}

impl Lexicon {
    /// An ASCII byte on its own is its own index.
    pub fn new() -> Self {
        let entry = |byte: u8| Entry {
            start: byte.into(),
            length: 1,
            folded: byte.to_ascii_lowercase().into(),
            directive: None,
            builtin: None,
        };
        Self { entries: (0..128).map(entry).collect(), texts: (0..128).collect(), by_text: HashTable::new() }
    }

    #[inline]
    pub fn entry(&self, token: Token) -> &Entry {
        &self.entries[token.index as usize]
    }

    #[inline]
    pub fn text(&self, token: Token) -> &[u8] {
        self.entry(token).text(&self.texts)
    }

    pub fn shown(&self, token: Token) -> String {
        String::from_utf8_lossy(self.text(token)).into_owned()
    }

    #[inline]
    pub fn token(&mut self, kind: Kind, text: &[u8]) -> Token {
        if let &[byte @ ..128] = text {
            return Token { kind, index: byte.into() };
        }
        let hash = FixedState::default().hash_one(text);
        let known = self.by_text.find(hash, |&index| self.entries[index as usize].text(&self.texts) == text);
        Token { kind, index: known.copied().unwrap_or_else(|| self.add(text, hash)) }
    }

    fn add(&mut self, text: &[u8], hash: u64) -> u32 {
        let has_capitals = !text.first().copied().is_some_and(is_quote) && text.iter().any(u8::is_ascii_uppercase);
        let folded = has_capitals.then(|| self.token(Kind::Name, &text.to_ascii_lowercase()).index);
        let Self { entries, texts, by_text } = self;
        let index = entries.len() as u32;
        entries.push(Entry {
            start: texts.len() as u32,
            length: text.len() as u32,
            folded: folded.unwrap_or(index),
            directive: text.strip_prefix(b"%").and_then(Directive::named),
            builtin: Builtin::named(text),
        });
        texts.extend_from_slice(text);
        by_text.insert_unique(hash, index, |&it| FixedState::default().hash_one(entries[it as usize].text(texts)));
        index
    }

    /// Appends a number, which is two tokens if it is negative.
    pub fn push_number(&mut self, value: i64, out: &mut Vec<Token>) {
        out.extend((value < 0).then_some(Token::MINUS));
        out.push(self.token(Kind::Number, decimal(value.unsigned_abs(), &mut [0; 20])));
    }

    /// Appends the tokens of one line, up to any comment.
    pub fn split(&mut self, mut text: &[u8], out: &mut Vec<Token>) {
        while text.first().is_some_and(|&byte| byte != b';') {
            let (kind, length) = first_token(text);
            let (word, rest) = text.split_at(length);
            text = rest;
            match word {
                _ if kind == Kind::Space => out.extend((!matches!(rest, [] | [b';', ..])).then_some(Token::SPACE)),
                [b'%', b'{', inner @ .., b'}'] => {
                    let plain = [b"%", inner].concat();
                    let kind = if inner.contains(&b':') { Kind::Parameter } else { first_token(&plain).0 };
                    out.push(self.token(kind, &plain));
                }
                _ => out.push(self.token(kind, word)),
            }
        }
    }
}

/// The kind and length of the token that starts `text`.
#[inline]
fn first_token(text: &[u8]) -> (Kind, usize) {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\x0b' | b'\x0c');
    match *text {
        [first, ..] if starts_name(first) => (Kind::Name, name_length(text)),
        [first, ..] if is_space(&first) => (Kind::Space, text.iter().take_while(|byte| is_space(byte)).count()),
        [b',' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'+' | b'-' | b'*' | b':', ..] => (Kind::Mark, 1),
        [b'0'..=b'9', ..] | [b'$', b'0'..=b'9', ..] => match number_length(text) {
            (length, true) => (Kind::Float, length),
            (length, false) => (Kind::Number, length),
        },
        [b'$', second, ..] if starts_name(second) => (Kind::Name, name_length(text)),
        [b'%', ..] => percent_token(&text[1..]).map_or((Kind::Operator, 1), |(kind, length)| (kind, length + 1)),
        [first, ..] if is_quote(first) => {
            quoted_length(text).map_or((Kind::Operator, text.len()), |it| (Kind::String, it))
        }
        [b'<', b'<', b'<', ..] | [b'>', b'>', b'>', ..] | [b'<', b'=', b'>', ..] => (Kind::Operator, 3),
        [b'<' | b'>' | b'!' | b'=', b'=', ..] | [b'<', b'>', ..] => (Kind::Operator, 2),
        [first @ (b'<' | b'>' | b'/' | b'&' | b'|' | b'^' | b'$'), second, ..] if first == second => {
            (Kind::Operator, 2)
        }
        _ => (Kind::Operator, 1),
    }
}

/// The same, for what follows a percent sign, unless the sign stands alone.
fn percent_token(text: &[u8]) -> Option<(Kind, usize)> {
    let digits = |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let name = || 1 + name_length(&text[1..]);
    Some(match *text {
        [b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..] => (Kind::Parameter, digits(1)),
        [b'+', ..] => (Kind::Paste, 1),
        [b'{', ..] => (Kind::Keyword, enclosed_length(text, b'}')?),
        [b'[', ..] => (Kind::Indirect, enclosed_length(text, b']')?),
        [b'*', b'?', b'?', ..] => (Kind::OwnName, 3),
        [b'*' | b'?', b'?', ..] => (Kind::OwnName, 2),
        [b'?', ..] => (Kind::OwnName, 1),
        [b',', ..] => (Kind::OptionalComma, 1),
        [b'!', quote, ..] if is_quote(quote) => (Kind::Environment, 1 + quoted_length(&text[1..])?),
        [b'!' | b'%' | b'$', ..] if name() == 1 => (Kind::Operator, 1),
        [b'!', ..] => (Kind::Environment, name()),
        [b'%', ..] => (Kind::OfCall, name()),
        [b'$', ..] => (Kind::OfContext, name()),
        _ => (Kind::Keyword, Some(name_length(text)).filter(|&length| length > 0)?),
    })
}

/// The length up to the `close` that matches the first byte.
fn enclosed_length(text: &[u8], close: u8) -> Option<usize> {
    let (mut depth, mut at) = (1, 1);
    while depth > 0 {
        let byte = *text.get(at)?;
        depth += i32::from(byte == text[0]) - i32::from(byte == close);
        at += if is_quote(byte) { quoted_length(&text[at..])? } else { 1 };
    }
    Some(at)
}
