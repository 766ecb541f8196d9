//! Why an instruction cannot be encoded, with the forms that it does have.

use super::form::{Addressing, Class, Row, Size, Slot, Traits};
use super::select::{Holds, Mismatch, Query};
use super::{Dialect, Mode, Operand, Register, Settings};
use crate::asm::{Assembly, Error, Result};

impl Query<'_> {
    #[cold]
    pub(super) fn explain(&self, why: Mismatch, assembly: &Assembly) -> Error {
        let (instruction, rows) = (self.instruction, self.instruction.mnemonic.rows());
        let name = self.name(assembly);
        match why {
            Mismatch::AmbiguousSize => {
                let advice = match self.settings.dialect {
                    Dialect::Att => "add a suffix to the name, or use a register",
                    Dialect::Intel => "give the size, as in `dword ptr [...]`",
                    Dialect::Nasm => "give the size, as in `dword [...]`",
                };
                let error = instruction.error(format!("the operand size of `{name}` is ambiguous")).help(advice);
                self.with_forms(error, &name, self.fitting(rows))
            }
            Mismatch::Value(lead) => {
                self.with_forms(self.value_out_of_range(lead, &name), &name, self.of_same_size(lead))
            }
            Mismatch::Operands => {
                let other_mode = if self.settings.mode == Mode::Bits64 { Mode::Bits32 } else { Mode::Bits64 };
                let elsewhere = Query::new(instruction, Settings { mode: other_mode, ..self.settings });
                let message = match (elsewhere.fitting(rows).next(), other_mode) {
                    (Some(_), Mode::Bits64) => format!("this form of `{name}` exists only in 64-bit code"),
                    (Some(_), _) => format!("this form of `{name}` does not exist in 64-bit code"),
                    (None, _) => format!("`{name}` has no form that takes {}", self.given()),
                };
                self.with_forms(instruction.error(message), &name, self.usable_rows())
            }
        }
    }

    #[cold]
    pub(super) fn missing_register(&self, register: Register, assembly: &Assembly) -> Error {
        let bits = self.settings.mode.address_size().bits();
        let error =
            self.instruction.error(format!("`{register}` exists only in 64-bit code, and this is {bits}-bit code"));
        self.with_forms(error, &self.name(assembly), self.usable_rows())
    }

    #[cold]
    pub(super) fn displacement_out_of_range(&self, number: i64, size: Size) -> Error {
        let signed = if self.settings.mode == Mode::Bits64 { "signed " } else { "" };
        self.instruction.error(format!("{} does not fit in a {signed}{}-bit displacement", shown(number), size.bits()))
    }

    /// Refuses what fits a row, but would make the processor fault.
    pub(super) fn check_combination(&self, row: &Row, assembly: &mut Assembly) -> Result<()> {
        let (instruction, traits) = (self.instruction, row.signature().traits);
        let in_memory = instruction.operands().iter().position(|operand| operand.memory().is_some());
        let can_lock = traits.has(Traits::LOCKABLE) && in_memory.is_some();
        let fault = match instruction.mask {
            _ if instruction.prefixes.lock && !can_lock => {
                "`lock` needs an instruction that reads and then writes memory"
            }
            Some(Register { class: Class::Mask, number: 0 }) => "`k0` cannot be a mask",
            Some(mask) if mask.class != Class::Mask => "a mask must be one of `k1` to `k7`",
            None if instruction.zeroing => "`{z}` needs a mask",
            Some(_) if instruction.zeroing && in_memory == Some(0) => "`{z}` cannot apply to memory",
            _ => "",
        };
        if !fault.is_empty() {
            return Err(instruction.error(fault));
        }
        let is_vector = |register: &Register| register.is_vector() || register.class == Class::Tile;
        let numbers: Vec<_> = instruction.registers().filter(is_vector).map(|register| register.number).collect();
        let compared = if traits.has(Traits::DISTINCT_DESTINATION) { 1 } else { numbers.len() };
        let repeats = |(at, number)| numbers[at + 1..].contains(number);
        if traits.has(Traits::DISTINCT) && numbers.iter().enumerate().take(compared).any(repeats) {
            assembly.report(Error::warning(instruction.span, "the processor faults unless these registers differ"));
        }
        Ok(())
    }

    fn name(&self, assembly: &Assembly) -> String {
        match assembly.sources.bytes(self.instruction.name) {
            [] => format!("{:?}", self.instruction.mnemonic.rows()[0].code.mnemonic()).to_lowercase(),
            written => String::from_utf8_lossy(written).into_owned(),
        }
    }

    fn usable_rows(&self) -> impl Iterator<Item = &'static Row> {
        let usable =
            self.instruction.mnemonic.rows().iter().filter(|row| row.signature().traits.has(self.settings.traits()));
        let is_of_size = |row: &&Row| self.instruction.size.is_none_or(|size| row.signature().size == Some(size));
        let has_size = usable.clone().any(|row| is_of_size(&row));
        usable.filter(move |row| !has_size || is_of_size(row))
    }

    fn value_out_of_range(&self, lead: &'static Row, name: &str) -> Error {
        let widest = self.of_same_size(lead).last().unwrap_or(lead);
        let misfit =
            widest.signature().slots.iter().zip(self.instruction.operands()).find_map(
                |(&slot, operand)| match operand {
                    Operand::Immediate(value) if self.slot_holds(widest, slot, value) == Holds::No => {
                        Some((slot, value))
                    }
                    _ => None,
                },
            );
        let Some((slot, number)) =
            misfit.filter(|(_, value)| value.width.is_none()).and_then(|(slot, value)| Some((slot, value.number()?)))
        else {
            return match misfit.and_then(|(_, value)| value.width) {
                Some(width) => {
                    self.instruction.error(format!("no form of `{name}` holds this value in {} bits", width.bits()))
                }
                None => self.instruction.error(format!("`{name}` needs a number that is already known here")),
            };
        };
        let error = self.instruction.error(format!("{} does not fit in the immediate of `{name}`", shown(number)));
        match slot {
            Slot::Immediate(Size::DWORD, Size::QWORD) => error.help(
                "the processor sign-extends 32 bits, so this takes -0x80000000 to 0x7fffffff; load a register first",
            ),
            _ => error,
        }
    }

    /// The operands as the source has them, in the words of a list of forms.
    fn given(&self) -> String {
        let instruction = self.instruction;
        let kinds = instruction.operands().iter().map(|operand| match operand {
            Operand::Register(register) => register.to_string(),
            Operand::Memory(memory) if memory.broadcast.is_some() => "a broadcast".to_owned(),
            Operand::Memory(memory) => memory_name(memory.size),
            Operand::Immediate(_) => "imm".to_owned(),
        });
        let extras =
            [(instruction.mask.is_some(), " with a mask"), (instruction.rounding.is_some(), " with this rounding")];
        let extras: String = extras.into_iter().filter_map(|(is_there, words)| is_there.then_some(words)).collect();
        let kinds = self.in_written_order(kinds.collect());
        if kinds.is_empty() { "no operands".to_owned() } else { format!("`{kinds}`{extras}") }
    }

    fn in_written_order(&self, mut operands: Vec<String>) -> String {
        operands.truncate(operands.len().saturating_sub(self.instruction.mnemonic.predicate.is_some().into()));
        if self.settings.dialect == Dialect::Att && !operands.iter().all(|operand| operand.starts_with("imm")) {
            operands.reverse();
        }
        operands.join(", ")
    }

    fn with_forms(&self, error: Error, name: &str, rows: impl Iterator<Item = &'static Row>) -> Error {
        const LINE: usize = 88;
        let mut forms: Vec<String> = Vec::new();
        for row in rows {
            let slots = row.signature().slots.into_iter().filter(|&slot| slot != Slot::Absent);
            let operands = self.in_written_order((0..).zip(slots).map(|(at, slot)| slot_name(row, at, slot)).collect());
            let form = match row.signature().size {
                _ if !operands.is_empty() => operands,
                Some(size) if row.code.is_string_instruction() => format!("({} bits)", size.bits()),
                _ => "(no operands)".to_owned(),
            };
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        let mut lines = vec![format!("`{name}` takes:")];
        for form in &forms {
            match lines.last_mut().filter(|line| line.starts_with(' ') && line.len() + form.len() < LINE) {
                Some(line) => *line += &format!("  |  {form}"),
                None => lines.push(format!("  {form}")),
            }
        }
        if forms.is_empty() { error } else { error.help(lines.join("\n")) }
    }
}

