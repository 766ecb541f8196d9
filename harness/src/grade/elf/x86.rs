//! Tests for an x86 assembler. x86 has several encodings of most instructions, so they are compared decoded.

use backpatch_base::diag::Diagnostic;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::sources::Source;
use crate::Target;
use crate::decode;
use crate::grade::cause::{Cause, Fault, Suspect};
use crate::grade::course::Course;

const BINARY: [&str; 8] = ["mov", "add", "sub", "and", "or", "xor", "cmp", "test"];
const UNARY: [&str; 4] = ["inc", "dec", "neg", "not"];
const SHIFTS: [&str; 3] = ["shl", "shr", "sar"];
const JUMPS: [&str; 12] = ["jmp", "call", "je", "jne", "jl", "jle", "jg", "jge", "jb", "jbe", "ja", "jae"];
const OTHERS: [&str; 6] = ["lea", "imul", "push", "pop", "ret", "nop"];

/// Sources use `%A` to `%D` for registers of the pointer's width, `%S` and `%F` for the stack's, and `@` for the suffix.
pub fn spell(target: Target, text: &str) -> String {
    let (prefix, suffix) = if target.is_64_bit() { ("%r", "q") } else { ("%e", "l") };
    let names = [("%A", "ax"), ("%B", "bx"), ("%C", "cx"), ("%D", "dx"), ("%S", "sp"), ("%F", "bp")];
    names.iter().fold(text.replace('@', suffix), |text, (short, name)| text.replace(short, &format!("{prefix}{name}")))
}

