//! What each mnemonic can be in GNU syntax: rows of the table, other spellings of them, and macros.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::expand::{Comparison, Direction, Macro, Relation, Sign};
use crate::isa::mips::{IsaSet, Op, Operand, Row, Traits};

/// One operand of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Field(Operand),
    /// `$0`, as a destination that asks for the bare instruction.
    Zero,
    /// A general register that only the macro of an older ISA would need.
    Spare,
    /// Any 32-bit number.
    Constant,
    /// Any expression.
    Address,
    /// A floating-point number.
    Real,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Encode(Op),
    Expand(Macro),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub mnemonic: &'static str,
    pub isas: IsaSet,
    pub traits: Traits,
    pub action: Action,
    shapes: [Shape; 4],
    count: u8,
}

const RD: Shape = Shape::Field(Operand::rd);
const RS: Shape = Shape::Field(Operand::rs);
const RT: Shape = Shape::Field(Operand::rt);
const FD: Shape = Shape::Field(Operand::fd);
const FS: Shape = Shape::Field(Operand::fs);
const FT: Shape = Shape::Field(Operand::ft);
const BASE: Shape = Shape::Field(Operand::base);
const SIGNED: Shape = Shape::Field(Operand::signed);
const LABEL: Shape = Shape::Field(Operand::label);

impl Form {
    #[inline]
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes[..self.count.into()]
    }

    fn expanding(mnemonic: &'static str, shapes: &[Shape], expansion: Macro) -> Self {
        Self { isas: IsaSet::I, traits: Traits::NONE, action: Action::Expand(expansion), ..Self::of(Op::nop.row()) }
            .spelled(mnemonic, shapes)
    }

    fn of(row: &Row) -> Self {
        let mut shapes = [Shape::Zero; 4];
        shapes.iter_mut().zip(row.operands).for_each(|(shape, &operand)| *shape = Shape::Field(operand));
        let (action, count) = (Action::Encode(row.op), row.operands.len() as u8);
        Self { mnemonic: row.mnemonic, isas: row.isas, traits: row.traits, action, shapes, count }
    }

    fn spelled(mut self, mnemonic: &'static str, shapes: &[Shape]) -> Self {
        self.shapes[..shapes.len()].copy_from_slice(shapes);
        Self { mnemonic, count: shapes.len() as u8, ..self }
    }

    fn named(self, mnemonic: &'static str) -> Self {
        Self { mnemonic, ..self }
    }

    fn on(self, isas: IsaSet) -> Self {
        Self { isas, ..self }
    }

    fn with(self, traits: Traits) -> Self {
        Self { traits: self.traits.and(traits), ..self }
    }

    /// The macro that takes any address where this load or store takes 16 bits.
    fn with_any_address(self) -> Option<Self> {
        let (&[unit, Shape::Field(Operand::offset), BASE], Action::Encode(op)) = (self.shapes(), self.action) else {
            return None;
        };
        let op = match op {
            Op::lwc1_numbered => Op::lwc1,
            Op::ldc1_numbered => Op::ldc1,
            Op::swc1_numbered => Op::swc1,
            Op::sdc1_numbered => Op::sdc1,
            _ => op,
        };
        let action = Action::Expand(Macro::Access(op));
        Some(Self { action, ..self }.spelled(self.mnemonic, &[unit, Shape::Address, BASE]))
    }
}

