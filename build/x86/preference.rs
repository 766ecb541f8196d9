//! Which of several encodings of one instruction assemblers choose.

use iced_x86::{Code, CpuidFeature, Mnemonic, OpCodeInfo, OpCodeOperandKind};

use super::Form;
use super::form::{Addressing, Class, Family, Position, Slot};

/// Sorts the forms of one name, so that the first to fit is the one to take. Ties keep iced-x86's
/// order, which is by opcode.
pub fn rank(form: &Form) -> impl Ord + use<> {
    // These came after their EVEX twins, and the plain name kept its meaning.
    const LATE_VEX: [CpuidFeature; 3] = [CpuidFeature::AVX_VNNI, CpuidFeature::AVX_IFMA, CpuidFeature::AVX_NE_CONVERT];
    let family = match form.encoding.family {
        Family::Vex if form.code.cpuid_features().iter().any(|feature| LATE_VEX.contains(feature)) => 2,
        Family::Evex => 1,
        _ => 0,
    };
    let slots = form.slots();
    let field_bytes = slots.iter().map(|slot| match slot {
        Slot::Immediate(size, _) | Slot::Relative(size) => size.0,
        Slot::ZeroExtended => 4,
        _ => 0,
    });
    let has_modrm = slots.iter().any(|slot| {
        matches!(slot, Slot::RegisterOrMemory(_) | Slot::Register(_, Position::Reg) | Slot::Memory(Addressing::Any))
    });
    let is_second_choice = match form.code.mnemonic() {
        // Memory can go by way of a general or a vector operand. Before EVEX, the second saves the W bit.
        Mnemonic::Movq | Mnemonic::Vmovq => (family == 0) == slots.contains(&Slot::RegisterOrMemory(Class::Qword)),
        _ => form.code.cpuid_features().contains(&CpuidFeature::FMA4) && !form.encoding.w,
    };
    (family, field_bytes.sum::<u8>(), has_modrm, is_second_choice)
}

/// Whether `code` only repeats what a better-known opcode does, so that no assembler writes it.
pub fn is_duplicate(code: Code) -> bool {
    const ENDINGS: [&str; 12] = [
        "_82",
        "r1",
        "_DCD0",
        "_DCD8",
        "_DDC8",
        "_DED0",
        "_DFC8",
        "_DFD0",
        "_DFD8",
        "Vmgexit_F2",
        "_0F7E",
        "Loadall286",
    ];
    const BEGINNINGS: [&str; 7] =
        ["Sal_", "Lfence_", "Mfence_", "Sfence_", "Cmpxchg486", "Prefetchreserved", "Reservednop"];
    let name = format!("{code:?}");
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || BEGINNINGS.iter().any(|beginning| name.starts_with(beginning))
        || code.mnemonic() == Mnemonic::Undoc
}

/// Whether the operand size that iced-x86 gives a form changes nothing that it does.
pub fn ignores_size(info: &OpCodeInfo) -> bool {
    use Mnemonic as M;
    let is_wide = info.operand_size() == 64 || info.w() == 1;
    match info.mnemonic() {
        M::Lldt | M::Ltr | M::Verr | M::Verw | M::Lmsw | M::Arpl | M::Lkgs => true,
        M::Mov if info.op0_kind() == OpCodeOperandKind::seg_reg => true,
        M::Mov => is_wide && info.op1_kind() == OpCodeOperandKind::seg_reg,
        M::Sldt | M::Str | M::Tpause | M::Umwait | M::Vmovw => is_wide,
        M::Movmskps | M::Movmskpd | M::Pmovmskb | M::Vmovmskps | M::Vmovmskpd | M::Vpmovmskb => is_wide,
        M::Pextrb | M::Pextrw | M::Extractps | M::Vpextrb | M::Vpextrw | M::Vextractps => is_wide,
        M::Pinsrb | M::Pinsrw | M::Vpinsrb | M::Vpinsrw => is_wide,
        _ => false,
    }
}
