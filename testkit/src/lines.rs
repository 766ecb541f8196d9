//! What an assembler makes of each of many independent lines, from a few runs of it.

use std::collections::BTreeMap;
use std::fmt::Write;

use goblin::elf::Elf;

use crate::Scratch;

/// The result of one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The offset, type, symbol and explicit addend of each relocation.
    pub relocations: Vec<(u64, u32, String, i64)>,
}

/// An assembler may stop early, or report some faults only once the others are gone.
const MOST_RUNS: usize = 40;
const SOURCE: &str = "lines.s";
const LABEL: &str = "line_";

/// Assembles each of `lines`, after `preamble`, with `command`, to which a source and `-o` are added.
/// A line that draws an error or a warning gives that message. Lines must stay in `.text`.
pub fn assemble_each(command: &str, preamble: &str, lines: &[String]) -> Vec<Result<Encoding, String>> {
    let scratch = Scratch::new();
    let preamble = format!("{}\n", preamble.trim_end());
    let mut results: Vec<Result<Encoding, String>> = vec![Ok(Encoding::default()); lines.len()];
    for _ in 0..MOST_RUNS {
        let mut source = preamble.clone();
        for (number, (line, result)) in lines.iter().zip(&results).enumerate() {
            writeln!(source, "{LABEL}{number}: {}", if result.is_ok() { line } else { "" }).unwrap();
        }
        let run = scratch.write(SOURCE, source).run(&format!("{command} {SOURCE} -o lines.o"));
        let mut is_clean = true;
        for (line, message) in complaints(&run.stderr) {
            let result = line.checked_sub(preamble.lines().count() + 1).and_then(|number| results.get_mut(number));
            if let Some(result @ Ok(_)) = result {
                (*result, is_clean) = (Err(message), false);
            }
        }
        if is_clean {
            run.ok();
            read_encodings(&scratch.read("lines.o"), &mut results);
            return results;
        }
    }
    panic!("`{command}` still complains after {MOST_RUNS} runs");
}

/// Each line number that `messages` mention, with its message. Ours has that on the line before.
fn complaints(messages: &str) -> impl Iterator<Item = (usize, String)> {
    let previous = std::iter::once("").chain(messages.lines());
    previous.zip(messages.lines()).filter_map(|(previous, line)| {
        let (before, place) = line.split_once(SOURCE)?;
        let (number, message) = place.strip_prefix(':')?.split_once(':')?;
        Some((number.parse().ok()?, if before.is_empty() { message } else { previous }.trim().to_owned()))
    })
}

fn read_encodings(object: &[u8], results: &mut [Result<Encoding, String>]) {
    let elf = Elf::parse(object).unwrap();
    let text = elf.section_headers.iter().find(|section| &elf.shdr_strtab[section.sh_name] == ".text").unwrap();
    let text = &object[text.file_range().unwrap_or_default()];
    let mut starts = vec![text.len() as u64; results.len() + 1];
    for symbol in &elf.syms {
        if let Some(number) = elf.strtab[symbol.st_name].strip_prefix(LABEL) {
            starts[number.parse::<usize>().unwrap()] = symbol.st_value;
        }
    }
    let relocations: BTreeMap<_, _> =
        elf.shdr_relocs.iter().flat_map(|(_, table)| table).map(|it| (it.r_offset, it)).collect();
    for (result, bounds) in results.iter_mut().zip(starts.windows(2)) {
        let Ok(encoding) = result else { continue };
        encoding.bytes = text[bounds[0] as usize..bounds[1] as usize].to_vec();
        for (offset, it) in relocations.range(bounds[0]..bounds[1]) {
            let name = elf.strtab[elf.syms.get(it.r_sym).unwrap().st_name].to_owned();
            encoding.relocations.push((offset - bounds[0], it.r_type, name, it.r_addend.unwrap_or(0)));
        }
    }
}
