//! `.macro`, `.rept` and `.irp`. They work on text, which is then read like any other.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use backpatch_base::source::{Origin, Span, Text};
use foldhash::HashMap;

use super::conditionals::first_word;
use super::expression::required_name;
use super::words::Words;
use super::{Flow, NAME, Parser, Statements};
use crate::asm::{Error, Result};
use crate::syntax::cursor::{Cursor, Word};

#[derive(Debug, Default)]
pub struct Macros {
    by_name: HashMap<Vec<u8>, Rc<Macro>>,
    /// How many have been expanded, for `\@`.
    expanded: u64,
    depth: usize,
}

#[derive(Debug)]
pub struct Macro {
    name: Arc<str>,
    parameters: Vec<Parameter>,
    body: Body,
}

#[derive(Debug, Default)]
struct Parameter {
    name: Vec<u8>,
    default: Vec<u8>,
    is_required: bool,
    takes_rest: bool,
}

#[derive(Debug)]
struct Body {
    text: Text,
    range: Range<usize>,
}

/// The directives that open one kind of body, and the one that closes it.
type Brackets = (&'static [&'static str], &'static str);

const MACRO: Brackets = (&[".macro"], ".endm");
const REPEAT: Brackets = (&[".rept", ".rep", ".irp", ".irpc", ".irep", ".irepc"], ".endr");

impl Macros {
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<Rc<Macro>> {
        if self.by_name.is_empty() {
            return None;
        }
        let has_capitals = name.iter().any(u8::is_ascii_uppercase);
        if has_capitals { self.by_name.get(&name.to_ascii_lowercase()) } else { self.by_name.get(name) }.cloned()
    }
}

impl Body {
    fn span(&self) -> Span {
        Span { start: self.text.start + self.range.start as u32, end: self.text.start + self.range.end as u32 }
    }

    /// The text with each `\parameter` replaced. `None` if that grows past `limit` bytes.
    fn substitute(
        &self,
        parameters: &[Parameter],
        arguments: &[Cow<'_, [u8]>],
        number: u64,
        limit: u64,
    ) -> Option<Vec<u8>> {
        let mut rest = &self.text.bytes[self.range.clone()];
        let mut text = Vec::with_capacity(rest.len());
        while let Some(backslash) = memchr::memchr(b'\\', rest) {
            text.extend_from_slice(&rest[..backslash]);
            rest = &rest[backslash + 1..];
            let name = &rest[..rest.iter().take_while(|&&byte| NAME.has(byte)).count()];
            let (replacement, length): (&[u8], _) = match (rest, parameters.iter().position(|it| it.name == name)) {
                (_, Some(index)) => (&arguments[index], name.len()),
                ([b'(', b')', ..], _) => (b"", 2),
                ([b'@', ..], _) => (&number.to_string().into_bytes(), 1),
                _ => (b"\\", 0),
            };
            text.extend_from_slice(replacement);
            rest = &rest[length..];
            if text.len() as u64 > limit {
                return None;
            }
        }
        text.extend_from_slice(rest);
        Some(text)
    }
}

fn parameters(cursor: &mut Cursor<'_>, words: Words) -> Result<Vec<Parameter>> {
    let mut parameters: Vec<Parameter> = Vec::new();
    cursor.eat(b',');
    while !cursor.at_end() {
        let name = required_name(cursor, "a parameter's name")?;
        if parameters.iter().any(|parameter| parameter.name == name.bytes) {
            return Err(name.error(format!("there is already a parameter `{}`", name.shown())));
        }
        let mut parameter = Parameter { name: name.bytes.to_vec(), ..Parameter::default() };
        if cursor.eat(b':') {
            match cursor.word(&NAME) {
                Word { bytes: b"req", .. } => parameter.is_required = true,
                Word { bytes: b"vararg", .. } => parameter.takes_rest = true,
                other => return Err(other.error("expected `req` or `vararg`")),
            }
        }
        if cursor.eat(b'=') {
            parameter.default = words.argument(cursor).into_owned();
        }
        parameters.push(parameter);
        cursor.eat(b',');
    }
    Ok(parameters)
}

impl Macro {
    /// Takes a call's arguments, by position or as `name=value`.
    fn arguments<'a>(&'a self, call: Word<'_>, cursor: &mut Cursor<'a>, words: Words) -> Result<Vec<Cow<'a, [u8]>>> {
        let mut arguments = vec![Cow::Borrowed(&[][..]); self.parameters.len()];
        let mut next = 0;
        while !cursor.at_end() {
            let mut ahead = *cursor;
            let keyword = ahead.word(&NAME);
            let named = self.parameters.iter().position(|parameter| parameter.name == keyword.bytes);
            let index = match named.filter(|_| ahead.eat(b'=') && !ahead.rest().starts_with(b"=")) {
                Some(index) => {
                    *cursor = ahead;
                    index
                }
                None => (next, next += 1).0,
            };
            let Some(parameter) = self.parameters.get(index) else {
                let message = format!("too many arguments: `{}` takes {}", self.name, self.parameters.len());
                return Err(Error::new(cursor.span_of_rest(), message));
            };
            arguments[index] =
                if parameter.takes_rest { words.squeezed(cursor.take_rest().bytes) } else { words.argument(cursor) };
            cursor.eat(b',');
        }
        for (argument, parameter) in
            arguments.iter_mut().zip(&self.parameters).filter(|(argument, _)| argument.is_empty())
        {
            if parameter.is_required {
                return Err(call.error(format!(
                    "`{}` needs a value for `{}`",
                    self.name,
                    parameter.name.escape_ascii()
                )));
            }
            *argument = Cow::Borrowed(&parameter.default);
        }
        Ok(arguments)
    }
}

