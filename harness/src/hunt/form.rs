//! The ways in which a source can refer to a symbol, one row each.
//!
//! In a template, `;` ends a line and `|` ends one whose last bytes hold a field. `{s}` is the symbol, `{a}`
//! its addend with a sign, and `{x}` the two together. Code leaves its result in `$t0`
//! or the accumulator. A MIPS jump returns through `$s1`.

use backpatch_base::Target;

use super::probe::Definition::{self, *};

/// One way to refer to a symbol.
#[derive(Debug)]
pub struct Form {
    pub name: &'static str,
    pub gnu: &'static str,
    pub nasm: Option<&'static str>,
    pub site: Site,
    pub role: Role,
    /// What the first instruction of a routine must do, if it jumps.
    pub transfer: Option<Transfer>,
    pub reach: Reach,
    /// The greatest size of an addend.
    pub addends: i64,
    pub definitions: &'static [Definition],
    pub fields: &'static [Field],
}

/// Where the reference stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// In the program's main line.
    Inline,
    /// In a routine at a known address.
    Routine,
    /// In this many bytes of data at a known address.
    Datum(u8),
}

/// What the reference gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The target's address.
    Address,
    /// The target's address less the site's.
    Distance,
    /// A transfer of control to the target.
    Jump,
    /// A thread's variable's offset, counted from this far into its block. On x86, from the block's end.
    ThreadOffset(i64),
}

/// A way to pass control. A run cannot always tell one from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Call,
    Jump,
    Branch,
}

/// The targets that the reference can express.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Any.
    All,
    /// Any by the ABI, but a linker may decline what lies outside the small code model.
    SmallModel,
    /// From the first value to the second. What is greater must be refused.
    UpTo(i64, i64),
    /// From the first value to the second. Anything else must be refused.
    Between(i64, i64),
    /// A signed distance of `bits`, counted from `from` bytes into the site.
    Signed { bits: u32, from: i64 },
    /// As `Signed`, but linkers rightly differ on what lies beyond.
    AtLeast { bits: u32, from: i64 },
    /// Around the limit of a short jump, where the assembler must choose the form.
    Relaxed,
    /// The 256 MiB that hold the delay slot.
    Region,
}

/// A field that ends `gap` bytes before a `|`.
#[derive(Debug)]
pub struct Field {
    pub gap: u64,
    pub encoding: Encoding,
    /// What the relocation's addend must exceed the source's by.
    pub bias: i64,
    /// The kinds of relocation that mean what the source says.
    pub kinds: &'static [&'static str],
}

/// How a field holds an addend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// As data of this size.
    Bytes(u64),
    /// In the low `bits` of a MIPS instruction, shifted right.
    Immediate { bits: u32, shift: u32 },
    /// As the upper half, whose lower half is in the next LO16 of the same symbol.
    High,
}

const HALF: Encoding = Encoding::Immediate { bits: 16, shift: 0 };

const fn field(encoding: Encoding, kinds: &'static [&'static str]) -> Field {
    Field { gap: 0, encoding, bias: 0, kinds }
}

const fn data(bytes: u64, kinds: &'static [&'static str]) -> Field {
    field(Encoding::Bytes(bytes), kinds)
}

/// The last bytes of an x86 instruction, which count from its end.
const fn relative(bytes: u64, kinds: &'static [&'static str]) -> Field {
    Field { bias: -(bytes as i64), ..data(bytes, kinds) }
}

const EVERY: &[Definition] =
    &[External, Local, Global, Weak, Overridden, Archived, Absolute, UndefinedWeak, Common, Merged];
const FIXED: &[Definition] = &[External, Local, Global, Weak, Overridden, Archived, Absolute];
const RELATIVE: &[Definition] = &[External, Local, Global, Weak, Overridden, Archived, Absolute, Common, Merged];
const EXPORTED: &[Definition] = &[External, Global, Weak, Overridden, Archived, Absolute, UndefinedWeak, Common];
const CALLABLE: &[Definition] = &[External, Global, Weak, Overridden, Archived];
const BRANCHED: &[Definition] = &[External, Local, Global, Weak, Overridden, Archived, Beside];
const THREAD: &[Definition] = &[ExternalThread, LocalThread];

const WORD_ADDENDS: i64 = 0x7fff_0000;
const GP: i64 = crate::suite::layout::GP as i64;

