//! The other ways in which assemblers let a form be written: with operands left out, added or
//! swapped, or under a more general name. Each becomes a row, so matching needs no special cases.

use iced_x86::{Code, CpuidFeature, Mnemonic as M};

use super::Form;
use super::form::{Addressing, Class, Position, Size, Slot, Traits};

const ST0: Slot = Slot::Fixed(Class::Float, 0);
const ST_I: Slot = Slot::Register(Class::Float, Position::Opcode);

/// `form` and its shorthands.
pub fn spellings(form: Form) -> Vec<Form> {
    let mut forms = match form.slots()[..] {
        _ if form.code.is_string_instruction() => string(&form),
        [ST0, ST_I] | [ST_I, ST0] | [ST_I] => x87(&form),
        _ => [other_operands(&form), implied_registers(&form), other_names(&form)].concat(),
    };
    // Where a shorthand takes the same operands, it is the assembler's own choice, and so goes first.
    forms.push(form);
    forms
}

fn string(form: &Form) -> Vec<Form> {
    let slots = form.slots();
    let mut forms = vec![form.clone(), form.taking(&[])];
    if slots.iter().any(|slot| matches!(slot, Slot::Fixed(_, 0))) {
        let in_memory: Vec<_> = slots.into_iter().filter(|slot| matches!(slot, Slot::Memory(_))).collect();
        forms.push(form.taking(&in_memory));
    }
    let without_size = forms.iter().map(|each| each.called(&form.name[..form.name.len() - 1]));
    without_size.chain(forms[1..].iter().cloned()).collect()
}

fn x87(form: &Form) -> Vec<Form> {
    let mut on_st1 = Form { opcode: form.opcode + 1, ..form.taking(&[]) };
    on_st1.signature.size = None;
    match (form.code.mnemonic(), &form.slots()[..]) {
        (M::Fadd | M::Fmul | M::Fsub | M::Fsubr | M::Fdiv | M::Fdivr, [ST0, _]) => vec![form.taking(&[ST_I])],
        (M::Faddp | M::Fmulp | M::Fsubp | M::Fsubrp | M::Fdivp | M::Fdivrp, _) => {
            let mut forms = vec![form.taking(&[ST_I]), on_st1.called(form.name.trim_end_matches('p')), on_st1];
            if matches!(form.code.mnemonic(), M::Faddp | M::Fmulp) {
                forms.push(form.taking(&[ST0, ST_I]).without(Traits::NASM));
            }
            forms
        }
        (_, [ST0, _]) => vec![form.taking(&[ST_I]), on_st1],
        _ => Vec::new(),
    }
}

fn other_operands(form: &Form) -> Vec<Form> {
    let slots = form.slots();
    match (form.code.mnemonic(), &slots[..]) {
        (M::Xchg, &[Slot::RegisterOrMemory(class), register]) => {
            let swapped = form.taking(&[register, Slot::RegisterOrMemory(class)]);
            vec![swapped.without(Traits::GNU), form.taking(&[register, Slot::Memory(Addressing::Any)])]
        }
        (M::Xchg, &[register, rax @ Slot::Fixed(Class::Qword, _)]) => {
            let mut as_nop = form.taking(&[rax, rax]).without(Traits::NASM);
            as_nop.encoding.w = false;
            vec![as_nop, form.taking(&[rax, register])]
        }
        (M::Xchg, &[register, accumulator]) => vec![form.taking(&[accumulator, register])],
        (M::Test, &[Slot::RegisterOrMemory(_), register @ Slot::Register(..)]) => {
            vec![form.taking(&[register, Slot::Memory(Addressing::Any)])]
        }
        (M::Imul, &[Slot::Register(class, _), _, factor]) => {
            vec![form.taking(&[Slot::Register(class, Position::RegAndRm), factor])]
        }
        (M::Xor, &[Slot::RegisterOrMemory(class), Slot::Register(..)]) => {
            vec![form.taking(&[Slot::Register(class, Position::RegAndRm)]).called("clr").without(Traits::NASM)]
        }
        (M::Div | M::Idiv, &[divisor @ Slot::RegisterOrMemory(class)]) => {
            vec![form.taking(&[Slot::Fixed(class, 0), divisor]).without(Traits::NASM)]
        }
        (_, &[shifted, Slot::Constant(1)]) => vec![form.taking(&[shifted]).without(Traits::NASM)],
        (M::Shld | M::Shrd, &[to, from, Slot::Fixed(..)]) => vec![form.taking(&[to, from]).without(Traits::NASM)],
        (M::In, &[_, port]) | (M::Out, &[port, _]) => vec![form.taking(&[port]).without(Traits::NASM)],
        (M::Mov, &[Slot::RegisterOrMemory(Class::Word), Slot::Register(Class::Segment, _)])
        | (M::Sldt | M::Str | M::Smsw, &[Slot::RegisterOrMemory(Class::Word)]) => {
            let mut to_memory = form.taking(&[&[Slot::Memory(Addressing::Any)], &slots[1..]].concat());
            to_memory.encoding.operand_size = None;
            vec![to_memory]
        }
        (M::Aam | M::Aad, _) => {
            let mut decimal = form.taking(&[]);
            decimal.encoding.last_byte = Some(10);
            vec![decimal]
        }
        (M::Int3, _) => vec![form.taking(&[Slot::Constant(3)]).called("int").without(Traits::NASM)],
        (M::Xlatb | M::Maskmovq | M::Maskmovdqu | M::Vmaskmovdqu, _) => vec![form.taking(&slots[1..])],
        (M::Fnstsw | M::Fstsw, [Slot::Fixed(..)]) => vec![form.taking(&[])],
        (M::Lar | M::Lsl, &[to @ Slot::Register(Class::Dword | Class::Qword, _), _]) => {
            [Class::Word, Class::Dword].map(|class| form.taking(&[to, Slot::Register(class, Position::Rm)])).to_vec()
        }
        (M::Mov, [Slot::Register(Class::Dword, Position::Opcode), _]) => {
            let to = Slot::Register(Class::Qword, Position::Opcode);
            let mut zero_extending = form.taking(&[to, Slot::ZeroExtended]).without(Traits::GNU | Traits::IN_32);
            zero_extending.signature.size = Some(Size::QWORD);
            vec![zero_extending]
        }
        (M::Movq | M::Vmovq, _) if slots.contains(&Slot::RegisterOrMemory(Class::Qword)) => {
            let in_register = slots.iter().map(|&slot| match slot {
                Slot::RegisterOrMemory(class) => Slot::Register(class, Position::Rm),
                other => other,
            });
            vec![form.taking(&in_register.collect::<Vec<_>>()).called(&form.name.replace('q', "d"))]
        }
        _ => Vec::new(),
    }
}

