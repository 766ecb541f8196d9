//! The values of the symbols that a script assigns.
//!
//! The script is walked beside the image, and the location counter follows the sections as they
//! were found. Where the linker may add contents of its own, the counter is known only within bounds.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};
use smallvec::smallvec;

use super::Checker;
use super::provided::{Motion, Rule};
use crate::verify::cause::Cause;
use crate::verify::elf::{Name, align_up, show};
use crate::verify::input::Definition;
use crate::verify::input::object::Role;
use crate::verify::output::{Region, RegionId, Spot};
use crate::verify::script::{Assignment, Expression, Statement, matches};

/// The names under which linkers offer their own contents to a script.
const LINKERS_OWN: &str = ".got .got.plt .igot .igot.plt .plt .plt.got .plt.sec .iplt .MIPS.stubs .MIPS.abiflags .reginfo \
    .rld_map .eh_frame_hdr .interp .dynamic .dynsym .dynstr .hash .gnu.hash .gnu.version .gnu.version_r .gnu.version_d \
    .rel.dyn .rela.dyn .rel.plt .rela.plt .rel.iplt .rela.iplt .dynbss .note.gnu.build-id .note.gnu.property .comment";

/// The least and the greatest that a value may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bounds {
    low: u64,
    high: u64,
    /// Whether it comes from an address.
    is_address: bool,
}

impl Bounds {
    fn number(value: u64) -> Self {
        Self { low: value, high: value, is_address: false }
    }

    fn address(value: u64) -> Self {
        Self { is_address: true, ..Self::number(value) }
    }

    /// Script operators on addresses only grow or only shrink with each operand, so the corners bound them.
    fn combine(self, other: Self, apply: impl Fn(u64, u64) -> Option<u64>) -> Option<Self> {
        let corners = [
            apply(self.low, other.low)?,
            apply(self.low, other.high)?,
            apply(self.high, other.low)?,
            apply(self.high, other.high)?,
        ];
        Some(Self {
            low: *corners.iter().min()?,
            high: *corners.iter().max()?,
            is_address: self.is_address || other.is_address,
        })
    }
}

/// What a script lets the linker put between the input sections.
#[derive(Default)]
pub struct Filling {
    /// Regions that may hold the linker's own tables.
    pub mixed: HashSet<RegionId>,
    pub patterns: Vec<(RegionId, u64)>,
}

#[derive(Default)]
struct Walk<'a> {
    dot: Option<Bounds>,
    section: Option<RegionId>,
    symbols: HashMap<Name<'a>, Option<Bounds>>,
    /// The symbols assigned so far in this pass.
    assigned: HashSet<Name<'a>>,
    depth: Cell<u8>,
    /// Whether some part of the last expression was known only within bounds.
    is_uncertain: Cell<bool>,
}

