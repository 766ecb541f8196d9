//! The fifth phase: gathers sections into output sections, in order, still without addresses.

use std::cmp::{Ordering, Reverse};

use backpatch_base::diag::Diagnostic;
use foldhash::HashMap;
use object::elf::{self, SectionFlags, SectionType};

use super::builtin::{self, Rank, init_priority};
use crate::link::error::show;
use crate::link::ids::{OutputId, SectionId, Table};
use crate::link::input::elf::Section;
use crate::link::options::{Options, Orphans};
use crate::link::program::Program;
use crate::link::script::pattern::{InputPattern, Sort};
use crate::link::script::{Action, Class, OutputCommand, Script, Statement};
use crate::link::select::Selection;

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    pub outputs: Table<OutputId, Output<'a>>,
    pub output_of: Table<SectionId, Option<OutputId>>,
    by_name: HashMap<&'a [u8], OutputId>,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Output(OutputId),
    Statement(&'a Statement<'a>),
}

pub struct Output<'a> {
    pub name: &'a [u8],
    /// The statement of the script that describes it, and that statement's command.
    pub source: Option<(&'a Statement<'a>, &'a OutputCommand<'a>)>,
    /// For an orphan: the described section that it follows into a memory region.
    pub neighbour: Option<&'a OutputCommand<'a>>,
    pub items: Vec<Item<'a>>,
    pub flags: SectionFlags,
    pub kind: SectionType,
    pub align: u64,
    pub entry_size: u32,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Section(SectionId),
    Statement(&'a Statement<'a>),
}

impl Item<'_> {
    pub fn section(&self) -> Option<SectionId> {
        if let Self::Section(id) = self { Some(*id) } else { None }
    }

    pub fn divides(&self) -> bool {
        matches!(self, Self::Statement(statement) if !matches!(statement.action, Action::Inputs(_)))
    }
}

impl<'a> Output<'a> {
    fn new(name: &'a [u8]) -> Self {
        let (flags, kind) = (SectionFlags(0), elf::SHT_NULL);
        Self { name, source: None, neighbour: None, items: Vec::new(), flags, kind, align: 1, entry_size: 0 }
    }

    pub fn command(&self) -> Option<&'a OutputCommand<'a>> {
        self.source.map(|source| source.1)
    }

    pub fn has(&self, flags: SectionFlags) -> bool {
        self.flags.contains(flags)
    }

    pub fn has_contents(&self) -> bool {
        self.kind != elf::SHT_NOBITS
    }

    /// `.tbss` is only a pattern for each thread's copy, so what follows may use its addresses.
    pub fn takes_memory(&self) -> bool {
        self.has(elf::SHF_ALLOC) && (self.has_contents() || !self.has(elf::SHF_TLS))
    }

    pub fn rank(&self) -> Rank {
        Rank::of(self.name, self.kind, self.flags)
    }

    pub fn sections(&self) -> impl Iterator<Item = SectionId> {
        self.items.iter().filter_map(Item::section)
    }

    fn absorb(&mut self, section: &Section<'_>) {
        let merge_flags = (elf::SHF_MERGE | elf::SHF_STRINGS).0;
        if self.kind == elf::SHT_NULL {
            (self.kind, self.flags, self.entry_size) = (section.kind, section.flags, section.entry_size);
        }
        if self.kind != section.kind && section.kind != elf::SHT_NOBITS {
            self.kind = if self.kind == elf::SHT_NOBITS { section.kind } else { elf::SHT_PROGBITS };
        }
        if self.entry_size != section.entry_size || (self.flags.0 ^ section.flags.0) & merge_flags != 0 {
            (self.entry_size, self.flags.0) = (0, self.flags.0 & !merge_flags);
        }
        self.flags.0 |= section.flags.0 & !merge_flags;
        self.align = self.align.max(section.align.into());
    }

