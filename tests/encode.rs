//! The encoding library, against the text assembler.

use backpatch::Target;
use backpatch::encode::x86::iced::{Code, Instruction as Iced, MemoryOperand, Register};
use backpatch::encode::{Address, BlockKind, Error, Label, Module, mips, x86};
use backpatch::syntax::{Options, assemble};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use testkit::objects::differences;

/// The raw material of one instruction.
#[derive(Clone, Copy, Debug)]
struct Draw {
    form: u8,
    registers: [u8; 3],
    number: i16,
    label: usize,
}

/// `l0` to `l3` are in the code, `l4` is in the data, and `l5` is in another object.
const LABELS: usize = 6;

fn emit_mips(module: &mut Module, draw: Draw, label: Label) -> Result<String, Error> {
    use mips::*;
    let ([d, s, t], Draw { number, label: n, .. }) = (draw.registers, draw);
    let [rd, rs, rt] = [d, s, t].map(|number| Gpr::new(number).unwrap());
    let [fd, fs] = [d & !1, s & !1].map(|number| Fpr::new(number).unwrap());
    let address = label + i64::from(number);
    let (instructions, text) = match draw.form % 10 {
        0 => (vec![addu(rd, rs, rt)], format!("addu ${d}, ${s}, ${t}")),
        1 => (vec![addiu(rd, rs, number)], format!("addiu ${d}, ${s}, {number}")),
        2 => (vec![sra(rd, rs, t.into())], format!("sra ${d}, ${s}, {t}")),
        3 => (vec![sw(rd, number, rs)], format!("sw ${d}, {number}(${s})")),
        4 => (vec![cvt_d_s(fd, fs)], format!("cvt.d.s $f{}, $f{}", d & !1, s & !1)),
        5 => (vec![ext(rd, rs, (t / 2).into(), 9)], format!("ext ${d}, ${s}, {}, 9", t / 2)),
        6 => (vec![beq(rs, rt, label), nop()], format!("beq ${s}, ${t}, l{n}; nop")),
        7 => (vec![jal(label + 8), nop()], format!("jal l{n} + 8; nop")),
        8 => (vec![lw(rd, gp_relative(label), GP)], format!("lw ${d}, %gp_rel(l{n})($gp)")),
        _ => (
            vec![lui(rs, high(address)), ldc1(fd, low(address), rs)],
            format!("lui ${s}, %hi(l{n} + {number}); ldc1 $f{}, %lo(l{n} + {number})(${s})", d & !1),
        ),
    };
    instructions.into_iter().try_for_each(|instruction| module.emit(instruction)).map(|()| text)
}

fn emit_x86(module: &mut Module, draw: Draw, label: Label) -> Result<String, Error> {
    const REGISTERS: [Register; 4] = [Register::ECX, Register::EDX, Register::EBX, Register::ESI];
    let is_wide = module.target() == Target::X86_64;
    let [first, second, _] = draw.registers.map(|number| REGISTERS[usize::from(number) % 4]);
    let base = if is_wide { second.full_register() } else { second };
    let near = if is_wide { Register::RIP } else { base };
    let (n, number, address) = (draw.label, draw.number, label + i64::from(draw.number));
    let (instruction, text): (x86::Instruction, _) = match draw.form % 8 {
        0 => (Iced::with2(Code::Add_rm32_r32, first, second)?.into(), format!("add %{second:?}, %{first:?}")),
        1 => (
            x86::with_immediate(Iced::with2(Code::Mov_r32_imm32, first, 0)?, address),
            format!("mov $l{n} + {number}, %{first:?}"),
        ),
        2 => (
            x86::with_displacement(Iced::with2(Code::Mov_r32_rm32, first, MemoryOperand::with_base(base))?, address),
            format!("mov l{n} + {number}(%{base:?}), %{first:?}"),
        ),
        3 => (
            x86::with_displacement(Iced::with2(Code::Cmp_rm32_imm8, MemoryOperand::with_base(near), 5)?, address),
            format!("cmpl $5, l{n} + {number}(%{near:?})"),
        ),
        4 => (
            x86::with_immediate(Iced::with1(if is_wide { Code::Pushq_imm32 } else { Code::Pushd_imm32 }, 0)?, label),
            format!("push $l{n}"),
        ),
        5 => (x86::branch(Code::Call_rel32_64, label), format!("call l{n}")),
        6 => (x86::branch(Code::Jmp_rel8_32, label), format!("jmp l{n}")),
        _ => (x86::branch(Code::Jle_rel32_64, label), format!("jle l{n}")),
    };
    module.emit(instruction).map(|()| text)
}