/// The rows, less those that GNU spells differently, and the other spellings.
fn encodings() -> Vec<Form> {
    let row = |op: Op| Form::of(op.row());
    let respelled = |it: &&Row| matches!(it.op, Op::div | Op::divu | Op::j | Op::jal | Op::rotr);
    let mut forms: Vec<_> = Row::all().iter().filter(|it| !respelled(it)).map(Form::of).collect();
    forms.extend([
        row(Op::addiu).spelled("li", &[RT, SIGNED]),
        row(Op::ori).spelled("li", &[RT, Shape::Field(Operand::unsigned)]),
        row(Op::cfc1).spelled("cfc1", &[RT, FS]),
        row(Op::ctc1).spelled("ctc1", &[RT, FS]),
        row(Op::trunc_w_s).spelled("trunc.w.s", &[FD, FS, Shape::Spare]),
        row(Op::trunc_w_d).spelled("trunc.w.d", &[FD, FS, Shape::Spare]),
    ]);
    // `li` names no source register that could be left out.
    forms.iter_mut().filter(|form| form.mnemonic == "li").for_each(|form| form.traits = Traits::NONE);
    for (op, name) in [(Op::div, "div"), (Op::divu, "divu"), (Op::div, "rem"), (Op::divu, "remu")] {
        forms.push(row(op).spelled(name, &[Shape::Zero, RS, RT]));
        forms.extend(name.starts_with("div").then(|| row(op).spelled(name, &[Shape::Zero, RT])));
    }
    let shifts = [(Op::sllv, "sll"), (Op::srlv, "srl"), (Op::srav, "sra")];
    forms.extend(shifts.map(|(op, name)| row(op).named(name).with(Traits::TWO_ADDRESS)));
    let renamed = [
        (Op::jr, "j"),
        (Op::rotrv, "rorv"),
        (Op::lwc1, "l.s"),
        (Op::swc1, "s.s"),
        (Op::ldc1, "l.d"),
        (Op::sdc1, "s.d"),
        (Op::teqi, "teq"),
        (Op::tnei, "tne"),
        (Op::tgei, "tge"),
        (Op::tgeiu, "tgeu"),
        (Op::tlti, "tlt"),
        (Op::tltiu, "tltu"),
        (Op::c0, "cop0"),
        (Op::c1, "cop1"),
        (Op::c2, "cop2"),
        (Op::c3, "cop3"),
    ];
    forms.extend(renamed.map(|(op, name)| row(op).named(name)));
    let r6000 = [(Op::lwl, "lcache"), (Op::lwr, "flush"), (Op::swl, "scache"), (Op::swr, "invalidate")];
    forms.extend(r6000.map(|(op, name)| row(op).named(name).on(IsaSet::II)));
    forms
}

fn computing_macros(forms: &mut Vec<Form>) {
    let constant = |name, it| Form::expanding(name, &[RD, RS, Shape::Constant], it).with(Traits::TWO_ADDRESS);
    let both = |name, it| [Form::expanding(name, &[RD, RS, RT], it).with(Traits::TWO_ADDRESS), constant(name, it)];
    for op in [Op::add, Op::addu, Op::sub, Op::subu, Op::and, Op::or, Op::xor, Op::nor, Op::slt, Op::sltu] {
        forms.push(constant(op.row().mnemonic, Macro::WithConstant(op)));
    }
    for op in [Op::teq, Op::tne, Op::tge, Op::tgeu, Op::tlt, Op::tltu] {
        forms.push(Form::expanding(op.row().mnemonic, &[RS, Shape::Constant], Macro::Trap(op)).on(IsaSet::II));
    }
    let set = |relation, sign| Macro::Set(Comparison { relation, sign });
    let binary = [
        ("seq", Macro::SetEqual),
        ("sne", Macro::SetUnequal),
        ("sge", set(Relation::AtLeast, Sign::Signed)),
        ("sgeu", set(Relation::AtLeast, Sign::Unsigned)),
        ("sgt", set(Relation::Greater, Sign::Signed)),
        ("sgtu", set(Relation::Greater, Sign::Unsigned)),
        ("sle", set(Relation::AtMost, Sign::Signed)),
        ("sleu", set(Relation::AtMost, Sign::Unsigned)),
        ("mul", Macro::Multiply),
        ("mulo", Macro::MultiplyChecked(Sign::Signed)),
        ("mulou", Macro::MultiplyChecked(Sign::Unsigned)),
        ("div", Macro::Divide(Sign::Signed, Op::mflo)),
        ("divu", Macro::Divide(Sign::Unsigned, Op::mflo)),
        ("rem", Macro::Divide(Sign::Signed, Op::mfhi)),
        ("remu", Macro::Divide(Sign::Unsigned, Op::mfhi)),
        ("rol", Macro::Rotate(Direction::Left)),
        ("ror", Macro::Rotate(Direction::Right)),
    ];
    forms.extend(binary.into_iter().flat_map(|(name, it)| both(name, it)));
    for (name, direction) in [("rotl", Direction::Left), ("rotr", Direction::Right)] {
        forms.extend(both(name, Macro::Rotate(direction)).map(|form| form.on(IsaSet::R2)));
    }
    let truncate = |name, op| Form::expanding(name, &[FD, FS, RT], Macro::Truncate(op)).on(IsaSet::I_ONLY);
    forms.extend([
        Form::expanding("li", &[RT, Shape::Constant], Macro::LoadConstant),
        Form::expanding("abs", &[RD, RS], Macro::Absolute).with(Traits::TWO_ADDRESS),
        Form::expanding("li.s", &[RT, Shape::Real], Macro::SingleToGeneral).with(Traits::SINGLE),
        Form::expanding("li.s", &[FT, Shape::Real], Macro::SingleToFloat).with(Traits::SINGLE),
        Form::expanding("li.d", &[RT, Shape::Real], Macro::DoubleToGeneral).with(Traits::DOUBLE),
        Form::expanding("li.d", &[FT, Shape::Real], Macro::DoubleToFloat).with(Traits::DOUBLE),
        truncate("trunc.w.s", Op::cvt_w_s).with(Traits::SINGLE),
        truncate("trunc.w.d", Op::cvt_w_d).with(Traits::DOUBLE),
    ]);
}

