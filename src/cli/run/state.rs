//! The final state, as text and as JSON.

use std::io::{self, Write};
use std::ops::Range;

use backpatch::Diagnostic;
use backpatch_harness::image::Image;
use backpatch_harness::run::{Executed, Outcome, RegisterClass};
use serde_json::{Value, json};

use super::program::Program;
use super::{exit_code, number};
use crate::cli::console::hex;
use crate::cli::status::Failure;

const FORMAT_VERSION: u32 = 1;

/// Memory that `--mem` names.
pub struct Watched {
    name: String,
    pub addresses: Range<u64>,
}

impl Watched {
    /// Reads `START[:BYTES]`, where the start is an address or `SYMBOL[+OFFSET]`.
    pub fn parse(text: &str, image: &Image) -> Result<Self, Failure> {
        const USUAL_BYTES: u64 = 16;
        const MOST_BYTES: u64 = 1 << 30;
        let number = |text| number(text).map_err(Failure::new);
        let (name, size) = text.split_once(':').map_or((text, None), |(name, size)| (name, Some(size)));
        let (base, offset) = name.split_once('+').unwrap_or((name, "0"));
        let (start, own_size) = if base.starts_with(|first: char| first.is_ascii_digit()) {
            (number(base)?, None)
        } else {
            let names = image.symbols.iter().map(|symbol| &symbol.name);
            let symbol = image
                .symbol(base)
                .ok_or_else(|| Diagnostic::error(format!("the program has no symbol `{base}`")).suggest(base, names))?;
            // A label's data runs to the next label.
            let later = image
                .symbols
                .iter()
                .map(|other| other.address)
                .chain(symbol.section.as_ref().map(|section| section.end));
            let gap = later.filter(|&address| address > symbol.address).min().map(|next| next - symbol.address);
            (symbol.address, Some(symbol.size).filter(|&size| size > 0).or(gap))
        };
        let offset = number(offset)?;
        let size =
            size.map_or(Ok(own_size.filter(|&size| size > offset).map_or(USUAL_BYTES, |size| size - offset)), number)?;
        if size > MOST_BYTES {
            return Err(Failure::new(format!("`--mem {text}` is over the limit of 1 GiB")));
        }
        let start = start.saturating_add(offset);
        Ok(Self { name: name.to_owned(), addresses: start..start.saturating_add(size) })
    }
}

pub fn write_text(
    out: &mut impl Write,
    program: &Program,
    outcome: &Outcome,
    shows_registers: bool,
    watched: &[Watched],
) -> io::Result<()> {
    if let (true, Some(pc)) = (shows_registers, outcome.pc) {
        writeln!(out, "{:6} {}", "pc", program.place(pc))?;
        for (register, value) in outcome.registers.iter() {
            let spare = 128 - register.bits();
            match register.class() {
                RegisterClass::General | RegisterClass::Special => {
                    writeln!(out, "{register:6} {}  {}", register.hex(value), ((value << spare) as i128) >> spare)?;
                }
                RegisterClass::Float if value == 0 => {}
                _ => writeln!(out, "{register:6} {}", register.hex(value))?,
            }
        }
    }
    for (watched, bytes) in watched.iter().zip(&outcome.memory) {
        let Some(bytes) = bytes else {
            writeln!(out, "{}: not mapped", watched.name)?;
            continue;
        };
        writeln!(out, "{}:", watched.name)?;
        for (row, address) in bytes.chunks(16).zip((watched.addresses.start..).step_by(16)) {
            let text: String = row
                .iter()
                .map(|&byte| if byte.is_ascii_graphic() || byte == b' ' { byte as char } else { '.' })
                .collect();
            writeln!(out, "  {address:#010x}  {:47}  {text}", hex(row))?;
        }
    }
    Ok(())
}

fn write(out: &mut impl Write, value: &Value) -> io::Result<()> {
    writeln!(out, "{value:#}")
}

pub fn write_build_failure(out: &mut impl Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    let errors: Vec<_> = diagnostics.iter().map(ToString::to_string).collect();
    write(
        out,
        &json!({ "version": FORMAT_VERSION, "stop": "build-error", "exit_code": Failure::EXIT_CODE, "errors": errors }),
    )
}

/// Addresses and registers are strings, since many readers of JSON round a number past 53 bits.
pub fn write_json(out: &mut impl Write, program: &Program, outcome: &Outcome, watched: &[Watched]) -> io::Result<()> {
    let address = |address: u64| format!("{address:#x}");
    let line = outcome.pc.and_then(|pc| program.line(pc));
    let registers =
        outcome.registers.iter().map(|(register, value)| (register.name().to_owned(), register.hex(value).into()));
    let memory = watched.iter().zip(&outcome.memory).map(|(watched, bytes)| {
        json!({ "name": watched.name, "address": address(watched.addresses.start), "bytes": bytes.as_deref().map(hex) })
    });
    let recent = |executed: &Executed| json!({ "address": address(executed.address), "text": program.text(executed) });
    let result = json!({
        "version": FORMAT_VERSION,
        "stop": outcome.stop.name(),
        "message": outcome.stop.to_string(),
        "exit_code": exit_code(&outcome.stop, program.image.target),
        "pc": outcome.pc.map(address),
        "address": outcome.stop.address().map(address),
        "symbol": outcome.pc.and_then(|pc| program.symbol(pc)),
        "file": line.map(|line| &*line.file),
        "line": line.map(|line| line.number),
        "steps": outcome.steps,
        "stdout": String::from_utf8_lossy(&outcome.stdout),
        "stderr": String::from_utf8_lossy(&outcome.stderr),
        "registers": Value::Object(registers.collect()),
        "memory": memory.collect::<Vec<_>>(),
        "recent": outcome.recent.iter().map(recent).collect::<Vec<_>>(),
        "unknown_syscalls": outcome.unknown_syscalls,
    });
    write(out, &result)
}