const ADDRESS: Form = Form {
    name: "",
    gnu: "",
    nasm: None,
    site: Site::Inline,
    role: Role::Address,
    transfer: None,
    reach: Reach::All,
    addends: WORD_ADDENDS,
    definitions: EVERY,
    fields: &[],
};
const SLOT: Form = Form { addends: 0, definitions: EXPORTED, ..ADDRESS };
const JUMP: Form = Form {
    site: Site::Routine,
    role: Role::Jump,
    transfer: Some(Transfer::Jump),
    addends: 64,
    definitions: FIXED,
    ..ADDRESS
};
const SLOT_JUMP: Form = Form { role: Role::Jump, definitions: CALLABLE, ..SLOT };
const DISTANCE: Form = Form { role: Role::Distance, definitions: FIXED, ..ADDRESS };
const NARROW: Form = Form { addends: 16, definitions: &[Absolute], ..ADDRESS };
const NARROW_DISTANCE: Form = Form { addends: 16, ..DISTANCE };
const TLS: Form = Form { role: Role::ThreadOffset(0), addends: 0, definitions: THREAD, ..ADDRESS };

const HI16: Field = field(Encoding::High, &["R_MIPS_HI16"]);
const LO16: Field = field(HALF, &["R_MIPS_LO16"]);
const TARGET26: Field = field(Encoding::Immediate { bits: 26, shift: 2 }, &["R_MIPS_26"]);
const PC16: Field = Field { bias: -4, ..field(Encoding::Immediate { bits: 16, shift: 2 }, &["R_MIPS_PC16"]) };
/// Conditional, because GNU as turns a `b` that is too long into a `j`. `$t9` holds the site's address.
const BRANCH: Form = Form {
    reach: Reach::Signed { bits: 18, from: 4 },
    transfer: Some(Transfer::Branch),
    definitions: BRANCHED,
    fields: &[PC16],
    ..JUMP
};

/// The first row of each table is its plainest.
#[rustfmt::skip]
static MIPS: &[Form] = &[
    Form { name: "hi16-lo16", gnu: "lui $t0, %hi({x})|addiu $t0, $t0, %lo({x})|", fields: &[HI16, LO16], ..ADDRESS },
    Form { name: "shared-lo16", gnu: "lui $t0, %hi({x})|lui $t1, %hi({x})|addiu $t1, $t1, %lo({x})|addiu $t0, $t0, %lo({x})|addu $t0, $t0, $t0;subu $t0, $t0, $t1",
        fields: &[HI16, HI16, LO16, LO16], ..ADDRESS },
    Form { name: "lo16-first", gnu: "b 2f;nop;1: b 3f;addiu $t0, $t0, %lo({x})|2: b 1b;lui $t0, %hi({x})|3:", fields: &[LO16, HI16], ..ADDRESS },
    Form { name: "word", gnu: ".4byte {x}|", site: Site::Datum(4), fields: &[data(4, &["R_MIPS_32"])], ..ADDRESS },
    Form { name: "pc32", gnu: ".4byte {x} - .|", site: Site::Datum(4), fields: &[data(4, &["R_MIPS_PC32"])], ..DISTANCE },
    Form { name: "jal", gnu: "jal {x}|nop", transfer: Some(Transfer::Call), reach: Reach::Region, fields: &[TARGET26], ..JUMP },
    Form { name: "j", gnu: "j {x}|nop", reach: Reach::Region, fields: &[TARGET26], ..JUMP },
    Form { name: "branch", gnu: "bnez $t9, {x}|nop", ..BRANCH },
    Form { name: "branch-and-link", gnu: "bgezal $t9, {x}|nop", transfer: Some(Transfer::Call), ..BRANCH },
    Form { name: "gprel16", gnu: "addiu $t0, $gp, %gp_rel({x})|", reach: Reach::Between(GP - 0x8000, GP + 0x7fff),
        fields: &[field(HALF, &["R_MIPS_GPREL16"])], ..NARROW },
    Form { name: "got16", gnu: "lw $t0, %got({s})($gp)|", fields: &[field(HALF, &["R_MIPS_GOT16"])], ..SLOT },
    Form { name: "got16-page", gnu: "lw $t0, %got({x})($gp)|addiu $t0, $t0, %lo({x})|", addends: 0x2_0000, definitions: &[Local, Merged],
        fields: &[field(Encoding::High, &["R_MIPS_GOT16"]), LO16], ..ADDRESS },
    Form { name: "got-disp", gnu: "lw $t0, %got_disp({s})($gp)|", fields: &[field(HALF, &["R_MIPS_GOT_DISP"])], ..SLOT },
    Form { name: "got-hi16-lo16", gnu: "lui $t0, %got_hi({s})|addu $t0, $t0, $gp;lw $t0, %got_lo({s})($t0)|",
        fields: &[field(HALF, &["R_MIPS_GOT_HI16"]), field(HALF, &["R_MIPS_GOT_LO16"])], ..SLOT },
    Form { name: "call16", gnu: "lw $t9, %call16({s})($gp)|jalr $s1, $t9;nop", fields: &[field(HALF, &["R_MIPS_CALL16"])], ..SLOT_JUMP },
    Form { name: "call-hi16-lo16", gnu: "lui $t9, %call_hi({s})|addu $t9, $t9, $gp;lw $t9, %call_lo({s})($t9)|jalr $s1, $t9;nop",
        fields: &[field(HALF, &["R_MIPS_CALL_HI16"]), field(HALF, &["R_MIPS_CALL_LO16"])], ..SLOT_JUMP },
    Form { name: "tprel", gnu: "lui $t0, %tprel_hi({s})|addiu $t0, $t0, %tprel_lo({s})|", role: Role::ThreadOffset(0x7000),
        fields: &[field(HALF, &["R_MIPS_TLS_TPREL_HI16"]), field(HALF, &["R_MIPS_TLS_TPREL_LO16"])], ..TLS },
    Form { name: "dtprel", gnu: "lui $t0, %dtprel_hi({s})|addiu $t0, $t0, %dtprel_lo({s})|", role: Role::ThreadOffset(0x8000),
        fields: &[field(HALF, &["R_MIPS_TLS_DTPREL_HI16"]), field(HALF, &["R_MIPS_TLS_DTPREL_LO16"])], ..TLS },
    Form { name: "gottprel", gnu: "lw $t0, %gottprel({s})($gp)|", role: Role::ThreadOffset(0x7000), fields: &[field(HALF, &["R_MIPS_TLS_GOTTPREL"])], ..TLS },
    Form { name: "tls-gd", gnu: "addiu $t0, $gp, %tlsgd({s})|lw $t0, 4($t0)", role: Role::ThreadOffset(0x8000), fields: &[field(HALF, &["R_MIPS_TLS_GD"])], ..TLS },
];

