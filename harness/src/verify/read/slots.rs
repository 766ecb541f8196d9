//! What GOT slots hold at run time.

use super::{Bases, Meaning, Reader, Reading, Site, Slots};
use crate::verify::cause::Cause;
use crate::verify::elf::sign_extend;
use crate::verify::input::Definition;
use crate::verify::kinds::{Base, Holds};
use crate::verify::output::{Action, Value};

/// The module number of an executable.
const FIRST_MODULE: u64 = 1;

impl<'a> Reader<'_, 'a> {
    /// The reading for a field that leads to `slot`.
    pub(super) fn through_slot(
        self,
        site: &Site<'_, 'a>,
        slot: Value,
        holds: Holds,
        bases: Bases,
    ) -> Result<Reading, Cause> {
        let address = self.output.wrap(slot.number().ok_or(Cause::NoSlot)?);
        if slot.number().map(|number| self.output.pointer_to(number)) != Some(slot) {
            return Err(Cause::DoesNotMove);
        }
        let word = self.output.word_size();
        let stored =
            |address: u64| self.output.word(address).filter(|_| address.is_multiple_of(word)).ok_or(Cause::NoSlot);
        let signed = |address| stored(address).map(|value| sign_extend(value, 8 * word as u32));
        let second = address.wrapping_add(word);
        let in_module = Bases { module: self.output.thread_block.module_base, ..bases };
        let (meaning, found, count) = match holds {
            Holds::Address | Holds::AddressOrPage | Holds::Page => {
                (Meaning::Address, self.output.load(address, stored(address)?), 1)
            }
            Holds::Callee => (Meaning::Callee, self.output.load(address, stored(address)?), 1),
            Holds::ThreadOffset => (
                Meaning::ThreadVariable,
                self.thread_variable(address, signed(address)?, Base::ThreadPointer, bases)?,
                1,
            ),
            Holds::NegatedThreadOffset => (
                Meaning::ThreadVariable,
                self.thread_variable(address, signed(address)?, Base::BelowThreadPointer, bases)?,
                1,
            ),
            Holds::ModuleAndOffset => {
                let found = self.thread_variable(second, signed(second)?, Base::Module, in_module)?;
                let module = self.module(address, stored(address)?)?;
                let is_its_module = match (found, module) {
                    (Value::Symbol(variable, _), _) => module == Some(variable),
                    (_, Some(symbol)) => Some(self.output.dynamic.symbols[symbol as usize].value) == found.number(),
                    (_, None) => true,
                };
                (Meaning::ThreadVariable, if is_its_module { found } else { Value::Nonsense }, 2)
            }
            Holds::OwnModule => {
                let is_own =
                    self.module(address, stored(address)?)?.is_none() && self.output.dynamic.fixup_at(second).is_none();
                let found = Value::Fixed(in_module.module).plus(signed(second)?);
                (Meaning::ModuleBase, if is_own { found } else { Value::Nonsense }, 2)
            }
            Holds::Descriptor => {
                let fixup = self.output.dynamic.fixup_at(address).filter(|fixup| fixup.action == Action::Descriptor);
                let fixup = fixup.ok_or(Cause::WrongSlot)?;
                (Meaning::ThreadVariable, self.thread_symbol(fixup.symbol, fixup.addend.unwrap_or(signed(second)?)), 2)
            }
        };
        Ok(Reading { meaning, found, addend: 0, slots: Some(Slots { address, count }), ..self.nothing(site) })
    }

    /// A module's number in data.
    pub(super) fn module_number(self, site: &Site<'_, 'a>) -> Result<Reading, Cause> {
        let module = self
            .module(site.place, self.number(site, site.kind.field, site.offset()) as u64)
            .or(Err(Cause::WrongValue))?;
        let name = module.map(|index| self.output.dynamic.symbols[index as usize].name);
        let is_its_module =
            name.map_or(!matches!(site.referent.definition, Definition::Imported(..)), |name| name == site.symbol.name);
        is_its_module.then(|| Reading { uses_fixup: true, ..self.nothing(site) }).ok_or(Cause::WrongValue)
    }

    /// The dynamic symbol whose module the slot names, or `None` for this module.
    fn module(self, address: u64, stored: u64) -> Result<Option<u32>, Cause> {
        match self.output.dynamic.fixup_at(address) {
            None if stored == FIRST_MODULE && !self.inputs.options.shared => Ok(None),
            Some(fixup)
                if fixup.action == Action::Module
                    && (stored == 0 || stored == FIRST_MODULE && !self.inputs.options.shared) =>
            {
                let symbol = self.output.dynamic.symbols.get(fixup.symbol as usize).ok_or(Cause::WrongSlot)?;
                Ok((!symbol.is_local()).then_some(fixup.symbol))
            }
            _ => Err(Cause::WrongSlot),
        }
    }

    /// The variable that the word at `address` locates, as an offset from `base`.
    pub(super) fn thread_variable(self, address: u64, stored: i64, base: Base, bases: Bases) -> Result<Value, Cause> {
        let signed = |offset: i64| if base == Base::BelowThreadPointer { offset.wrapping_neg() } else { offset };
        let Some(fixup) = self.output.dynamic.fixup_at(address) else {
            return match base {
                Base::Module => Ok(Value::Fixed(bases.module).plus(stored)),
                _ if self.inputs.options.shared => Err(Cause::LocalExecInLibrary),
                _ => Ok(Value::Fixed(self.output.thread_block.pointer).plus(signed(stored))),
            };
        };
        match (base, fixup.action) {
            (Base::Module, Action::ModuleOffset)
            | (Base::ThreadPointer, Action::ThreadOffset)
            | (Base::BelowThreadPointer, Action::NegatedThreadOffset) => {
                Ok(self.thread_symbol(fixup.symbol, signed(fixup.addend.unwrap_or(stored))))
            }
            _ => Err(Cause::WrongSlot),
        }
    }

    fn thread_symbol(self, index: u32, addend: i64) -> Value {
        match self.output.dynamic.symbols.get(index as usize) {
            _ if index == 0 => Value::Fixed(self.output.thread_block.start).plus(addend),
            Some(symbol) if symbol.is_local() => Value::Fixed(symbol.value).plus(addend),
            _ => self.output.dynamic_symbol(index, addend),
        }
    }
}
