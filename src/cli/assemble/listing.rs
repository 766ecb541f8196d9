//! The listing: each line's address, bytes and source, and what a macro expands to.

use std::collections::HashMap;
use std::io::{self, Write};

use backpatch::syntax::{Object, StatementBytes};
use backpatch::{Arch, Target};
use backpatch_base::source::{SourceMap, Span};
use backpatch_harness::decode::disassemble;

use crate::cli::console::hex;

/// Long data shows only so many rows.
const MOST_DATA_ROWS: usize = 8;
const BYTES_IN_A_ROW: usize = 8;

struct Listing<'a> {
    out: &'a mut dyn Write,
    target: Target,
    sources: &'a SourceMap,
    /// For each text, where the lines that are not yet listed begin.
    listed: HashMap<u32, usize>,
    file: Option<&'a str>,
}

pub fn write(object: &Object, sources: &SourceMap, out: &mut dyn Write) -> io::Result<()> {
    let mut listing = Listing { out, target: object.target(), sources, listed: HashMap::new(), file: None };
    object.statements().try_for_each(|statement| listing.statement(statement))
}

impl Listing<'_> {
    fn statement(&mut self, statement: StatementBytes<'_>) -> io::Result<()> {
        let StatementBytes { span, address, bytes, is_code, .. } = statement;
        let Some(location) = self.sources.locate(span) else { return Ok(()) };
        let is_expanded = self.sources.outermost(span) != span;
        let (line, source) = if is_expanded {
            (String::new(), format!("> {}", String::from_utf8_lossy(self.sources.bytes(span))))
        } else {
            self.lines_before(span)?;
            (location.line.to_string(), location.text)
        };
        if !is_code || self.sources.bytes(span).starts_with(b".") || bytes.len() > MOST_DATA_ROWS * BYTES_IN_A_ROW {
            return self.data(&line, address, bytes, &source);
        }
        let instructions: Vec<_> = disassemble(self.target, address, bytes).collect();
        if instructions.len() < 2 {
            return self.row(&line, address, &self.code(bytes), &source);
        }
        self.row(&line, address, "", &source)?;
        instructions.iter().try_for_each(|instruction| {
            let bytes = &bytes[instruction.address.wrapping_sub(address) as usize..][..instruction.length];
            self.row("", instruction.address, &self.code(bytes), &format!("    = {}", instruction.text))
        })
    }

    /// Lists the lines without a statement, such as labels and comments, that come before `span`.
    fn lines_before(&mut self, span: Span) -> io::Result<()> {
        let file = self.sources.file_and_line(span).map(|(file, _)| file);
        if std::mem::replace(&mut self.file, file) != file {
            writeln!(self.out, "{}:", file.unwrap_or_default())?;
        }
        let Some(text) = self.sources.text_of(span) else { return Ok(()) };
        let (listed, start) = (self.listed.entry(text.start).or_default(), (span.start - text.start) as usize);
        while let Some(length) = text.bytes.get(*listed..start).and_then(|rest| memchr::memchr(b'\n', rest)) {
            let at = text.start + *listed as u32;
            if let Some(location) = self.sources.locate(Span { start: at, end: at }) {
                writeln!(self.out, "{}", format!("{:>5} {:34}{}", location.line, "", location.text).trim_end())?;
            }
            *listed += length + 1;
        }
        *listed =
            (*listed).max(memchr::memchr(b'\n', &text.bytes[start..]).map_or(text.bytes.len(), |at| start + at + 1));
        Ok(())
    }

    fn data(&mut self, line: &str, address: u64, bytes: &[u8], source: &str) -> io::Result<()> {
        let mut rows = bytes.chunks(BYTES_IN_A_ROW);
        self.row(line, address, &hex(rows.next().unwrap_or_default()), source)?;
        for (index, row) in (1..=MOST_DATA_ROWS).zip(rows) {
            let shown = if index == MOST_DATA_ROWS { format!("... {} in all", bytes.len()) } else { hex(row) };
            self.row("", address.wrapping_add((index * BYTES_IN_A_ROW) as u64), &shown, "")?;
        }
        Ok(())
    }

    /// MIPS code reads best as words, whatever the byte order.
    fn code(&self, bytes: &[u8]) -> String {
        match (self.target.arch(), bytes.len()) {
            (Arch::Mips, 4) => format!("{:08x}", self.target.endian().read(bytes)),
            _ => hex(bytes),
        }
    }

    fn row(&mut self, line: &str, address: u64, bytes: &str, source: &str) -> io::Result<()> {
        let address = if bytes.is_empty() { String::new() } else { format!("{address:08x}") };
        writeln!(self.out, "{}", format!("{line:>5} {address:8} {bytes:24} {source}").trim_end())
    }
}