const BYTE: Form = Form {
    name: "byte",
    gnu: ".byte {x}|",
    nasm: Some("db {x}|"),
    site: Site::Datum(1),
    reach: Reach::UpTo(0, 0xff),
    ..NARROW
};
const SHORT: Form = Form {
    name: "short",
    gnu: ".short {x}|",
    nasm: Some("dw {x}|"),
    site: Site::Datum(2),
    reach: Reach::UpTo(0, 0xffff),
    ..NARROW
};
const PC8: Form = Form {
    name: "pc8",
    gnu: ".byte {x} - .|",
    nasm: Some("db {x} - $|"),
    site: Site::Datum(1),
    reach: Reach::Signed { bits: 8, from: 0 },
    ..NARROW_DISTANCE
};
const PC16_DATA: Form = Form {
    name: "pc16",
    gnu: ".short {x} - .|",
    nasm: Some("dw {x} - $|"),
    site: Site::Datum(2),
    reach: Reach::AtLeast { bits: 16, from: 0 },
    ..NARROW_DISTANCE
};
const PC32: Form =
    Form { name: "pc32", gnu: ".long {x} - .|", nasm: Some("dd {x} - $|"), site: Site::Datum(4), ..DISTANCE };
const CALL: Form =
    Form { name: "call", gnu: "call {x}|ret", nasm: Some("call {x}|ret"), transfer: Some(Transfer::Call), ..JUMP };
const NEAR_JMP: Form = Form {
    name: "near-jmp",
    gnu: "jmp {s}",
    nasm: Some("jmp {s}"),
    reach: Reach::Relaxed,
    addends: 0,
    definitions: &[Beside],
    ..JUMP
};
const NEAR_JCC: Form =
    Form { name: "near-jcc", gnu: "jnc {s}", nasm: Some("jnc {s}"), transfer: Some(Transfer::Branch), ..NEAR_JMP };
const LOOP: Form = Form {
    name: "loop",
    gnu: "loop {s}",
    nasm: Some("loop {s}"),
    transfer: Some(Transfer::Branch),
    reach: Reach::Signed { bits: 8, from: 2 },
    ..NEAR_JMP
};