impl Parser<'_> {
    /// Takes statements up to the directive that closes the one at `span`.
    fn body(&mut self, span: Span, following: &mut Statements<'_>, (openers, closer): Brackets) -> Result<Body> {
        let (start, mut depth) = (following.at, 0_usize);
        while let Some(statement) = following.next(&mut self.reader.asm) {
            let word = first_word(&mut statement.cursor()).span;
            let range = (word.start - following.text.start) as usize..(word.end - following.text.start) as usize;
            let is = |name: &&str| following.text.bytes[range.clone()].eq_ignore_ascii_case(name.as_bytes());
            depth += usize::from(openers.iter().any(is));
            if is(&closer) {
                let Some(outer) = depth.checked_sub(1) else {
                    return Ok(Body { text: following.text.clone(), range: start..range.start });
                };
                depth = outer;
            }
        }
        Err(Error::new(span, format!("this has no `{closer}`")))
    }

    pub(super) fn define_macro(
        &mut self,
        span: Span,
        cursor: &mut Cursor<'_>,
        following: &mut Statements<'_>,
    ) -> Result<()> {
        let body = self.body(span, following, MACRO)?;
        let name = required_name(cursor, "a macro's name")?;
        if let Some(old) = self.macros.find(name.bytes) {
            let error = name.error(format!("the macro `{}` is already defined", name.shown()));
            return Err(error.related(old.body.span(), "with this body").help("`.purgem` removes a macro"));
        }
        let definition =
            Macro { name: name.shown().into(), parameters: parameters(cursor, self.reader.traits.words)?, body };
        self.macros.by_name.insert(name.bytes.to_ascii_lowercase(), Rc::new(definition));
        Ok(())
    }

    pub(super) fn purge_macro(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = required_name(cursor, "a macro's name")?;
        if self.macros.by_name.remove(&name.bytes.to_ascii_lowercase()).is_none() {
            self.reader.asm.report(Error::warning(name.span, format!("there is no macro `{}`", name.shown())));
        }
        Ok(())
    }

    pub(super) fn exit_macro(&mut self, span: Span) -> Result<()> {
        if self.macros.depth == 0 {
            return Err(Error::new(span, "this is not inside a macro or a repetition"));
        }
        self.flow = Flow::LeaveMacro;
        Ok(())
    }

    pub(super) fn expand(&mut self, definition: &Macro, call: Word<'_>, cursor: &mut Cursor<'_>) -> Result<()> {
        let span = call.span.to(cursor.span_of_rest());
        let arguments = definition.arguments(call, &mut { *cursor }, self.reader.traits.words)?;
        let number = self.macros.expanded;
        self.macros.expanded += 1;
        self.until_exit(|parser| parser.read_expansion(definition, &arguments, number, span))
    }

    /// Runs `read`, which `.exitm` may cut short.
    fn until_exit(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let open_conditionals = self.conditionals.len();
        self.macros.depth += 1;
        let result = read(self);
        self.macros.depth -= 1;
        if self.flow == Flow::LeaveMacro {
            self.flow = Flow::Next;
            self.conditionals.truncate(open_conditionals);
        }
        result
    }

    fn read_expansion(
        &mut self,
        definition: &Macro,
        arguments: &[Cow<'_, [u8]>],
        number: u64,
        span: Span,
    ) -> Result<()> {
        /// Far beyond any real macro. One that doubles its argument at each level meets it at once.
        const LARGEST_EXPANSION: u64 = 64 << 20;
        let Macro { name, parameters, body } = definition;
        let Some(bytes) = body.substitute(parameters, arguments, number, LARGEST_EXPANSION) else {
            self.input.is_exhausted = true;
            return Err(Error::new(
                span,
                format!("one expansion is over the limit of {} MiB", LARGEST_EXPANSION >> 20),
            ));
        };
        let origin = Origin::Expansion { name: name.clone(), body: body.span(), called_at: span };
        let text = self.input.add(&mut self.reader.asm, bytes, origin, span)?;
        self.read_nested(&text, 0..text.bytes.len(), span)
    }

    pub(super) fn repeat(&mut self, span: Span, cursor: &mut Cursor<'_>, following: &mut Statements<'_>) -> Result<()> {
        let body = self.body(span, following, REPEAT)?;
        let count = self.reader.number_in(cursor, 0..=i64::MAX)? as u64;
        let (cost, spent_before) = (body.range.len() as u64 + 1, self.input.spent());
        self.input.afford(cost.saturating_mul(count), span)?;
        self.until_exit(|parser| {
            for done in 0..count {
                if parser.flow != Flow::Next {
                    break;
                }
                parser.input.afford_repeats(spent_before, done, count - done, span)?;
                parser.input.spend(cost, span)?;
                parser.read_nested(&body.text, body.range.clone(), span)?;
            }
            Ok(())
        })
    }

    /// `.irp`, or with `by_character` `.irpc`.
    pub(super) fn iterate(
        &mut self,
        span: Span,
        cursor: &mut Cursor<'_>,
        following: &mut Statements<'_>,
        by_character: bool,
    ) -> Result<()> {
        let body = self.body(span, following, REPEAT)?;
        let name = required_name(cursor, "a parameter's name")?.bytes.to_vec();
        let parameters = vec![Parameter { name, ..Parameter::default() }];
        let definition = Macro { name: if by_character { ".irpc" } else { ".irp" }.into(), parameters, body };
        cursor.eat(b',');
        let mut values = Vec::new();
        while !cursor.at_end() {
            match self.reader.traits.words.argument(cursor) {
                text if by_character => values.extend(text.iter().map(|&byte| Cow::Owned(vec![byte]))),
                text => values.push(text),
            }
            cursor.eat(b',');
        }
        values.extend(values.is_empty().then(Cow::default));
        let number = self.macros.expanded;
        self.until_exit(|parser| {
            for value in values {
                if parser.flow == Flow::Next {
                    parser.read_expansion(&definition, &[value], number, span)?;
                }
            }
            Ok(())
        })
    }
}
