//! One row for each instruction: its name, its fixed bits, its operands and what else it does.

use std::sync::LazyLock;

use super::Word;
use super::operand::Operand::{self, *};
use super::operand::Role::{Both, Read, Written};
use Effect::*;

/// What an instruction does that its operands do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Plain,
    Jump,
    Link,
    CallThroughRegister,
    Load(u8),
    Store(u8),
    ReadsHi,
    ReadsLo,
    WritesHi,
    WritesLo,
    WritesHiLo,
    Accumulates,
}

#[derive(Debug)]
pub(super) struct Form {
    pub(super) mnemonic: String,
    pub(super) operands: &'static [Operand],
    pub(super) effect: Effect,
    bits: u32,
    mask: u32,
}

pub(super) fn find(word: Word) -> Option<&'static Form> {
    static BY_OPCODE: LazyLock<[Vec<Form>; 64]> = LazyLock::new(|| {
        let mut groups = std::array::from_fn(|_| Vec::new());
        forms().for_each(|form| groups[(form.bits >> 26) as usize].push(form));
        groups
    });
    BY_OPCODE[(word.0 >> 26) as usize].iter().find(|form| word.0 & form.mask == form.bits)
}

/// The fixed bits and the operands, such as `rt, signed(rs)`, of each integer form of `mnemonic`.
pub(crate) fn spellings(mnemonic: &str) -> Vec<(u32, String)> {
    let name = |operand: &Operand| match *operand {
        General(21, _) => Some("rs"),
        General(16, _) => Some("rt"),
        General(11, _) => Some("rd"),
        SHAMT => Some("shamt"),
        Signed => Some("signed"),
        Unsigned => Some("unsigned"),
        Memory => Some("signed(rs)"),
        Relative => Some("branch"),
        InRegion => Some("target"),
        _ => None,
    };
    let spell = |&(_, bits, operands, _): &(&str, u32, &[Operand], Effect)| {
        let written = operands.iter().filter(|operand| !matches!(operand, Optional(..) | Ignored(..)));
        Some((bits, written.map(name).collect::<Option<Vec<_>>>()?.join(", ")))
    };
    ROWS.iter().filter(|row| row.0 == mnemonic).filter_map(spell).collect()
}

fn forms() -> impl Iterator<Item = Form> {
    let form = |mnemonic, bits, operands: &'static [Operand], effect| {
        let mask = !operands.iter().fold(0, |taken, operand| taken | operand.mask());
        Form { mnemonic, operands, effect, bits, mask }
    };
    let plain = ROWS.iter().map(move |&(name, bits, operands, effect)| form(name.to_owned(), bits, operands, effect));
    let floating = [("s", 0), ("d", 1)].into_iter().flat_map(move |(suffix, format)| {
        let cop1 = 0x4600_0000 | format << 21;
        let arithmetic = FLOATING.iter().map(move |&(name, bits, operands)| (name.to_owned(), cop1 | bits, operands));
        let comparisons = COMPARISONS.iter().zip(0x30..);
        let comparisons = comparisons.map(move |(name, funct)| (format!("c.{name}"), cop1 | funct, COMPARED));
        let fused =
            FUSED.iter().map(move |&(name, funct)| (name.to_owned(), 0x4c00_0000 | funct | format, FUSED_OPERANDS));
        let all = arithmetic.chain(comparisons).chain(fused);
        all.map(move |(name, bits, operands)| form(format!("{name}.{suffix}"), bits, operands, Plain))
    });
    plain.chain(floating)
}

const RS: Operand = General(21, Read);
const RT: Operand = General(16, Read);
const TO_RT: Operand = General(16, Written);
const INTO_RT: Operand = General(16, Both);
const TO_RD: Operand = General(11, Written);
const FT: Operand = Float(16, Read);
const FS: Operand = Float(11, Read);
const TO_FT: Operand = Float(16, Written);
const TO_FS: Operand = Float(11, Written);
const TO_FD: Operand = Float(6, Written);
const SHAMT: Operand = Decimal(6, 5);

