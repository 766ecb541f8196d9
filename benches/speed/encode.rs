//! The encoding library: a million instructions with labels.

use std::fmt::Write;
use std::hint::black_box;

use backpatch::Target;
use backpatch::encode::x86::iced::{Code, Instruction, MemoryOperand, Register};
use backpatch::encode::{Error, Module, mips, x86};
use backpatch::syntax::{Options, assemble};

use crate::measure::Row;

/// Each has eight instructions, and branches to the next.
const GROUPS: i32 = 125_000;

fn emit(target: Target, mut group: impl FnMut(&mut Module, i32, backpatch::encode::Label) -> Result<(), Error>) {
    let mut module = Module::new(target);
    for index in 0..GROUPS {
        let next = module.unnamed_label();
        group(&mut module, index % 1000, next).and_then(|()| module.define(next)).unwrap();
    }
    black_box(module.object().unwrap().elf());
}

fn print_and_assemble(target: Target, header: &str, group: impl Fn(&mut String, i32, i32) -> std::fmt::Result) {
    let mut text = header.to_owned();
    (0..GROUPS).try_for_each(|index| group(&mut text, index % 1000, index)).unwrap();
    black_box(assemble("a.s", text, &Options::new(target)).object.unwrap().elf());
}

fn emit_mips() {
    use mips::*;
    emit(Target::Mips, |module, n, next| {
        [lw(T0, 4 * n, SP), addiu(T1, T1, n), addu(V0, T0, T1), sll(V1, V0, 2)]
            .into_iter()
            .chain([beq(V0, A0, next), nop(), sw(V1, 8, SP), xor(A1, A1, V1)])
            .try_for_each(|instruction| module.emit(instruction))
    });
}

fn print_mips() {
    print_and_assemble(Target::Mips, ".set noreorder\n", |text, n, label| {
        writeln!(text, "lw $8,{}($29)\naddiu $9,$9,{n}\naddu $2,$8,$9\nsll $3,$2,2", 4 * n)?;
        writeln!(text, "beq $2,$4,.L{label}\nnop\nsw $3,8($29)\nxor $5,$5,$3\n.L{label}:")
    });
}

fn emit_x86() {
    use Register::{EAX, ECX, EDI, ESI, RSP};
    emit(Target::X86_64, |module, n, next| {
        module.emit(Instruction::with2(
            Code::Mov_r32_rm32,
            EAX,
            MemoryOperand::with_base_displ(RSP, (4 * n).into()),
        )?)?;
        module.emit(Instruction::with2(Code::Add_rm32_imm32, ECX, n)?)?;
        module.emit(Instruction::with2(Code::Add_rm32_r32, EAX, ECX)?)?;
        module.emit(Instruction::with2(Code::Shl_rm32_imm8, EAX, 2)?)?;
        module.emit(Instruction::with2(Code::Cmp_rm32_r32, EAX, EDI)?)?;
        module.emit(x86::branch(Code::Je_rel32_64, next))?;
        module.emit(Instruction::with2(Code::Mov_rm32_r32, MemoryOperand::with_base_displ(RSP, 8), EAX)?)?;
        module.emit(Instruction::with2(Code::Xor_rm32_r32, ESI, EAX)?)
    });
}

fn print_x86() {
    print_and_assemble(Target::X86_64, "", |text, n, label| {
        writeln!(text, "movl {}(%rsp),%eax\naddl ${n},%ecx\naddl %ecx,%eax\nshll $2,%eax", 4 * n)?;
        writeln!(text, "cmpl %edi,%eax\nje .L{label}\nmovl %eax,8(%rsp)\nxorl %eax,%esi\n.L{label}:")
    });
}

#[cfg(feature = "iced-assembler")]
fn iced_x86() -> Result<Vec<u8>, iced_x86::IcedError> {
    use iced_x86::code_asm::*;
    let mut code = CodeAssembler::new(64)?;
    for n in (0..GROUPS).map(|index| index % 1000) {
        let mut next = code.create_label();
        code.mov(eax, dword_ptr(rsp + 4 * n))?;
        code.add(ecx, n)?;
        code.add(eax, ecx)?;
        code.shl(eax, 2)?;
        code.cmp(eax, edi)?;
        code.je(next)?;
        code.mov(dword_ptr(rsp + 8), eax)?;
        code.xor(esi, eax)?;
        code.set_label(&mut next)?;
    }
    code.ret()?;
    code.assemble(0)
}

pub fn rows() -> Vec<Row> {
    vec![
        Row::race("library, a million MIPS instructions", 5.0, &mut emit_mips, &mut [("as text", &mut print_mips)]),
        Row::race("library, a million x86 instructions", 5.0, &mut emit_x86, &mut [("as text", &mut print_x86)]),
        #[cfg(feature = "iced-assembler")]
        Row::race(
            "library, the same x86",
            2.0,
            &mut emit_x86,
            &mut [("iced code_asm", &mut || drop(black_box(iced_x86().unwrap())))],
        ),
    ]
}
