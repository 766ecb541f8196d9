//! The `DELETE` control statement.

use super::control::Statement;
use super::object::{Object, Role};
use crate::verify::elf::{Home, Name};
use crate::verify::report::Discard;

/// Drops the sections that statements name. Their globals become references, and what only they
/// referred to is no longer wanted.
pub fn apply(object: &mut Object<'_>, statements: &[Statement<'_>]) {
    let names = statements.iter().filter_map(|statement| match *statement {
        Statement::Delete(name) => Some(name),
        _ => None,
    });
    let deleted: Vec<_> = names.flat_map(|name| sections_called(object, name)).collect();
    if deleted.is_empty() {
        return;
    }
    deleted.iter().for_each(|&index| object.sections[index].role = Role::Dropped(Discard::Deleted));
    let is_deleted = |index: usize| object.sections[index].role == Role::Dropped(Discard::Deleted);
    // For each symbol: whether a deleted section refers to it, and whether a kept one does.
    let mut uses = vec![[false; 2]; object.symbols.len()];
    for (index, section) in object.sections.iter().enumerate().filter(|(_, section)| section.flags.is_loaded()) {
        let user = usize::from(!is_deleted(index));
        section.relocations.iter().for_each(|relocation| uses[relocation.symbol as usize][user] = true);
    }
    for (symbol, [by_deleted, by_kept]) in object.symbols.iter_mut().zip(uses).filter(|(symbol, _)| !symbol.is_local())
    {
        let was_here = matches!(symbol.home, Home::Section(index) if is_deleted(index as usize));
        if was_here {
            symbol.home = Home::Undefined;
        }
        if !symbol.is_defined() && (was_here || by_deleted) && !by_kept {
            symbol.binding = goblin::elf::sym::STB_WEAK;
        }
    }
}

fn sections_called(object: &Object<'_>, name: Name<'_>) -> Vec<usize> {
    let prefixes: [&[u8]; 5] = [b"", b".text.", b".data.", b".rodata.", b".bss."];
    let is_called = |&index: &usize| {
        object.sections[index].name.strip_suffix(name).is_some_and(|prefix| prefixes.contains(&prefix))
    };
    let called: Vec<_> = (0..object.sections.len()).filter(is_called).collect();
    let defining = object.symbols.iter().filter_map(|symbol| match symbol.home {
        Home::Section(index) if !symbol.is_local() && symbol.name == name => Some(index as usize),
        _ => None,
    });
    if called.is_empty() { defining.collect() } else { called }
}
