//! Reads one form from iced-x86's description of an opcode.

use iced_x86::{
    Code, CpuidFeature, EncodingKind, MandatoryPrefix, Mnemonic, OpCodeInfo, OpCodeOperandKind, OpCodeTableKind,
};

use super::form::{Addressing, Class, Encoding, Family, Position, Signature, Size, Slot, Traits};
use super::{Form, preference};

/// The form of `code`, unless it is no instruction, is a duplicate, or belongs to Knights Corner,
/// whose encodings clash with AVX-512's.
pub fn form(code: Code) -> Option<Form> {
    let info = code.op_code();
    if !info.is_instruction() || preference::is_duplicate(code) || code.cpuid_features().contains(&CpuidFeature::KNC) {
        return None;
    }
    let slots = [0, 1, 2, 3, 4].map(|at| slot(info.op_kind(at)));
    let slots = match info.op0_kind() {
        OpCodeOperandKind::farbr2_2 | OpCodeOperandKind::farbr4_2 => {
            [Slot::Selector, slots[0], slots[1], slots[2], slots[3]]
        }
        _ => slots,
    };
    let signature = Signature {
        slots,
        size: suffix_size(info, &slots),
        memory: memory_size(info, &slots),
        element: size(info.broadcast_memory_size().size()).filter(|_| info.can_broadcast()),
        traits: traits(info, &slots),
    };
    let opcode = if info.encoding() == EncodingKind::D3NOW { 0x0f } else { info.op_code() as u16 };
    let name = format!("{:?}", info.mnemonic()).to_lowercase();
    Some(Form { name, code, opcode, signature, encoding: encoding(info) })
}

/// No syntax has a word for a size past 255 bytes, so those count as unknown.
fn size(bytes: usize) -> Option<Size> {
    u8::try_from(bytes).ok().filter(|&bytes| bytes != 0).map(Size)
}

fn operand_size(info: &OpCodeInfo) -> Option<Size> {
    size(info.operand_size() as usize / 8)
}

fn general_size(slot: &Slot) -> Option<Size> {
    match *slot {
        Slot::Register(class, _) | Slot::RegisterOrMemory(class) | Slot::Fixed(class, 0) => class.general_size(),
        _ => None,
    }
}

fn suffix_size(info: &OpCodeInfo, slots: &[Slot]) -> Option<Size> {
    match info.mnemonic() {
        Mnemonic::Crc32 => general_size(&slots[1]),
        Mnemonic::Sysret | Mnemonic::Sysexit => Some(Size::DWORD),
        Mnemonic::Pcmpestri | Mnemonic::Pcmpestrm | Mnemonic::Vpcmpestri | Mnemonic::Vpcmpestrm => Some(Size::DWORD),
        Mnemonic::Pcmpestri64 | Mnemonic::Pcmpestrm64 | Mnemonic::Vpcmpestri64 | Mnemonic::Vpcmpestrm64 => {
            Some(Size::QWORD)
        }
        _ if info.force_op_size64() => Some(Size::QWORD),
        _ => {
            let in_memory = size(info.memory_size().size()).filter(|_| slots.iter().all(|slot| !is_vector(slot)));
            operand_size(info).or(slots.iter().find_map(general_size)).or(in_memory)
        }
    }
}

fn is_vector(slot: &Slot) -> bool {
    let (Slot::Register(class, _) | Slot::RegisterOrMemory(class)) = slot else { return false };
    matches!(class, Class::Mmx | Class::Xmm | Class::Ymm | Class::Zmm | Class::Mask)
}

fn memory_size(info: &OpCodeInfo, slots: &[Slot]) -> Option<Size> {
    let is_gather = slots.iter().any(|slot| matches!(slot, Slot::Memory(Addressing::Vector(_))));
    let only_locates = slots[..2] == [Slot::Memory(Addressing::Any), Slot::Absent] && info.memory_size().size() == 1;
    let is_bound_check = info.code().cpuid_features().contains(&CpuidFeature::MPX);
    size(info.memory_size().size()).filter(|_| !is_gather && !only_locates && !is_bound_check)
}

