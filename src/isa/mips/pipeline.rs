//! Appending instructions so that they do what they say in sequence: with no-ops where the
//! processor would not wait, and with delay slots filled. The choices are those of GNU as.

use backpatch_base::source::Span;

use super::hazard::Effects;
use super::{Barriers, FarBranches, Gpr, Instruction, Isa, Op, Traits};
use crate::asm::{Assembly, ChoiceId, Defer, Definition, Form, Forms, Place, Slot};
use crate::expr::{Expr, SymbolId};

/// How hard to try to do without no-ops: GNU's `-O0`, `-O1` and `-O2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Waits after every hazard, whatever follows.
    Always,
    /// Waits only for an instruction that needs it.
    WhenNeeded,
    /// Also moves the instruction before a branch into its delay slot.
    #[default]
    FillSlots,
}

/// The last few instructions, and the settings that say what may follow them.
#[derive(Debug)]
pub struct Pipeline {
    pub isa: Isa,
    /// Whether a double takes two floating-point registers.
    pub pairs: bool,
    pub effort: Effort,
    /// Whether instructions may change places at all.
    pub may_move: bool,
    /// How to lengthen a branch that cannot reach, if at all.
    pub far_branches: Option<FarBranches>,
    /// Set if `ll` and `sc` are to get the barriers that Loongson 3 needs.
    pub barriers: Option<Barriers>,
    /// The general and the floating-point registers used so far, a bit each.
    pub used: (u32, u32),
    pub was_ever_verbatim: bool,
    /// How many reasons there are to take the instructions exactly as they come.
    verbatim: u8,
    /// The latest first, each with whether it was taken verbatim.
    history: [(Effects, bool); 3],
    /// The end and the source of the latest instruction, if it may go into a delay slot.
    movable: Option<(Place, Span)>,
    /// The labels of the next instruction. They move past any padding before it.
    labels: Vec<SymbolId>,
    guard: Option<Guard>,
    /// The alternatives being collected, the last still open.
    alternatives: Vec<Vec<Instruction>>,
}

/// No-ops before verbatim code, which are dropped as that code shows them needless.
#[derive(Clone, Copy, Debug)]
struct Guard {
    choice: ChoiceId,
    held: usize,
    needed: usize,
    /// How many instructions have come since.
    age: usize,
}