fn both_ways(target: Target, draws: &[Draw]) -> Result<(Vec<u8>, String), Error> {
    let is_mips = matches!(target, Target::Mips | Target::Mipsel);
    let mut module = Module::new(target);
    let mut text = String::from(if is_mips { ".set noreorder; .set noat\n" } else { "" });
    let labels: Vec<_> = (0..LABELS).map(|index| module.label(&format!("l{index}"))).collect();
    for (index, part) in draws.chunks(draws.len().div_ceil(4)).chain([&[][..]; 3]).take(4).enumerate() {
        module.define(labels[index])?;
        text += &format!("l{index}:\n");
        for &draw in part {
            text += &(if is_mips { emit_mips } else { emit_x86 })(&mut module, draw, labels[draw.label])?;
            text += "\n";
        }
        module.align(16)?;
        text += ".balign 16\n";
    }
    let data = module.add_block(BlockKind::Data, "table", 0);
    module.switch_to(data)?;
    module.define(labels[4])?;
    module.export(labels[4])?;
    module.align(8)?;
    [labels[1] + 4, labels[5] - 8].into_iter().try_for_each(|address| module.pointer(address))?;
    text += ".section .data.table\n.globl l4\nl4: .balign 8\n.dc.a l1 + 4, l5 - 8\n.section .note.GNU-stack\n";
    Ok((module.object()?.elf(), text))
}

fn draw() -> impl Strategy<Value = Draw> {
    (any::<u8>(), [0..32_u8, 0..32, 0..32], any::<i16>(), 0..LABELS).prop_map(|(form, registers, number, label)| Draw {
        form,
        registers,
        number,
        label,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn procedures_and_text_give_the_same_bytes_and_relocations(
        target in prop::sample::select(&Target::LINUX[..]),
        draws in prop::collection::vec(draw(), 1..120),
    ) {
        let (encoded, text) = both_ways(target, &draws).unwrap();
        let mut options = Options::new(target);
        options.machine_flags.extend(matches!(target, Target::Mips | Target::Mipsel).then(|| "-mips32r2".to_owned()));
        let assembled = assemble("a.s", text.as_str(), &options);
        let object = assembled.object.unwrap_or_else(|| panic!("{}", assembled.diagnostics[0]));
        // The library writes no description of the registers and features that the code uses.
        let mut found = differences(&encoded, &object.elf());
        found.retain(|difference| !["section .reginfo ", "section .MIPS.abiflags "].iter().any(|it| difference.starts_with(it)));
        prop_assert!(found.is_empty(), "{found:#?}\n{text}");
    }
}

#[test]
fn applying_names_every_address_that_is_still_unknown() -> Result<(), Error> {
    let mut module = Module::new(Target::Mips);
    let (text, other) = (module.current_block(), module.add_block(BlockKind::Text, "other", 0));
    let (missing, there) = (module.label("missing"), module.label("there"));
    module.emit(mips::jal(missing))?;
    module.emit(mips::b(there))?;
    module.switch_to(other)?;
    module.define(there)?;
    let waits = |module: &mut Module| match module.apply() {
        Err(Error::Unknown(pending)) => pending.into_iter().map(|it| (it.offset, it.waits_for)).collect(),
        _ => Vec::new(),
    };
    assert_eq!(waits(&mut module), [(0, "missing".into()), (4, ".text.other".into())]);
    module.set_address(other, 0x1010)?;
    module.define_absolute(missing, 0x40)?;
    assert_eq!(waits(&mut module), [(0, ".text".into()), (4, ".text".into())]);

    module.set_address(text, 0x1000)?;
    assert_eq!(module.apply()?.bytes(text), [0x0c, 0, 0, 0x10, 0x10, 0, 0, 2]);
    assert_eq!(module.place([other, text], 0x2001)?, 0x200c);
    assert_eq!(
        (module.address_of(there), &module.apply()?.bytes(text)[4..]),
        (Some(0x2004), &[0x10, 0, 0xff, 0xfe][..])
    );

    module.set_address(other, 0x10_0000)?;
    assert!(module.apply().unwrap_err().to_string().contains("the target `there` is"));
    module.set_address(other, 0x2002)?;
    assert!(matches!(module.apply(), Err(Error::Alignment(4))));
    Ok(())
}

#[test]
fn mistakes_are_error_values_and_leave_the_module_as_it_was() -> Result<(), Error> {
    let mut module = Module::new(Target::I386);
    let (text, twice) = (module.current_block(), module.label("twice"));
    module.define(twice)?;
    assert_eq!(module.define(twice).unwrap_err().to_string(), "`twice` is already defined");
    assert!(matches!(module.emit(mips::nop()), Err(Error::WrongMachine(Target::I386))));
    assert!(matches!(module.emit(Iced::with(Code::Cqo)), Err(Error::Iced(_))));
    assert!(matches!(module.emit(x86::with_immediate(Iced::with(Code::Nopd), twice)), Err(Error::NoField(_))));
    assert!(matches!(module.emit(x86::branch(Code::Nopd, Address::absolute(0))), Err(Error::NoField(_))));
    assert!(matches!(module.number(1, 256), Err(Error::OutOfRange { .. })));
    assert!(matches!(Module::new(Target::I386).pointer(twice), Err(Error::Foreign)));
    assert_eq!(module.size(text)?, 0);
    Ok(())
}
