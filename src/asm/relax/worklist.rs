//! Which fragments a change of size can affect.

use std::collections::BTreeSet;
use std::ops::Range;

use super::decide::{Gauge, Rule};
use crate::asm::section::Shape;
use crate::asm::{Assembly, SectionId};

#[derive(Debug, Default)]
pub(super) struct Worklist {
    due: BTreeSet<u32>,
    /// Fragments that any change may affect.
    general: Vec<u32>,
    alignments: Vec<u32>,
    /// Growth by a multiple of this changes no padding.
    widest_alignment: i64,
    /// An interval tree: sorted by start, with the middle of each slice as that subtree's root.
    watches: Vec<Watch>,
}

/// `watcher` depends on the sizes of `fragments`.
#[derive(Debug)]
struct Watch {
    fragments: Range<u32>,
    watcher: u32,
    /// The greatest end in this subtree.
    reach: u32,
}

impl Worklist {
    /// The first fragment from `next` on that needs a visit, after `growth` bytes were added.
    pub fn take(&mut self, next: u32, growth: i64) -> Option<u32> {
        let first_of = |list: &[u32]| list.get(list.partition_point(|&index| index < next)).copied();
        let alignment = if growth % self.widest_alignment == 0 { None } else { first_of(&self.alignments) };
        let candidates = [self.due.range(next..).next().copied(), first_of(&self.general), alignment];
        let index = candidates.into_iter().flatten().min()?;
        self.due.remove(&index);
        Some(index)
    }

    pub fn wake(&mut self, fragment: u32) {
        self.due.insert(fragment);
    }

    pub fn wake_watchers_of(&mut self, changed: u32) {
        wake_in(&self.watches, changed, &mut self.due);
    }
}

fn wake_in(tree: &[Watch], changed: u32, due: &mut BTreeSet<u32>) {
    let (left, [root, right @ ..]) = tree.split_at(tree.len() / 2) else { return };
    if changed < root.reach {
        wake_in(left, changed, due);
        if root.fragments.contains(&changed) {
            due.insert(root.watcher);
        }
        if root.fragments.start <= changed {
            wake_in(right, changed, due);
        }
    }
}

fn compute_reach(tree: &mut [Watch]) -> u32 {
    let (left, [root, right @ ..]) = tree.split_at_mut(tree.len() / 2) else { return 0 };
    root.reach = root.fragments.end.max(compute_reach(left)).max(compute_reach(right));
    root.reach
}

impl Assembly {
    /// Indexes a section's dependencies. Every fragment that can still change starts as due.
    pub(super) fn worklist(&self, section: SectionId, rule: Rule) -> Worklist {
        let mut list = Worklist { widest_alignment: 1, ..Worklist::default() };
        for (index, &form) in self.track(section).forms.iter().enumerate() {
            let (site, watcher) = (self.site(section, index), index as u32);
            match site.fragment.shape {
                Shape::Align { log2, .. } => {
                    list.alignments.push(watcher);
                    list.widest_alignment = list.widest_alignment.max(1 << log2);
                }
                Shape::Org(_) => list.general.push(watcher),
                Shape::Choice { forms, .. } => {
                    let last = if rule == Rule::Shrink { 0 } else { self.forms.get(forms).forms.len() - 1 };
                    if usize::from(form) == last {
                        continue;
                    }
                }
                Shape::Repeat(_) | Shape::Leb { .. } => {}
            }
            for operand in 0..self.measures(&site.fragment.shape).len() {
                match self.gauge_of(site, operand as u8) {
                    Gauge::Between { from, to, .. } => {
                        list.watches.push(Watch { fragments: from.min(to)..from.max(to), watcher, reach: 0 });
                    }
                    Gauge::General => list.general.push(watcher),
                    Gauge::Unknown => {}
                }
            }
        }
        list.due = list.watches.iter().map(|watch| watch.watcher).collect();
        list.watches.sort_unstable_by_key(|watch| watch.fragments.start);
        compute_reach(&mut list.watches);
        list
    }
}