impl Pipeline {
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            pairs: true,
            effort: Effort::default(),
            may_move: true,
            far_branches: None,
            barriers: None,
            used: (0, 0),
            was_ever_verbatim: false,
            verbatim: 0,
            history: [(Effects::nop(), false); 3],
            movable: None,
            labels: Vec::new(),
            guard: None,
            alternatives: Vec::new(),
        }
    }

    /// Notes a label at the current place.
    #[inline]
    pub fn label(&mut self, symbol: SymbolId) {
        self.labels.push(symbol);
    }

    /// Notes a name for the current place that is no label. Such names crowd out the labels before
    /// them when GNU as looks for barriers, so they must here too.
    pub fn alias(&mut self, assembly: &mut Assembly) {
        if self.barriers.is_some() && !self.labels.is_empty() {
            self.labels.extend(assembly.label_at(assembly.here()).base_symbol());
        }
    }

    /// Keeps the latest instruction out of any delay slot.
    pub fn keep_in_place(&mut self) {
        self.movable = None;
    }

    /// Adds the registers of `instruction` to those used.
    #[inline]
    pub fn count_registers(&mut self, instruction: &Instruction) {
        let effects = Effects::of(instruction, self.pairs);
        let uses = effects.row.reads.and(effects.row.writes);
        self.used = (self.used.0 | effects.general(uses), self.used.1 | effects.float(uses));
    }

    #[inline]
    pub fn is_verbatim(&self) -> bool {
        self.verbatim > 0
    }

    /// Whether the next instruction lands in a delay slot.
    pub fn is_in_delay_slot(&self) -> bool {
        self.is_verbatim() && self.history[0].0.is(Traits::DELAYED)
    }

    /// Whether the next instruction would be too early to read `register`.
    pub fn is_pending(&self, register: Gpr) -> bool {
        let last = &self.history[0].0;
        !self.is_verbatim()
            && last.delivers_late(self.isa)
            && last.general(last.row.writes) >> register.number() & 1 != 0
    }

    /// Appends the no-ops that `next` needs before it. [`Pipeline::append`] must follow.
    #[inline]
    pub fn wait_for(&mut self, assembly: &mut Assembly, next: &Instruction) {
        if self.barriers.is_some() && (!self.labels.is_empty() || matches!(next.op, Op::ll | Op::sc)) {
            self.add_barrier(assembly, next.op);
        }
        // A second alternative does not follow the first, and brings its own no-ops.
        if (!self.isa.waits_for_everything() || self.guard.is_some()) && self.alternatives.len() < 2 {
            self.wait(assembly, &Effects::of(next, self.pairs));
        }
    }

    fn add_barrier(&mut self, assembly: &mut Assembly, next: Op) {
        let is_temporary = self.labels.last().is_some_and(|&label| assembly.symbols[label].temporary);
        let labels =
            if is_temporary { &self.labels[self.labels.len().saturating_sub(Barriers::LABELS_SEEN)..] } else { &[] };
        // In a delay slot it would push the instruction out.
        if !self.is_in_delay_slot() && self.barriers.as_ref().is_some_and(|it| it.is_needed(next, labels)) {
            let sync = Op::sync.bare();
            match self.alternatives.last_mut() {
                Some(alternative) => alternative.push(sync),
                None => sync.append_to(assembly, Span::NONE),
            }
            self.remember(Effects::nop());
            self.barriers.iter_mut().for_each(|it| it.note(&sync, None));
        }
    }

    fn wait(&mut self, assembly: &mut Assembly, next: &Effects) {
        if !self.is_verbatim() {
            let inside = self.alternatives.first().is_some_and(|first| !first.is_empty());
            let nops = self.distance(0, 0, (inside || self.effort != Effort::Always).then_some(next));
            match self.alternatives.first_mut().filter(|_| inside) {
                Some(first) => first.extend(std::iter::repeat_n(Op::nop.bare(), nops)),
                None => self.pad(assembly, nops),
            }
            self.remember_nops(0, nops);
        } else if let Some(mut guard) = self.guard.take() {
            guard.needed = guard.needed.max(self.distance(0, guard.age, Some(next)));
            if guard.needed >= guard.held {
                self.remember_nops(guard.age, guard.held);
            } else {
                assembly.pin(guard.choice, guard.held as u8 - 1);
                self.guard = Some(Guard { held: guard.held - 1, age: guard.age + 1, ..guard });
            }
        }
    }

    /// Appends `instruction`, and unless verbatim its delay slot. Returns whether it went before
    /// the previous instruction.
    #[inline]
    pub fn append(&mut self, assembly: &mut Assembly, instruction: Instruction, span: Span) -> bool {
        let effects = Effects::of(&instruction, self.pairs);
        self.count_registers(&instruction);
        self.barriers.iter_mut().for_each(|it| it.note(&instruction, self.labels.last().copied()));
        let mut moved_up = false;
        if let Some(alternative) = self.alternatives.last_mut() {
            alternative.push(instruction);
            self.remember(effects);
        } else if effects.is(Traits::DELAYED) {
            moved_up = self.append_branch(assembly, instruction, effects, span);
        } else {
            instruction.append_to(assembly, span);
            self.remember(effects);
            self.movable = (!self.is_verbatim()).then(|| (assembly.here(), span));
        }
        self.labels.clear();
        if self.history[1].0.is(Traits::JUMP) {
            self.forget();
        }
        moved_up
    }

    fn append_branch(&mut self, assembly: &mut Assembly, branch: Instruction, effects: Effects, span: Span) -> bool {
        let moved = self.movable.filter(|&(end, _)| end == assembly.here() && self.may_fill_slot_of(&effects));
        let slot = moved.map(|(_, slot_span)| (assembly.take_back_word(), slot_span));
        match self.far_branches.zip(branch.branch_destination()) {
            Some((far_branches, destination)) => far_branches.append(assembly, branch, destination, span),
            None => branch.append_to(assembly, span),
        }
        self.remember(effects);
        if let Some((word, slot_span)) = slot {
            assembly.put_back_word(word, slot_span);
            self.history.swap(0, 1);
            self.barriers.iter_mut().for_each(Barriers::swap);
        } else if !self.is_verbatim() {
            assembly.number(0, 4);
            self.remember_nops(0, 1);
        }
        moved.is_some()
    }

    fn may_fill_slot_of(&self, branch: &Effects) -> bool {
        let [(last, _), (_, follows_verbatim), _] = &self.history;
        self.effort == Effort::FillSlots
            && self.may_move
            && self.labels.is_empty()
            && !follows_verbatim
            && !branch.is(Traits::LIKELY)
            && !last.is(Traits::NO_SLOT)
            && last.commutes_with(branch)
            && last.distance_before(None, self.isa) == 0
            && self.distance(1, 0, Some(branch)) == 0
    }

    /// Prepares for something that is not an instruction. After `align`, the labels move up.
    #[inline]
    pub fn drain(&mut self, assembly: &mut Assembly, align: impl FnOnce(&mut Assembly)) {
        if !self.is_verbatim() && !self.isa.waits_for_everything() {
            self.pad(assembly, self.distance(0, 0, None));
        }
        let before = assembly.here();
        align(assembly);
        if assembly.here() != before {
            self.move_labels(assembly);
        }
        self.labels.clear();
        self.forget();
    }

    /// From here on takes the instructions as they come: `.set noreorder`. Calls nest.
    pub fn begin_verbatim(&mut self, assembly: &mut Assembly, span: Span) {
        if !self.is_verbatim() {
            let nops = self.distance(0, 0, None);
            if self.effort == Effort::Always {
                self.pad(assembly, nops);
            } else if nops > 0 {
                let padding = |count| form_of("no-ops", &[Op::nop.bare(); 2][..count], Expr::ZERO, assembly);
                let forms = Forms { measures: Default::default(), forms: (0..=nops).map(padding).collect() };
                let forms = assembly.forms(forms);
                let choice = assembly.choose_later(forms, &[], span);
                assembly.pin(choice, nops as u8);
                self.guard = Some(Guard { choice, held: nops, needed: 0, age: 0 });
                self.move_labels(assembly);
            }
            self.movable = None;
            self.labels.clear();
        }
        self.verbatim += 1;
        self.was_ever_verbatim = true;
    }

    pub fn end_verbatim(&mut self, assembly: &mut Assembly) {
        self.verbatim = self.verbatim.saturating_sub(1);
        if let Some(guard) = self.guard.take_if(|_| self.verbatim == 0) {
            assembly.pin(guard.choice, guard.needed as u8);
            self.remember_nops(guard.age, guard.needed);
        }
    }

    /// Collects what follows as one of several alternatives, none of which may branch.
    pub fn begin_alternative(&mut self) {
        self.alternatives.push(Vec::new());
    }

    /// The alternatives, for the caller to append as a choice.
    pub fn take_alternatives(&mut self) -> Vec<Vec<Instruction>> {
        std::mem::take(&mut self.alternatives)
    }

    /// The no-ops needed before `next` if the `absent` latest instructions were not there, and
    /// with no regard for the hazards of the `ignored` latest.
    fn distance(&self, absent: usize, ignored: usize, next: Option<&Effects>) -> usize {
        let earlier = self.history[absent..][..2].iter().enumerate().skip(ignored);
        earlier.map(|(gap, (it, _))| it.distance_before(next, self.isa).saturating_sub(gap)).max().unwrap_or(0)
    }

    fn pad(&mut self, assembly: &mut Assembly, nops: usize) {
        if nops > 0 {
            assembly.bytes(&[0; 8][..4 * nops]);
            self.move_labels(assembly);
        }
    }

    fn move_labels(&self, assembly: &mut Assembly) {
        for &label in &self.labels {
            assembly.symbols[label].definition = Definition::Label(assembly.here());
        }
    }

    #[inline]
    fn remember(&mut self, effects: Effects) {
        // What follows a choice waits as if after its first alternative, which is the shorter.
        if self.alternatives.len() < 2 {
            self.history = [(effects, self.is_verbatim()), self.history[0], self.history[1]];
        }
        self.movable = None;
    }

    /// Notes `count` no-ops before the `age` latest instructions.
    fn remember_nops(&mut self, age: usize, count: usize) {
        for _ in 0..count {
            if let Some(older @ [_, ..]) = self.history.get_mut(age..) {
                older.rotate_right(1);
                older[0] = (Effects::nop(), false);
                self.movable.take_if(|_| age == 0);
                self.barriers.iter_mut().for_each(|it| it.note(&Op::nop.bare(), None));
            }
        }
    }

    #[inline]
    fn forget(&mut self) {
        self.barriers.iter_mut().for_each(Barriers::clear);
        (self.history, self.movable, self.guard) = ([(Effects::nop(), false); 3], None, None);
    }
}

/// `instructions` as one form of a choice. Whatever they leave open is `operand` plus a number.
pub fn form_of(name: &'static str, instructions: &[Instruction], operand: Expr, assembly: &Assembly) -> Form {
    let mut form = Form { name, bytes: Default::default(), slots: Default::default(), needs: Default::default() };
    for instruction in instructions {
        let offset = form.bytes.len() as u8;
        form.slots.extend(instruction.open.map(|(kind, value)| {
            let addend = value.addend.wrapping_sub(operand.addend) as i32;
            Slot { offset, kind, operand: 0, addend, defer: Defer::Global }
        }));
        let mut word = [0; 4];
        assembly.target.endian().write(&mut word, instruction.word.into());
        form.bytes.extend_from_slice(&word);
    }
    form
}