fn traits(info: &OpCodeInfo, slots: &[Slot]) -> Traits {
    let code = info.code();
    let is_far_through_memory = code.is_call_far_indirect() || code.is_jmp_far_indirect();
    let shows_no_size = slots.iter().all(|slot| general_size(slot).is_none()) && !code.is_string_instruction();
    let converts_integer =
        ["Cvtsi2", "Vcvtsi2", "Vcvtusi2"].iter().any(|stem| format!("{:?}", info.mnemonic()).starts_with(stem));
    let widens_byte = matches!(code, Code::Movsx_r16_rm8 | Code::Movzx_r16_rm8);
    let has_default_size = widens_byte
        || converts_integer
        || info.is_stack_instruction()
        || info.mnemonic() == Mnemonic::Jmp
        || shows_no_size && info.operand_size() != 0;
    Traits::IN_32.when(info.mode32())
        | Traits::IN_64.when(info.mode64())
        | Traits::GNU
        | Traits::NASM
        | Traits::NEAR.when(!is_far_through_memory)
        | Traits::FAR.when(is_far_through_memory || slots[0] == Slot::Selector)
        | Traits::VEX.when(matches!(info.encoding(), EncodingKind::VEX | EncodingKind::XOP))
        | Traits::EVEX.when(info.encoding() == EncodingKind::EVEX)
        | Traits::MASKED.when(info.can_use_op_mask_register())
        | Traits::UNMASKED.when(!info.require_op_mask_register())
        | Traits::ZEROING.when(info.can_use_zeroing_masking())
        | Traits::ROUNDING.when(info.can_use_rounding_control())
        | Traits::SAE.when(info.can_suppress_all_exceptions())
        | Traits::LOCKABLE.when(info.can_use_lock_prefix())
        | Traits::DEFAULT_SIZE.when(has_default_size)
        | Traits::STACK
            .when(info.is_stack_instruction() && !matches!(info.mnemonic(), Mnemonic::Iret | Mnemonic::Iretd))
        | Traits::IGNORES_SIZE.when(preference::ignores_size(info))
        | Traits::WAITS.when(info.fwait())
        | Traits::DISTINCT.when(info.requires_unique_reg_nums())
        | Traits::DISTINCT_DESTINATION.when(info.requires_unique_dest_reg_num())
}

fn encoding(info: &OpCodeInfo) -> Encoding {
    let family = match info.encoding() {
        EncodingKind::VEX => Family::Vex,
        EncodingKind::XOP => Family::Xop,
        EncodingKind::EVEX => Family::Evex,
        _ => Family::Legacy,
    };
    let map = match info.table() {
        OpCodeTableKind::Normal => 0,
        OpCodeTableKind::T0F => 1,
        OpCodeTableKind::T0F38 => 2,
        OpCodeTableKind::T0F3A => 3,
        OpCodeTableKind::MAP5 => 5,
        OpCodeTableKind::MAP6 => 6,
        OpCodeTableKind::MAP8 => 8,
        OpCodeTableKind::MAP9 => 9,
        OpCodeTableKind::MAP10 => 10,
        other => panic!("iced-x86 has a new opcode map, {other:?}"),
    };
    let prefix = match info.mandatory_prefix() {
        MandatoryPrefix::P66 => 1,
        MandatoryPrefix::PF3 => 2,
        MandatoryPrefix::PF2 => 3,
        _ => 0,
    };
    let in_reg = info.is_group().then(|| (info.group_index() as u8) << 3);
    let in_rm = info.is_rm_group().then(|| 0xc0 | info.rm_group_index() as u8);
    // The names are N16, N16b4 and so on: the unit, then the unit under a broadcast.
    let tuple = format!("{:?}", info.tuple_type());
    let unit =
        tuple[1..].split('b').next().and_then(|digits| digits.parse().ok()).expect("a tuple type names its unit");
    let is_legacy = family == Family::Legacy;
    Encoding {
        family,
        map,
        prefix,
        operand_size: operand_size(info).filter(|&size| is_legacy && size != Size::QWORD),
        address_size: size(info.address_size() as usize / 8),
        w: if is_legacy { info.operand_size() == 64 && !info.default_op_size64() } else { info.w() == 1 },
        length: if is_legacy { 0 } else { info.l() as u8 },
        modrm: in_reg.zip(in_rm).map(|(reg, rm)| reg | rm).or(in_reg).or(in_rm),
        displacement_unit: if family == Family::Evex { unit } else { 1 },
        last_byte: (info.encoding() == EncodingKind::D3NOW).then_some(info.op_code() as u8),
    }
}