const THREE: &[Operand] = &[TO_RD, RS, RT];
const SHIFT: &[Operand] = &[TO_RD, RT, SHAMT];
const SHIFT_BY_REGISTER: &[Operand] = &[TO_RD, RT, RS];
const TRAP: &[Operand] = &[RS, RT, Optional(6, 10)];
const LOADED: &[Operand] = &[TO_RT, Memory];
const STORED: &[Operand] = &[RT, Memory];
const UNARY: &[Operand] = &[TO_FD, FS];
const BINARY: &[Operand] = &[TO_FD, FS, FT];
const ON_CONDITION: &[Operand] = &[ImpliedCondition(18, Read), Relative];
const COMPARED: &[Operand] = &[ImpliedCondition(8, Written), FS, FT];
const FUSED_OPERANDS: &[Operand] = &[TO_FD, Float(21, Read), FS, FT];

const COMPARISONS: [&str; 16] =
    ["f", "un", "eq", "ueq", "olt", "ult", "ole", "ule", "sf", "ngle", "seq", "ngl", "lt", "nge", "le", "ngt"];

const FUSED: [(&str, u32); 4] = [("madd", 0x20), ("msub", 0x28), ("nmadd", 0x30), ("nmsub", 0x38)];

/// These exist in single and in double precision.
const FLOATING: &[(&str, u32, &[Operand])] = &[
    ("add", 0x00, BINARY),
    ("sub", 0x01, BINARY),
    ("mul", 0x02, BINARY),
    ("div", 0x03, BINARY),
    ("sqrt", 0x04, UNARY),
    ("abs", 0x05, UNARY),
    ("mov", 0x06, UNARY),
    ("neg", 0x07, UNARY),
    ("round.l", 0x08, UNARY),
    ("trunc.l", 0x09, UNARY),
    ("ceil.l", 0x0a, UNARY),
    ("floor.l", 0x0b, UNARY),
    ("round.w", 0x0c, UNARY),
    ("trunc.w", 0x0d, UNARY),
    ("ceil.w", 0x0e, UNARY),
    ("floor.w", 0x0f, UNARY),
    ("movf", 0x11, &[TO_FD, FS, Condition(18, Read)]),
    ("movt", 0x1_0011, &[TO_FD, FS, Condition(18, Read)]),
    ("movz", 0x12, &[TO_FD, FS, RT]),
    ("movn", 0x13, &[TO_FD, FS, RT]),
    ("recip", 0x15, UNARY),
    ("rsqrt", 0x16, UNARY),
    ("cvt.w", 0x24, UNARY),
    ("cvt.l", 0x25, UNARY),
];

