//! Tests for linkers of a course's own object format, judged by what each word and entry means.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::cause::{Cause, Fault};
use super::course::{Course, Output, Relocations};
use super::format::{self, Product, Row, words_to_bytes};
use super::mips::{compare_rows, side_by_side};
use super::test::{Case, Meaning, Test, Wanted, input_files};
use crate::image::{Image, Permissions, Segment};
use crate::run::{self, Options, Simulator, Stop};
use crate::sandbox::File;

/// A field that the linker must fill in.
#[derive(Debug)]
struct Site {
    module: usize,
    /// Empty for an address within the module.
    symbol: String,
    before: u32,
    /// The word that the symbol's unshifted address would give.
    if_unshifted: u32,
}

/// The right result of a link.
#[derive(Debug, Default)]
pub struct Linked {
    pub product: Product,
    sites: BTreeMap<usize, Site>,
    /// Each table row of a later module, as it stood in that module.
    unshifted_rows: BTreeSet<Row>,
    /// What `$3` holds after a run, if the program can run.
    sum: Option<u32>,
}

/// The names that a module defines, and those that it uses. A name in capitals is exported;
/// `0` stands for words that a careless linker would mistake, and `+` for 65 KiB of code.
type Spec<'a> = (&'a str, &'a str);

/// A topic, a name and the modules.
const LINKS: &[(&str, &str, [Spec<'_>; 2])] = &[
    ("layout", "two modules with nothing to relocate", [("", ""), ("", "")]),
    ("layout", "zero words and words that look like addresses", [("0", ""), ("0", "")]),
    ("relocations", "an address within the first module", [("a", "a"), ("", "")]),
    ("relocations", "an address within the second module", [("", ""), ("b", "b")]),
    ("relocations", "several addresses within each module", [("a c", "c a c"), ("b d e", "e b d b")]),
    ("relocations", "a long first module", [("+", ""), ("b", "b")]),
    ("symbols", "the first module uses the second", [("", "B"), ("B", "")]),
    ("symbols", "the second module uses the first", [("A", ""), ("", "A")]),
    ("symbols", "each uses the other, more than once", [("A C", "B D B"), ("D B", "C A A")]),
    ("symbols", "names that begin one another", [("LAB100", "LAB10 LAB1"), ("LAB1 LAB10", "LAB100")]),
    ("symbols", "names that begin one another, longest first", [("", "LAB1 LAB10"), ("LAB10 LAB1", "")]),
    ("symbols", "a symbol beyond 64 KiB", [("+", "FAR"), ("FAR", "")]),
    ("tables", "symbols that nobody uses", [("ALONE", ""), ("APART", "")]),
    ("tables", "a name that nobody defines, in the first module", [("A", "NOWHERE"), ("B", "")]),
    ("tables", "a name that nobody defines, in the second module", [("A", ""), ("B", "NOWHERE")]),
    ("programs", "every kind of reference together", [("a MAIN", "a HELP MAIN"), ("b HELP", "MAIN b HELP")]),
    ("errors", "reject a name that is exported twice", [("TWICE", ""), ("B TWICE", "")]),
];

pub fn tests(course: &Course) -> Vec<Test> {
    let mut random = fastrand::Rng::with_seed(course.seed);
    let is_jumps = course.source.relocations == Relocations::Jumps;
    let mut links: Vec<_> = LINKS.iter().map(|&(topic, name, modules)| (topic, name, modules.to_vec())).collect();
    if course.input_count() > 2 {
        links.push(("programs", "three modules", vec![("A", "C"), ("b B", "b A"), ("c C", "B c")]));
    }
    // A format with no mark for local names cannot forbid the same name in two modules.
    links.retain(|link| !(is_jumps && link.0 == "errors"));
    let test = |(topic, name, specs): (&str, &str, Vec<Spec<'_>>)| {
        let mut cells = BTreeMap::new();
        let modules: Vec<_> = specs.iter().map(|spec| module(course, *spec, &mut cells, &mut random)).collect();
        let sum = specs.iter().flat_map(|spec| spec.1.split_whitespace()).map(|name| cells.get(name)).sum();
        let case = case(course, &modules, sum);
        Test::new(if case.is_invalid() { "errors" } else { topic }, name, vec![case])
    };
    links.into_iter().map(test).collect()
}

fn is_exported(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

/// Code that adds to `$3` a number kept at each name that it uses, and then goes on to the next module.
fn module<'a>(
    course: &Course,
    spec: Spec<'a>,
    cells: &mut BTreeMap<&'a str, u32>,
    random: &mut fastrand::Rng,
) -> Product {
    const ADD_6_7_7: u32 = 0x00e7_3020;
    const LOAD_AND_ADD: [u32; 4] = [0x0000_2014, 0, 0x8c84_0000, 0x0064_1820]; // lis $4; .word; lw $4, 0($4); add $3, $3, $4
    const JAL: u32 = 0x0c00_0000;
    const BRANCH: u32 = 0x1000_0000;
    const ADDIU_3_3: u32 = 0x2463_0000;
    const RETURN: u32 = 0x03e0_0008;
    let is_jumps = course.source.relocations == Relocations::Jumps;
    let address = |index: usize| object_base(course) + 4 * index as u32;
    let mut product = Product { text: vec![ADD_6_7_7; random.usize(1..5)], ..Product::default() };
    let mut uses = Vec::new();
    for name in spec.1.split_whitespace() {
        uses.push((product.text.len() + usize::from(!is_jumps), name));
        product.text.extend(if is_jumps { &[JAL][..] } else { &LOAD_AND_ADD });
    }
    let branch = product.text.len();
    product.text.push(BRANCH);
    let mut labels = BTreeMap::new();
    for name in spec.0.split_whitespace() {
        match name {
            "0" => product.text.extend([0, 0x10, 1, 0x0c, 0, ADD_6_7_7]),
            "+" => product.text.resize(product.text.len() + 0x4100, ADD_6_7_7),
            _ => {
                let (value, number) = (address(product.text.len()), random.u32(1..0x4000));
                labels.insert(name, value);
                cells.insert(name, number);
                product.text.extend(if is_jumps { vec![ADDIU_3_3 | number, RETURN] } else { vec![number] });
                product.symbols.extend((is_jumps || is_exported(name)).then(|| Row { value, name: name.to_owned() }));
            }
        }
    }
    product.text[branch] |= (product.text.len() - branch - 1) as u32;
    product.text.push(ADD_6_7_7);
    for (index, name) in uses {
        let row = Row { value: address(index), name: name.to_owned() };
        match labels.get(name) {
            _ if is_jumps => product.relocations.push(row),
            Some(&label) => {
                product.text[index] = label;
                product.relocations.push(Row { name: String::new(), ..row });
            }
            None => product.imports.push(row),
        }
    }
    product
}

/// The address that an object's tables give its first word.
fn object_base(course: &Course) -> u32 {
    if course.source.relocations == Relocations::Jumps { 0 } else { course.memory.text.0 }
}

fn patched(course: &Course, word: u32, address: u32) -> u32 {
    if course.source.relocations == Relocations::Jumps {
        word & 0xfc00_0000 | address >> 2 & 0x3ff_ffff
    } else {
        address
    }
}

fn link(course: &Course, modules: &[Product]) -> Result<Linked, Cause> {
    let mut linked = Linked::default();
    let mut shifts = Vec::new();
    let mut symbols = BTreeMap::new();
    for module in modules {
        let shift = (course.memory.text.0 + 4 * linked.product.text.len() as u32).wrapping_sub(object_base(course));
        shifts.push(shift);
        linked.product.text.extend(&module.text);
        for row in &module.symbols {
            linked.product.symbols.push(Row { value: row.value.wrapping_add(shift), name: row.name.clone() });
            if symbols.insert(&row.name, (row.value, shift)).is_some() {
                return Err(Cause::AcceptsDuplicate);
            }
        }
    }
    for (number, (module, &shift)) in modules.iter().zip(&shifts).enumerate() {
        linked.unshifted_rows.extend(
            [&module.symbols, &module.imports, &module.relocations]
                .into_iter()
                .flatten()
                .filter(|_| number > 0)
                .cloned(),
        );
        for row in module.relocations.iter().chain(&module.imports) {
            let value = row.value.wrapping_add(shift);
            let index = value.wrapping_sub(course.memory.text.0) as usize / 4;
            let word = linked.product.text.get_mut(index).ok_or(Cause::AcceptsInvalid)?;
            let (address, by) = match symbols.get(&row.name) {
                _ if row.name.is_empty() => (*word, shift),
                Some(&symbol) => symbol,
                None if course.source.relocations == Relocations::Jumps => return Err(Cause::AcceptsUndefined),
                None => {
                    linked.product.imports.push(Row { value, name: row.name.clone() });
                    continue;
                }
            };
            let if_unshifted = patched(course, *word, address.wrapping_add(shifts[0]));
            linked.sites.insert(index, Site { module: number, symbol: row.name.clone(), before: *word, if_unshifted });
            *word = patched(course, *word, address.wrapping_add(by));
            linked.product.relocations.push(Row { value, name: String::new() });
        }
    }
    Ok(linked)
}

fn describe(course: &Course, file: &File, module: &Product) -> String {
    let rows = |title: &str, rows: &[Row]| {
        rows.iter()
            .map(|row| format!("  {title} {:#x} {}", row.value, row.name).trim_end().to_owned() + "\n")
            .collect::<String>()
    };
    let tables =
        [rows("symbol", &module.symbols), rows("import", &module.imports), rows("relocation", &module.relocations)];
    format!("{}: {} words from {:#x}\n{}", file.name, module.text.len(), object_base(course), tables.concat())
}

fn case(course: &Course, modules: &[Product], sum: Option<u32>) -> Case {
    let write = |output: &Output, product: &Product| format::write(course, output, product);
    let objects = modules.iter().flat_map(|module| course.object.iter().map(|object| write(object, module)));
    let inputs = input_files(course.call.extension.get_ref(), objects);
    let source = inputs.iter().zip(modules).map(|(file, module)| describe(course, file, module)).collect();
    match link(course, modules) {
        Err(cause) => Case::new(
            inputs,
            source,
            Wanted::Rejection { if_accepted: cause.of("export"), mentions: Vec::new() },
            Meaning::Opaque,
        ),
        Ok(linked) => {
            let exact = course.main_outputs().map(|output| write(output, &linked.product)).collect();
            let cause_at = |site: &Site| {
                if site.symbol.is_empty() { Cause::UnshiftedWord } else { Cause::UnresolvedImport }.into()
            };
            let mut suspects: BTreeSet<_> =
                linked.sites.values().filter(|site| site.module > 0 || !site.symbol.is_empty()).map(cause_at).collect();
            suspects.extend(linked.product.text.contains(&0).then(|| Cause::ZeroWord.into()));
            Case {
                exact,
                suspects,
                ..Case::new(inputs, source, Wanted::Output, Meaning::Link(Box::new(Linked { sum, ..linked })))
            }
        }
    }
}

/// A case from the instructor's own objects.
pub fn case_of_files(course: &Course, files: &[File]) -> Result<Case, String> {
    let read = |file: &File| {
        let mut module = Product::default();
        let object = course.object.as_ref().ok_or("the course has no `[object]`")?;
        format::read(course, object, &file.bytes, &Product::default(), &mut module).map_err(|fault| fault.detail)?;
        Ok(module)
    };
    let case = case(course, &files.iter().map(read).collect::<Result<Vec<_>, String>>()?, None);
    if case.is_invalid() { Err("the objects cannot be linked".to_owned()) } else { Ok(case) }
}

impl Linked {
    pub fn judge(&self, course: &Course, outputs: &[&Output], actual: &Product) -> io::Result<Option<Fault>> {
        let expected = self.product.seen_through(outputs);
        if let Some(index) =
            (0..expected.text.len().min(actual.text.len())).find(|&index| expected.text[index] != actual.text[index])
        {
            return Ok(Some(self.explain_word(course, index, actual.text[index])));
        }
        if expected.text.len() != actual.text.len() {
            let fault = Fault::new(
                Cause::WrongOutput,
                format!("The code has {} words, not {}.", actual.text.len(), expected.text.len()),
            );
            let matches = (expected.text.get(actual.text.len()) == Some(&0)).then(|| Cause::ZeroWord.into());
            return Ok(Some(Fault { matches: matches.into_iter().collect(), ..fault }));
        }
        if let Some(mut fault) = compare_rows(&expected, actual) {
            let tables = [
                (&actual.symbols, &expected.symbols),
                (&actual.imports, &expected.imports),
                (&actual.relocations, &expected.relocations),
            ];
            let is_lost = |(&index, site): (&usize, &Site)| {
                !site.symbol.is_empty()
                    && actual.relocations.iter().all(|row| row.value != course.memory.text.0 + 4 * index as u32)
            };
            if tables
                .iter()
                .any(|(found, due)| found.iter().any(|row| !due.contains(row) && self.unshifted_rows.contains(row)))
            {
                fault.matches.push(Cause::UnshiftedEntry.into());
            } else if actual.relocations.len() < expected.relocations.len() && self.sites.iter().any(is_lost) {
                fault.matches.push(Cause::ImportNotRelocated.into());
            }
            return Ok(Some(fault));
        }
        self.run(course, actual)
    }

    fn explain_word(&self, course: &Course, index: usize, found: u32) -> Fault {
        let (due, address) = (self.product.text[index], course.memory.text.0 + 4 * index as u32);
        let Some(site) = self.sites.get(&index) else {
            let detail = format!(
                "The word at {address:#x} has no relocation, and should be copied as it is.\n{}",
                side_by_side(due, found, address)
            );
            return Fault {
                matches: (due == 0).then(|| Cause::ZeroWord.into()).into_iter().collect(),
                ..Fault::new(Cause::WrongOutput, detail)
            };
        };
        let mut similar = self
            .product
            .symbols
            .iter()
            .filter(|row| row.name.starts_with(&site.symbol) || site.symbol.starts_with(&row.name));
        let checks = [
            (Cause::UnshiftedWord, site.symbol.is_empty() && found == site.before),
            (Cause::UnresolvedImport, !site.symbol.is_empty() && found == site.before),
            (
                Cause::LabelPrefix,
                !site.symbol.is_empty() && similar.any(|row| patched(course, due, row.value) == found),
            ),
            (Cause::UnshiftedEntry, found == site.if_unshifted),
            (Cause::OffsetInBytes, found == due & 0xfc00_0000 | due << 2 & 0x3ff_ffff),
        ];
        let words = match course.source.relocations {
            Relocations::Jumps => side_by_side(due, found, address),
            _ => format!("expected  {due:08x}\nactual    {found:08x}\nobject    {:08x}", site.before),
        };
        let target = if site.symbol.is_empty() {
            "an address in its own module".to_owned()
        } else {
            format!("`{}`", site.symbol)
        };
        let detail = format!("The word at {address:#x}, from module {}, refers to {target}.\n{words}", site.module + 1);
        Fault {
            matches: checks.into_iter().filter(|check| check.1).map(|check| check.0.into()).collect(),
            ..Fault::new(Cause::WrongRelocation, detail)
        }
    }

    /// Loads the result as the course's loader would. One that keeps its relocations is run at a second address too.
    fn run(&self, course: &Course, actual: &Product) -> io::Result<Option<Fault>> {
        let Some(sum) = self.sum else { return Ok(None) };
        let base = course.memory.text.0;
        for shift in [0, 0x4_2000].into_iter().take(if actual.relocations.is_empty() { 1 } else { 2 }) {
            let mut words = actual.text.clone();
            for row in &actual.relocations {
                words
                    .get_mut(row.value.wrapping_sub(base) as usize / 4)
                    .into_iter()
                    .for_each(|word| *word = word.wrapping_add(shift));
            }
            let start = u64::from(base + shift);
            let code = Segment::new(start, words_to_bytes(course.target().endian(), &words), Permissions::CODE);
            let options = Options { machine: Simulator::Course.into(), max_steps: 100_000, ..Options::default() };
            let outcome =
                run::execute(&Image::new(course.target(), start, vec![code]), &options).map_err(io::Error::other)?;
            let found = outcome.registers.named("v1").unwrap_or_default();
            if !matches!(outcome.stop, Stop::Exited(_)) || found != sum.into() {
                return Ok(Some(Fault::new(
                    Cause::WrongRun,
                    format!("Loaded at {start:#x}: {}, with $3 = {found}, not {sum}.", outcome.stop),
                )));
            }
        }
        Ok(None)
    }
}
