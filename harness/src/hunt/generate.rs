//! Chooses the probes of a case, with most values at the edges of their fields.

use backpatch_base::Arch;
use fastrand::Rng;

use super::form::{Form, Reach, Role, Site, forms};
use super::probe::{Definition, Demand, Probe, STRING_BYTES, address_space};
use crate::Target;
use crate::toolchain::Syntax;

/// One case in this many must be refused.
const REFUSAL_ODDS: u32 = 4;
const MOST_PROBES: usize = 3;
/// The least gap between the sections of different probes, so that they share no page.
const CLEARANCE: i64 = 0x4_0000;

/// Case `number` of `seed`. It depends on nothing else, so any shard can make it.
pub fn case(target: Target, syntax: Syntax, seed: u64, number: u64) -> Vec<Probe> {
    let mut random = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(!number).u64(..));
    let must_refuse = random.u32(..REFUSAL_ODDS) == 0;
    let is_usable = |form: &&Form| {
        let has_limit =
            matches!(form.reach, Reach::UpTo(..) | Reach::Between(..) | Reach::Signed { .. } | Reach::Region);
        (syntax == Syntax::Gnu || form.nasm.is_some()) && (has_limit || !must_refuse)
    };
    let forms: Vec<_> = forms(target).iter().filter(is_usable).collect();
    let wanted = if must_refuse { 1 } else { random.usize(1..=MOST_PROBES) };
    let mut probes: Vec<Probe> = Vec::new();
    while probes.len() < wanted {
        let form = pick(&mut random, &forms);
        let definition = pick(&mut random, form.definitions);
        let fits = |probe: &Probe| {
            probe.is_sound()
                && probe.demand().is_some_and(Demand::is_refusal) == must_refuse
                && probes.iter().all(|other| is_clear(probe, other))
        };
        let found = (0..40).map(|_| draw(&mut random, target, probes.len(), form, definition, must_refuse)).find(fits);
        probes.extend(found);
    }
    probes
}

/// The same feature as `probe`, with no addend and far from any limit. A tool that refuses it lacks the feature.
pub fn tame(probe: &Probe) -> Probe {
    let site = 0x200_0000;
    let symbol = match probe.form.reach {
        _ if probe.definition == Definition::UndefinedWeak || probe.definition.is_thread_local() => 0,
        Reach::UpTo(_, high) | Reach::Between(_, high) if probe.definition == Definition::Absolute => high - 0x90,
        Reach::Signed { bits: ..20, .. } | Reach::AtLeast { bits: ..20, .. } | Reach::Relaxed => site + 0x40,
        _ => site + 0x10_0000,
    };
    Probe { number: 0, site, symbol, addend: 0, padding: 0, ..*probe }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn is_clear(probe: &Probe, other: &Probe) -> bool {
    let sections = |probe: &Probe| [probe.home(), probe.site_section()].into_iter().flatten();
    let is_apart = sections(probe).all(|ours| {
        sections(other).all(|theirs| ours.end + CLEARANCE < theirs.start || theirs.end + CLEARANCE < ours.start)
    });
    // A second variable would change the layout of the thread's block.
    is_apart && !(probe.definition.is_thread_local() && other.definition.is_thread_local())
}

/// A probe that may not be sound.
fn draw(
    random: &mut Rng,
    target: Target,
    number: usize,
    form: &'static Form,
    definition: Definition,
    must_refuse: bool,
) -> Probe {
    let mut probe = Probe { target, number, form, definition, site: 0, symbol: 0, addend: 0, padding: 0 };
    let step = probe.alignment();
    if form.site != Site::Inline {
        probe.site = address(random, target) & if target.arch() == Arch::Mips { !3 } else { !0 };
    }
    probe.addend = if definition == Definition::Merged {
        random.i64(0..STRING_BYTES)
    } else {
        addend(random, form.addends) / step * step
    };
    probe.padding = pick(random, &[0, 0, 4, 12, 0x7ffc, 0x8000]).min(form.addends.max(16));
    if form.role == Role::Jump && definition == Definition::Absolute {
        probe.padding = 0;
    }
    let (low, high) = probe.window().into_inner();
    let beyond = step * pick(random, &[1, 1, 1, 2, 0x100]);
    let inside = random.i64(low..=high) / step * step;
    let value = match random.u32(..5) {
        0 | 1 if must_refuse => high + beyond,
        2 | 3 if must_refuse => low - beyond,
        _ if must_refuse => inside + 2,
        0 => high - step * pick(random, &[0, 0, 1, 2, 3, 4, 5]),
        1 => low + step * pick(random, &[0, 0, 1, 2, 3, 4, 5, 6, 7, 8]),
        2 => inside,
        _ => address(random, target) / step * step,
    };
    probe.symbol = match definition {
        Definition::UndefinedWeak | Definition::Common | Definition::Merged => 0,
        _ if definition.is_thread_local() => {
            pick(random, &[0, 4, 0x7000, 0x7ffc, 0x8000, 0xeffc, 0xf000, 0xfffc, 0x1_0000])
        }
        _ => value - probe.addend,
    };
    probe
}

/// An address that is often near a carry, or near the end of a 256 MiB region.
fn address(random: &mut Rng, target: Target) -> i64 {
    let anywhere = random.i64(address_space(target));
    let nudge = pick(random, &[-8, -4, -4, -1, 0, 0, 1, 4]);
    match random.u32(..5) {
        0 => (anywhere & !0xfff_ffff) + nudge,
        1 => (anywhere & !0xffff) + nudge,
        2 | 3 => (anywhere & !0xffff) + 0x8000 + nudge,
        _ => anywhere,
    }
}

fn addend(random: &mut Rng, most: i64) -> i64 {
    let size = match random.u32(..6) {
        0 | 1 => 0,
        2 => random.i64(1..=16),
        3 | 4 => pick(random, &[0x7f, 0x80, 0x7fff, 0x8000, 0x8001, 0xffff, 0x1_0000, 0x1_8000, most]),
        _ => random.i64(0..=most),
    };
    size.min(most) * pick(random, &[1, -1])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_form_meets_every_definition_and_has_a_tame_twin() {
        for target in Target::LINUX {
            let probes: Vec<_> = (0..6000).flat_map(|number| case(target, Syntax::Gnu, 1, number)).collect();
            let met: BTreeSet<_> = probes.iter().map(|probe| (probe.form.name, probe.definition.name())).collect();
            let all = forms(target)
                .iter()
                .flat_map(|form| form.definitions.iter().map(|definition| (form.name, definition.name())));
            assert_eq!(met, all.collect());
            for twin in probes.iter().map(tame) {
                assert!(twin.is_sound() && twin.demand() == Some(Demand::Accept), "{twin:?}");
            }
        }
    }
}