fn branch_macros(forms: &mut Vec<Form>) {
    let families = [
        (Relation::AtLeast, ["bge", "bgel", "bgeu", "bgeul"]),
        (Relation::Greater, ["bgt", "bgtl", "bgtu", "bgtul"]),
        (Relation::AtMost, ["ble", "blel", "bleu", "bleul"]),
        (Relation::Less, ["blt", "bltl", "bltu", "bltul"]),
    ];
    for (relation, names) in families {
        for name in names {
            let sign = if name[3..].starts_with('u') { Sign::Unsigned } else { Sign::Signed };
            let likely = name[3..].ends_with('l');
            let expansion = Macro::Branch { comparison: Comparison { relation, sign }, likely };
            let isas = if likely { IsaSet::II } else { IsaSet::I };
            forms.extend([RT, Shape::Constant].map(|it| Form::expanding(name, &[RS, it, LABEL], expansion).on(isas)));
        }
    }
    for row in [Op::beq, Op::bne, Op::beql, Op::bnel].map(Op::row) {
        forms.push(
            Form::expanding(row.mnemonic, &[RS, Shape::Constant, LABEL], Macro::BranchOnConstant(row.op)).on(row.isas),
        );
    }
    forms.extend([
        Form::expanding("j", &[LABEL], Macro::Jump),
        Form::expanding("jal", &[LABEL], Macro::Call),
        Form::expanding("jal", &[RS], Macro::CallThrough),
        Form::expanding("jal", &[RD, RS], Macro::CallThroughLinking),
    ]);
}

fn memory_macros(forms: &mut Vec<Form>) {
    let widened = forms.iter().filter(|form| !matches!(form.mnemonic, "l.d" | "s.d"));
    forms.extend(widened.filter_map(|form| form.with_any_address()).collect::<Vec<_>>());
    let general = [
        ("la", Macro::LoadAddress { for_call: false }),
        ("lca", Macro::LoadAddress { for_call: true }),
        ("ld", Macro::AccessPair(Op::lw)),
        ("sd", Macro::AccessPair(Op::sw)),
        ("ulw", Macro::UnalignedWord(Op::lwl, Op::lwr)),
        ("usw", Macro::UnalignedWord(Op::swl, Op::swr)),
        ("ulh", Macro::LoadUnalignedHalf(Op::lb)),
        ("ulhu", Macro::LoadUnalignedHalf(Op::lbu)),
        ("ush", Macro::StoreUnalignedHalf),
    ];
    forms.extend(general.map(|(name, it)| Form::expanding(name, &[RT, Shape::Address, BASE], it)));
    for (name, whole, half) in [("l.d", Op::ldc1, Op::lwc1), ("s.d", Op::sdc1, Op::swc1)] {
        let double = |it| Form::expanding(name, &[FT, Shape::Address, BASE], it).with(Traits::DOUBLE);
        forms.extend([double(Macro::AccessPair(half)).on(IsaSet::I_ONLY), double(Macro::Access(whole)).on(IsaSet::II)]);
    }
}

