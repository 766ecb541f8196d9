//! Reads an output back, forgiving white space, letter case and zero padding.

use super::{Product, Row, bytes_to_words, data_base, has_part, is_raw, merl, row_template, word_template};
use crate::grade::cause::{Cause, Fault};
use crate::grade::course::template::{self, Piece};
use crate::grade::course::{Course, Output};

/// Adds the parts that `output` holds to `product`. Where the file does not mark the end of the text,
/// `expected` settles it.
pub fn read(
    course: &Course,
    output: &Output,
    bytes: &[u8],
    expected: &Product,
    product: &mut Product,
) -> Result<(), Fault> {
    let reader = Reader { course, output, expected };
    let mut parts = Vec::new();
    if is_raw(output) {
        if !bytes.len().is_multiple_of(4) {
            return Err(unreadable(format!("It has {} bytes, which is no whole number of words.", bytes.len())));
        }
        let words = bytes_to_words(course.target().endian(), bytes);
        if has_part(output, "merl") {
            return merl::read(&words, product);
        }
        parts.extend(template::placeholders(output.layout.get_ref()));
        return reader.share_out(&parts, Words { words, ..Words::default() }, product);
    }
    let decoded = backpatch_base::text::read_from(bytes).map_err(|error| unreadable(error.to_string()))?;
    let text = String::from_utf8_lossy(&decoded);
    let mut rest = &*text;
    for piece in template::pieces(output.layout.get_ref()) {
        match piece {
            Piece::Placeholder(part) => parts.push(part),
            Piece::Literal(literal) => {
                for heading in literal.split_whitespace() {
                    let missing = || unreadable(format!("`{heading}` is missing."));
                    let (before, after) = rest.split_once(heading).ok_or_else(missing)?;
                    reader.read_stretch(&std::mem::take(&mut parts), before, product)?;
                    rest = after;
                }
            }
        }
    }
    reader.read_stretch(&parts, rest, product)
}

fn unreadable(detail: String) -> Fault {
    Fault::new(Cause::Unreadable, detail)
}

fn not_a(what: &str, text: &str) -> Fault {
    unreadable(format!("`{}` is not {what}.", text.trim().chars().take(70).collect::<String>().escape_debug()))
}

fn hexadecimal(text: &str) -> Option<u32> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 8 && !digits.starts_with('+'))
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| letter.is_ascii_whitespace() || letter == ':' || letter == ',')
        .filter(|field| !field.is_empty())
}

#[derive(Default)]
struct Words {
    words: Vec<u32>,
    addresses: Vec<u32>,
    /// How many words stand before each run of blank lines.
    gaps: Vec<usize>,
}

struct Reader<'a> {
    course: &'a Course,
    output: &'a Output,
    expected: &'a Product,
}

