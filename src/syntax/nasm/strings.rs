//! Quoted text. Only backquotes give a meaning to the backslash.

use crate::asm::Result;
use crate::syntax::cursor::Cursor;

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'\'' | b'"' | b'`')
}

/// The length of the string that starts `text`, with its quotes, if it ends on its line.
pub fn quoted_length(text: &[u8]) -> Option<usize> {
    let (&quote, mut at) = (text.first()?, 1);
    loop {
        at += match *text.get(at)? {
            byte if byte == quote => return Some(at + 1),
            b'\n' | b'\r' => return None,
            b'\\' if quote == b'`' && !matches!(text.get(at + 1), Some(b'\n' | b'\r')) => 2,
            _ => 1,
        };
    }
}

/// Reads a string, and gives the bytes that it stands for.
pub fn string(cursor: &mut Cursor<'_>) -> Result<Vec<u8>> {
    if !cursor.peek().is_some_and(is_quote) {
        return Err(cursor.unexpected("a string"));
    }
    match quoted_length(cursor.rest()) {
        Some(length) => Ok(unquote(cursor.take(length).bytes)),
        None => Err(cursor.take_rest().error("this string has no closing quote")),
    }
}

pub fn unquote(quoted: &[u8]) -> Vec<u8> {
    let mut rest = match quoted {
        [b'`', inner @ .., _] => inner,
        [_, inner @ .., _] => return inner.to_vec(),
        _ => return Vec::new(),
    };
    let mut bytes = Vec::with_capacity(rest.len());
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'\\' => unescape(&mut rest, &mut bytes),
            _ => bytes.push(*byte),
        }
    }
    bytes
}

fn unescape(rest: &mut &[u8], bytes: &mut Vec<u8>) {
    let Some((&letter, after)) = rest.split_first() else { return };
    let (digits, radix, most) = match letter {
        b'0'..=b'7' => (*rest, 8, 3),
        b'x' | b'X' => (after, 16, 2),
        b'u' => (after, 16, 4),
        b'U' => (after, 16, 8),
        _ => (after, 16, 0),
    };
    let values = digits.iter().take(most).map_while(|&digit| (digit as char).to_digit(radix));
    let (count, value) = values.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
    *rest = &digits[count..];
    match letter {
        b'u' | b'U' if count > 0 => push_code_point(value, bytes),
        _ if count > 0 => bytes.push(value as u8),
        _ => bytes.push(
            b"abtnvfr"
                .iter()
                .position(|&it| it == letter)
                .map_or(if letter == b'e' { 0x1b } else { letter }, |index| index as u8 + 7),
        ),
    }
}

/// UTF-8 in its first form, which has room for surrogates and for 31 bits.
fn push_code_point(value: u32, bytes: &mut Vec<u8>) {
    let following = [0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000].iter().filter(|&&bound| value >= bound).count();
    let marker = if following == 0 { 0 } else { 0xff_u8 << (7 - following) };
    bytes.push(marker | (value >> (6 * following)) as u8);
    bytes.extend((0..following).rev().map(|index| 0x80 | (value >> (6 * index)) as u8 & 0x3f));
}

pub fn quote(bytes: &[u8]) -> Vec<u8> {
    if !bytes.iter().any(|&byte| byte == b'\'' || byte.is_ascii_control()) {
        return [b"'", bytes, b"'"].concat();
    }
    let mut quoted = vec![b'`'];
    for &byte in bytes {
        if byte.is_ascii_control() || matches!(byte, b'`' | b'\\') {
            quoted.extend(format!("\\{byte:03o}").bytes());
        } else {
            quoted.push(byte);
        }
    }
    quoted.push(b'`');
    quoted
}