fn shown(number: i64) -> String {
    match number {
        -0x10000..0x10000 => number.to_string(),
        _ => format!("{}{:#x}", if number < 0 { "-" } else { "" }, number.unsigned_abs()),
    }
}

fn memory_name(size: Option<Size>) -> String {
    size.map_or("mem".to_owned(), |size| format!("m{}", size.bits()))
}

fn slot_name(row: &Row, at: usize, slot: Slot) -> String {
    let signature = row.signature();
    let broadcast = signature.element.map_or(String::new(), |element| format!("/m{}bcst", element.bits()));
    let name = match slot {
        Slot::Register(class, _) => class.name(),
        Slot::RegisterOrMemory(class) => format!("{}/{}{broadcast}", class.name(), memory_name(signature.memory)),
        Slot::Fixed(class, number) => Register::new(class, number).to_string(),
        Slot::Memory(Addressing::Vector(class)) => format!("mem[{}]", class.name()),
        Slot::Memory(_) => memory_name(signature.memory),
        Slot::Constant(number) => number.to_string(),
        Slot::Relative(size) => format!("rel{}", size.bits()),
        _ => format!("imm{}", slot.width().map_or(4, Size::bits)),
    };
    let marks = [(Traits::MASKED, "{k}"), (Traits::ZEROING, "{z}"), (Traits::ROUNDING, "{er}"), (Traits::SAE, "{sae}")];
    let marks = marks.into_iter().filter(|&(wanted, _)| at == 0 && signature.traits.has(wanted));
    marks.fold(name, |name, (_, mark)| name + mark)
}
