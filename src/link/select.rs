//! The third phase: decides which sections reach the output, and which rule of the script takes each.

use foldhash::HashMap;
use object::elf;

use super::error::{Fallible, Stop};
use super::frames::Frames;
use super::ids::{GlobalId, SectionId, Table};
use super::input::elf::Section;
use super::layout::Marker;
use super::options::{Options, Orphans};
use super::program::{Dropped, Program, Site, SymbolId};
use super::script::pattern::{InputPattern, matches, matches_file};
use super::script::{Action, Constraint, OutputCommand, Script};

pub struct Selection<'a> {
    pub dropped: Table<SectionId, Option<Dropped>>,
    pub claims: Table<SectionId, Option<Claim>>,
    /// Every input section description of the script, in order.
    pub rules: Vec<Rule<'a>>,
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub output: &'a OutputCommand<'a>,
    pub pattern: &'a InputPattern<'a>,
    /// False if ONLY_IF_RO or ONLY_IF_RW rules its output section out.
    pub is_enabled: bool,
}

/// The first rule that matches a section, and which of its selectors does.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub rule: u32,
    pub selector: u32,
}

impl Rule<'_> {
    fn selector_for(&self, program: &Program<'_>, section: &Section<'_>, name: &[u8]) -> Option<u32> {
        let (pattern, file) = (self.pattern, program.objects[section.object].name);
        let selector = pattern.sections.iter().position(|it| matches(it.glob, name) && !it.excludes(file))?;
        let flags_fit = section.flags.0 & (pattern.with_flags | pattern.without_flags) == pattern.with_flags;
        (flags_fit && matches_file(pattern.files.glob, file) && !pattern.files.excludes(file))
            .then_some(selector as u32)
    }
}

impl<'a> Selection<'a> {
    pub fn by_script(options: &Options, script: &'a Script<'a>, program: &Program<'a>) -> Self {
        let mut rules = Vec::new();
        for output in script.outputs() {
            let first = rules.len();
            rules.extend(output.body.iter().filter_map(|statement| match &statement.action {
                Action::Inputs(pattern) => Some(Rule { output, pattern, is_enabled: true }),
                _ => None,
            }));
            if let Some(constraint) = output.constraint {
                let mut writable = program.sections.iter().filter(|section| section.has(elf::SHF_WRITE));
                let is_writable = writable
                    .any(|it| rules[first..].iter().any(|rule| rule.selector_for(program, it, it.name).is_some()));
                rules[first..]
                    .iter_mut()
                    .for_each(|rule| rule.is_enabled = is_writable == (constraint == Constraint::Writable));
            }
        }
        let mut selection =
            Self { dropped: program.dropped.clone(), claims: Table::filled(None, program.sections.len()), rules };
        if !script.has_sections {
            return selection;
        }
        for (id, section) in program.sections.entries().filter(|(id, _)| program.dropped[*id].is_none()) {
            let claim = selection.claim(program, section, section.name);
            // A script written for another target knows only COMMON.
            let claim =
                claim.or_else(|| selection.claim(program, section, b"COMMON").filter(|_| section.name == b".scommon"));
            selection.claims[id] = claim;
            let is_orphan_unwanted = options.orphans == Orphans::Discard;
            if claim.map_or(is_orphan_unwanted, |claim| selection.rules[claim.rule as usize].output.is_discard()) {
                selection.dropped[id] = Some(Dropped::ByScript);
            }
        }
        selection
    }

    fn claim(&self, program: &Program<'_>, section: &Section<'_>, name: &[u8]) -> Option<Claim> {
        let mut enabled = (0..).zip(&self.rules).filter(|(_, rule)| rule.is_enabled);
        enabled
            .find_map(|(index, rule)| Some(Claim { rule: index, selector: rule.selector_for(program, section, name)? }))
    }

    #[inline]
    pub fn is_live(&self, section: SectionId) -> bool {
        self.dropped[section].is_none()
    }