fn slot(kind: OpCodeOperandKind) -> Slot {
    use OpCodeOperandKind as Kind;
    let immediate = |field, extended| Slot::Immediate(Size(field), Size(extended));
    match kind {
        Kind::None => Slot::Absent,
        Kind::mem | Kind::mem_mpx | Kind::mem_mib => Slot::Memory(Addressing::Any),
        Kind::mem_offs => Slot::Memory(Addressing::Offset),
        Kind::mem_vsib32x | Kind::mem_vsib64x => Slot::Memory(Addressing::Vector(Class::Xmm)),
        Kind::mem_vsib32y | Kind::mem_vsib64y => Slot::Memory(Addressing::Vector(Class::Ymm)),
        Kind::mem_vsib32z | Kind::mem_vsib64z => Slot::Memory(Addressing::Vector(Class::Zmm)),
        Kind::sibmem => Slot::Memory(Addressing::Sib),
        Kind::seg_rBX_al => Slot::Memory(Addressing::Through(3)),
        Kind::seg_rSI => Slot::Memory(Addressing::Through(6)),
        Kind::seg_rDI => Slot::Memory(Addressing::Through(7)),
        Kind::es_rDI => Slot::Memory(Addressing::Destination),
        Kind::es => Slot::Fixed(Class::Segment, 0),
        Kind::cs => Slot::Fixed(Class::Segment, 1),
        Kind::ss => Slot::Fixed(Class::Segment, 2),
        Kind::ds => Slot::Fixed(Class::Segment, 3),
        Kind::fs => Slot::Fixed(Class::Segment, 4),
        Kind::gs => Slot::Fixed(Class::Segment, 5),
        Kind::al => Slot::Fixed(Class::Byte, 0),
        Kind::cl => Slot::Fixed(Class::Byte, 1),
        Kind::ax => Slot::Fixed(Class::Word, 0),
        Kind::dx => Slot::Fixed(Class::Word, 2),
        Kind::eax => Slot::Fixed(Class::Dword, 0),
        Kind::rax => Slot::Fixed(Class::Qword, 0),
        Kind::st0 => Slot::Fixed(Class::Float, 0),
        Kind::imm4_m2z => Slot::Nibble,
        Kind::imm8_const_1 => Slot::Constant(1),
        Kind::imm8 => immediate(1, 1),
        Kind::imm8sex16 => immediate(1, 2),
        Kind::imm8sex32 => immediate(1, 4),
        Kind::imm8sex64 => immediate(1, 8),
        Kind::imm16 | Kind::farbr2_2 | Kind::brdisp_2 => immediate(2, 2),
        Kind::imm32 | Kind::farbr4_2 | Kind::brdisp_4 => immediate(4, 4),
        Kind::imm32sex64 => immediate(4, 8),
        Kind::imm64 => immediate(8, 8),
        Kind::br16_1 | Kind::br32_1 | Kind::br64_1 => Slot::Relative(Size::BYTE),
        Kind::br16_2 | Kind::xbegin_2 => Slot::Relative(Size::WORD),
        Kind::br32_4 | Kind::br64_4 | Kind::xbegin_4 => Slot::Relative(Size::DWORD),
        _ => register_slot(&format!("{kind:?}")),
    }
}

/// The other kinds are named for a class and a position, as in `xmm_vvvv`.
fn register_slot(kind: &str) -> Slot {
    let (class, position) = kind.split_once('_').unwrap_or_default();
    let class = match class {
        "r8" => Class::Byte,
        "r16" => Class::Word,
        "r32" => Class::Dword,
        "r64" => Class::Qword,
        "seg" => Class::Segment,
        "sti" => Class::Float,
        "mm" => Class::Mmx,
        "xmm" | "xmmp3" => Class::Xmm,
        "ymm" => Class::Ymm,
        "zmm" | "zmmp3" => Class::Zmm,
        "k" | "kp1" => Class::Mask,
        "cr" => Class::Control,
        "dr" => Class::Debugging,
        "tr" => Class::Test,
        "bnd" => Class::Bound,
        "tmm" => Class::Tile,
        _ => panic!("iced-x86 has a new kind of operand, {kind}"),
    };
    match position {
        "or_mem" | "or_mem_mpx" => Slot::RegisterOrMemory(class),
        "reg" | "reg_mem" => Slot::Register(class, Position::Reg),
        "rm" => Slot::Register(class, Position::Rm),
        "vvvv" => Slot::Register(class, Position::Vvvv),
        "opcode" => Slot::Register(class, Position::Opcode),
        "is4" | "is5" => Slot::Register(class, Position::Is4),
        _ => panic!("iced-x86 has a new kind of operand, {kind}"),
    }
}