pub fn tests(course: &Course) -> Result<Vec<Source>, Diagnostic> {
    let target = course.target();
    let mut random = fastrand::Rng::with_seed(course.seed);
    let mut tests = Vec::new();
    let mut add = |topic, name: &str, text: String, aim: Suspect| {
        tests.push((topic, name.to_owned(), spell(target, &format!("\t.text\n{text}")), aim))
    };
    let filler = |count: usize| "\tmov@ %A, %B\n".repeat(count);
    for entry in &course.instructions.subset {
        let name = entry.get_ref().as_str();
        let number = random.u8(2..30);
        let aim = Cause::Instruction.of(name);
        let text = match name {
            _ if BINARY.contains(&name) => {
                format!("\t{name}@ %C, %D\n\t{name}@ ${number}, %B\n\t{name}@ %D, 8(%B)\n\t{name}l %ecx, %ebx\n")
            }
            _ if UNARY.contains(&name) => format!("\t{name}@ %C\n\t{name}l %edx\n\t{name}@ 8(%B)\n"),
            _ if SHIFTS.contains(&name) => format!("\t{name}@ ${number}, %C\n\t{name}l $1, %edx\n"),
            _ if JUMPS.contains(&name) => {
                add(
                    "branches",
                    &format!("{name} backward"),
                    format!("there:\n{}\t{name} there\n", filler(3)),
                    Cause::BackwardBranch.into(),
                );
                add(
                    "branches",
                    &format!("{name} forward"),
                    format!("\t{name} there\n{}there:\n{}", filler(2), filler(1)),
                    aim,
                );
                continue;
            }
            "lea" => format!("\tlea@ {number}(%B), %C\n"),
            "imul" => "\timul@ %C, %D\n\timull %ebx, %eax\n".to_owned(),
            "push" | "pop" => format!("\t{name}@ %C\n\t{name}@ %F\n"),
            "ret" | "nop" => format!("\t{name}\n"),
            _ => {
                let known = [&BINARY[..], &UNARY, &SHIFTS, &JUMPS, &OTHERS].concat().join(", ");
                return Err(course
                    .mistake(entry, format!("no test is generated for `{name}`"))
                    .help(format!("the choice is {known}")));
            }
        };
        add("instructions", name, text, aim);
    }
    let numbered = (8..16).filter(|_| target.is_64_bit()).map(|number| format!("%r{number}"));
    let prefix = if target.is_64_bit() { "%r" } else { "%e" };
    let registers: Vec<_> = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
        .iter()
        .map(|name| format!("{prefix}{name}"))
        .chain(numbered)
        .collect();
    for (role, pattern) in [
        ("a source", "_, %C"),
        ("a destination", "%C, _"),
        ("a base", "(_), %C"),
        ("a base with an offset", "8(_), %C"),
        ("a base beside an index", "(_,%D,4), %C"),
        ("an index", "(%B,_,4), %C"),
    ] {
        let usable = registers.iter().filter(|name| role != "an index" || !name.ends_with("sp"));
        add(
            "registers",
            &format!("every register as {role}"),
            usable.map(|name| format!("\tmov@ {}\n", pattern.replace('_', name))).collect(),
            Cause::RegisterRole.of(role),
        );
    }
    let each = |pattern: &str, values: &[i64]| {
        values.iter().map(|value| pattern.replace('_', &value.to_string())).collect::<String>()
    };
    for (what, pattern, scales) in [
        ("a scale", "\tmov@ 8(%B,%D,_), %C\n", &[1, 2, 4, 8][..]),
        // A smaller scale could fairly be written with a base.
        ("an index and no base", "\tmov@ 16(,%D,_), %C\n", &[4, 8]),
    ] {
        add("registers", &format!("addresses with {what}"), each(pattern, scales), Cause::Addressing.of(what));
    }
    if target.is_64_bit() {
        let lines = each("\tmovl %r_d, %ecx\n\tmovl %ecx, %r_d\n", &[8, 9, 10, 11, 12, 13, 14, 15]);
        add("registers", "r8d to r15d", lines, Cause::RegisterRole.of("a 32-bit operand"));
    }
    add("immediates", "negative immediates", each("\tmov@ $_, %C\n", &[-1, -300]), Cause::Negative.into());
    add("immediates", "negative offsets", each("\tmov@ _(%B), %C\n", &[-8, -400]), Cause::NegativeOffset.into());
    let edges = [0, 127, 128, 255, -128, -129, 0x7fff_ffff, -0x8000_0000];
    let immediate = if course.instructions.subset.iter().any(|name| name.get_ref() == "add") {
        "\tadd@ $_, %C\n"
    } else {
        "\tmov@ $_, %C\n"
    };
    add("immediates", "the limits of immediates", each(immediate, &edges), Cause::Boundary.into());
    add("immediates", "the limits of offsets", each("\tmov@ _(%B), %C\n", &edges), Cause::Boundary.into());
    add(
        "immediates",
        "hexadecimal numbers",
        "\tmovl $0x7aBc, %ecx\n\tmov@ 0x10(%B), %C\n".to_owned(),
        Cause::Hexadecimal.into(),
    );
    // On either side of the reach of a one-byte offset, whichever size the filler has.
    let around = [41, 42, 43, 62, 63, 64, 300]
        .iter()
        .map(|count| format!("back{count}x:\n\tjmp on{count}x\n{}on{count}x:\n\tjmp back{count}x\n", filler(*count)));
    add("branches", "jumps around the reach of a short one", around.collect(), Cause::FarBranch.into());
    add(
        "labels",
        "a label on an instruction's line",
        format!("\tjmp there\n{}there:{}", filler(1), filler(2)),
        Cause::LabelledLine.into(),
    );
    add(
        "labels",
        "labels that begin one another",
        ["lab10", "lab1", "lab100"].map(|name| format!("\tjmp lab1\n\tjmp lab100\n{name}:\n{}", filler(2))).concat(),
        Cause::LabelPrefix.into(),
    );
    add("layout", "comments", "# first\n\tmov@ %A, %B # a note: %C\n".to_owned(), Cause::Comment.of("in the source"));
    add("layout", "blank lines", format!("\n{} \t\n{}", filler(1), filler(1)), Cause::BlankLine.into());
    add("layout", "CRLF line ends", filler(2).replace('\n', "\r\n"), Cause::Crlf.into());
    add("data", "numbers", format!("{}\t.data\n\t.long 7\n\t.long -1\n\t.byte 255\n", filler(1)), Cause::Data.into());
    add(
        "data",
        "lists of numbers",
        format!("{}\t.data\n\t.long 2, 3\n\t.byte 1, 0, 5\n", filler(1)),
        Cause::WordList.into(),
    );
    add(
        "data",
        "a string that holds #",
        format!("{}\t.data\n\t.asciz \"item #1\"\n\t.byte 1\n", filler(1)),
        Cause::StringCut.of("#"),
    );
    add("errors", "reject a bad register", "\tmov@ %A, %xyz\n".to_owned(), Cause::AcceptsBadRegister.into());
    add("errors", "reject an unknown instruction", "\tfrob %A, %B\n".to_owned(), Cause::AcceptsInvalid.into());
    add("errors", "reject two memory operands", "\tmov@ (%A), (%B)\n".to_owned(), Cause::AcceptsInvalid.into());
    add(
        "errors",
        "reject a label defined twice",
        format!("twice:\n{0}twice:\n{0}", filler(1)),
        Cause::AcceptsDuplicate.of("label"),
    );
    if target.is_64_bit() {
        add(
            "errors",
            "reject an offset beyond 32 bits",
            "\tmovq 0x100000000(%rbx), %rcx\n".to_owned(),
            Cause::AcceptsOutOfRange.of("offset"),
        );
    }
    Ok(tests)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Operand {
    Register(Register),
    Number(u64),
    /// The index of an instruction in the text.
    Place(usize),
    Memory(Register, Register, u32, u64, usize),
}

fn meaning(instruction: &Instruction, all: &[Instruction]) -> (Mnemonic, Vec<Operand>) {
    let address =
        |value| all.binary_search_by_key(&value, Instruction::ip).map_or(Operand::Number(value), Operand::Place);
    let size = if instruction.op0_kind() == OpKind::Register {
        instruction.op0_register().size()
    } else {
        instruction.memory_size().size()
    };
    let operand = |index| match instruction.op_kind(index) {
        OpKind::Register => Operand::Register(instruction.op_register(index)),
        OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64 => address(instruction.near_branch_target()),
        OpKind::Memory => {
            let (base, scaled) = (instruction.memory_base(), instruction.memory_index());
            let scale = if scaled == Register::None { 1 } else { instruction.memory_index_scale() };
            Operand::Memory(base, scaled, scale, instruction.memory_displacement64(), instruction.memory_size().size())
        }
        _ => address(
            instruction.try_immediate(index).unwrap_or_default()
                & u64::MAX >> (64 - 8 * if (1..8).contains(&size) { size } else { 8 }),
        ),
    };
    let mut operands: Vec<_> = (0..instruction.op_count()).map(operand).collect();
    if matches!(instruction.mnemonic(), Mnemonic::Test | Mnemonic::Xchg) {
        operands.sort();
    }
    (instruction.mnemonic(), operands)
}

pub fn compare(target: Target, base: u64, source: &str, due: &[u8], found: &[u8], any_encoding: bool) -> Option<Fault> {
    let [expected, actual] =
        [due, found].map(|bytes| decode::x86::decoder(target, base, bytes).into_iter().collect::<Vec<_>>());
    let bytes_of = |bytes: &'_ [u8], instruction: &Instruction| {
        bytes.iter().skip((instruction.ip() - base) as usize).take(instruction.len()).copied().collect::<Vec<_>>()
    };
    let is_same = |index: usize| match (expected.get(index), actual.get(index)) {
        (Some(a), Some(b)) if any_encoding => meaning(a, &expected) == meaning(b, &actual),
        (Some(a), Some(b)) => bytes_of(due, a) == bytes_of(found, b),
        (None, Some(padding)) => {
            padding.mnemonic() == Mnemonic::Nop || bytes_of(found, padding).iter().all(|&byte| byte == 0)
        }
        (_, None) => false,
    };
    let index = (0..expected.len().max(actual.len())).find(|&index| !is_same(index))?;
    let show = |bytes, all: &[Instruction]| {
        all.get(index).map_or("nothing".to_owned(), |instruction| {
            let own = bytes_of(bytes, instruction);
            format!(
                "{:24} {}",
                own.iter().map(|byte| format!("{byte:02x} ")).collect::<String>(),
                decode::decode(target, instruction.ip(), &own).text
            )
        })
    };
    let is_instruction = |line: &&str| {
        line.split('#')
            .next()
            .and_then(|code| code.rsplit(':').next())
            .is_some_and(|code| code.trim().starts_with(char::is_alphabetic))
    };
    let line = source.lines().enumerate().filter(|(_, line)| is_instruction(line)).nth(index).map(|line| line.0);
    Some(Fault {
        line,
        ..Fault::new(
            Cause::WrongOutput,
            format!("expected  {}\nactual    {}", show(due, &expected), show(found, &actual)),
        )
    })
}