    /// Derives the type, the flags and the alignment from the contents.
    fn settle(&mut self, program: &Program<'_>, is_present: &dyn Fn(SectionId) -> bool, is_relocatable: bool) {
        let items = std::mem::take(&mut self.items);
        let sections = || items.iter().filter_map(Item::section);
        sections().filter(|&id| is_present(id)).for_each(|id| self.absorb(&program.sections[id]));
        if let Some(first) = sections().next().filter(|_| self.kind == elf::SHT_NULL) {
            self.absorb(&program.sections[first]);
        }
        let has_data =
            items.iter().any(|item| matches!(item, Item::Statement(Statement { action: Action::Data { .. }, .. })));
        match (self.kind, has_data) {
            (elf::SHT_NULL, true) => (self.kind, self.flags) = (elf::SHT_PROGBITS, elf::SHF_ALLOC),
            (elf::SHT_NULL, false) if self.name.starts_with(b".debug") => self.kind = elf::SHT_PROGBITS,
            (elf::SHT_NULL, false) => (self.kind, self.flags) = (elf::SHT_NOBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
            (elf::SHT_NOBITS, true) => self.kind = elf::SHT_PROGBITS,
            _ => {}
        }
        match self.command().map(|command| command.class).unwrap_or_default() {
            Class::Inferred => {}
            Class::NoLoad => self.kind = elf::SHT_NOBITS,
            Class::NotAllocated => self.flags.0 &= !elf::SHF_ALLOC.0,
            Class::ReadOnly => self.flags.0 &= !elf::SHF_WRITE.0,
            Class::Typed(kind) => self.kind = kind,
        }
        if !is_relocatable {
            self.flags.0 &= !(elf::SHF_GROUP | elf::SHF_LINK_ORDER | elf::SHF_GNU_RETAIN | elf::SHF_INFO_LINK).0;
        }
        self.items = items;
    }
}

impl<'a> Plan<'a> {
    /// `is_present` is false for the linker's own sections that stay empty.
    pub fn new(
        options: &Options,
        script: &'a Script<'a>,
        (program, selection): (&Program<'a>, &Selection<'a>),
        is_present: &dyn Fn(SectionId) -> bool,
        complaints: &mut Vec<Diagnostic>,
    ) -> Self {
        let output_of = Table::filled(None, program.sections.len());
        let mut plan = Self { steps: Vec::new(), outputs: Table::default(), output_of, by_name: HashMap::default() };
        let (mut claimed, mut orphans) = (vec![Vec::new(); selection.rules.len()], Vec::new());
        for &id in program.order.iter().filter(|&&id| selection.is_live(id)) {
            match selection.claims[id] {
                Some(claim) => claimed[claim.rule as usize].push((id, claim.selector)),
                None if is_present(id) || id == program.made.got => orphans.push(id),
                None => {}
            }
        }
        plan.add_described(script, program, selection, claimed);
        let described = plan.outputs.len();
        for &id in &orphans {
            plan.add_orphan(program, id, options.is_relocatable(), script.has_sections);
            if script.has_sections && options.orphans != Orphans::Place && program.sections[id].size > 0 {
                let (name, file) = (show(program.sections[id].name), program.object_of(id).name);
                let complain = if options.orphans == Orphans::Error { Diagnostic::error } else { Diagnostic::warning };
                complaints.push(complain(format!("the script does not place {name} of {file}")));
            }
        }
        for output in plan.outputs.iter_mut() {
            if !script.has_sections && !options.is_relocatable() {
                builtin::sort_inputs(output, program);
            }
            output.settle(program, is_present, options.is_relocatable());
        }
        let mut added: Vec<_> = plan.outputs.entries().skip(described).map(|(id, _)| id).collect();
        if script.has_sections {
            plan.insert_orphans(&added);
        } else {
            added.sort_by_key(|&id| builtin::sort_key(&plan.outputs[id], options, program.target));
            plan.steps.extend(added.into_iter().map(Step::Output));
        }
        for (id, output) in plan.outputs.entries() {
            output.sections().for_each(|section| plan.output_of[section] = Some(id));
        }
        plan
    }

    pub fn named(&self, name: &[u8]) -> Option<OutputId> {
        self.by_name.get(name).copied()
    }

    /// Whether a section's words must be reversed, as it joins an array that runs the other way.
    pub fn reverses(&self, id: SectionId, section: &Section<'_>) -> bool {
        let joins_array = |output| matches!(self.outputs[output].name, b".init_array" | b".fini_array");
        builtin::is_old_list(section.name) && self.output_of[id].is_some_and(joins_array)
    }

    /// The output sections, in order.
    pub fn ordered(&self) -> impl DoubleEndedIterator<Item = (OutputId, &Output<'a>)> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Output(id) = *step { Some((id, &self.outputs[id])) } else { None })
    }

