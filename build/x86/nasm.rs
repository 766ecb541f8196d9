//! The spellings that only NASM has, and the forms for which it makes its own choice.

use iced_x86::{Code, CpuidFeature, Mnemonic as M};

use super::Form;
use super::form::{Addressing, Class, Family, Position, Size, Slot, Traits};

const ST0: Slot = Slot::Fixed(Class::Float, 0);
const ST_I: Slot = Slot::Register(Class::Float, Position::Opcode);

/// `form`, after NASM's variants of it.
pub fn with_variants(form: Form) -> Vec<Form> {
    if !form.signature.traits.has(Traits::NASM) {
        return vec![form];
    }
    let replacements = replacements(&form);
    let is_replaced = replacements.is_some();
    let variants =
        [replacements.unwrap_or_default(), other_registers(&form), other_operands(&form), other_names(&form)];
    let variants = variants.into_iter().flatten().map(|variant| variant.without(Traits::GNU));
    variants.chain([form.without(Traits::NASM.when(is_replaced))]).collect()
}

/// What NASM has in place of `form`, if it lacks just that.
fn replacements(form: &Form) -> Option<Vec<Form>> {
    let (slots, encoding) = (form.slots(), form.encoding);
    let only_memory =
        with_each(form, |slot| matches!(slot, Slot::RegisterOrMemory(_)).then_some(Slot::Memory(Addressing::Any)));
    let mut copy = form.taking(&slots);
    match form.code.mnemonic() {
        // Between registers these have two encodings, and NASM takes the one that GNU as does not.
        M::Vpperm if !encoding.w => copy = only_memory,
        _ if encoding.w && form.code.cpuid_features().contains(&CpuidFeature::FMA4) => copy = only_memory,
        M::Vextractps if encoding.w && encoding.family == Family::Vex => copy = only_memory,
        M::Vpextrw if encoding.map == 1 && encoding.family == Family::Evex => return Some(Vec::new()),
        M::Invpcid | M::Enqcmd | M::Enqcmds if matches!(slots[0], Slot::Register(Class::Qword, _)) => {
            copy.encoding.w = true
        }
        M::Rdsspd | M::Incsspd | M::Wrssd | M::Wrussd | M::Rdshr | M::Wrshr => {
            copy.encoding.operand_size = Some(Size::DWORD)
        }
        M::Fsetpm => copy = copy.without(Traits::WAITS),
        _ => return None,
    }
    Some(vec![copy])
}

/// A copy in which `change` may replace each operand.
fn with_each(form: &Form, change: impl Fn(Slot) -> Option<Slot>) -> Form {
    form.taking(&form.slots().into_iter().map(|slot| change(slot).unwrap_or(slot)).collect::<Vec<_>>())
}

/// Where only a part of a 32-bit register counts, it may go by its other names.
fn other_registers(form: &Form) -> Vec<Form> {
    let is_evex = form.encoding.family == Family::Evex;
    let classes: &[Class] = match form.code.mnemonic() {
        M::Pinsrb | M::Vpinsrb | M::Kmovb => &[Class::Byte],
        M::Pinsrw | M::Vpinsrw | M::Kmovw | M::Vmovw => &[Class::Word],
        M::Vpextrb if is_evex => &[Class::Byte, Class::Word],
        M::Vpextrw if is_evex => &[Class::Word],
        M::Vpextrd if !is_evex => &[Class::Qword],
        M::Vpbroadcastb => &[Class::Byte, Class::Word, Class::Qword],
        M::Vpbroadcastw => &[Class::Word, Class::Qword],
        _ => &[],
    };
    let is_general =
        |slot| matches!(slot, Slot::RegisterOrMemory(Class::Dword) | Slot::Register(Class::Dword, Position::Rm));
    let classes = classes.iter().filter(|_| form.slots().into_iter().any(is_general));
    classes
        .map(|&class| with_each(form, |slot| is_general(slot).then_some(Slot::Register(class, Position::Rm))))
        .collect()
}

fn other_operands(form: &Form) -> Vec<Form> {
    let is_wide = form.encoding.w;
    match (form.code.mnemonic(), &form.slots()[..]) {
        // NASM writes a W bit on these, though it changes nothing.
        (M::Movmskps | M::Movmskpd | M::Extractps | M::Str | M::Pinsrw | M::Pextrw, slots)
            if is_wide
                && slots.iter().all(|slot| {
                    !matches!(slot, Slot::Register(Class::Mmx, _) | Slot::RegisterOrMemory(Class::Mmx))
                }) =>
        {
            let in_register = |slot| {
                (slot == Slot::RegisterOrMemory(Class::Qword)).then_some(Slot::Register(Class::Qword, Position::Rm))
            };
            vec![with_each(form, in_register).without(Traits::IGNORES_SIZE)]
        }
        // `st0, st0` counts as `to st0`, where the opcodes of the reversed operations change places.
        (M::Fadd | M::Fmul, [ST0, ST_I]) => vec![Form { opcode: form.opcode + 0x400, ..form.taking(&[ST0, ST0]) }],
        (M::Fsub | M::Fsubr | M::Fdiv | M::Fdivr, [ST0, ST_I]) => {
            vec![Form { opcode: (form.opcode + 0x400) ^ 8, ..form.taking(&[ST0, ST0]) }]
        }
        (M::Fxch, [ST0, ST_I]) => vec![form.taking(&[ST_I, ST0])],
        (M::Fld | M::Fst | M::Fstp | M::Ffree | M::Ffreep, [ST_I]) => {
            vec![Form { opcode: form.opcode + 1, ..form.taking(&[]) }]
        }
        (M::Lar | M::Lsl, &[to, Slot::RegisterOrMemory(_)]) => {
            [Class::Dword, Class::Qword].map(|class| form.taking(&[to, Slot::Register(class, Position::Rm)])).to_vec()
        }
        _ => Vec::new(),
    }
}

fn other_names(form: &Form) -> Vec<Form> {
    const ORDERS: [(&str, &str); 3] = [("213", "123"), ("132", "312"), ("231", "321")];
    let is_vex = form.encoding.family == Family::Vex;
    let name = match form.code.mnemonic() {
        M::Vmovdqa | M::Vmovdqu | M::Vmovntdq | M::Vlddqu if is_vex && form.encoding.length == 1 => {
            Some(form.name.replace("dq", "qq"))
        }
        _ if form.code == Code::Pmulhrw_mm_mmm64 => Some("pmulhrwc".to_owned()),
        _ if is_vex && form.code.cpuid_features().contains(&CpuidFeature::FMA) => {
            ORDERS.iter().find(|order| form.name.contains(order.0)).map(|order| form.name.replace(order.0, order.1))
        }
        _ => None,
    };
    name.map(|name| form.called(&name)).into_iter().collect()
}
