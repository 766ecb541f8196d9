//! Which fragments a change of size can affect.

use std::ops::Range;

use super::decide::{Gauge, Rule};
use crate::asm::section::Shape;
use crate::asm::{Assembly, SectionId};

#[derive(Debug, Default)]
pub(super) struct Worklist {
    due: Fragments,
    /// Fragments that any change may affect.
    general: Fragments,
    alignments: Fragments,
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

/// A set of fragments, as levels of bits. A bit of each later level stands for a word of the one
/// before, so that finding the next member takes a few steps however far away it is.
#[derive(Debug, Default)]
struct Fragments([Vec<u64>; 4]);

impl Fragments {
    fn insert(&mut self, fragment: u32) {
        let mut at = fragment as usize;
        for level in &mut self.0 {
            if level.len() <= at / 64 {
                level.resize(at / 64 + 1, 0);
            }
            level[at / 64] |= 1 << (at % 64);
            at /= 64;
        }
    }

    fn remove(&mut self, fragment: u32) {
        let mut at = fragment as usize;
        for level in &mut self.0 {
            let Some(word) = level.get_mut(at / 64) else { return };
            *word &= !(1 << (at % 64));
            if *word != 0 {
                return;
            }
            at /= 64;
        }
    }

    #[inline]
    fn first_from(&self, fragment: u32) -> Option<u32> {
        first_set(&self.0, fragment as usize).map(|at| at as u32)
    }
}

/// The first bit of `levels[0]` that is set, from `at` on.
fn first_set(levels: &[Vec<u64>], at: usize) -> Option<usize> {
    let (words, above) = levels.split_first()?;
    let rest = words.get(at / 64)? >> (at % 64);
    if rest != 0 {
        return Some(at + rest.trailing_zeros() as usize);
    }
    let word = match above {
        [] => (at / 64 + 1..words.len()).find(|&word| words[word] != 0)?,
        _ => first_set(above, at / 64 + 1)?,
    };
    Some(word * 64 + words[word].trailing_zeros() as usize)
}

impl Worklist {
    /// The first fragment from `next` on that needs a visit, after `growth` bytes were added.
    pub fn take(&mut self, next: u32, growth: i64) -> Option<u32> {
        let alignment = if growth & (self.widest_alignment - 1) == 0 { None } else { self.alignments.first_from(next) };
        let candidates = [self.due.first_from(next), self.general.first_from(next), alignment];
        let index = candidates.into_iter().flatten().min()?;
        self.due.remove(index);
        Some(index)
    }

    pub fn wake(&mut self, fragment: u32) {
        self.due.insert(fragment);
    }

    pub fn wake_watchers_of(&mut self, changed: u32) {
        wake_in(&self.watches, changed, &mut self.due);
    }
}

fn wake_in(tree: &[Watch], changed: u32, due: &mut Fragments) {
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
                    list.alignments.insert(watcher);
                    list.widest_alignment = list.widest_alignment.max(1 << log2);
                }
                Shape::Org(_) => list.general.insert(watcher),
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
                    Gauge::General => list.general.insert(watcher),
                    Gauge::Unknown => {}
                }
            }
        }
        list.watches.iter().for_each(|watch| list.due.insert(watch.watcher));
        list.watches.sort_unstable_by_key(|watch| watch.fragments.start);
        compute_reach(&mut list.watches);
        list
    }
}
