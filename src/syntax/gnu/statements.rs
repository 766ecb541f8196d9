//! Splits text into statements, and drops comments.

use std::borrow::Cow;
use std::ops::Range;

use backpatch_base::source::{Span, Text};

use super::{NAME, Traits, strings};
use crate::asm::{Assembly, Error};
use crate::syntax::cursor::{ByteSet, Cursor, parse_digits};

/// One statement. A `/* */` comment inside it has become spaces, so positions stay true.
pub struct Statement<'a> {
    bytes: Cow<'a, [u8]>,
    start: u32,
}

pub struct Statements<'a> {
    pub text: &'a Text,
    /// The text, up to the end of the part to read.
    bytes: &'a [u8],
    /// Where the next statement starts.
    pub at: usize,
    slash_comments: bool,
}

impl Statement<'_> {
    #[inline]
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(&self.bytes, self.start)
    }
}

impl<'a> Statements<'a> {
    pub fn new(text: &'a Text, range: Range<usize>, traits: Traits) -> Self {
        Self { text, bytes: &text.bytes[..range.end], at: range.start, slash_comments: traits.slash_comments }
    }

    #[inline]
    pub fn next(&mut self, assembly: &mut Assembly) -> Option<Statement<'a>> {
        static NOTABLE: ByteSet = ByteSet::of(b"\n\r;#/\"'");
        let (bytes, start) = (self.bytes, self.at);
        if start >= bytes.len() {
            return None;
        }
        let mut comments = Vec::new();
        let mut end = start;
        self.at = loop {
            end += bytes[end..].iter().position(|&byte| NOTABLE.has(byte)).unwrap_or(bytes.len() - end);
            match bytes[end..] {
                [] | [b'\n' | b'\r' | b';', ..] => break end + 1,
                [b'"', ..] => end += strings::quoted_length(&bytes[end..]).unwrap_or_else(|| self.line_end(end) - end),
                [b'\'', ..] => end += strings::character_length(&bytes[end..]),
                [b'/', b'*', ..] => {
                    let close = self.comment_end(end, assembly);
                    comments.push(end - start..close - start);
                    end = close;
                }
                [b'/', ..] if !self.slash_comments || !bytes[start..end].trim_ascii().is_empty() => end += 1,
                _ => {
                    let line_end = self.line_end(end);
                    if end == start {
                        self.note_line_marker(end + 1..line_end, assembly);
                    }
                    break line_end + 1;
                }
            }
        };
        let mut statement = Cow::Borrowed(&bytes[start..end]);
        comments.into_iter().for_each(|comment| statement.to_mut()[comment].fill(b' '));
        Some(Statement { bytes: statement, start: self.text.start + start as u32 })
    }

    fn line_end(&self, from: usize) -> usize {
        memchr::memchr2(b'\n', b'\r', &self.bytes[from..]).map_or(self.bytes.len(), |length| from + length)
    }

    fn comment_end(&self, open: usize, assembly: &mut Assembly) -> usize {
        memchr::memmem::find(&self.bytes[open + 2..], b"*/").map(|length| open + length + 4).unwrap_or_else(|| {
            let start = self.text.start + open as u32;
            assembly.report(Error::new(Span { start, end: start + 2 }, "this comment has no `*/`"));
            self.bytes.len()
        })
    }

    /// Follows the C preprocessor's `# LINE "FILE"`, so that messages name the file that was written.
    fn note_line_marker(&self, comment: Range<usize>, assembly: &mut Assembly) {
        let mut cursor = Cursor::new(&self.bytes[comment.clone()], 0);
        let mut name = Vec::new();
        if let Some(line) = parse_digits(cursor.word(&NAME).bytes, 10).and_then(|line| u32::try_from(line).ok())
            && cursor.peek() == Some(b'"')
            && strings::append_string(&mut cursor, &mut name).is_ok()
        {
            assembly.sources.renumber(self.text.start + comment.end as u32, &String::from_utf8_lossy(&name), line);
        }
    }
}
