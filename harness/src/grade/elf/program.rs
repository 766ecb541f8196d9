//! Tests for an ELF linker. Each program uses every one of its relocations on the way to a known sum.

use std::ffi::OsString;
use std::io;

use backpatch_base::diag::Diagnostic;

use super::sources;
use crate::Target;
use crate::grade::assignment::Assignment;
use crate::grade::cause::{Cause, Fault};
use crate::grade::course::template;
use crate::grade::test::{Case, Meaning, Test, Wanted, input_files};
use crate::image::Image;
use crate::run::{self, Options, Stop};
use crate::sandbox::File;
use crate::toolchain::Workspace;
use crate::verify::{self, Link, MemoryFiles};

/// A topic, a name, the sum, and the steps of each file.
const PROGRAMS: &[(&str, &str, u32, &[&str])] = &[
    ("layout", "one object with nothing to relocate", 42, &["START; PLUS 42; EXIT"]),
    ("layout", "the entry is not the first instruction", 42, &["PLUS 5; EXIT; START; PLUS 42; EXIT"]),
    ("layout", "the entry is in the second object", 42, &["PLUS 5; EXIT", "START; PLUS 42; EXIT"]),
    ("layout", "data can be written", 77, &["START; SET x; ADD x; EXIT; .data; x:; .long 5"]),
    (
        "layout",
        ".bss is zero, and apart from .data",
        86,
        &["START; SET y; ADD x; ADD y; ADD z; EXIT; .data; z:; .long 9; .bss; x:; .skip 8192; y:; .skip 4"],
    ),
    ("layout", "read-only data", 31, &["START; ADD x; EXIT; .section .rodata; .long 1; x:; .long 31"]),
    ("calls", "a call within one object", 7, &[".globl f; f:; PLUS 7; RETURN; START; CALL f; EXIT"]),
    (
        "calls",
        "a call to a later object",
        18,
        &["START; CALL g; CALL f; EXIT", "PLUS 1; .globl f; f:; PLUS 7; RETURN; .globl g; g:; PLUS 11; RETURN"],
    ),
    ("calls", "a call to an earlier object", 7, &["PLUS 1; .globl f; f:; PLUS 7; RETURN", "START; CALL f; EXIT"]),
    (
        "calls",
        "calls among three objects",
        18,
        &[".globl f; f:; PLUS 7; RETURN", "START; CALL f; CALL g; EXIT", ".globl g; g:; PLUS 11; RETURN"],
    ),
    ("data", "data in the same object", 30, &["START; ADD x; ADD y; EXIT; .data; .long 1; x:; .long 10; y:; .long 20"]),
    (
        "data",
        "data in another object",
        23,
        &["START; ADD x; ADD y; EXIT; .data; y:; .long 3", ".data; .long 1; .globl x; x:; .long 20"],
    ),
    ("data", "addends", 44, &["START; ADD x+4; ADD x-4; EXIT", ".data; .long 4; .globl x; x:; .long 1; .long 40"]),
    (
        "data",
        "data on both sides of a carry",
        7,
        &[
            "START; ADD x; ADD y; ADD z; EXIT",
            ".data; .globl x, y, z; x:; .long 1; .skip 0x7ffc; y:; .long 2; .skip 0x7ffc; z:; .long 4",
        ],
    ),
    (
        "data",
        "a pointer to data",
        55,
        &["START; ADD-THROUGH p; EXIT; .data; .long 1, 2; p:; POINTER x+4", ".data; .globl x; x:; .long 9, 55"],
    ),
    (
        "data",
        "a pointer to a function",
        7,
        &["START; CALL-THROUGH p; EXIT", "PLUS 1; f:; PLUS 7; RETURN; .data; .globl p; p:; POINTER f"],
    ),
    (
        "symbols",
        "the same local name in two objects",
        30,
        &["START; ADD x; CALL f; EXIT; .data; x:; .long 10", ".globl f; f:; ADD x; RETURN; .data; x:; .long 20"],
    ),
    (
        "symbols",
        "a local name hides no global one",
        20,
        &["PLUS 1; .data; x:; .long 10", "START; ADD x; EXIT", ".data; .globl x; x:; .long 20"],
    ),
    (
        "symbols",
        "names that begin one another",
        21,
        &[
            "START; ADD lab1; ADD lab10; EXIT",
            ".data; .globl lab100, lab1, lab10; lab100:; .long 100; lab1:; .long 1; lab10:; .long 20",
        ],
    ),
    ("errors", "reject an undefined symbol", 0, &["START; CALL nowhere; EXIT"]),
    (
        "errors",
        "reject a symbol defined twice",
        0,
        &["START; EXIT; .globl twice; twice:; RETURN", ".globl twice; twice:; RETURN"],
    ),
];

const OTHER_ADDRESS: u64 = 0x0120_0000;

