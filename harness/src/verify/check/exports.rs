//! The symbols that the loader or a later link will see. An executable's own symbol table is
//! only a hint, and is not judged.

use backpatch_base::Arch;
use goblin::elf::dynamic::{DT_GNU_HASH, DT_HASH};
use goblin::elf::sym::STT_FUNC;

use super::{Checker, Subject};
use crate::verify::cause::Cause;
use crate::verify::elf::{Home, Name, Symbol, Visibility, show, slice};
use crate::verify::input::object::Role;
use crate::verify::input::{Definition, GlobalId};
use crate::verify::output::{Action, Form, Value};
use crate::verify::versions::{elf_hash, split_version};

const STO_MIPS_PLT: u8 = 8;

impl<'a> Checker<'_, 'a> {
    pub(super) fn check_symbols(&mut self) {
        let (inputs, output) = (self.inputs, self.output);
        for &(global, second) in &inputs.duplicates {
            let first = inputs
                .global(global)
                .definer
                .map(|(object, _)| format!("the first is in {}", inputs.object(object).origin));
            self.flaw(Cause::Duplicate, Subject::Symbol(global, Some(second)), None, first);
        }
        for (index, symbol) in (0..).zip(output.named_symbols()).filter(|(_, symbol)| !symbol.is_local()) {
            if let Err(problem) = self.check_symbol(index, symbol) {
                self.image_flaw(Cause::WrongSymbol, None, format!("{} {problem}", show(symbol.name)));
            }
        }
        for id in inputs.names.all().filter(|&id| self.must_export(id)).collect::<Vec<_>>() {
            let name = inputs.names.name(id);
            if !self.exported.contains_key(name)
                && !self.exported.contains_key(split_version(name).0)
                && !self.exported.contains_key(inputs.referent_of(id).symbol.name)
            {
                self.flaw(Cause::WrongSymbol, Subject::Symbol(id, None), None, Some("it is not exported".to_owned()));
            }
        }
        self.check_copies();
    }

    fn must_export(&self, id: GlobalId) -> bool {
        let (global, options) = (self.inputs.global(id), self.inputs.options);
        let Definition::Section(section, _) = global.definition else { return false };
        let is_limited = options.limits_exports || self.inputs.script.has_versions;
        let is_offered = !self.output.dynamic.needed.is_empty() && (options.exports_all || global.is_wanted_by_library);
        let section = self.inputs.section(section);
        match self.output.form {
            Form::Partial => !self.may_remove,
            _ => {
                (options.shared || is_offered)
                    && !is_limited
                    && global.visibility != Visibility::Hidden
                    && section.flags.is_loaded()
                    && !matches!(section.role, Role::Dropped(_))
            }
        }
    }

    fn global_named(&self, index: u32, symbol: &Symbol<'a>) -> Option<GlobalId> {
        let version = self.output.dynamic.versions.get(index as usize).copied().unwrap_or_default();
        let pinned = version.name.and_then(|version| self.inputs.names.get(&[symbol.name, b"@", version].concat()));
        let is_default = symbol.name.windows(2).any(|pair| pair == b"@@");
        let plain = self.inputs.names.get(if is_default { split_version(symbol.name).0 } else { symbol.name });
        pinned.or(plain)
    }

    fn check_symbol(&mut self, index: u32, symbol: &Symbol<'a>) -> Result<(), &'static str> {
        let (output, is_partial) = (self.output, self.output.form == Form::Partial);
        if !is_partial && (symbol.is_defined() || symbol.value != 0) && !self.can_be_looked_up(index, symbol) {
            return Err("cannot be found through the hash table");
        }
        if output.dynamic.versions.get(index as usize).is_some_and(|version| version.name == Some(b"")) {
            return Err("has a version that the image does not list");
        }
        // Linkers add names of their own, and those of versions.
        let Some(global) = self.global_named(index, symbol) else {
            return if symbol.is_defined() || is_partial { Ok(()) } else { Err("is wanted by no input") };
        };
        let referent = self.inputs.referent_of(global);
        let is_right = match referent.definition {
            Definition::Section(id, offset) if self.inputs.section(id).role == Role::Merged => {
                let section = self.inputs.section(id);
                let at = |piece: std::ops::Range<usize>| {
                    self.reader.piece_spot(
                        section,
                        piece.clone(),
                        symbol.value.wrapping_sub(offset).wrapping_add(piece.start as u64),
                    )
                };
                section.piece_at(offset).and_then(at).is_some()
            }
            Definition::Section(id, _)
                if self.inputs.section(id).size == 0 || (self.layout.spot(id).is_none() && !symbol.is_defined()) =>
            {
                self.may_remove || symbol.is_defined()
            }
            Definition::Section(..) | Definition::Absolute(_) => {
                let address = self.address_of(global);
                let stands_in = referent.symbol.is_indirect() && !symbol.is_indirect();
                let value = if stands_in {
                    self.destination(symbol.value)
                        .and_then(|value| if let Value::Indirect(at) = value { Some(at) } else { None })
                } else {
                    Some(symbol.value)
                };
                let is_bound_alike = !is_partial || symbol.is_weak() == referent.symbol.is_weak();
                let is_absolute = matches!(referent.definition, Definition::Absolute(_));
                symbol.is_defined()
                    && value == address
                    && is_bound_alike
                    && (symbol.home == Home::Absolute) == is_absolute
            }
            Definition::Imported(library, at) => {
                let wanted = self.inputs.libraries[library as usize].versions[at as usize].name;
                if output.has_section_headers() && output.dynamic.versions[index as usize].name != wanted {
                    return Err("asks for another version than the library's default");
                }
                symbol.is_defined() || self.check_stand_in(index, symbol)
            }
            Definition::Undefined | Definition::Scripted if is_partial || !symbol.is_defined() => {
                is_partial || self.check_stand_in(index, symbol)
            }
            Definition::Undefined | Definition::Scripted => self.allows(global, symbol.value).unwrap_or(true),
        };
        if is_right { Ok(()) } else { Err("does not have its definition's value") }
    }

    /// An undefined symbol with a value gives the stub that stands in for it.
    fn check_stand_in(&mut self, index: u32, symbol: &Symbol<'a>) -> bool {
        if symbol.value == 0 {
            return true;
        }
        if self.output.target.arch() == Arch::Mips && symbol.other & STO_MIPS_PLT == 0 && symbol.kind == STT_FUNC {
            let code = self.output.lazy_mips_stub(symbol.value, index);
            return code.map(|code| self.claims.claim_addresses(self.output, code)).is_some();
        }
        self.destination(symbol.value) == Some(Value::Symbol(index, 0))
    }

    /// Does what the loader does to find a name. It prefers GNU's table.
    fn can_be_looked_up(&self, index: u32, symbol: &Symbol<'a>) -> bool {
        let (output, name) = (self.output, symbol.name);
        let entry =
            |table: &[u8], at: u64, size: u64| slice(table, at, size).map(|bytes| output.target.endian().read(bytes));
        let by_gnu = |table: &[u8]| {
            let [buckets, first, masks, shift] = [0, 4, 8, 12].map(|at| entry(table, at, 4).unwrap_or(0));
            let (hash, word) = (u64::from(gnu_hash(name)), output.word_size());
            let mask = entry(table, 16 + word * ((hash / (8 * word)) & masks.wrapping_sub(1)), word)?;
            let is_announced = mask >> (hash % (8 * word)) & mask >> ((hash >> (shift % 32)) % (8 * word)) & 1 != 0;
            let start = entry(table, 16 + word * masks + 4 * hash.checked_rem(buckets)?, 4)?;
            let link = |at: u64| entry(table, 16 + word * masks + 4 * buckets + 4 * at.checked_sub(first)?, 4);
            let is_reached = (1..=index.into()).contains(&start)
                && (start..index.into()).all(|at| link(at).is_some_and(|link| link & 1 == 0));
            Some(is_announced && is_reached && link(index.into())? | 1 == hash | 1)
        };
        let by_chain = |table: &[u8]| {
            let buckets = entry(table, 0, 4)?;
            let start = entry(table, 8 + 4 * u64::from(elf_hash(name)).checked_rem(buckets)?, 4);
            let chain = std::iter::successors(start, |&at| entry(table, 8 + 4 * (buckets + at), 4).filter(|_| at != 0));
            Some(chain.take(output.dynamic.symbols.len()).any(|at| at == u64::from(index)))
        };
        let is_lazy_stub = !symbol.is_defined() && output.target.arch() == Arch::Mips;
        match (output.dynamic.entry(DT_GNU_HASH), output.dynamic.entry(DT_HASH)) {
            _ if is_lazy_stub => true,
            (Some(table), _) => by_gnu(output.bytes_from(table)) == Some(true),
            (None, Some(table)) => by_chain(output.bytes_from(table)) == Some(true),
            (None, None) => output.target.arch() == Arch::Mips,
        }
    }

    /// A copy must have room for the variable, and the library must find it under the same name.
    fn check_copies(&mut self) {
        let dynamic = &self.output.dynamic;
        let mut previous_end = 0;
        for (index, fixup) in dynamic.fixups.iter().enumerate().filter(|(_, fixup)| fixup.action == Action::Copy) {
            let copy = dynamic.symbols.get(fixup.symbol as usize).copied().unwrap_or(Symbol::NULL);
            let original = self.global_named(fixup.symbol, &copy).map(|global| self.inputs.referent_of(global));
            let spot = self.output.spot(fixup.address);
            let is_sound = original.zip(spot).is_some_and(|(original, spot)| {
                let size = original.symbol.size;
                let has_room = size <= self.output.region(spot.region).size - spot.offset
                    && self.layout.occupant(spot, size).is_none();
                matches!(original.definition, Definition::Imported(..))
                    && has_room
                    && (copy.value, copy.size) == (fixup.address, size)
            });
            self.claims.fixups[index] = true;
            if !is_sound
                || fixup.address < std::mem::replace(&mut previous_end, fixup.address.saturating_add(copy.size))
            {
                self.image_flaw(Cause::BadCopy, spot, show(copy.name));
            }
        }
    }
}

fn gnu_hash(name: Name<'_>) -> u32 {
    name.iter().fold(5381, |hash: u32, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}