impl Reader<'_> {
    /// Reads text that has no heading in it.
    fn read_stretch(&self, parts: &[&str], text: &str, product: &mut Product) -> Result<(), Fault> {
        let (tables, parts): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| matches!(**part, "symbols" | "relocations"));
        let mut words = Words::default();
        let mut bits = (0, 0);
        for line in text.lines() {
            if line.trim().is_empty() {
                words.gaps.extend(Some(words.words.len()).filter(|&count| count > 0));
            } else if let Some((table, row)) = tables.first().and_then(|&table| Some((table, self.row(line)?))) {
                if table == "symbols" { &mut product.symbols } else { &mut product.relocations }.push(row);
            } else if !parts.is_empty() {
                self.read_words(line, &mut words, &mut bits)?;
            } else if self.output.arguments.is_empty() || !line.trim().bytes().all(|byte| byte.is_ascii_hexdigit()) {
                // A call that asks for a table may write the code as well.
                return Err(not_a(if tables.is_empty() { "part of the format" } else { "a row of the table" }, line));
            }
        }
        if bits.1 != 0 {
            let odd = text.lines().find(|line| !line.trim().len().is_multiple_of(32)).unwrap_or_default();
            return Err(not_a(&format!("whole words of 32 bits: it has {} characters", odd.trim().len()), odd));
        }
        words.gaps.dedup();
        self.share_out(&parts, words, product)
    }

    fn row(&self, line: &str) -> Option<Row> {
        let mut fields = fields(line);
        let mut row = Row { value: 0, name: String::new() };
        for name in template::placeholders(row_template(self.output)) {
            match (name, fields.next()?) {
                ("name", field) => row.name = field.to_owned(),
                ("decimal", field) => row.value = field.parse().ok()?,
                (_, field) => row.value = hexadecimal(field)?,
            }
        }
        fields.next().is_none().then_some(row)
    }

    fn read_words(&self, line: &str, words: &mut Words, (word, count): &mut (u32, u32)) -> Result<(), Fault> {
        let template = word_template(self.output);
        let mut fields = fields(line);
        if template.contains("{address}") {
            words
                .addresses
                .push(fields.next().and_then(hexadecimal).ok_or_else(|| not_a("an address and a word", line))?);
        }
        if template.contains("{bits}") {
            for digit in fields.flat_map(str::chars) {
                *word = *word << 1 | digit.to_digit(2).ok_or_else(|| not_a("made of 0 and 1", line))?;
                *count = (*count + 1) % 32;
                words.words.extend((*count == 0).then_some(*word));
            }
            return Ok(());
        }
        let is_unbroken = !template.contains(char::is_whitespace);
        for field in fields {
            for piece in field.as_bytes().chunks(if is_unbroken { 8 } else { field.len() }) {
                words.words.push(
                    str::from_utf8(piece)
                        .ok()
                        .and_then(hexadecimal)
                        .ok_or_else(|| not_a("a word in hexadecimal", field))?,
                );
            }
        }
        Ok(())
    }

    /// Divides a run of words among the parts.
    fn share_out(&self, parts: &[&str], found: Words, product: &mut Product) -> Result<(), Fault> {
        let Words { words, addresses, gaps } = found;
        let sizes = parts.iter().filter(|part| part.ends_with("-size")).count();
        let body = words.len().checked_sub(sizes).ok_or_else(|| unreadable("It ends before its sizes.".to_owned()))?;
        let size_index = parts.iter().position(|&part| part == "text-size").filter(|&index| index < sizes);
        let marked = match (size_index, &gaps[..]) {
            (Some(index), _) => Some(words[index] as usize / 4),
            _ if !addresses.is_empty() => {
                addresses.windows(2).position(|pair| pair[0].wrapping_add(4) != pair[1]).map(|at| at + 1)
            }
            (_, [gap] | [gap, _]) => Some(*gap),
            _ => None,
        };
        let padded = self.expected.data.len().next_multiple_of(self.output.pad_data_to.max(1).into());
        let data_words = if body >= self.expected.text.len() + padded { padded } else { self.expected.data.len() };
        let text_words = match (parts.contains(&"text"), parts.contains(&"data")) {
            (false, _) => 0,
            (true, false) => body,
            _ if body == self.expected.text.len() + data_words => self.expected.text.len(),
            _ => marked.filter(|&count| count <= body).unwrap_or(body.saturating_sub(data_words)),
        };
        let mut start = 0;
        let mut stated = Vec::new();
        for &part in parts {
            let (length, base) = match part {
                "text" => (text_words, self.course.memory.text.0),
                "data" => (body - text_words, data_base(self.course, text_words)),
                _ => (1, 0),
            };
            let range = start..start + length;
            let own = words.get(range.clone()).unwrap_or_default();
            match part {
                "text" => product.text = own.to_vec(),
                "data" => product.data = own.to_vec(),
                _ => stated.extend(own.first().map(|&size| (part, size))),
            }
            for (index, &address) in addresses.get(range).unwrap_or_default().iter().enumerate() {
                let due = base.wrapping_add(4 * index as u32);
                if address != due && !part.ends_with("-size") {
                    return Err(Fault::new(
                        Cause::Header,
                        format!("A word of {part} is at {address:#x}, not {due:#x}."),
                    ));
                }
            }
            start += length;
        }
        if self.output.pad_data_to > 0 && parts.contains(&"data") {
            let used = product.data.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
            product.data.resize(used.max(self.expected.data.len()), 0);
        }
        let whole = self.expected.text.iter().chain(&self.expected.data);
        let is_cut_short = body < whole.clone().count() && whole.zip(&words[sizes..]).all(|(due, found)| due == found);
        for (part, size) in stated {
            let due = 4 * if part == "text-size" { product.text.len() } else { product.data.len() };
            // With the wrong number of words, the words themselves say more than the size does.
            if size as usize != due
                && !is_cut_short
                && (body == self.expected.text.len() + data_words || product.data == self.expected.data)
            {
                return Err(Fault::new(
                    Cause::Header,
                    format!("The {part} word is {size}, but that part has {due} bytes."),
                ));
            }
        }
        Ok(())
    }
}
