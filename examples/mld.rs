//! A small retargetable linker that generates its own code.
//!
//! It links modules of an intermediate code, drops the procedures that nothing calls, and encodes
//! the rest straight into relocatable blocks. Only `generate_mips` and `generate_x86` know a machine.
//!
//! ```sh
//! cargo run --example mld -- --target mips -o factorials && qemu-mips factorials
//! ```

use std::collections::BTreeMap;
use std::error::Error;

use backpatch::encode::x86::iced::{self, Code, MemoryOperand, Register};
use backpatch::encode::{self, BlockKind, Label, Module, mips, x86};
use backpatch::link::{self, MemoryFiles};
use backpatch::{Arch, Target};
use backpatch_base::output::{self, Mode};

/// The intermediate code, for a machine with one accumulator and a stack. A procedure takes its
/// argument in the accumulator, and leaves its result there.
#[derive(Clone, Copy)]
enum Step {
    Number(i16),
    Load(&'static str),
    Store(&'static str),
    Push,
    Pop,
    /// Pops the left operand. The accumulator is the right one.
    Apply(Operation),
    Call(&'static str),
    Mark(&'static str),
    Jump(&'static str),
    JumpIfZero(&'static str),
    Print(&'static str),
    /// Prints the accumulator's low byte.
    PrintCharacter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Multiply,
    Divide,
    Remainder,
}

type Procedure = (&'static str, &'static [Step]);

#[rustfmt::skip]
const MODULES: [&[Procedure]; 2] = {
    use {Operation::*, Step::*};
    [
        &[("main", &[
            Mark("next"),
            Load("n"), Push, Number(1), Apply(Add), Store("n"), Call("print_number"), Print("! = "),
            Load("n"), Call("factorial"), Call("print_number"), Print("\n"),
            Load("n"), Push, Number(-10), Apply(Add), JumpIfZero("done"), Jump("next"),
            Mark("done"),
        ])],
        &[
            ("factorial", &[
                JumpIfZero("one"), Push, Push, Number(-1), Apply(Add), Call("factorial"), Apply(Multiply), Jump("done"),
                Mark("one"), Number(1), Mark("done"),
            ]),
            ("print_number", &[
                Push, Push, Number(10), Apply(Divide), JumpIfZero("last"), Call("print_number"),
                Mark("last"), Pop, Push, Number(10), Apply(Remainder), Push, Number(48), Apply(Add), PrintCharacter,
            ]),
            ("square", &[Push, Apply(Multiply), Call("never_defined")]),
        ],
    ]
};

/// A step with its names resolved, or one that only the linker itself needs.
enum Action {
    Enter,
    Leave,
    Exit,
    Number(i16),
    Load(Label),
    Store(Label),
    StoreByte(Label),
    Push,
    Pop,
    Apply(Operation),
    Call(Label),
    Jump(Label),
    JumpIfZero(Label),
    Write(Label, i16),
}

fn generate_mips(module: &mut Module, action: Action) -> Result<(), encode::Error> {
    use mips::*;
    let push = |register| vec![addiu(SP, SP, -4), sw(register, 0, SP)];
    let pop = |register| vec![lw(register, 0, SP), addiu(SP, SP, 4)];
    let operate = |operation| match operation {
        Operation::Add => vec![addu(T0, T1, T0)],
        Operation::Multiply => vec![mul(T0, T1, T0)],
        Operation::Divide => vec![div(T1, T0), mflo(T0)],
        Operation::Remainder => vec![div(T1, T0), mfhi(T0)],
    };
    let system_call = |number: i32, first: i32| vec![addiu(V0, ZERO, number), addiu(A0, ZERO, first), syscall()];
    let instructions = match action {
        Action::Enter => push(RA),
        Action::Leave => [pop(RA), vec![jr(RA), nop()]].concat(),
        Action::Exit => system_call(4001, 0),
        Action::Number(number) => vec![addiu(T0, ZERO, number)],
        Action::Load(variable) => vec![lui(AT, high(variable)), lw(T0, low(variable), AT)],
        Action::Store(variable) => vec![lui(AT, high(variable)), sw(T0, low(variable), AT)],
        Action::StoreByte(variable) => vec![lui(AT, high(variable)), sb(T0, low(variable), AT)],
        Action::Push => push(T0),
        Action::Pop => pop(T0),
        Action::Apply(operation) => [pop(T1), operate(operation)].concat(),
        Action::Call(procedure) => vec![jal(procedure), nop()],
        Action::Jump(mark) => vec![b(mark), nop()],
        Action::JumpIfZero(mark) => vec![beq(T0, ZERO, mark), nop()],
        Action::Write(text, length) => {
            [vec![lui(A1, high(text)), addiu(A1, A1, low(text)), addiu(A2, ZERO, length)], system_call(4004, 1)]
                .concat()
        }
    };
    instructions.into_iter().try_for_each(|instruction| module.emit(instruction))
}

fn generate_x86(module: &mut Module, action: Action) -> Result<(), encode::Error> {
    use Register::{AL, EAX, EBX, ECX, EDI, EDX, ESI, RAX, RCX};
    use iced::Instruction as I;
    let is_wide = module.target() == Target::X86_64;
    let memory = MemoryOperand::with_displ(0, if is_wide { 8 } else { 4 });
    let set = |register, value: i32| I::with2(Code::Mov_r32_imm32, register, value);
    let push = if is_wide { I::with1(Code::Push_r64, RAX)? } else { I::with1(Code::Push_r32, EAX)? };
    let pop = |narrow, wide| if is_wide { I::with1(Code::Pop_r64, wide) } else { I::with1(Code::Pop_r32, narrow) };
    let system_call = if is_wide { I::with(Code::Syscall) } else { I::with1(Code::Int_imm8, 0x80)? };
    let (exit, write, first, second) = if is_wide { (60, 1, EDI, ESI) } else { (1, 4, EBX, ECX) };
    let instructions = match action {
        Action::Load(at) => return module.emit(x86::with_displacement(I::with2(Code::Mov_r32_rm32, EAX, memory)?, at)),
        Action::Store(at) => {
            return module.emit(x86::with_displacement(I::with2(Code::Mov_rm32_r32, memory, EAX)?, at));
        }
        Action::StoreByte(at) => {
            return module.emit(x86::with_displacement(I::with2(Code::Mov_rm8_r8, memory, AL)?, at));
        }
        Action::Call(procedure) => return module.emit(x86::branch(Code::Call_rel32_32, procedure)),
        Action::Jump(mark) => return module.emit(x86::branch(Code::Jmp_rel32_32, mark)),
        Action::JumpIfZero(mark) => {
            module.emit(I::with2(Code::Test_rm32_r32, EAX, EAX)?)?;
            return module.emit(x86::branch(Code::Je_rel32_32, mark));
        }
        Action::Write(text, length) => {
            module.emit(x86::with_immediate(set(second, 0)?, text))?;
            vec![set(EAX, write)?, set(first, 1)?, set(EDX, length.into())?, system_call]
        }
        Action::Enter => vec![],
        Action::Leave => vec![I::with(if is_wide { Code::Retnq } else { Code::Retnd })],
        Action::Exit => vec![set(EAX, exit)?, set(first, 0)?, system_call],
        Action::Number(number) => vec![set(EAX, number.into())?],
        Action::Push => vec![push],
        Action::Pop => vec![pop(EAX, RAX)?],
        Action::Apply(Operation::Add) => vec![pop(ECX, RCX)?, I::with2(Code::Add_r32_rm32, EAX, ECX)?],
        Action::Apply(Operation::Multiply) => vec![pop(ECX, RCX)?, I::with2(Code::Imul_r32_rm32, EAX, ECX)?],
        Action::Apply(division) => {
            let result = I::with2(Code::Mov_r32_rm32, EAX, if division == Operation::Divide { EAX } else { EDX })?;
            vec![
                I::with2(Code::Mov_r32_rm32, ECX, EAX)?,
                pop(EAX, RAX)?,
                I::with(Code::Cdq),
                I::with1(Code::Idiv_rm32, ECX)?,
                result,
            ]
        }
    };
    instructions.into_iter().try_for_each(|instruction| module.emit(instruction))
}

/// The procedures that `main` can reach.
fn live_procedures() -> Result<BTreeMap<&'static str, &'static [Step]>, String> {
    let defined: BTreeMap<_, _> = MODULES.concat().into_iter().collect();
    let (mut live, mut wanted) = (BTreeMap::new(), vec!["main"]);
    while let Some(name) = wanted.pop() {
        let steps = *defined.get(name).ok_or(format!("no module defines `{name}`"))?;
        if live.insert(name, steps).is_none() {
            wanted.extend(
                steps.iter().filter_map(|step| if let Step::Call(callee) = step { Some(*callee) } else { None }),
            );
        }
    }
    Ok(live)
}

fn generate(module: &mut Module) -> Result<(), Box<dyn Error>> {
    let is_mips = module.target().arch() == Arch::Mips;
    let emit = if is_mips { generate_mips } else { generate_x86 };
    let [start, main, character] =
        [if is_mips { "__start" } else { "_start" }, "main", "character"].map(|name| module.label(name));
    module.define(start)?;
    module.export(start)?;
    [Action::Call(main), Action::Exit].into_iter().try_for_each(|action| emit(module, action))?;

    let (mut variables, mut texts) = (BTreeMap::from([("character", character)]), Vec::new());
    for (name, steps) in live_procedures()? {
        let (block, entry) = (module.add_block(BlockKind::Text, name, 16 * steps.len()), module.label(name));
        module.switch_to(block)?;
        module.define(entry)?;
        emit(module, Action::Enter)?;
        for &step in steps {
            let mark = |module: &mut Module, mark: &str| module.label(&format!("{name}.{mark}"));
            let mut variable = |name| *variables.entry(name).or_insert_with(|| module.label(name));
            let action = match step {
                Step::Number(number) => Action::Number(number),
                Step::Load(name) => Action::Load(variable(name)),
                Step::Store(name) => Action::Store(variable(name)),
                Step::Push => Action::Push,
                Step::Pop => Action::Pop,
                Step::Apply(operation) => Action::Apply(operation),
                Step::Call(callee) => Action::Call(module.label(callee)),
                Step::Jump(to) => Action::Jump(mark(module, to)),
                Step::JumpIfZero(to) => Action::JumpIfZero(mark(module, to)),
                Step::Mark(here) => {
                    let label = mark(module, here);
                    module.define(label)?;
                    continue;
                }
                Step::Print(text) => {
                    let label = module.unnamed_label();
                    texts.push((label, text));
                    Action::Write(label, text.len().try_into()?)
                }
                Step::PrintCharacter => {
                    emit(module, Action::StoreByte(character))?;
                    Action::Write(character, 1)
                }
            };
            emit(module, action)?;
        }
        emit(module, Action::Leave)?;
    }

    // The code has used these labels all along. Only now do they get their places.
    let constants = module.add_block(BlockKind::ReadOnlyData, "", 64);
    module.switch_to(constants)?;
    texts
        .into_iter()
        .try_for_each(|(label, text)| module.define(label).and_then(|()| module.bytes(text.as_bytes())))?;
    let zeroed = module.add_block(BlockKind::Bss, "", 0);
    module.switch_to(zeroed)?;
    module.align(4)?;
    Ok(variables.into_values().try_for_each(|label| module.define(label).and_then(|()| module.zeros(4)))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let ["--target", target, "-o", path] = arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] else {
        return Err("usage: mld --target mips|mipsel|i386|x86_64 -o OUT".into());
    };
    let (mut module, mut files) = (Module::new(target.parse()?), MemoryFiles::default());
    generate(&mut module)?;
    files.add("program.o", module.object()?.elf());
    let linked = link::link(&link::Options::parse(["program.o"], &files)?, &files);
    let image = linked.image.ok_or_else(|| linked.diagnostics.iter().map(ToString::to_string).collect::<String>())?;
    Ok(output::write(path.as_ref(), &image, Mode::Executable)?)
}
