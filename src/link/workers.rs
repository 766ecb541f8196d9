//! Threads, for the links that are large enough to repay starting them.

use rayon::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workers {
    One,
    Many,
}

impl Workers {
    pub fn for_files(count: usize) -> Self {
        if count >= 128 { Self::Many } else { Self::One }
    }

    pub fn for_bytes(count: u64) -> Self {
        if count >= 8 << 20 { Self::Many } else { Self::One }
    }

    /// The results, in the order of `items`.
    pub fn map<'i, T: Sync, R: Send>(self, items: &'i [T], job: impl Fn(&'i T) -> R + Sync + Send) -> Vec<R> {
        self.map_with(items, |(), item| job(item))
    }

    /// As [`Workers::map`], with scratch space that runs of items share.
    pub fn map_with<'i, T: Sync, S: Default, R: Send>(
        self,
        items: &'i [T],
        job: impl Fn(&mut S, &'i T) -> R + Sync + Send,
    ) -> Vec<R> {
        match self {
            Self::One => {
                let mut scratch = S::default();
                items.iter().map(|item| job(&mut scratch, item)).collect()
            }
            Self::Many => items.par_iter().map_init(S::default, job).collect(),
        }
    }
}