/// The first row that matches wins.
const ROWS: &[(&str, u32, &[Operand], Effect)] = &[
    ("ssnop", 0x0000_0040, &[], Plain),
    ("ehb", 0x0000_00c0, &[], Plain),
    ("pause", 0x0000_0140, &[], Plain),
    ("sll", 0x0000_0000, SHIFT, Plain),
    ("movf", 0x0000_0001, &[TO_RD, RS, Condition(18, Read)], Plain),
    ("movt", 0x0001_0001, &[TO_RD, RS, Condition(18, Read)], Plain),
    ("srl", 0x0000_0002, SHIFT, Plain),
    ("rotr", 0x0020_0002, SHIFT, Plain),
    ("sra", 0x0000_0003, SHIFT, Plain),
    ("sllv", 0x0000_0004, SHIFT_BY_REGISTER, Plain),
    ("srlv", 0x0000_0006, SHIFT_BY_REGISTER, Plain),
    ("rotrv", 0x0000_0046, SHIFT_BY_REGISTER, Plain),
    ("srav", 0x0000_0007, SHIFT_BY_REGISTER, Plain),
    ("jr", 0x0000_0008, &[RS], Jump),
    ("jr.hb", 0x0000_0408, &[RS], Jump),
    ("jalr", 0x0000_f809, &[RS], Link),
    ("jalr", 0x0000_0009, &[TO_RD, RS], CallThroughRegister),
    ("jalr.hb", 0x0000_0409, &[TO_RD, RS], CallThroughRegister),
    ("movz", 0x0000_000a, THREE, Plain),
    ("movn", 0x0000_000b, THREE, Plain),
    ("syscall", 0x0000_000c, &[Optional(6, 20)], Plain),
    ("break", 0x0000_000d, &[Optional(16, 10)], Plain),
    ("break", 0x0000_000d, &[Decimal(16, 10), Decimal(6, 10)], Plain),
    ("sync", 0x0000_000f, &[Optional(6, 5)], Plain),
    ("mfhi", 0x0000_0010, &[TO_RD], ReadsHi),
    ("mthi", 0x0000_0011, &[RS], WritesHi),
    ("mflo", 0x0000_0012, &[TO_RD], ReadsLo),
    ("mtlo", 0x0000_0013, &[RS], WritesLo),
    ("mult", 0x0000_0018, &[RS, RT], WritesHiLo),
    ("multu", 0x0000_0019, &[RS, RT], WritesHiLo),
    ("div", 0x0000_001a, &[RS, RT], WritesHiLo),
    ("divu", 0x0000_001b, &[RS, RT], WritesHiLo),
    ("add", 0x0000_0020, THREE, Plain),
    ("addu", 0x0000_0021, THREE, Plain),
    ("sub", 0x0000_0022, THREE, Plain),
    ("subu", 0x0000_0023, THREE, Plain),
    ("and", 0x0000_0024, THREE, Plain),
    ("or", 0x0000_0025, THREE, Plain),
    ("xor", 0x0000_0026, THREE, Plain),
    ("nor", 0x0000_0027, THREE, Plain),
    ("slt", 0x0000_002a, THREE, Plain),
    ("sltu", 0x0000_002b, THREE, Plain),
    ("tge", 0x0000_0030, TRAP, Plain),
    ("tgeu", 0x0000_0031, TRAP, Plain),
    ("tlt", 0x0000_0032, TRAP, Plain),
    ("tltu", 0x0000_0033, TRAP, Plain),
    ("teq", 0x0000_0034, TRAP, Plain),
    ("tne", 0x0000_0036, TRAP, Plain),
    ("bltz", 0x0400_0000, &[RS, Relative], Plain),
    ("bgez", 0x0401_0000, &[RS, Relative], Plain),
    ("bltzl", 0x0402_0000, &[RS, Relative], Plain),
    ("bgezl", 0x0403_0000, &[RS, Relative], Plain),
    ("tgei", 0x0408_0000, &[RS, Signed], Plain),
    ("tgeiu", 0x0409_0000, &[RS, Signed], Plain),
    ("tlti", 0x040a_0000, &[RS, Signed], Plain),
    ("tltiu", 0x040b_0000, &[RS, Signed], Plain),
    ("teqi", 0x040c_0000, &[RS, Signed], Plain),
    ("tnei", 0x040e_0000, &[RS, Signed], Plain),
    ("bltzal", 0x0410_0000, &[RS, Relative], Link),
    ("bgezal", 0x0411_0000, &[RS, Relative], Link),
    ("bltzall", 0x0412_0000, &[RS, Relative], Link),
    ("bgezall", 0x0413_0000, &[RS, Relative], Link),
    ("synci", 0x041f_0000, &[Memory], Plain),
    ("j", 0x0800_0000, &[InRegion], Jump),
    ("jal", 0x0c00_0000, &[InRegion], Link),
    ("beq", 0x1000_0000, &[RS, RT, Relative], Plain),
    ("bne", 0x1400_0000, &[RS, RT, Relative], Plain),
    ("blez", 0x1800_0000, &[RS, Relative], Plain),
    ("bgtz", 0x1c00_0000, &[RS, Relative], Plain),
    ("addi", 0x2000_0000, &[TO_RT, RS, Signed], Plain),
    ("addiu", 0x2400_0000, &[TO_RT, RS, Signed], Plain),
    ("slti", 0x2800_0000, &[TO_RT, RS, Signed], Plain),
    ("sltiu", 0x2c00_0000, &[TO_RT, RS, Signed], Plain),
    ("andi", 0x3000_0000, &[TO_RT, RS, Unsigned], Plain),
    ("ori", 0x3400_0000, &[TO_RT, RS, Unsigned], Plain),
    ("xori", 0x3800_0000, &[TO_RT, RS, Unsigned], Plain),
    ("lui", 0x3c00_0000, &[TO_RT, Unsigned], Plain),
    ("mfc0", 0x4000_0000, &[TO_RT, Numbered(11), Optional(0, 3)], Plain),
    ("mtc0", 0x4080_0000, &[RT, Numbered(11), Optional(0, 3)], Plain),
    ("rdpgpr", 0x4140_0000, &[TO_RD, RT], Plain),
    ("di", 0x4160_6000, &[TO_RT], Plain),
    ("ei", 0x4160_6020, &[TO_RT], Plain),
    ("wrpgpr", 0x41c0_0000, &[TO_RD, RT], Plain),
    ("tlbr", 0x4200_0001, &[], Plain),
    ("tlbwi", 0x4200_0002, &[], Plain),
    ("tlbwr", 0x4200_0006, &[], Plain),
    ("tlbp", 0x4200_0008, &[], Plain),
    ("rfe", 0x4200_0010, &[], Plain),
    ("eret", 0x4200_0018, &[], Plain),
    ("deret", 0x4200_001f, &[], Plain),
    ("wait", 0x4200_0020, &[Optional(6, 19)], Plain),
    ("mfc1", 0x4400_0000, &[TO_RT, FS], Plain),
    ("cfc1", 0x4440_0000, &[TO_RT, Numbered(11)], Plain),
    ("mfhc1", 0x4460_0000, &[TO_RT, FS], Plain),
    ("mtc1", 0x4480_0000, &[RT, TO_FS], Plain),
    ("ctc1", 0x44c0_0000, &[RT, Numbered(11)], Plain),
    ("mthc1", 0x44e0_0000, &[RT, TO_FS], Plain),
    ("bc1f", 0x4500_0000, ON_CONDITION, Plain),
    ("bc1t", 0x4501_0000, ON_CONDITION, Plain),
    ("bc1fl", 0x4502_0000, ON_CONDITION, Plain),
    ("bc1tl", 0x4503_0000, ON_CONDITION, Plain),
    ("cvt.d.s", 0x4600_0021, UNARY, Plain),
    ("cvt.s.d", 0x4620_0020, UNARY, Plain),
    ("cvt.s.w", 0x4680_0020, UNARY, Plain),
    ("cvt.d.w", 0x4680_0021, UNARY, Plain),
    ("cvt.s.l", 0x46a0_0020, UNARY, Plain),
    ("cvt.d.l", 0x46a0_0021, UNARY, Plain),
    ("mfc2", 0x4800_0000, &[TO_RT, Numbered(11), Optional(0, 3)], Plain),
    ("cfc2", 0x4840_0000, &[TO_RT, Numbered(11)], Plain),
    ("mtc2", 0x4880_0000, &[RT, Numbered(11), Optional(0, 3)], Plain),
    ("ctc2", 0x48c0_0000, &[RT, Numbered(11)], Plain),
    ("lwxc1", 0x4c00_0000, &[TO_FD, Indexed], Load(4)),
    ("ldxc1", 0x4c00_0001, &[TO_FD, Indexed], Load(8)),
    ("luxc1", 0x4c00_0005, &[TO_FD, Indexed], Load(1)),
    ("swxc1", 0x4c00_0008, &[FS, Indexed], Store(4)),
    ("sdxc1", 0x4c00_0009, &[FS, Indexed], Store(8)),
    ("suxc1", 0x4c00_000d, &[FS, Indexed], Store(1)),
    ("prefx", 0x4c00_000f, &[Decimal(11, 5), Indexed], Plain),
    ("beql", 0x5000_0000, &[RS, RT, Relative], Plain),
    ("bnel", 0x5400_0000, &[RS, RT, Relative], Plain),
    ("blezl", 0x5800_0000, &[RS, Relative], Plain),
    ("bgtzl", 0x5c00_0000, &[RS, Relative], Plain),
    ("madd", 0x7000_0000, &[RS, RT], Accumulates),
    ("maddu", 0x7000_0001, &[RS, RT], Accumulates),
    ("mul", 0x7000_0002, THREE, Plain),
    ("msub", 0x7000_0004, &[RS, RT], Accumulates),
    ("msubu", 0x7000_0005, &[RS, RT], Accumulates),
    ("clz", 0x7000_0020, &[TO_RD, RS, Ignored(16, 5)], Plain),
    ("clo", 0x7000_0021, &[TO_RD, RS, Ignored(16, 5)], Plain),
    ("sdbbp", 0x7000_003f, &[Optional(6, 20)], Plain),
    ("ext", 0x7c00_0000, &[TO_RT, RS, SHAMT, ExtractSize], Plain),
    ("ins", 0x7c00_0004, &[INTO_RT, RS, SHAMT, InsertSize], Plain),
    ("wsbh", 0x7c00_00a0, &[TO_RD, RT], Plain),
    ("seb", 0x7c00_0420, &[TO_RD, RT], Plain),
    ("seh", 0x7c00_0620, &[TO_RD, RT], Plain),
    ("rdhwr", 0x7c00_003b, &[TO_RT, Numbered(11)], Plain),
    ("lb", 0x8000_0000, LOADED, Load(1)),
    ("lh", 0x8400_0000, LOADED, Load(2)),
    ("lwl", 0x8800_0000, &[INTO_RT, Memory], Load(1)),
    ("lw", 0x8c00_0000, LOADED, Load(4)),
    ("lbu", 0x9000_0000, LOADED, Load(1)),
    ("lhu", 0x9400_0000, LOADED, Load(2)),
    ("lwr", 0x9800_0000, &[INTO_RT, Memory], Load(1)),
    ("sb", 0xa000_0000, STORED, Store(1)),
    ("sh", 0xa400_0000, STORED, Store(2)),
    ("swl", 0xa800_0000, STORED, Store(1)),
    ("sw", 0xac00_0000, STORED, Store(4)),
    ("swr", 0xb800_0000, STORED, Store(1)),
    ("cache", 0xbc00_0000, &[Decimal(16, 5), Memory], Plain),
    ("ll", 0xc000_0000, LOADED, Load(4)),
    ("lwc1", 0xc400_0000, &[TO_FT, Memory], Load(4)),
    ("lwc2", 0xc800_0000, &[Numbered(16), Memory], Load(4)),
    ("pref", 0xcc00_0000, &[Decimal(16, 5), Memory], Plain),
    ("ldc1", 0xd400_0000, &[TO_FT, Memory], Load(8)),
    ("ldc2", 0xd800_0000, &[Numbered(16), Memory], Load(8)),
    ("sc", 0xe000_0000, &[INTO_RT, Memory], Store(4)),
    ("swc1", 0xe400_0000, &[FT, Memory], Store(4)),
    ("swc2", 0xe800_0000, &[Numbered(16), Memory], Store(4)),
    ("sdc1", 0xf400_0000, &[FT, Memory], Store(8)),
    ("sdc2", 0xf800_0000, &[Numbered(16), Memory], Store(8)),
];