const GOT32: Field = data(4, &["R_386_GOT32X", "R_386_GOT32"]);

/// Where a template uses `%ecx`, it holds the GOT's address.
#[rustfmt::skip]
static I386: &[Form] = &[
    Form { name: "absolute", gnu: "mov ${x}, %eax|", nasm: Some("mov eax, {x}|"), fields: &[data(4, &["R_386_32"])], ..ADDRESS },
    Form { name: "long", gnu: ".long {x}|", nasm: Some("dd {x}|"), site: Site::Datum(4), fields: &[data(4, &["R_386_32"])], ..ADDRESS },
    Form { fields: &[data(2, &["R_386_16"])], ..SHORT },
    Form { fields: &[data(1, &["R_386_8"])], ..BYTE },
    Form { fields: &[data(4, &["R_386_PC32"])], ..PC32 },
    Form { fields: &[data(2, &["R_386_PC16"])], ..PC16_DATA },
    Form { fields: &[data(1, &["R_386_PC8"])], ..PC8 },
    Form { fields: &[relative(4, &["R_386_PC32", "R_386_PLT32"])], ..CALL },
    Form { name: "call-plt", gnu: "call {s}@PLT|ret", nasm: Some("call {s} wrt ..plt|ret"), addends: 0, definitions: CALLABLE,
        fields: &[relative(4, &["R_386_PLT32"])], ..CALL },
    NEAR_JMP, NEAR_JCC, LOOP,
    Form { name: "gotoff", gnu: "lea {s}@GOTOFF{a}(%ecx), %eax|", nasm: Some("lea eax, [ecx + {x} wrt ..gotoff]|"), definitions: RELATIVE,
        fields: &[data(4, &["R_386_GOTOFF"])], ..ADDRESS },
    Form { name: "got-load", gnu: "mov {s}@GOT(%ecx), %eax|", nasm: Some("mov eax, [ecx + {s} wrt ..got]|"), fields: &[GOT32], ..SLOT },
    Form { name: "got-add", gnu: "xor %eax, %eax;add {s}@GOT(%ecx), %eax|", fields: &[GOT32], ..SLOT },
    Form { name: "got-without-base", gnu: "mov {s}@GOT, %edx|mov %edx, %eax", fields: &[GOT32], ..SLOT },
    Form { name: "got-call", gnu: "call *{s}@GOT(%ecx)|", fields: &[GOT32], ..SLOT_JUMP },
    Form { name: "tls-le", gnu: "mov ${s}@ntpoff{a}, %eax|", addends: 0x1_0000, fields: &[data(4, &["R_386_TLS_LE"])], ..TLS },
    Form { name: "tls-ie", gnu: "mov {s}@indntpoff, %eax|", nasm: Some("mov eax, [{s} wrt ..tlsie]|"), fields: &[data(4, &["R_386_TLS_IE"])], ..TLS },
    Form { name: "tls-gotie", gnu: "mov {s}@gotntpoff(%ecx), %eax|", fields: &[data(4, &["R_386_TLS_GOTIE"])], ..TLS },
];

const SIGNED_32: i64 = i32::MAX as i64;
const GOTPCREL: Field = relative(4, &["R_X86_64_REX_GOTPCRELX", "R_X86_64_GOTPCRELX", "R_X86_64_GOTPCREL"]);
const BRANCH32: Field = relative(4, &["R_X86_64_PLT32", "R_X86_64_PC32"]);
const NEAR_SLOT: Form = Form { reach: Reach::SmallModel, fields: &[GOTPCREL], ..SLOT };

