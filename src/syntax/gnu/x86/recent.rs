//! The bytes of recent instructions, by their text. Most lines that a compiler writes have come
//! before, and finding one here is several times faster than reading it.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::names::packed;

const ENTRIES: usize = 1 << 12;
/// A table costs page faults, which a short source would not earn back.
const LINES_BEFORE_START: u32 = 2000;

/// The text of one instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key {
    name: u64,
    operands: [u8; 32],
    /// The lengths of both.
    lengths: [u8; 2],
    epoch: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: Key,
    bytes: [u8; 15],
    length: u8,
}

/// A new entry simply replaces whichever had its place.
#[derive(Default)]
pub struct Recent {
    entries: Vec<Entry>,
    lines: u32,
    /// It changes whenever the same text may come to mean something else.
    epoch: u32,
}

impl Key {
    #[inline]
    fn place(&self) -> usize {
        FixedState::with_seed(self.name).hash_one(self.operands) as usize % ENTRIES
    }
}

impl Recent {
    /// The key for an instruction, unless it is too long to keep or the table is not yet in use.
    #[inline]
    pub fn key(&mut self, name: &[u8], operands: &[u8]) -> Option<Key> {
        if self.entries.is_empty() {
            self.lines += 1;
            self.entries = vec![Entry::default(); if self.lines < LINES_BEFORE_START { 0 } else { ENTRIES }];
            return None;
        }
        let (packed_name, _) = packed(name).filter(|_| name.len() < 8)?;
        let lengths = [name.len() as u8, operands.len() as u8];
        let mut key = Key { name: packed_name, lengths, epoch: self.epoch, ..Key::default() };
        key.operands.get_mut(..operands.len())?.copy_from_slice(operands);
        Some(key)
    }

    #[inline]
    pub fn find(&self, key: &Key) -> Option<&[u8]> {
        let entry = &self.entries[key.place()];
        (entry.key == *key).then(|| &entry.bytes[..entry.length.into()])
    }

    #[inline]
    pub fn keep(&mut self, key: Key, bytes: &[u8]) {
        let entry = &mut self.entries[key.place()];
        (entry.key, entry.length) = (key, bytes.len() as u8);
        entry.bytes[..bytes.len()].copy_from_slice(bytes);
    }

    pub fn forget(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }
}