struct Index {
    /// Grouped by mnemonic, and within one by preference.
    forms: Vec<Form>,
    by_mnemonic: HashMap<u128, (u16, u16)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut forms = encodings();
    memory_macros(&mut forms);
    computing_macros(&mut forms);
    branch_macros(&mut forms);
    let mut order: Vec<_> = forms.iter().map(|form| key(form.mnemonic.as_bytes())).zip(0..).collect();
    order.sort_unstable();
    let mut by_mnemonic = HashMap::with_capacity_and_hasher(forms.len(), Default::default());
    for (&(key, _), at) in order.iter().zip(0..) {
        by_mnemonic.entry(key).or_insert((at, at)).1 += 1;
    }
    Index { forms: order.into_iter().map(|(_, index): (_, usize)| forms[index]).collect(), by_mnemonic }
});

/// The name in lower case, as a number. No mnemonic is as long as the 16 bytes that this keeps.
#[inline]
fn key(name: &[u8]) -> u128 {
    name.iter().fold(0, |key, byte| key << 8 | u128::from(byte.to_ascii_lowercase()))
}

/// The forms of `mnemonic`, by preference.
#[inline]
pub(super) fn forms_of(mnemonic: &[u8]) -> &'static [Form] {
    let index = &*INDEX;
    index.by_mnemonic.get(&key(mnemonic)).map_or(&[], |&(start, end)| &index.forms[start.into()..end.into()])
}

pub(super) fn mnemonics() -> impl Iterator<Item = &'static str> {
    INDEX.forms.iter().map(|form| form.mnemonic)
}

/// The family that `mnemonic` belongs to, if it is one that this assembler refuses.
pub(super) fn foreign_family(mnemonic: &str) -> Option<&'static str> {
    const FAMILIES: [(&str, &str); 4] = [
        (
            "64-bit MIPS (mips3, mips64)",
            "dabs dadd daddi daddiu daddu dclo dclz ddiv ddivu dext dextm dextu dins dinsm dinsu dla dlca dli dmfc0 \
             dmfc1 dmfc2 dmtc0 dmtc1 dmtc2 dmul dmulo dmulou dmult dmultu dneg dnegu drem dremu drol dror dror32 drorv \
             drotl drotr drotr32 drotrv dsbh dshd dsll dsll32 dsllv dsra dsra32 dsrav dsrl dsrl32 dsrlv dsub dsubu \
             ldl ldr lld lwu scd sdl sdr uld usd",
        ),
        (
            "MIPS Release 6",
            "addiupc align aluipc aui auipc balc bc bc1eqz bc1nez bc2eqz bc2nez beqc beqzalc beqzc bgec bgeuc bgezalc \
             bgezc bgtzalc bgtzc bitswap blezalc blezc bltc bltuc bltzalc bltzc bnec bnezalc bnezc bnvc bovc class.d \
             class.s jalrc jialc jic jrc lapc lsa lwpc maddf.d maddf.s max.d max.s min.d min.s mod modu msubf.d msubf.s \
             muh muhu mulu rint.d rint.s sel.d sel.s seleqz seleqz.d seleqz.s selnez selnez.d selnez.s sigrie",
        ),
        ("MIPS16", "bteqz btnez cmp cmpi entry exit jalx restore save zeb zeh"),
        ("microMIPS", "addiusp bgezals bltzals jalrs jals jraddiusp lwm lwp lwxs movep swm swp"),
    ];
    FAMILIES.into_iter().find(|(_, members)| members.split(' ').any(|it| it == mnemonic)).map(|(family, _)| family)
}
