//! Numbers the global names, after `CHANGE` and `--wrap` have had their say.

use foldhash::HashMap;

use super::arguments::Options;
use super::control::Statement;
use super::gather::Gathered;
use crate::verify::elf::{Name, Symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(u32);

impl GlobalId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Names<'a> {
    ids: HashMap<Name<'a>, GlobalId>,
    names: Vec<Name<'a>>,
    changed: HashMap<Name<'a>, Name<'a>>,
    wrapped: HashMap<Name<'a>, Name<'a>>,
}

impl<'a> Names<'a> {
    pub fn new(options: &Options<'a>, gathered: &Gathered<'a>) -> Self {
        let mut names = Self::default();
        for &name in &options.wrapped {
            names.wrapped.insert(name, gathered.store.keep([b"__wrap_", name].concat()));
            names.wrapped.insert(gathered.store.keep([b"__real_", name].concat()), name);
        }
        for &statement in &gathered.controls {
            if let Statement::Change { old, new } = statement {
                names.changed.insert(old, new);
            }
        }
        names
    }

    pub fn reserve(&mut self, more: usize) {
        self.ids.reserve(more);
    }

    pub fn intern(&mut self, name: Name<'a>) -> GlobalId {
        *self.ids.entry(name).or_insert_with(|| {
            self.names.push(name);
            GlobalId(self.names.len() as u32 - 1)
        })
    }

    /// The global that a definition called `name` defines. `name@@version` is the default version of `name`.
    pub fn of_definition(&mut self, name: Name<'a>) -> GlobalId {
        let name = match memchr::memchr(b'@', name) {
            Some(at) if name[at..].starts_with(b"@@") => &name[..at],
            _ => name,
        };
        self.intern(self.changed.get(name).copied().unwrap_or(name))
    }

    pub fn of_symbol(&mut self, symbol: &Symbol<'a>) -> Option<GlobalId> {
        if symbol.is_local() {
            return None;
        }
        if symbol.is_defined() {
            return Some(self.of_definition(symbol.name));
        }
        let name = self.changed.get(symbol.name).copied().unwrap_or(symbol.name);
        Some(self.intern(self.wrapped.get(name).copied().unwrap_or(name)))
    }

    pub fn get(&self, name: Name<'_>) -> Option<GlobalId> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, id: GlobalId) -> Name<'a> {
        self.names[id.index()]
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn all(&self) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self.names.len() as u32).map(GlobalId)
    }
}
