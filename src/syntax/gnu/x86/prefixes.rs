//! The words that can come before a mnemonic.

use super::NAME;
use crate::asm::Result;
use crate::isa::x86::{Class, Direction, Instruction, Mode, Operand, Preference, Prefixes, Register, Repeat, Size};
use crate::syntax::cursor::{Cursor, Word};

#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    Lock,
    Wait,
    Repeat(Repeat),
    Segment(Register),
    OperandSize(Size),
    AddressSize(Size),
    /// With its low four bits.
    Rex(u8),
    /// The rest are written in braces, and only steer the choice of encoding.
    Preference(Preference),
    Direction(Direction),
    Displacement(Size),
    NoOptimisation,
}

/// All that came before the mnemonic.
#[derive(Default)]
pub struct Lead {
    prefixes: Prefixes,
    preference: Option<Preference>,
    direction: Option<Direction>,
    displacement: Option<Size>,
}

impl Prefix {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "lock" => Self::Lock,
            "rep" | "repe" | "repz" | "xrelease" => Self::Repeat(Repeat::WhileEqual),
            "repne" | "repnz" | "xacquire" | "bnd" => Self::Repeat(Repeat::WhileUnequal),
            "notrack" | "ht" => Self::Segment(Register::DS),
            "hnt" => Self::Segment(Register::CS),
            "data16" | "word" => Self::OperandSize(Size::WORD),
            "data32" | "dword" => Self::OperandSize(Size::DWORD),
            "addr16" | "aword" => Self::AddressSize(Size::WORD),
            "addr32" | "adword" => Self::AddressSize(Size::DWORD),
            _ => match name.strip_prefix("rex") {
                Some(bits) => Self::Rex(rex_bits(bits)?),
                None => Self::Segment(Register::named(name.as_bytes()).filter(|it| it.class == Class::Segment)?),
            },
        })
    }

    /// Reads one such as `{vex3}`.
    pub fn in_braces(cursor: &mut Cursor<'_>) -> Result<Self> {
        if !cursor.eat(b'{') {
            return Err(cursor.unexpected("a label, a directive or an instruction"));
        }
        let name = cursor.word(&NAME);
        cursor.expect(b'}')?;
        Ok(match &name.bytes.to_ascii_lowercase()[..] {
            b"vex" | b"vex2" => Self::Preference(Preference::Vex),
            b"vex3" => Self::Preference(Preference::ThreeByteVex),
            b"evex" => Self::Preference(Preference::Evex),
            b"load" => Self::Direction(Direction::Load),
            b"store" => Self::Direction(Direction::Store),
            b"disp8" => Self::Displacement(Size::BYTE),
            b"disp16" => Self::Displacement(Size::WORD),
            b"disp32" => Self::Displacement(Size::DWORD),
            b"rex" => Self::Rex(0),
            b"nooptimize" => Self::NoOptimisation,
            _ => return Err(name.error(format!("unknown prefix `{{{}}}`", name.shown()))),
        })
    }
}

/// The bits in `rex.wrxb`, or in its older name `rex64xyz`.
fn rex_bits(name: &str) -> Option<u8> {
    let (mut rest, parts) =
        name.strip_prefix('.').map_or((name, ["64", "x", "y", "z"]), |rest| (rest, ["w", "r", "x", "b"]));
    let mut bits = 0;
    for part in parts {
        let shorter = rest.strip_prefix(part);
        (bits, rest) = (bits << 1 | u8::from(shorter.is_some()), shorter.unwrap_or(rest));
    }
    rest.is_empty().then_some(bits)
}

impl Lead {
    pub fn add(&mut self, prefix: Prefix, name: Word<'_>, mode: Mode) -> Result<()> {
        let prefixes = &mut self.prefixes;
        let useless =
            || Err(name.error(format!("`{}` has no meaning in {}-bit code", name.shown(), mode.address_size().bits())));
        let is_repeated = match prefix {
            Prefix::OperandSize(size) if (size == Size::WORD) == (mode == Mode::Bits16) => return useless(),
            Prefix::AddressSize(size) if size != mode.other_address_size() => return useless(),
            Prefix::Rex(_) if mode != Mode::Bits64 => return useless(),
            Prefix::Lock => std::mem::replace(&mut prefixes.lock, true),
            Prefix::Wait => std::mem::replace(&mut prefixes.wait, true),
            Prefix::OperandSize(_) => std::mem::replace(&mut prefixes.operand_size, true),
            Prefix::AddressSize(_) => std::mem::replace(&mut prefixes.address_size, true),
            Prefix::Repeat(repeat) => prefixes.repeat.replace(repeat).is_some(),
            Prefix::Segment(segment) => prefixes.segment.replace(segment).is_some(),
            _ => false,
        };
        match prefix {
            Prefix::Rex(bits) => prefixes.rex |= 0x40 | bits,
            Prefix::Preference(preference) => self.preference = Some(preference),
            Prefix::Direction(direction) => self.direction = Some(direction),
            Prefix::Displacement(size) => self.displacement = Some(size),
            _ => {}
        }
        if is_repeated { Err(name.error("the instruction already has a prefix of this kind")) } else { Ok(()) }
    }

    /// Reads `,pt` or `,pn`.
    pub fn add_branch_hint(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let mut ahead = *cursor;
        ahead.advance(1);
        self.prefixes.segment = Some(match ahead.word(&NAME).bytes {
            b"pt" => Register::DS,
            b"pn" => Register::CS,
            _ => return Err(cursor.unexpected("an operand")),
        });
        *cursor = ahead;
        Ok(())
    }

    /// The prefixes, when no instruction follows them in their statement.
    pub fn alone(&self, last: Word<'_>) -> Result<Prefixes> {
        if last.bytes.is_empty() { Err(last.error("an instruction must follow this")) } else { Ok(self.prefixes) }
    }

    #[inline]
    pub fn apply(&self, instruction: &mut Instruction) {
        (instruction.prefixes, instruction.preference) = (self.prefixes, self.preference);
        instruction.direction = self.direction;
        if let Some(width) = self.displacement {
            set_displacement_width(instruction, width);
        }
    }
}

/// Asks for an address's displacement, or a jump's, to have this size.
pub fn set_displacement_width(instruction: &mut Instruction, width: Size) {
    let is_long_branch = instruction.mnemonic.is_branch() && width != Size::BYTE && instruction.operands().len() == 1;
    for operand in instruction.operands_mut() {
        match operand {
            Operand::Memory(memory) => memory.displacement.width = Some(width),
            Operand::Immediate(target) if is_long_branch => target.width = Some(width),
            _ => {}
        }
    }
}