    fn add_described(
        &mut self,
        script: &'a Script<'a>,
        program: &Program<'a>,
        selection: &Selection<'a>,
        claimed: Vec<Vec<(SectionId, u32)>>,
    ) {
        let mut rules = selection.rules.iter().zip(claimed);
        for statement in &script.statements {
            let Action::Output(command) = &statement.action else {
                self.steps.push(Step::Statement(statement));
                continue;
            };
            let mut output = Output { source: Some((statement, command)), ..Output::new(command.name) };
            let mut is_enabled = !command.is_discard();
            for statement in &command.body {
                output.items.push(Item::Statement(statement));
                if let Action::Inputs(pattern) = &statement.action
                    && let Some((rule, mut sections)) = rules.next()
                {
                    is_enabled &= rule.is_enabled;
                    sort_claimed(&mut sections, pattern, program);
                    output.items.extend(sections.into_iter().map(|(id, _)| Item::Section(id)));
                }
            }
            if is_enabled {
                let id = self.outputs.add(output);
                self.by_name.entry(command.name).or_insert(id);
                self.steps.push(Step::Output(id));
            }
        }
    }

    fn add_orphan(&mut self, program: &Program<'a>, id: SectionId, is_relocatable: bool, has_script: bool) {
        let section = &program.sections[id];
        let name: &[u8] = match section.name {
            b"COMMON" => b".bss",
            b".scommon" => b".sbss",
            b".tcommon" => b".tbss",
            name if is_relocatable || has_script => name,
            name => builtin::output_name(name, program.object_of(id).name),
        };
        // A later link must still be able to drop or merge these one by one.
        let stays_apart = is_relocatable && (section.has(elf::SHF_GROUP) || section.has(elf::SHF_LINK_ORDER));
        let output = if stays_apart {
            self.outputs.add(Output::new(name))
        } else {
            *self.by_name.entry(name).or_insert_with(|| self.outputs.add(Output::new(name)))
        };
        self.outputs[output].items.push(Item::Section(id));
    }

    /// Puts each after the last section of its kind, or else of the nearest earlier kind.
    fn insert_orphans(&mut self, orphans: &[OutputId]) {
        let described = self.steps.iter().enumerate().filter_map(|(at, step)| match *step {
            Step::Output(id) if self.outputs[id].sections().next().is_some() => {
                Some((self.outputs[id].rank().coarse(), at, self.outputs[id].command()))
            }
            _ => None,
        });
        let mut described: Vec<_> = described.filter(|it| it.0 != Rank::NotAllocated).collect();
        described.sort_by_key(|it| (it.0, it.1));
        let mut keyed: Vec<_> = self.steps.iter().enumerate().map(|(at, step)| ((at, None), *step)).collect();
        for &id in orphans {
            let rank = self.outputs[id].rank();
            let anchor =
                described[..described.partition_point(|it| it.0 <= rank.coarse())].last().or(described.first());
            let mut after = anchor.filter(|_| rank != Rank::NotAllocated).map_or(self.steps.len(), |anchor| anchor.1);
            // A symbol assigned just after a section marks that section's end.
            while matches!(
                self.steps.get(after + 1),
                Some(Step::Statement(Statement { action: Action::Assign(_), .. }))
            ) {
                after += 1;
            }
            self.outputs[id].neighbour = anchor.and_then(|anchor| anchor.2);
            keyed.push(((after, Some(rank)), Step::Output(id)));
        }
        keyed.sort_by_key(|entry| entry.0);
        self.steps = keyed.into_iter().map(|entry| entry.1).collect();
    }
}

/// Sections that a sorting selector took are sorted among the places that they hold.
fn sort_claimed(sections: &mut [(SectionId, u32)], pattern: &InputPattern<'_>, program: &Program<'_>) {
    if !pattern.files.sort.is_empty() {
        sections.sort_by_key(|&(id, _)| (program.object_of(id).name.path, program.object_of(id).name.member));
    }
    let keys_of = |selector: u32| &pattern.sections[selector as usize].sort;
    for (number, selector) in pattern.sections.iter().enumerate() {
        let keys = &selector.sort;
        if keys.is_empty() || pattern.sections[..number].iter().any(|earlier| earlier.sort == *keys) {
            continue;
        }
        let mut sorted: Vec<_> = sections.iter().copied().filter(|it| keys_of(it.1) == keys).collect();
        sorted.sort_by(|a, b| {
            let (a, b) = (&program.sections[a.0], &program.sections[b.0]);
            let by = |key: &Sort| match key {
                Sort::Name => a.name.cmp(b.name),
                Sort::Alignment => Reverse(a.align).cmp(&Reverse(b.align)),
                Sort::InitPriority => init_priority(a.name).cmp(&init_priority(b.name)),
            };
            keys.iter().map(by).fold(Ordering::Equal, Ordering::then)
        });
        sections
            .iter_mut()
            .filter(|it| keys_of(it.1) == keys)
            .zip(sorted)
            .for_each(|(place, section)| *place = section);
    }
}
