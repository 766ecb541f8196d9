//! Decides whether what a field leads to is what its symbol stands for.

use backpatch_base::Arch;
use goblin::elf::reloc::R_MIPS_HI16;
use goblin::elf::sym::{STT_FUNC, STT_GNU_IFUNC, STT_OBJECT};

use super::sections::MODULE_BASE;
use super::{Checker, Judgement, Mismatch, Verdict};
use crate::decode::mips::{Register, Word};
use crate::verify::cause::Cause;
use crate::verify::elf::Visibility;
use crate::verify::input::arguments::Symbolic;
use crate::verify::input::object::Role;
use crate::verify::input::{Definition, GlobalId, Referent, SectionId};
use crate::verify::kinds::{Base, Field, Reach};
use crate::verify::output::{Action, Form, Value};
use crate::verify::read::{Bases, Fit, Meaning, Reading, Site};
use crate::verify::report::{Discard, Doubt};
use crate::verify::versions::split_version;

const EF_MIPS_PIC: u32 = 2;
const STO_MIPS_PIC: u8 = 0x20;

impl<'a> Checker<'_, 'a> {
    #[inline]
    pub(super) fn judge(&mut self, site: &Site<'_, 'a>, reading: &Reading, bases: Bases) -> Judgement {
        let definition = site.referent.definition;
        match reading.meaning {
            Meaning::Nothing => return Ok(Verdict::Right),
            Meaning::GotBase => return self.compare(site, reading, self.output.pointer_to(bases.got)),
            Meaning::ModuleBase => return self.compare(site, reading, Value::Fixed(bases.module)),
            Meaning::Size => return self.compare(site, reading, Value::Fixed(site.referent.symbol.size)),
            Meaning::ThreadVariable if definition == Definition::Undefined && site.symbol.name == MODULE_BASE => {
                return self.compare(site, reading, Value::Fixed(bases.module));
            }
            Meaning::Address | Meaning::Callee | Meaning::ThreadVariable => {}
        }
        if let Value::Symbol(index, addend) = reading.found {
            return self.judge_by_name(site, reading, index, addend);
        }
        if let Definition::Section(id, offset) = definition {
            return self.judge_defined(site, reading, id, offset);
        }
        match (definition, site.referent.global) {
            (_, Some(_)) if self.output.form == Form::Partial => Err(Cause::LostRelocation.into()),
            (Definition::Absolute(value), _) => self.judge_constant(site, reading, value),
            (Definition::Imported(..), Some(global)) => self.judge_imported(site, reading, global),
            (_, Some(global)) => self
                .judge_provided(site, reading, global)
                .unwrap_or_else(|| self.judge_undefined(site, reading, global)),
            (_, None) => self.compare(site, reading, Value::Fixed(0)),
        }
    }

    /// Compares a reading with the value of its symbol.
    #[inline]
    pub(super) fn compare(&self, site: &Site<'_, 'a>, reading: &Reading, symbol: Value) -> Judgement {
        let expected = symbol.plus(reading.addend);
        let cause = match (expected, reading.found) {
            (Value::Fixed(wanted) | Value::Moving(wanted), Value::Fixed(found) | Value::Moving(found))
                if self.reader.agrees(reading.fit, wanted, found) =>
            {
                // Images load on page boundaries, and debuggers and TLS offsets count from link-time addresses.
                let is_unaffected = !site.section.flags.is_loaded()
                    || reading.meaning == Meaning::ThreadVariable
                    || reading.fit == Fit::Low(16);
                match (expected, reading.found) {
                    (Value::Fixed(_), Value::Moving(_)) if !is_unaffected => Cause::Moves,
                    (Value::Moving(_), Value::Fixed(_)) if !is_unaffected => Cause::DoesNotMove,
                    _ => return Ok(Verdict::Right),
                }
            }
            (Value::Indirect(wanted), Value::Indirect(found)) if self.output.wrap(wanted ^ found) == 0 => {
                return Ok(Verdict::Right);
            }
            _ => Cause::WrongValue,
        };
        Err(Mismatch { cause, expected: Some(expected) })
    }

    /// Where the reading puts its symbol.
    pub(super) fn observed(&self, reading: &Reading) -> Option<u64> {
        reading.found.plus(reading.addend.wrapping_neg()).number().map(|address| self.output.wrap(address))
    }

    fn names(&self, index: u32, global: GlobalId) -> bool {
        let name = self.output.named_symbols().get(index as usize).map(|symbol| split_version(symbol.name).0);
        name == Some(split_version(self.inputs.names.name(global)).0)
    }

    /// The loader, or a later link, will look the name up. What it then finds is checked with the symbol table.
    fn judge_by_name(&mut self, site: &Site<'_, 'a>, reading: &Reading, index: u32, addend: u64) -> Judgement {
        let global =
            site.referent.global.filter(|&global| self.names(index, global) || self.is_alias(site.referent, index));
        match global {
            Some(global) if self.reader.agrees(reading.fit, reading.addend as u64, addend) => {
                let is_found = self.output.named_symbols()[index as usize].is_defined();
                if !is_found && self.is_unresolved(global) { Err(Cause::Undefined.into()) } else { Ok(Verdict::Right) }
            }
            _ => Err(Mismatch { cause: Cause::WrongValue, expected: None }),
        }
    }

    /// A script's alias, or another version of the name, may stand for the same definition.
    fn is_alias(&self, referent: Referent<'_, 'a>, index: u32) -> bool {
        let named =
            self.output.named_symbols().get(index as usize).and_then(|symbol| self.inputs.names.get(symbol.name));
        named.is_some_and(|other| {
            self.inputs.referent_of(other).symbol.name == referent.symbol.name && !referent.symbol.name.is_empty()
        })
    }

    fn is_unresolved(&self, id: GlobalId) -> bool {
        let (global, options) = (self.inputs.global(id), self.inputs.options);
        let may_wait = options.allows_undefined
            || options.relocatable
            || (options.shared && global.visibility == Visibility::Default);
        global.definition == Definition::Undefined && global.is_required && !may_wait
    }

    /// Whether another module's definition must win over this one.
    fn is_interposable(&self, site: &Site<'_, 'a>, reading: &Reading) -> bool {
        let options = self.inputs.options;
        let Some(global) = site.referent.global.filter(|_| options.shared && site.section.flags.is_loaded()) else {
            return false;
        };
        // Other kinds of field cannot be bound at run time, and using one asks for this module's definition.
        let can_be_bound_later = match site.kind.reach {
            Reach::Slot(..) | Reach::JumpHint => true,
            Reach::Call(_) => self.output.target.arch() == Arch::X86,
            _ => reading.uses_fixup && site.section.role == Role::Plain,
        };
        let is_bound_here = match options.symbolic {
            Symbolic::None => false,
            Symbolic::Functions => site.referent.symbol.kind != STT_OBJECT,
            Symbolic::Any => true,
        };
        let is_visible = self.inputs.global(global).visibility == Visibility::Default
            && self.exported.contains_key(self.inputs.names.name(global));
        can_be_bound_later && !is_bound_here && is_visible
    }

    #[inline]
    fn judge_defined(&mut self, site: &Site<'_, 'a>, reading: &Reading, id: SectionId, offset: u64) -> Judgement {
        if self.output.form == Form::Partial && site.referent.global.is_some() {
            return Err(Cause::LostRelocation.into());
        }
        match self.layout.spot(id) {
            Some(spot) => self.judge_placed(site, reading, id, offset, self.output.address(spot).wrapping_add(offset)),
            None => self.judge_unplaced(site, reading, id, offset),
        }
    }

    #[inline]
    fn judge_placed(
        &mut self,
        site: &Site<'_, 'a>,
        reading: &Reading,
        id: SectionId,
        offset: u64,
        address: u64,
    ) -> Judgement {
        let is_loaded = site.section.flags.is_loaded();
        let is_indirect = site.referent.symbol.kind == STT_GNU_IFUNC && self.output.form != Form::Partial;
        let own = if self.inputs.section(id).flags.is_loaded() {
            self.output.pointer_to(address)
        } else {
            Value::Fixed(address)
        };
        let value =
            if is_indirect && is_loaded && site.section.role == Role::Plain { Value::Indirect(address) } else { own };
        let is_mips_jump = matches!(site.kind.field, Field::Jump | Field::Branch) && self.output.form != Form::Partial;
        let mismatch = match self.compare(site, reading, value) {
            Ok(_) if is_mips_jump && self.needs_stub(site, id, offset) => return Err(Cause::MissingStub.into()),
            Ok(_) if self.inputs.options.folds_safely && self.is_confused(site, reading, id, address) => {
                return Err(Cause::UnsafeFold.into());
            }
            Ok(_) if self.is_interposable(site, reading) => return Err(Cause::NotInterposable.into()),
            Ok(verdict) => return Ok(verdict),
            Err(mismatch) => mismatch,
        };
        if !is_loaded && self.inputs.options.folds && self.is_tombstone(reading) {
            return Ok(Verdict::Discarded(Discard::Unused));
        }
        // A jump to a section's symbol names its function by the addend.
        let into_function = Reading { addend: 0, ..reading.clone() };
        let by_addend = (site.kind.field == Field::Jump).then_some((&into_function, value.plus(reading.addend)));
        for (reading, value) in [(reading, value)]
            .into_iter()
            .chain(by_addend)
            .filter(|_| reading.meaning == Meaning::Callee || is_indirect)
        {
            let Some((stub, destination)) = self.follow_stub(reading) else { continue };
            let arrives = match (destination, site.referent.global) {
                (Value::Symbol(index, 0), Some(global)) => self.names(index, global),
                (Value::Indirect(resolver), _) => is_indirect && self.output.wrap(resolver ^ address) == 0,
                _ => destination == value && !self.is_interposable(site, reading),
            };
            if arrives {
                return self.compare(site, reading, self.output.pointer_to(stub));
            }
        }
        Err(self.blame_stub(reading, mismatch))
    }

    /// Whether code takes this address for two functions, and so could not tell them apart.
    fn is_confused(&mut self, site: &Site<'_, 'a>, reading: &Reading, id: SectionId, address: u64) -> bool {
        let is_taken = reading.meaning == Meaning::Address
            && site.section.flags.is_code()
            && id != site.section_id
            && self.output.target.arch() == Arch::X86;
        // clang lists the addresses that matter, and C++ lets no program compare those of constructors or destructors.
        let is_exempt = || {
            site.referent.symbol.name.starts_with(b"_Z")
                || self.inputs.section(id).name.starts_with(b".text._Z")
                || self
                    .inputs
                    .object(site.object)
                    .object
                    .sections
                    .iter()
                    .any(|section| section.name == b".llvm_addrsig")
        };
        is_taken
            && self.inputs.section(id).flags.is_code()
            && *self.taken.entry(address).or_insert(id) != id
            && !is_exempt()
    }

    /// The stub that a reading leads to, and where that leads.
    fn follow_stub(&mut self, reading: &Reading) -> Option<(u64, Value)> {
        let stub = self.observed(reading)?;
        Some((stub, self.destination(stub)?))
    }

    pub(super) fn destination(&mut self, address: u64) -> Option<Value> {
        if let Some(&known) = self.stubs.get(&address) {
            return known;
        }
        let is_own = self.output.spot(address).is_some_and(|spot| self.layout.occupant(spot, 1).is_none());
        let stub = is_own.then(|| self.output.stub(address, self.layout.gots.primary())).flatten();
        let stub = stub.filter(|stub| stub.slot.is_none_or(|slot| self.claim_slot(slot).is_ok()));
        stub.iter().flat_map(|stub| stub.code.clone()).for_each(|code| self.claims.claim_addresses(self.output, code));
        *self.stubs.entry(address).or_insert(stub.map(|stub| stub.destination))
    }

    /// If a reading leads to code that the linker made, that code is the likelier culprit.
    fn blame_stub(&self, reading: &Reading, mismatch: Mismatch) -> Mismatch {
        let spot = self.observed(reading).and_then(|address| self.output.spot(address));
        let is_stub = |spot| self.layout.occupant(spot, 1).is_none() && self.output.region(spot.region).flags.is_code();
        if mismatch.cause == Cause::WrongValue && spot.is_some_and(is_stub) {
            Mismatch { cause: Cause::WrongStub, ..mismatch }
        } else {
            mismatch
        }
    }

    /// Whether a MIPS jump comes from code that does not set `$25`, and goes to a function that relies on it.
    fn needs_stub(&mut self, site: &Site<'_, 'a>, id: SectionId, offset: u64) -> bool {
        let (inputs, owner) = (self.inputs, self.inputs.owner(id));
        let is_pic = |object| inputs.object(object).object.flags & EF_MIPS_PIC != 0;
        if is_pic(site.object) || !(is_pic(owner) || site.referent.symbol.other & STO_MIPS_PIC != 0) {
            return false;
        }
        let users = self.needs_25.entry(owner).or_insert_with(|| {
            let linked = inputs.object(owner);
            let mut users = Vec::new();
            for (id, section) in linked.section_ids().zip(&linked.object.sections) {
                let adds_25 = |offset: usize| {
                    let word =
                        section.data.get(offset + 8..).and_then(|bytes| Word::read(inputs.target.endian(), bytes));
                    word.is_some_and(|word| word.reads().contains(&Register::General(25)))
                };
                let computing = section.relocations.iter().filter(|relocation| {
                    relocation.number == R_MIPS_HI16
                        && linked.object.symbols[relocation.symbol as usize].name == b"_gp_disp"
                });
                users.extend(
                    computing
                        .filter(|relocation| adds_25(relocation.offset as usize))
                        .map(|relocation| (id, relocation.offset.into())),
                );
            }
            users.sort_unstable();
            users
        });
        let is_entry = site.relocation.addend == if site.kind.field == Field::Branch { -4 } else { 0 };
        is_entry && users.binary_search(&(id, offset)).is_ok()
    }

    /// What linkers write in debug information for an address that is not there.
    pub(super) fn is_tombstone(&self, reading: &Reading) -> bool {
        let block = self.output.thread_block;
        let bases = if reading.meaning == Meaning::ThreadVariable { [0, block.module_base] } else { [0; 2] };
        let marks = [0, 1, -1, -2, reading.addend];
        let is_mark = |found: u64| {
            bases.iter().any(|base| {
                marks.iter().any(|&mark| {
                    [64, 32].iter().any(|bits| (found.wrapping_sub(*base) ^ mark as u64) << (64 - bits) == 0)
                })
            })
        };
        reading.found.number().is_some_and(is_mark)
    }

    fn judge_unplaced(&mut self, site: &Site<'_, 'a>, reading: &Reading, id: SectionId, offset: u64) -> Judgement {
        let section = self.inputs.section(id);
        let (judgement, reason) = match section.role {
            Role::Merged => (self.judge_merged(site, reading, id, offset), Discard::Unused),
            Role::Frames => (self.judge_frame_marker(site, reading, id, offset), Discard::Unused),
            Role::Plain if section.size == 0 => (self.judge_marker(site, reading, id, offset), Discard::Unused),
            Role::Dropped(reason) => (self.judge_dropped(reading, id, offset), reason),
            Role::Plain if self.layout.gave_up => return Ok(Verdict::Unverified(Doubt::NotFound)),
            Role::Plain | Role::Metadata => (Err(Cause::MissingSection.into()), Discard::Unused),
        };
        let may_be_gone = self.may_remove
            || !matches!(section.role, Role::Merged | Role::Plain)
            || section.size == 0
            || !section.has_contents();
        // Exception tables outside a group keep entries for functions whose group lost.
        let is_bystander = !site.section.flags.is_loaded()
            || (site.section.name.starts_with(b".gcc_except_table") && reason == Discard::Duplicate);
        let is_marked = || {
            let from_zero = Reading { found: reading.found.plus((offset as i64).wrapping_neg()), ..reading.clone() };
            self.is_tombstone(reading)
                || self.is_tombstone(&from_zero)
                || site.section.flags.is_loaded()
                || reading.found == Value::Nonsense
        };
        match judgement {
            Err(_) if is_bystander && may_be_gone && is_marked() => Ok(Verdict::Discarded(reason)),
            _ => judgement,
        }
    }

    /// GNU's linkers redirect a reference to a losing copy of a group to the winner.
    fn judge_dropped(&self, reading: &Reading, id: SectionId, offset: u64) -> Judgement {
        let section = self.inputs.section(id);
        let spots = self
            .observed(reading)
            .map(|address| self.reader.spots_for(section, address.wrapping_sub(offset), 1))
            .unwrap_or_default();
        let is_twin = |&spot: &_| {
            let other = self.layout.occupant(spot, 1).filter(|&other| self.layout.spot(other) == Some(spot));
            other.is_some_and(|other| self.inputs.section(other).name == section.name || self.inputs.options.folds)
        };
        let is_redirected = section.role == Role::Dropped(Discard::Duplicate) && spots.iter().any(is_twin);
        if is_redirected { Ok(Verdict::Right) } else { Err(Cause::DiscardedTarget.into()) }
    }

    fn judge_constant(&mut self, site: &Site<'_, 'a>, reading: &Reading, value: u64) -> Judgement {
        self.compare(site, reading, Value::Fixed(value)).or_else(|mismatch| {
            match (self.follow_stub(reading), site.referent.global) {
                (Some((_, Value::Fixed(destination))), _)
                    if reading.meaning == Meaning::Callee && destination == value =>
                {
                    Ok(Verdict::Right)
                }
                (Some((_, Value::Symbol(index, 0))), Some(global)) if self.names(index, global) => Ok(Verdict::Right),
                _ => Err(mismatch),
            }
        })
    }

    /// A library's symbol is reached directly only through a PLT entry or a copy.
    fn judge_imported(&mut self, site: &Site<'_, 'a>, reading: &Reading, global: GlobalId) -> Judgement {
        let own = self
            .exported
            .get(split_version(self.inputs.names.name(global)).0)
            .map(|&index| self.output.dynamic.symbols[index as usize]);
        let standing_in = own.map(|symbol| symbol.value).filter(|&address| address != 0);
        if !site.section.flags.is_loaded() && self.is_tombstone(reading) {
            return Ok(Verdict::Discarded(Discard::Imported));
        }
        if own.is_some_and(|own| own.is_defined()) && !matches!(site.referent.symbol.kind, STT_FUNC | STT_GNU_IFUNC) {
            let address = standing_in.unwrap_or(0);
            let is_copied = self.output.dynamic.fixup_at(address).is_some_and(|fixup| fixup.action == Action::Copy);
            return if is_copied {
                self.compare(site, reading, self.output.pointer_to(address))
            } else {
                Err(Cause::BadCopy.into())
            };
        }
        let takes_address = reading.meaning != Meaning::Callee
            && !self.inputs.options.shared
            && site.section.role == Role::Plain
            && site.section.flags.is_loaded();
        let candidates =
            if takes_address { [standing_in, self.observed(reading)] } else { [self.observed(reading), None] };
        for stub in candidates.into_iter().flatten() {
            if matches!(self.destination(stub), Some(Value::Symbol(index, 0)) if self.names(index, global)) {
                let is_canonical = !takes_address || standing_in == Some(stub);
                return if is_canonical {
                    self.compare(site, reading, self.output.pointer_to(stub))
                } else {
                    Err(Cause::NotCanonical.into())
                };
            }
        }
        Err(self.blame_stub(reading, Cause::WrongValue.into()))
    }

    fn judge_undefined(&mut self, site: &Site<'_, 'a>, reading: &Reading, global: GlobalId) -> Judgement {
        if !site.section.flags.is_loaded() && self.is_tombstone(reading) {
            return Ok(Verdict::Discarded(Discard::Imported));
        }
        if self.is_unresolved(global) {
            return Err(Cause::Undefined.into());
        }
        let (observed, block) = (self.observed(reading), self.output.thread_block);
        let reader = self.reader;
        let is_at = |address: u64| observed.is_some_and(|observed| reader.agrees(reading.fit, address, observed));
        // Code tests a weak symbol before it calls it or uses it as a thread's variable, so these never run.
        let is_unreachable = match reading.meaning {
            Meaning::ThreadVariable => [0, block.start, block.pointer, block.module_base].into_iter().any(is_at),
            Meaning::Callee
                if site.kind.field == Field::Branch
                    && observed.is_some_and(|observed| reader.agrees(Fit::Low(18), 0, observed)) =>
            {
                true
            }
            Meaning::Callee if site.kind.field == Field::Jump => is_at(site.place.wrapping_add(4) & 0xf000_0000),
            Meaning::Callee
                if matches!(site.kind.reach, Reach::Call(Base::Place | Base::Got) | Reach::Direct(Base::Place))
                    || reading.is_rewritten =>
            {
                // In a static PIE, GNU ld calls a PLT entry that it gives no slot.
                let entry = observed.and_then(|address| self.output.spot(address)).filter(|spot| spot.offset % 8 == 0);
                let is_dead_entry = entry.is_some_and(|spot| self.output.region(spot.region).name == b".plt.got")
                    && self.output.dynamic.needed.is_empty()
                    && !self.inputs.options.shared;
                is_at(0) || is_at(site.place.wrapping_add(4)) || is_dead_entry
            }
            _ => false,
        };
        let is_left_to_loader = self.inputs.options.shared && self.inputs.global(global).is_required;
        if is_unreachable && !is_left_to_loader {
            return Ok(Verdict::Right);
        }
        let judgement = self.judge_constant(site, reading, 0);
        if is_left_to_loader && is_at(0) {
            Err(Cause::NotInterposable.into())
        } else {
            judgement.map_err(|mismatch| self.blame_stub(reading, mismatch))
        }
    }
}