impl<'a> Checker<'_, 'a> {
    pub(super) fn follow_script(&mut self) {
        let script = self.inputs.script;
        // For each pattern: where the last section that it took ends, and whether all that it took was placed whole.
        let mut taken = vec![(None, true); script.patterns.len()];
        for (id, section) in self.inputs.sections().filter(|_| !script.patterns.is_empty()) {
            let Some((end, is_exact)) = self.inputs.pattern(id).map(|pattern| &mut taken[pattern.0]) else { continue };
            *end = self.layout.spot(id).map(|spot| self.output.address(spot).wrapping_add(section.size)).max(*end);
            *is_exact &= section.role == Role::Plain && self.layout.spot(id).is_some()
                || (section.size == 0 && section.alignment == 1);
        }
        let mut walk = Walk::default();
        // The second pass knows the symbols that are used before they are assigned.
        for is_final in [false, true].into_iter().filter(|_| !script.statements.is_empty()) {
            walk.assigned.clear();
            walk.dot = Some(Bounds::address(0)).filter(|_| script.has_sections);
            for statement in &script.statements {
                match statement {
                    Statement::Assign(assignment) => self.assign(&mut walk, assignment),
                    Statement::Open(name, address) => {
                        let given =
                            address.as_ref().and_then(|address| self.exactly(&walk, address)).filter(|_| is_final);
                        self.open(&mut walk, name, address.as_ref());
                        if let Some((given, region)) =
                            given.zip(self.open_region(&walk)).filter(|_| self.inputs.options.section_starts.is_empty())
                        {
                            let is_there = [given, align_up(given, region.alignment)]
                                .map(|address| self.output.wrap(address))
                                .contains(&region.address);
                            self.require(&format!("{} should start at {given:#x}", show(name)), is_there);
                        }
                    }
                    Statement::Assert(_) | Statement::LoadAt(_) | Statement::InRegion(_) if !is_final => {}
                    Statement::Assert(condition) => {
                        if self.exactly(&walk, condition) == Some(0) {
                            self.image_flaw(Cause::Unrefused, None, "an ASSERT is false");
                        }
                    }
                    Statement::LoadAt(address) => self.check_load_address(&walk, address),
                    Statement::InRegion(name) => self.check_memory_region(&walk, name),
                    Statement::Close => self.close(&mut walk),
                    Statement::Gather(id) => {
                        let wildcards = &script.patterns[id.0].sections;
                        let takes_own = LINKERS_OWN
                            .split_whitespace()
                            .any(|name| wildcards.iter().any(|(wildcard, _)| matches(wildcard, name.as_bytes())));
                        let (end, is_exact) = taken[id.0];
                        let region = walk.section.map(|region| self.output.region(region));
                        walk.dot = walk.dot.map(|dot| {
                            let known = end.map_or(dot, Bounds::address);
                            let widest = region.map_or(align_up(known.high, 64), Region::end).max(known.high);
                            Bounds { high: if is_exact && !takes_own { known.high } else { widest }, ..known }
                        });
                        self.filling.mixed.extend(walk.section.filter(|_| takes_own));
                    }
                    Statement::Data(size, value) => self.data(&mut walk, *size, value, is_final),
                    Statement::Fill(value) => {
                        let fill = self.evaluate(&walk, value).map(|value| value.low);
                        self.filling.patterns.extend(walk.section.zip(fill));
                    }
                }
            }
        }
    }

    /// The value of an expression, if nothing in it is uncertain.
    fn exactly(&self, walk: &Walk<'a>, expression: &Expression<'a>) -> Option<u64> {
        walk.is_uncertain.set(false);
        self.evaluate(walk, expression).filter(|_| !walk.is_uncertain.get()).map(|value| value.low)
    }

    /// The open section, if it is loaded and no other has its name.
    fn open_region(&self, walk: &Walk<'a>) -> Option<Region<'a>> {
        let region = *self.output.region(walk.section?);
        (region.size > 0 && region.flags.is_loaded() && self.output.all_named(region.name).len() == 1).then_some(region)
    }

    fn check_load_address(&mut self, walk: &Walk<'a>, address: &Expression<'a>) {
        let Some(region) = self.open_region(walk).filter(Region::has_contents) else { return };
        // The counter has moved to the section's own address, so an expression that uses it is left alone.
        let before =
            Walk { dot: None, symbols: walk.symbols.clone(), assigned: walk.assigned.clone(), ..Walk::default() };
        if let Some((given, found)) = self.exactly(&before, address).zip(self.load_address(&region)) {
            self.require(
                &format!("{} should be stored at {given:#x}", show(region.name)),
                self.output.wrap(given) == self.output.wrap(found),
            );
        }
    }

    fn check_memory_region(&mut self, walk: &Walk<'a>, name: Name<'a>) {
        let memory = self.inputs.script.memory.iter().find(|memory| memory.0 == name);
        let bounds = memory.and_then(|(_, origin, length)| self.exactly(walk, origin).zip(self.exactly(walk, length)));
        if let Some(((origin, length), region)) = bounds.zip(self.open_region(walk).filter(Region::takes_memory))
            && self.output.wrap(region.address.wrapping_sub(origin)).saturating_add(region.size) > length
        {
            self.image_flaw(Cause::Unrefused, None, format!("{} does not fit in {}", show(region.name), show(name)));
        }
    }

    fn load_address(&self, region: &Region<'a>) -> Option<u64> {
        let holding =
            self.output.loads().filter(|load| (load.p_vaddr..=load.p_vaddr + load.p_memsz).contains(&region.address));
        let load = holding.max_by_key(|load| (load.p_offset <= region.file_offset, load.p_vaddr, load.p_offset))?;
        Some(load.p_paddr.wrapping_add(region.address - load.p_vaddr))
    }

    fn open(&self, walk: &mut Walk<'a>, name: Name<'a>, address: Option<&Expression<'a>>) {
        walk.section = self.output.all_named(name).first().copied();
        walk.dot = match (walk.section, address) {
            (Some(region), _) => Some(Bounds::address(self.output.region(region).address)),
            // An empty section's address moves the counter in some linkers, and not in others.
            (None, Some(address)) => self.evaluate(walk, address).map(|given| {
                let dot = walk.dot.unwrap_or(given);
                Bounds { low: dot.low.min(given.low), high: dot.high.max(given.high), is_address: true }
            }),
            // An empty section is left out, and in a memory region it might have been anywhere.
            (None, None) if self.inputs.script.memory.is_empty() => walk.dot,
            (None, None) => Some(Bounds { low: 0, high: u64::MAX >> 1, is_address: true }),
        };
    }

    /// Sections that the script does not mention may follow, before or after the next assignment.
    fn close(&self, walk: &mut Walk<'a>) {
        let Some(region) = walk.section.take().map(|region| self.output.region(region)) else { return };
        let is_mentioned = |name| {
            self.inputs
                .script
                .statements
                .iter()
                .any(|statement| matches!(statement, Statement::Open(open, _) if *open == name))
        };
        let later = self.output.loaded_regions().filter(|other| other.address >= region.end());
        let next = later.clone().filter(|other| is_mentioned(other.name)).map(|other| other.address).min();
        let orphans_end = later.filter(|other| next.is_none_or(|next| other.address < next)).map(Region::end).max();
        let low = if region.takes_memory() { region.end() } else { region.address };
        walk.dot = Some(Bounds { low, high: orphans_end.unwrap_or(region.end()), is_address: true });
    }

    fn assign(&mut self, walk: &mut Walk<'a>, assignment: &Assignment<'a>) {
        let mut value = self.evaluate(walk, &assignment.value);
        // Within a section, GNU ld takes a plain number for an offset, and lld for an address.
        let as_offset = value.filter(|value| !value.is_address).zip(walk.section).and_then(|(value, region)| {
            value.combine(Bounds::address(self.output.region(region).address), |offset, start| {
                Some(offset.wrapping_add(start))
            })
        });
        if assignment.name == b"." {
            let start = walk.section.map_or(0, |region| self.output.region(region).address);
            walk.dot = if value.is_some_and(|value| value.low < start) {
                as_offset
            } else {
                value.map(|value| Bounds { is_address: true, ..value })
            };
            return;
        }
        let Some(global) = self
            .inputs
            .names
            .get(assignment.name)
            .filter(|&id| self.inputs.global(id).definition == Definition::Scripted)
        else {
            return;
        };
        let rule = value.map(|value| {
            let mut allowed =
                smallvec![self.output.wrap(value.low)..=self.output.wrap(value.high).max(self.output.wrap(value.low))];
            allowed.extend(as_offset.map(|value| value.low..=value.high));
            let motion = match assignment.value {
                Expression::Name(b".") if walk.section.is_some() => Motion::Moves,
                _ if value.is_address || walk.section.is_some() => Motion::Either,
                _ => Motion::Stays,
            };
            Rule { allowed, motion }
        });
        if let Some(address) = rule.as_ref().and_then(|rule| self.provided.confirmed(global, &rule.allowed)) {
            value = value.map(|value| Bounds { low: address, high: address, ..value });
            if matches!(assignment.value, Expression::Name(b".")) && walk.section.is_some() {
                walk.dot = value;
            }
        }
        walk.assigned.insert(assignment.name);
        walk.symbols.insert(assignment.name, value);
        self.provided.scripted.insert(global, rule);
    }

    fn data(&mut self, walk: &mut Walk<'a>, size: u8, value: &Expression<'a>, is_final: bool) {
        let (value, size) = (self.evaluate(walk, value), u64::from(size));
        let place = walk.dot.filter(|dot| dot.low == dot.high).zip(walk.section);
        let spot = place
            .map(|(dot, region)| Spot { region, offset: dot.low.wrapping_sub(self.output.region(region).address) });
        match spot
            .and_then(|spot| self.output.bytes(spot, size).map(|bytes| (spot, self.output.target.endian().read(bytes))))
        {
            _ if !is_final => {}
            Some((spot, stored)) => {
                self.claims.claim(spot, size);
                if value.is_some_and(|value| value.low == value.high && (value.low ^ stored) << (64 - 8 * size) != 0) {
                    let section = show(self.output.region(spot.region).name).into_owned();
                    self.image_flaw(
                        Cause::StrayBytes,
                        Some(spot),
                        format!("the script puts another value here in {section}"),
                    );
                }
            }
            None => self.filling.mixed.extend(walk.section),
        }
        walk.dot = walk.dot.and_then(|dot| dot.combine(Bounds::number(size), u64::checked_add));
    }

    fn symbol(&self, walk: &Walk<'a>, name: Name<'a>) -> Option<Bounds> {
        match (name, self.inputs.names.get(name).map(|global| self.inputs.global(global).definition)) {
            (b".", _) => walk.dot,
            (b"SIZEOF_HEADERS", _) => {
                let header = &self.output.elf.header;
                let size = u64::from(header.e_ehsize) + u64::from(header.e_phnum) * u64::from(header.e_phentsize);
                Some(Bounds { high: size + 0x100, ..Bounds::number(size) })
            }
            (_, Some(Definition::Absolute(value))) => Some(Bounds::number(value)),
            (_, Some(Definition::Section(id, offset))) => {
                let start =
                    self.layout.spot(id).map(|spot| self.output.address(spot)).or(self.layout.empty.get(&id).copied());
                Some(Bounds::address(start?.wrapping_add(offset)))
            }
            _ => *walk.symbols.get(name)?,
        }
    }

    fn evaluate(&self, walk: &Walk<'a>, expression: &Expression<'a>) -> Option<Bounds> {
        self.bounds_of(walk, expression)
            .inspect(|value| walk.is_uncertain.set(walk.is_uncertain.get() || value.low != value.high))
    }

    fn bounds_of(&self, walk: &Walk<'a>, expression: &Expression<'a>) -> Option<Bounds> {
        let (function, arguments) = match expression {
            Expression::Number(value) => return Some(Bounds::number(*value)),
            Expression::Name(name) => return self.symbol(walk, name),
            Expression::Chain(first, rest) => {
                return rest.iter().try_fold(self.evaluate(walk, first)?, |left, (apply, right)| {
                    left.combine(self.evaluate(walk, right)?, apply)
                });
            }
            Expression::Call(function, arguments) => (*function, &arguments[..]),
        };
        let argument = |index: usize| self.evaluate(walk, arguments.get(index)?);
        let name = if let [Expression::Name(name), ..] = arguments { *name } else { b"" };
        let region = self.output.named(name);
        let memory = self.inputs.script.memory.iter().position(|memory| memory.0 == name);
        let align = |value, alignment: u64| Some(align_up(value, alignment.max(1)));
        match (function, arguments.len()) {
            (b"?", 3) => argument(0)
                .filter(|test| test.low == test.high)
                .and_then(|test| argument(if test.low != 0 { 1 } else { 2 })),
            (b"ALIGN" | b"NEXT" | b"BLOCK", 1) => {
                self.evaluate(walk, &Expression::Name(b"."))?.combine(argument(0)?, align)
            }
            (b"ALIGN", 2) => argument(0)?.combine(argument(1)?, align),
            (b"MAX", 2) => argument(0)?.combine(argument(1)?, |a, b| Some(a.max(b))),
            (b"MIN", 2) => argument(0)?.combine(argument(1)?, |a, b| Some(a.min(b))),
            (b"ABSOLUTE" | b"DATA_SEGMENT_END" | b"ASSERT", _) => argument(0),
            (b"SEGMENT_START", 2) => argument(1),
            (b"DATA_SEGMENT_ALIGN" | b"DATA_SEGMENT_RELRO_END", _) => {
                walk.dot.map(|dot| Bounds { high: dot.high.saturating_add(0x40_0000), ..dot })
            }
            (b"CONSTANT", 1) => Some(Bounds {
                high: self.output.loads().map(|load| load.p_align).max()?.max(0x1000),
                ..Bounds::number(0x1000)
            }),
            (b"DEFINED", 1) => {
                let is_defined = |global| {
                    !matches!(self.inputs.global(global).definition, Definition::Undefined | Definition::Scripted)
                };
                Some(Bounds::number(
                    (self.inputs.names.get(name).is_some_and(is_defined) || walk.assigned.contains(name)).into(),
                ))
            }
            (b"ADDR", 1) => Some(Bounds::address(region?.address)),
            (b"SIZEOF", 1) => Some(Bounds::number(region.map_or(0, |region| region.size))),
            (b"ALIGNOF", 1) => Some(Bounds::number(region?.alignment)),
            (b"LOADADDR", 1) => self.load_address(region?).map(Bounds::address),
            (b"ORIGIN" | b"LENGTH", 1) => self.memory_bound(walk, memory?, function == b"ORIGIN"),
            _ => None,
        }
    }

    fn memory_bound(&self, walk: &Walk<'a>, index: usize, is_origin: bool) -> Option<Bounds> {
        let (_, origin, length) = &self.inputs.script.memory[index];
        // A region may be defined by earlier ones. One that names itself must not be followed for ever.
        walk.depth.set(walk.depth.get() + 1);
        let bound =
            (walk.depth.get() < 8).then(|| self.evaluate(walk, if is_origin { origin } else { length })).flatten();
        walk.depth.set(walk.depth.get() - 1);
        bound
    }
}
