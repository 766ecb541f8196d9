//! An example of every form that iced-x86 encodes, with several choices of operands.
//!
//! The examples are built and printed by iced-x86 alone, so they owe nothing to our own tables.

use iced_x86::{
    Code, CpuidFeature, Encoder, EncodingKind, Instruction, OpCodeInfo, OpCodeOperandKind as Kind, OpKind, Register,
    RoundingControl,
};

/// How many sets of operands each form is tried with.
const ROUNDS: u32 = 6;

/// The instructions for `bitness`, each of which iced-x86 can encode. Knights Corner's are left out.
pub fn examples(bitness: u32) -> Vec<Instruction> {
    let is_wanted = |code: &Code| {
        let info = code.op_code();
        info.is_instruction()
            && info.is_available_in_mode(bitness)
            && !code.cpuid_features().contains(&CpuidFeature::KNC)
    };
    let mut examples = Vec::new();
    for code in Code::values().filter(is_wanted) {
        let first = examples.len();
        for round in 0..ROUNDS {
            let example = Builder { info: code.op_code(), bitness, round }.build();
            if encoded(&example, bitness).is_some() && !examples[first..].contains(&example) {
                examples.push(example);
            }
        }
        assert!(examples.len() > first, "no example of {code:?} can be encoded in {bitness} bits");
    }
    examples
}

/// iced-x86's bytes for `instruction` at address zero.
pub fn encoded(instruction: &Instruction, bitness: u32) -> Option<Vec<u8>> {
    let mut encoder = Encoder::new(bitness);
    encoder.encode(instruction, 0).ok()?;
    Some(encoder.take_buffer())
}

struct Builder {
    info: &'static OpCodeInfo,
    bitness: u32,
    round: u32,
}

impl Builder {
    fn build(&self) -> Instruction {
        let mut instruction = Instruction::default();
        instruction.set_code(self.info.code());
        for (at, &kind) in (0..).zip(self.info.op_kinds()) {
            self.operand(&mut instruction, at, kind);
        }
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        if self.info.require_op_mask_register() || self.info.can_use_op_mask_register() && self.round >= 2 {
            instruction.set_op_mask(Register::K1 + self.round);
            instruction.set_zeroing_masking(self.info.can_use_zeroing_masking() && self.round == 4);
        }
        instruction.set_is_broadcast(has_memory && self.info.can_broadcast() && self.round == 5);
        if !has_memory && self.round == 4 {
            instruction.set_suppress_all_exceptions(self.info.can_suppress_all_exceptions());
            if self.info.can_use_rounding_control() {
                instruction.set_rounding_control(RoundingControl::RoundUp);
            }
        }
        instruction.set_has_lock_prefix(has_memory && self.info.can_use_lock_prefix() && self.round == 3);
        instruction
    }

    /// A register number for operand `at`, below `count` and within what the encoding can name.
    fn number(&self, at: u32, count: u32) -> u32 {
        let most = match self.info.encoding() {
            _ if self.bitness != 64 => 8,
            EncodingKind::EVEX => 32,
            _ => 16,
        };
        let numbers = [
            [1, 2, 3, 0, 1],
            [3, 1, 2, 0, 3],
            [2, 11, 5, 14, 7],
            [30, 7, 9, 20, 4],
            [13, 6, 28, 3, 18],
            [0, 21, 10, 7, 6],
        ];
        numbers[self.round as usize][at as usize] % count.min(most)
    }

    fn operand(&self, instruction: &mut Instruction, at: u32, kind: Kind) {
        let name = format!("{kind:?}");
        let is_memory =
            name.starts_with("mem") || kind == Kind::sibmem || name.contains("_or_mem") && self.round % 2 == 1;
        if is_memory {
            return self.memory(instruction, at, kind, &name);
        }
        if let Some(register) = self.register(at, &name) {
            instruction.set_op_kind(at, OpKind::Register);
            return instruction.set_op_register(at, register);
        }
        let sized = |kinds: [OpKind; 3]| kinds[self.address_bits().ilog2() as usize - 4];
        let small = [5, -3, 127, -128, 0, 2][self.round as usize];
        let (operand, value): (_, i64) = match kind {
            Kind::imm8_const_1 => (OpKind::Immediate8, 1),
            Kind::imm4_m2z => (OpKind::Immediate8, 2),
            Kind::imm8 if at > 0 && matches!(instruction.op_kind(at - 1), OpKind::Immediate8 | OpKind::Immediate16) => {
                (OpKind::Immediate8_2nd, 7)
            }
            Kind::imm8 => (OpKind::Immediate8, small),
            Kind::imm8sex16 => (OpKind::Immediate8to16, small),
            Kind::imm8sex32 => (OpKind::Immediate8to32, small),
            Kind::imm8sex64 => (OpKind::Immediate8to64, small),
            Kind::imm16 => (OpKind::Immediate16, 0x1234 + small),
            Kind::imm32 => (OpKind::Immediate32, small << 24 | 0x80),
            Kind::imm32sex64 => (OpKind::Immediate32to64, small << 24 | 0x80),
            Kind::imm64 => (OpKind::Immediate64, small << 40 | 1 << 33),
            Kind::seg_rSI => {
                return instruction
                    .set_op_kind(at, sized([OpKind::MemorySegSI, OpKind::MemorySegESI, OpKind::MemorySegRSI]));
            }
            Kind::seg_rDI => {
                return instruction
                    .set_op_kind(at, sized([OpKind::MemorySegDI, OpKind::MemorySegEDI, OpKind::MemorySegRDI]));
            }
            Kind::es_rDI => {
                return instruction
                    .set_op_kind(at, sized([OpKind::MemoryESDI, OpKind::MemoryESEDI, OpKind::MemoryESRDI]));
            }
            Kind::seg_rBX_al => {
                instruction.set_memory_base(self.pointer(3));
                instruction.set_memory_index(Register::AL);
                return instruction.set_op_kind(at, OpKind::Memory);
            }
            _ => return self.target(instruction, kind),
        };
        instruction.set_op_kind(at, operand);
        instruction.set_immediate_i64(at, value);
    }

