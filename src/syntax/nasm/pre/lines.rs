//! Splits a file into lines, and tells in the same scan which of them the preprocessor can ignore.

use std::borrow::Cow;

use backpatch_base::source::{Span, Text};

use crate::syntax::nasm::lexical::{NAME, starts_name};
use crate::syntax::nasm::strings::quoted_length;

/// A set of names that ignores case, and that may wrongly claim a name but never wrongly deny one.
pub struct NameFilter(Box<[u64; 1024]>);

/// A line as the file has it.
pub struct RawLine<'a> {
    /// Without its comment, unless it was continued.
    pub code: Cow<'a, [u8]>,
    pub span: Span,
    /// Whether it surely has no macro and no directive.
    pub is_plain: bool,
}

pub struct Lines<'a> {
    rest: &'a [u8],
    end: u32,
}

/// CP/M and DOS editors mark the end of a file with this.
const END_OF_FILE: u8 = 0x1a;

#[derive(Clone, Copy)]
enum Class {
    Other,
    Word,
    Quote,
    Special,
    End,
}

static CLASSES: [Class; 256] = {
    let (mut classes, mut index) = ([Class::Other; 256], 0);
    while index < classes.len() {
        classes[index] = match index as u8 {
            b'\'' | b'"' | b'`' => Class::Quote,
            b'%' => Class::Special,
            b';' | b'\n' | b'\r' | END_OF_FILE => Class::End,
            byte if starts_name(byte) || byte.is_ascii_digit() => Class::Word,
            _ => Class::Other,
        };
        index += 1;
    }
    classes
};

#[inline]
fn mix(hash: u16, byte: u8) -> u16 {
    hash.wrapping_mul(33).wrapping_add((byte | 0x20).into())
}

impl NameFilter {
    pub fn new() -> Self {
        Self(Box::new([0; 1024]))
    }

    #[inline]
    pub fn add(&mut self, name: &[u8]) {
        let hash = usize::from(name.iter().copied().fold(0, mix));
        self.0[hash / 64] |= 1 << (hash % 64);
    }

    #[inline]
    fn has(&self, hash: u16) -> bool {
        self.0[usize::from(hash) / 64] >> (hash % 64) & 1 != 0
    }
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { rest: &text.bytes, end: text.start + text.bytes.len() as u32 }
    }

    #[inline]
    pub fn next(&mut self, macros: &NameFilter) -> Option<RawLine<'a>> {
        let text = self.rest;
        text.first()?;
        let start = self.end - text.len() as u32;
        let (mut at, mut is_plain) = (0, true);
        while let Some(&byte) = text.get(at) {
            match CLASSES[usize::from(byte)] {
                Class::Other => at += 1,
                Class::Word => {
                    is_plain &= !text[at..].starts_with(b"__");
                    let mut hash = 0;
                    while let Some(&byte) = text.get(at).filter(|&&byte| NAME.has(byte) || byte >= 0x80) {
                        (hash, at) = (mix(hash, byte), at + 1);
                    }
                    is_plain &= !macros.has(hash);
                }
                Class::Quote => at += quoted_length(&text[at..]).unwrap_or(1),
                Class::Special => (is_plain, at) = (false, at + 1),
                Class::End => break,
            }
        }
        let span = Span { start, end: start + at as u32 };
        let whole = self.take(at);
        Some(match whole.strip_suffix(b"\\") {
            Some(first) => RawLine { code: self.continued(first).into(), span, is_plain: false },
            None => RawLine { code: text[..at].into(), span, is_plain },
        })
    }

    /// Takes a line that is known to be at least `known` bytes long.
    #[inline]
    fn take(&mut self, known: usize) -> &'a [u8] {
        let length = match self.rest.get(known) {
            Some(b'\n') => known,
            _ => {
                memchr::memchr3(b'\n', b'\r', END_OF_FILE, &self.rest[known..]).map_or(self.rest.len(), |it| known + it)
            }
        };
        let (line, rest) = self.rest.split_at(length);
        self.rest = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
        line
    }

    #[cold]
    fn continued(&mut self, first: &[u8]) -> Vec<u8> {
        let mut joined = first.to_vec();
        loop {
            let line = self.take(0);
            joined.extend_from_slice(line.strip_suffix(b"\\").unwrap_or(line));
            if !line.ends_with(b"\\") {
                return joined;
            }
        }
    }
}
