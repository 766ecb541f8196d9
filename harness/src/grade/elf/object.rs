//! Judges an object by what a linker makes of it, so that the choice of symbols and relocations is free.

use std::collections::BTreeSet;

use backpatch_base::Arch;
use backpatch_base::diag::Diagnostic;

use super::{sources, x86};
use crate::grade::assignment::Assignment;
use crate::grade::cause::{Cause, Fault};
use crate::grade::course::Strictness;
use crate::grade::format::bytes_to_words;
use crate::grade::mips::side_by_side;
use crate::grade::test::{Case, Meaning, Test, Wanted, input_files};
use crate::image::Image;
use crate::object::{Binding, Object, Place};
use crate::toolchain::Workspace;

/// An object's sections, once linked at the course's bases.
#[derive(Debug)]
pub struct Loaded {
    pub text: Vec<u8>,
    pub data: Vec<u8>,
    globals: BTreeSet<String>,
}

pub fn load(assignment: &Assignment<'_>, bytes: &[u8]) -> Result<Loaded, Fault> {
    const MOST_BYTES: u64 = 1 << 24;
    let course = assignment.course;
    let unusable = |why: String| Fault::new(Cause::Unreadable, why);
    let object = Object::parse(bytes).map_err(|error| unusable(error.to_string()))?;
    if object.target != course.target() {
        return Err(unusable(format!("The object is for {}, not {}.", object.target, course.target())));
    } else if let Some(huge) = object.sections.iter().find(|section| section.size > MOST_BYTES) {
        return Err(unusable(format!("The section `{}` claims {} bytes.", huge.name, huge.size)));
    }
    let (text, data) = (course.memory.text.0, course.memory.data.map_or(0x1000_0000, |base| base.0));
    let mut script = format!(
        "SECTIONS {{ .text {text:#x} : {{ *(.text) }} .data {data:#x} : {{ *(.data) }} .bss {:#x} : {{ *(.bss) }} /DISCARD/ : {{ *(.reginfo .MIPS.* .note.*) }} }}\n",
        data + 0x10_0000
    );
    let mut globals = BTreeSet::new();
    for symbol in object.symbols.iter().filter(|symbol| !symbol.name.is_empty() && symbol.binding != Binding::Local) {
        if symbol.place != Place::Undefined {
            globals.insert(symbol.name.to_owned());
        } else if symbol.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            // Each import gets an address of its own, whose low half is negative so that a lost carry shows.
            let spread = symbol.name.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % 0x1000);
            script += &format!("{} = {:#x};\n", symbol.name, text + 0x10_8000 + 4 * spread);
        }
    }
    let mut files = Workspace::default();
    files.add("input.o", bytes);
    files.add("layout.ld", script.as_bytes());
    let arguments = ["-T", "layout.ld", "-e", &text.to_string(), "input.o"].map(String::from);
    let image = assignment
        .reference_link(files, &arguments)
        .map_err(|why| unusable(format!("The object cannot be linked:\n{why}")))?;
    let image = Image::from_elf(&image).map_err(|error| unusable(error.to_string()))?;
    let section = |name: &str, base: u32| {
        let size: u64 = object.sections.iter().filter(|section| section.name == name).map(|section| section.size).sum();
        image.bytes_at(base.into()).iter().take(size as usize).copied().collect()
    };
    Ok(Loaded { text: section(".text", text), data: section(".data", data), globals })
}

/// A case whose expected result comes from the reference toolchain.
pub fn object_case(assignment: &Assignment<'_>, source: &str) -> Result<Case, String> {
    let loaded = load(assignment, &assignment.reference_object(source)?).map_err(|fault| fault.detail)?;
    let inputs = input_files(assignment.course.call.extension.get_ref(), [source.into()]);
    Ok(Case::new(inputs, source.to_owned(), Wanted::Output, Meaning::Object(Box::new(loaded))))
}

pub fn assembler_tests(assignment: &Assignment<'_>) -> Result<Vec<Test>, Diagnostic> {
    let course = assignment.course;
    let mut drafts = if course.target().arch() == Arch::X86 { x86::tests(course)? } else { Vec::new() };
    drafts.extend(sources::for_assemblers(course));
    let test = |(topic, name, source, aim): sources::Source| {
        let case = match topic {
            "errors" => {
                let inputs = input_files(course.call.extension.get_ref(), [source.clone().into()]);
                Case::new(inputs, source, Wanted::Rejection { if_accepted: aim, mentions: Vec::new() }, Meaning::Opaque)
            }
            _ => Case {
                suspects: [aim].into(),
                ..object_case(assignment, &source)
                    .map_err(|error| Diagnostic::error(format!("cannot make the test `{name}`: {error}")))?
            },
        };
        Ok(Test::new(topic, name, vec![case]))
    };
    drafts.into_iter().map(test).collect()
}

impl Loaded {
    pub fn judge(&self, assignment: &Assignment<'_>, source: &str, actual: &Self) -> Option<Fault> {
        let (target, base) = (assignment.course.target(), assignment.course.memory.text.0);
        let words = |bytes| bytes_to_words(target.endian(), bytes);
        let fault = match (first_difference(&self.text, &actual.text), target.arch()) {
            (None, Arch::Mips) => None,
            (Some(at), Arch::Mips) => {
                let [due, found] =
                    [&self.text, &actual.text].map(|text| words(text).get(at / 4).copied().unwrap_or_default());
                let address = base + at as u32 / 4 * 4;
                Some(Fault::new(
                    Cause::WrongOutput,
                    format!("Once linked, at {address:#x}:\n{}", side_by_side(due, found, address)),
                ))
            }
            (_, Arch::X86) => x86::compare(
                target,
                base.into(),
                source,
                &self.text,
                &actual.text,
                assignment.course.strictness == Strictness::Equivalent,
            ),
        };
        let in_data = || {
            let at = first_difference(&self.data, &actual.data)? / 4 * 4;
            let [due, found] = [&self.data, &actual.data]
                .map(|data| data.get(at..).unwrap_or_default().iter().take(8).collect::<Vec<_>>());
            Some(Fault::new(
                Cause::Data,
                format!("Once linked, from byte {at} of .data:\nexpected  {due:02x?}\nactual    {found:02x?}"),
            ))
        };
        let in_symbols = || {
            let name = self.globals.symmetric_difference(&actual.globals).next()?;
            Some(Fault::certain(
                Cause::Symbols,
                format!(
                    "`{name}` should{} be a defined global symbol.",
                    if self.globals.contains(name) { "" } else { " not" }
                ),
            ))
        };
        fault.or_else(in_data).or_else(in_symbols)
    }
}

/// Zeros at the end of a section are padding.
fn first_difference(due: &[u8], found: &[u8]) -> Option<usize> {
    (0..due.len().max(found.len())).find(|&at| due.get(at).unwrap_or(&0) != found.get(at).unwrap_or(&0))
}