    /// `--gc-sections`: drops the allocated sections that no root leads to.
    pub fn collect_garbage(&mut self, program: &Program<'a>, frames: &Frames, has_script: bool) -> Fallible<()> {
        let mut collector = Collector {
            program,
            reached: Table::filled(false, program.sections.len()),
            pending: Vec::new(),
            bounded: HashMap::default(),
        };
        let mut companions: HashMap<SectionId, Vec<SectionId>> = HashMap::default();
        for (id, section) in program.sections.entries().filter(|(id, _)| self.is_live(*id)) {
            let is_kept = self.claims[id].is_some_and(|claim| self.rules[claim.rule as usize].pattern.keep);
            if !section.has(elf::SHF_ALLOC) || section.is_frames() {
                collector.reached[id] = true;
            } else if is_kept || program.is_made(id) || is_root(section, has_script) {
                collector.reach(id);
            } else if let Some(leader) =
                program.object_of(id).section_id(section.link).filter(|_| section.has(elf::SHF_LINK_ORDER))
            {
                companions.entry(leader).or_default().push(id);
            } else if !section.name.starts_with(b".") {
                collector.bounded.entry(section.name).or_default().push(id);
            }
        }
        for object in program.inputs() {
            for group in &object.groups {
                // A ring, so that any member keeps all.
                let members = group.members().filter_map(|index| object.section_id(index));
                let members: Vec<_> =
                    members.filter(|&id| program.sections[id].has(elf::SHF_ALLOC) && self.is_live(id)).collect();
                for (&member, &next) in
                    members.iter().zip(members.iter().cycle().skip(1)).filter(|pair| pair.0 != pair.1)
                {
                    companions.entry(member).or_default().push(next);
                }
            }
        }
        frames.visit_dependencies(program, |code, needed| companions.entry(code).or_default().push(needed));
        program.roots.iter().for_each(|&root| collector.reach_global(root));
        let is_defined = |&root: &GlobalId| !program.globals.table[root].is_undefined();
        if !program.roots.iter().any(is_defined) && collector.pending.iter().all(|&id| program.is_made(id)) {
            return Err(Stop::because(
                "--gc-sections would remove everything: no entry symbol is defined, and nothing is kept",
            ));
        }
        while let Some(id) = collector.pending.pop() {
            if self.is_live(id) {
                collector.follow_relocations(id);
                companions.get(&id).into_iter().flatten().for_each(|&companion| collector.reach(companion));
            }
        }
        for (dropped, _) in self.dropped.iter_mut().zip(collector.reached.iter()).filter(|(_, reached)| !**reached) {
            dropped.get_or_insert(Dropped::Unused);
        }
        Ok(())
    }
}

fn is_root(section: &Section<'_>, has_script: bool) -> bool {
    let run_at_start_or_end: [&[u8]; 6] =
        [b".ctors", b".dtors", b".init_array", b".fini_array", b".preinit_array", b".jcr"];
    matches!(section.kind, elf::SHT_NOTE | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY)
        || section.has(elf::SHF_GNU_RETAIN)
        || (!has_script
            && (matches!(section.name, b".init" | b".fini")
                || run_at_start_or_end.iter().any(|name| section.name.starts_with(name))))
}

struct Collector<'p, 'a> {
    program: &'p Program<'a>,
    reached: Table<SectionId, bool>,
    pending: Vec<SectionId>,
    /// The sections that a `__start_` or `__stop_` symbol would keep, by name.
    bounded: HashMap<&'a [u8], Vec<SectionId>>,
}

impl Collector<'_, '_> {
    fn reach(&mut self, section: SectionId) {
        if !std::mem::replace(&mut self.reached[section], true) {
            self.pending.push(section);
        }
    }

    fn reach_global(&mut self, id: GlobalId) {
        let global = &self.program.globals.table[id];
        if let Site::In(section, _) = global.site {
            self.reach(section);
        } else if let Some(Marker::Start(name) | Marker::End(name)) = Marker::bound_named(global.name) {
            self.bounded.remove(name).into_iter().flatten().for_each(|section| self.reach(section));
        }
    }

    fn follow_relocations(&mut self, id: SectionId) {
        let (program, section) = (self.program, &self.program.sections[id]);
        for referent in section.relocations.iter().filter_map(|it| program.referent(section.object, it.symbol)) {
            match (referent.section(), referent.id) {
                (Some(section), _) => self.reach(section),
                (None, SymbolId::Global(id)) => self.reach_global(id),
                (None, SymbolId::Local(..)) => {}
            }
        }
    }
}