pub fn linker_tests(assignment: &Assignment<'_>) -> Result<Vec<Test>, Diagnostic> {
    let course = assignment.course;
    let mut tests = Vec::new();
    for &(topic, name, sum, files) in PROGRAMS.iter().filter(|program| program.3.len() <= course.input_count()) {
        let texts: Vec<_> = files.iter().map(|steps| sources::for_linkers(course.target(), steps)).collect();
        let objects = texts
            .iter()
            .map(|text| assignment.reference_object(text))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Diagnostic::error)?;
        let inputs = input_files(course.call.extension.get_ref(), objects);
        let source: String = inputs.iter().zip(&texts).map(|(file, text)| format!("# {}\n{text}", file.name)).collect();
        let wanted = match topic {
            "errors" if files.len() == 1 => {
                Wanted::Rejection { if_accepted: Cause::AcceptsUndefined.into(), mentions: Vec::new() }
            }
            "errors" => Wanted::Rejection { if_accepted: Cause::AcceptsDuplicate.of("symbol"), mentions: Vec::new() },
            _ => Wanted::Output,
        };
        let case =
            |address| Case::new(inputs.clone(), source.clone(), wanted.clone(), Meaning::Program { sum, address });
        tests.push(Test::new(topic, name, vec![case(None)]));
        if !course.call.address_arguments.is_empty() && matches!(topic, "calls" | "data") {
            let fill = |text: &toml::Spanned<String>| {
                template::fill(text.get_ref(), &[("address", &format!("{OTHER_ADDRESS:#x}"))])
            };
            let more_arguments = course.call.address_arguments.iter().map(fill).collect();
            tests.push(Test::new(
                "addresses",
                format!("{name}, at another address"),
                vec![Case { more_arguments, ..case(Some(OTHER_ADDRESS)) }],
            ));
        }
    }
    Ok(tests)
}

/// A case from the instructor's own objects, whose result is that of the reference linker's program.
pub fn program_case(assignment: &Assignment<'_>, inputs: Vec<File>) -> Result<Case, String> {
    let mut files = Workspace::default();
    inputs.iter().for_each(|file| files.add(&file.name, file.bytes.clone()));
    let names: Vec<_> = inputs.iter().map(|file| file.name.clone()).collect();
    let image = Image::from_elf(&assignment.reference_link(files, &names)?).map_err(|error| error.to_string())?;
    let sum = exit_value(&image).map_err(|error| error.to_string())??;
    Ok(Case::new(inputs, String::new(), Wanted::Output, Meaning::Program { sum, address: None }))
}

/// All 32 bits that the program passes to `exit`, or why it never does.
fn exit_value(image: &Image) -> io::Result<Result<u32, String>> {
    let options = Options { max_steps: 10_000_000, max_output: 1 << 20, max_memory: 256 << 20, ..Options::default() };
    let outcome = match run::execute(image, &options) {
        Err(run::Error::Load(why)) => return Ok(Err(format!("It cannot be loaded: {why}."))),
        outcome => outcome.map_err(io::Error::other)?,
    };
    let register = match image.target {
        Target::Mips | Target::Mipsel => "a0",
        Target::X86_64 => "rdi",
        Target::I386 | Target::I8086 => "ebx",
    };
    Ok(match outcome.stop {
        Stop::Exited(_) => Ok(outcome.registers.named(register).unwrap_or_default() as u32),
        stop => Err(format!("Run on Unicorn, it stops at {:#x}: {stop}.", outcome.pc.unwrap_or_default())),
    })
}

pub fn judge_program(
    target: Target,
    case: &Case,
    sum: u32,
    address: Option<u64>,
    bytes: &[u8],
) -> io::Result<Option<Fault>> {
    let image = match Image::from_elf(bytes) {
        Ok(image) if image.target == target => image,
        Ok(image) => return Ok(Some(Fault::new(Cause::Unreadable, format!("The program is for {}.", image.target)))),
        Err(error) => return Ok(Some(Fault::new(Cause::Unreadable, format!("The output is no program: {error}.")))),
    };
    let failure = match exit_value(&image)? {
        Ok(found) if found == sum => None,
        Ok(found) => Some(format!("Run on Unicorn, it exits with {found}, not {sum}.")),
        Err(why) => Some(why),
    };
    let mut files = MemoryFiles::default();
    for file in &case.inputs {
        files.add(&file.name, file.bytes.clone());
    }
    let arguments: Vec<OsString> = case.inputs.iter().map(|file| file.name.clone().into()).collect();
    // A student's program may have too few headers for the verifier. The run has then tried each relocation.
    let findings = verify::verify(&Link { image: bytes, arguments: &arguments, map: None, files: &files })
        .map(|report| report.findings);
    let wrong = findings.unwrap_or_default().into_iter().find_map(|finding| Some((finding.kind?, finding.to_string())));
    Ok(match (wrong, failure) {
        (Some((kind, finding)), failure) => Some(Fault::certain(
            Cause::WrongRelocation.of(format!(": {kind}")),
            format!("{}\n{}", finding.trim_end(), failure.unwrap_or_default()),
        )),
        (None, Some(failure)) => Some(Fault::certain(Cause::WrongRun, failure)),
        (None, None) => {
            address.filter(|&address| !(address..address + 0x1_0000).contains(&image.entry)).map(|address| {
                Fault::certain(
                    Cause::WrongBase,
                    format!("The text should be at {address:#x}, but the entry is {:#x}.", image.entry),
                )
            })
        }
    })
}
