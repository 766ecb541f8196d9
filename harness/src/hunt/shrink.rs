//! Makes a finding as plain as it can be while it shows the same symptom.

use std::io;

use super::form::{Role, Site, forms};
use super::generate::tame;
use super::probe::{Definition, Probe};
use crate::toolchain::Syntax;

/// Drops probes, then simplifies each, for as long as `still_fails`.
pub fn shrink(
    mut probes: Vec<Probe>,
    syntax: Syntax,
    mut still_fails: impl FnMut(&[Probe]) -> io::Result<bool>,
) -> io::Result<Vec<Probe>> {
    for index in (0..probes.len()).rev() {
        let fewer = [&probes[..index], &probes[index + 1..]].concat();
        if !fewer.is_empty() && still_fails(&fewer)? {
            probes = fewer;
        }
    }
    // Moving one of several probes could run it into another.
    let [mut probe] = probes[..] else { return Ok(probes) };
    let steps: [fn(&Probe) -> Vec<Probe>; 6] =
        [plainer_definitions, plainer_forms, tamed, smaller_addends, without_padding, renumbered];
    for step in steps {
        for plainer in step(&probe) {
            let is_written = syntax == Syntax::Gnu || plainer.form.nasm.is_some();
            if is_written && plainer.is_sound() && plainer.demand() == probe.demand() && still_fails(&[plainer])? {
                probe = plainer;
                break;
            }
        }
    }
    Ok(vec![probe])
}

fn plainer_definitions(probe: &Probe) -> Vec<Probe> {
    let plainer =
        [Definition::Local, Definition::External].into_iter().take_while(|&definition| definition != probe.definition);
    plainer.map(|definition| Probe { definition, ..*probe }).collect()
}

/// The plainest form of all, and earlier forms with the same reach. This is what groups findings.
fn plainer_forms(probe: &Probe) -> Vec<Probe> {
    let earlier = forms(probe.target).iter().take_while(|form| form.name != probe.form.name).enumerate();
    let is_kin = |form: &super::form::Form| {
        (form.reach, form.role, form.site) == (probe.form.reach, probe.form.role, probe.form.site)
    };
    let plainer = earlier
        .filter(|&(index, form)| is_kin(form) || index == 0 && !matches!(probe.form.role, Role::ThreadOffset(_)));
    plainer
        .map(|(_, form)| Probe { form, site: if form.site == Site::Inline { 0 } else { probe.site }, ..*probe })
        .collect()
}

fn tamed(probe: &Probe) -> Vec<Probe> {
    let tame = tame(probe);
    vec![tame, Probe { addend: probe.addend, ..tame }]
}

fn smaller_addends(probe: &Probe) -> Vec<Probe> {
    let is_chosen = !probe.definition.floats() && !probe.definition.is_thread_local();
    let smaller = [0, 8, -8, 0x8000].into_iter().filter(|addend: &i64| addend.abs() < probe.addend.abs());
    smaller
        .map(|addend| Probe { addend, symbol: if is_chosen { probe.value() - addend } else { probe.symbol }, ..*probe })
        .collect()
}

fn without_padding(probe: &Probe) -> Vec<Probe> {
    Vec::from_iter((probe.padding > 0).then_some(Probe { padding: 0, ..*probe }))
}

fn renumbered(probe: &Probe) -> Vec<Probe> {
    Vec::from_iter((probe.number > 0).then_some(Probe { number: 0, ..*probe }))
}