    fn target(&self, instruction: &mut Instruction, kind: Kind) {
        instruction.set_op0_kind(match kind {
            Kind::farbr2_2 => OpKind::FarBranch16,
            Kind::farbr4_2 => OpKind::FarBranch32,
            Kind::xbegin_2 | Kind::xbegin_4 if self.bitness == 64 => OpKind::NearBranch64,
            Kind::br16_1 | Kind::br16_2 | Kind::brdisp_2 => OpKind::NearBranch16,
            Kind::br64_1 | Kind::br64_4 => OpKind::NearBranch64,
            _ => OpKind::NearBranch32,
        });
        if matches!(kind, Kind::farbr2_2 | Kind::farbr4_2) {
            instruction.set_far_branch_selector(8);
            instruction.set_far_branch32(0x1234);
        } else {
            instruction.set_near_branch64(0x40);
        }
    }

    fn register(&self, at: u32, kind: &str) -> Option<Register> {
        let fixed = Register::values().find(|register| format!("{register:?}").eq_ignore_ascii_case(kind));
        let (first, count) = match kind.split_once('_').map_or("", |parts| parts.0) {
            "r8" if self.number(at, 16) >= 4 && self.bitness == 64 => (Register::AH, 16),
            "r8" => (Register::AL, 8),
            "r16" => (Register::AX, 16),
            "r32" => (Register::EAX, 16),
            "r64" => (Register::RAX, 16),
            "seg" if kind == "seg_reg" => (Register::DS, 3),
            "sti" => (Register::ST0, 8),
            "mm" => (Register::MM0, 8),
            "xmm" => (Register::XMM0, 32),
            "ymm" => (Register::YMM0, 32),
            "zmm" => (Register::ZMM0, 32),
            "xmmp3" => (Register::XMM4, 1),
            "zmmp3" => (Register::ZMM4, 1),
            "k" => (Register::K0, 8),
            "kp1" => (Register::K2, 1),
            "cr" => (Register::CR2, 3),
            "dr" => (Register::DR0, 4),
            "tr" => (Register::TR3, 5),
            "bnd" => (Register::BND0, 4),
            "tmm" => (Register::TMM0, 8),
            _ => return fixed,
        };
        Some(first + self.number(at, count))
    }

    fn address_bits(&self) -> u32 {
        match (self.info.address_size(), self.bitness) {
            (0, 16) if self.round == 3 || self.info.code().cpuid_features().contains(&CpuidFeature::MPX) => 32,
            (0, 64) if self.round == 3 && !self.info.code().cpuid_features().contains(&CpuidFeature::MPX) => 32,
            (0, bits) | (bits, _) => bits,
        }
    }

    fn pointer(&self, number: u32) -> Register {
        let first = [Register::AX, Register::EAX, Register::RAX][self.address_bits().ilog2() as usize - 4];
        first + if self.bitness == 64 { number } else { number % 8 }
    }

    fn memory(&self, instruction: &mut Instruction, at: u32, kind: Kind, name: &str) {
        instruction.set_op_kind(at, OpKind::Memory);
        let (base, index, scale, displacement) = match (self.address_bits(), self.round) {
            (16, 1) => (5, None, 1, 0),
            (16, _) => (3, Some(6), 1, 0x80),
            (_, 0) => (0, None, 1, 0),
            (_, 1) => (4, None, 1, 0x40),
            (_, 2) => (13, None, 1, 0),
            (_, 3) => (3, Some(9), 4, -0x1234),
            (_, 4) => (12, Some(6), 8, 0x80),
            _ => (5, Some(14), 2, -0x80),
        };
        instruction.set_memory_displacement64(displacement as u64);
        instruction.set_memory_displ_size(u32::from(displacement != 0));
        instruction.set_memory_base(self.pointer(base));
        instruction.set_memory_index(index.map_or(Register::None, |index| self.pointer(index)));
        instruction.set_memory_index_scale(if kind == Kind::mem_mib { 1 } else { scale });
        if self.round == 3 {
            instruction.set_segment_prefix(Register::FS);
        }
        if name.contains("vsib") {
            let first =
                [Register::XMM0, Register::YMM0, Register::ZMM0][usize::from(name.as_bytes()[name.len() - 1] - b'x')];
            instruction.set_memory_index(first + self.number(at, 32));
        }
        if kind == Kind::mem_offs {
            instruction.set_memory_base(Register::None);
            instruction.set_memory_index(Register::None);
            instruction.set_memory_index_scale(1);
            instruction.set_memory_displacement64(0x1234 << (self.bitness - 16).min(28));
            instruction.set_memory_displ_size(self.bitness / 8);
        }
    }
}
