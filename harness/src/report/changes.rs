//! What differs between two runs.

use std::collections::BTreeMap;
use std::fmt;

use super::{Entry, Job, Outcome, Results, printable};
use crate::parallel::Shard;

/// A test whose outcome is not what it was.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    before: Option<&'a Entry>,
    after: Option<&'a Entry>,
    /// Whether the new run is the worse one.
    pub is_regression: bool,
}

/// The changes from `before` to `after`. If each has one toolchain, their names need not agree.
pub fn changes<'a>(before: &'a Results, after: &'a Results) -> Result<Vec<Change<'a>>, String> {
    if std::mem::discriminant(&before.job) != std::mem::discriminant(&after.job) {
        return Err("the results of a hunt cannot be compared with those of a test".to_owned());
    }
    let is_one_column = before.toolchains.len() == 1 && after.toolchains.len() == 1;
    let mut cells = BTreeMap::<_, [Option<&Entry>; 2]>::new();
    for (side, results) in [before, after].into_iter().enumerate() {
        for entry in &results.entries {
            cells.entry((&entry.program, entry.target, (!is_one_column).then_some(&entry.toolchain))).or_default()
                [side] = Some(entry);
        }
    }
    let is_partial = after.shard != Shard::WHOLE;
    if matches!(after.job, Job::Test { .. })
        && !is_partial
        && !cells.values().any(|pair| pair.iter().all(Option::is_some))
    {
        return Err("the two runs have no test in common".to_owned());
    }
    // A hunt lists what a tool declines apart from what it passes, so only the counts show a loss.
    let is_same_hunt = matches!(after.job, Job::Hunt { .. }) && (before.job, before.shard) == (after.job, after.shard);
    let change = |pair: [Option<&'a Entry>; 2]| {
        let [old, new] = pair.map(|entry| entry.map(|entry| entry.verdict.outcome));
        let [old_times, new_times] = pair.map(|entry| entry.and_then(|entry| entry.seen).map(|seen| seen.times));
        let is_regression = match (old, new) {
            (_, Some(Outcome::Unsupported)) if is_same_hunt && new_times > old_times => true,
            _ if old == new => return None,
            (_, None) if is_partial => return None,
            (Some(Outcome::Pass | Outcome::UnexpectedPass), Some(new)) => {
                !matches!(new, Outcome::Pass | Outcome::UnexpectedPass)
            }
            (None | Some(Outcome::Unsupported), Some(new)) => new.is_failure(),
            _ => false,
        };
        Some(Change { before: pair[0], after: pair[1], is_regression })
    };
    Ok(cells.into_values().filter_map(change).collect())
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(entry) = self.after.or(self.before) else { return Ok(()) };
        let [before, after] = [self.before, self.after]
            .map(|entry| entry.map_or("absent".to_owned(), |entry| entry.verdict.outcome.to_string()));
        let kind = if self.is_regression { "REGRESSED" } else { "changed" };
        let why = self
            .after
            .map(|entry| &entry.verdict.summary)
            .filter(|why| !why.is_empty())
            .map_or(String::new(), |why| format!(" ({why})"));
        formatter.write_str(&printable(&format!(
            "{kind:<9} {} [{}]: {before} -> {after}{why}",
            entry.test(),
            entry.toolchain
        )))
    }
}