/// Registers that the opcode implies, and that may be written all the same.
fn implied_registers(form: &Form) -> Vec<Form> {
    let address = match form.encoding.address_size {
        Some(Size::WORD) => Class::Word,
        Some(Size::QWORD) => Class::Qword,
        _ => Class::Dword,
    };
    let [eax, ecx, edx, ebx] = [0, 1, 2, 3].map(|number| Slot::Fixed(Class::Dword, number));
    let [rax, rcx, rdx, rbx] = [0, 1, 2, 3].map(|number| Slot::Fixed(Class::Qword, number));
    let pointer = Slot::Fixed(address, 0);
    let endings = match form.code.mnemonic() {
        M::Blendvps | M::Blendvpd | M::Pblendvb | M::Sha256rnds2 => vec![vec![Slot::Fixed(Class::Xmm, 0)]],
        M::Monitor | M::Monitorx => vec![vec![pointer, ecx, edx], vec![pointer, rcx, rdx]],
        M::Mwait => vec![vec![eax, ecx], vec![rax, rcx]],
        M::Mwaitx => vec![vec![eax, ecx, ebx], vec![rax, rcx, rbx]],
        M::Vmrun | M::Vmload | M::Vmsave | M::Clzero => vec![vec![pointer]],
        M::Invlpga => vec![vec![pointer, ecx]],
        M::Invlpgb | M::Pvalidate => vec![vec![pointer, ecx, edx]],
        M::Skinit => vec![vec![eax]],
        M::Psmash => vec![vec![rax]],
        M::Rmpupdate => vec![vec![rax, rcx]],
        M::Rmpadjust | M::Rmpquery => vec![vec![rax, rcx, rdx]],
        M::Tpause | M::Umwait => vec![vec![edx, eax]],
        _ => Vec::new(),
    };
    endings.into_iter().map(|ending| form.taking(&[form.slots(), ending].concat())).collect()
}

/// iced-x86 has a name for each size of some instructions, where assemblers also have one for all.
fn other_names(form: &Form) -> Vec<Form> {
    let general = match form.code.mnemonic() {
        M::Pushad | M::Popad | M::Pushfd | M::Pushfq | M::Popfd | M::Popfq | M::Iretd | M::Iretq => {
            &form.name[..form.name.len() - 1]
        }
        M::Sysretq | M::Sysexitq => &form.name[..form.name.len() - 1],
        M::Pcmpestri64 | M::Pcmpestrm64 | M::Vpcmpestri64 | M::Vpcmpestrm64 => form.name.trim_end_matches("64"),
        M::Movsxd if form.code != Code::Movsxd_r16_rm16 => "movsx",
        _ if form.code.cpuid_features().contains(&CpuidFeature::FXSR) && form.encoding.w => {
            return vec![form.called(&form.name.replace("64", "q")).without(Traits::NASM)];
        }
        _ => return Vec::new(),
    };
    vec![form.called(general)]
}