#[rustfmt::skip]
static X86_64: &[Form] = &[
    Form { name: "movabs", gnu: "movabs ${x}, %rax|", nasm: Some("mov rax, qword {x}|"), addends: 1 << 40, fields: &[data(8, &["R_X86_64_64"])], ..ADDRESS },
    Form { name: "quad", gnu: ".quad {x}|", nasm: Some("dq {x}|"), site: Site::Datum(8), addends: 1 << 40, fields: &[data(8, &["R_X86_64_64"])], ..ADDRESS },
    Form { name: "unsigned32", gnu: "mov ${x}, %eax|", nasm: Some("mov eax, {x}|"), reach: Reach::Between(0, u32::MAX as i64),
        fields: &[data(4, &["R_X86_64_32"])], ..ADDRESS },
    Form { name: "signed32", gnu: "lea {x}, %rax|", nasm: Some("lea rax, [abs {x}]|"), reach: Reach::Between(-SIGNED_32 - 1, SIGNED_32),
        fields: &[data(4, &["R_X86_64_32S"])], ..ADDRESS },
    Form { fields: &[data(2, &["R_X86_64_16"])], ..SHORT },
    Form { fields: &[data(1, &["R_X86_64_8"])], ..BYTE },
    Form { name: "rip", gnu: "lea {x}(%rip), %rax|ret", nasm: Some("lea rax, [rel {x}]|ret"), site: Site::Routine,
        reach: Reach::Signed { bits: 32, from: 7 }, definitions: RELATIVE, fields: &[relative(4, &["R_X86_64_PC32"])], ..ADDRESS },
    Form { name: "rip-immediate", gnu: "lea {x}(%rip), %rax|ret;cmpb $1, {x}(%rip)|", nasm: Some("lea rax, [rel {x}]|ret;cmp byte [rel {x}], 1|"),
        site: Site::Routine, reach: Reach::AtLeast { bits: 31, from: 7 }, addends: 0x1_0000, definitions: RELATIVE,
        fields: &[relative(4, &["R_X86_64_PC32"]), Field { gap: 1, bias: -5, ..data(4, &["R_X86_64_PC32"]) }], ..ADDRESS },
    Form { name: "pc64", gnu: ".quad {x} - .|", nasm: Some("dq {x} - $|"), site: Site::Datum(8), fields: &[data(8, &["R_X86_64_PC64"])], ..DISTANCE },
    Form { reach: Reach::Signed { bits: 32, from: 0 }, fields: &[data(4, &["R_X86_64_PC32"])], ..PC32 },
    Form { fields: &[data(2, &["R_X86_64_PC16"])], ..PC16_DATA },
    Form { fields: &[data(1, &["R_X86_64_PC8"])], ..PC8 },
    Form { reach: Reach::Signed { bits: 32, from: 5 }, fields: &[BRANCH32], ..CALL },
    Form { name: "jmp", gnu: "jmp {x}|", nasm: Some("jmp near {x}|"), reach: Reach::Signed { bits: 32, from: 5 }, fields: &[BRANCH32], ..JUMP },
    NEAR_JMP, NEAR_JCC, LOOP,
    Form { name: "got-load", gnu: "mov {s}@GOTPCREL(%rip), %rax|", nasm: Some("mov rax, [rel {s} wrt ..gotpcrel]|"), ..NEAR_SLOT },
    Form { name: "got-add", gnu: "xor %eax, %eax;add {s}@GOTPCREL(%rip), %rax|", ..NEAR_SLOT },
    Form { name: "got-push", gnu: "push {s}@GOTPCREL(%rip)|pop %rax", ..NEAR_SLOT },
    Form { name: "got-call", gnu: "call *{s}@GOTPCREL(%rip)|", role: Role::Jump, definitions: CALLABLE, ..NEAR_SLOT },
    Form { name: "gotoff64", gnu: "lea _GLOBAL_OFFSET_TABLE_(%rip), %rdx;movabs ${s}@GOTOFF{a}, %rax|add %rdx, %rax", definitions: RELATIVE,
        fields: &[data(8, &["R_X86_64_GOTOFF64"])], ..ADDRESS },
    Form { name: "tpoff32", gnu: "mov ${s}@tpoff{a}, %rax|", addends: 0x1_0000, fields: &[data(4, &["R_X86_64_TPOFF32"])], ..TLS },
    Form { name: "gottpoff", gnu: "mov {s}@gottpoff(%rip), %rax|", nasm: Some("mov rax, [rel {s} wrt ..gottpoff]|"),
        fields: &[relative(4, &["R_X86_64_GOTTPOFF"])], ..TLS },
    Form { name: "tls-desc", gnu: "lea {s}@tlsdesc(%rip), %rax|call *{s}@tlscall(%rax)", fields: &[relative(4, &["R_X86_64_GOTPC32_TLSDESC"])], ..TLS },
];

/// Every form of `target`.
pub fn forms(target: Target) -> &'static [Form] {
    match target {
        Target::Mips | Target::Mipsel => MIPS,
        Target::I386 => I386,
        Target::X86_64 => X86_64,
        Target::I8086 => &[],
    }
}
