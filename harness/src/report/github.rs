//! Annotations for GitHub Actions.

use super::{Results, printable};

fn escape_data(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

impl Results {
    /// A workflow command for each failure and orphan, to be printed on standard output.
    pub fn github(&self) -> String {
        let errors = self.failures().map(|entry| {
            let verdict = &entry.verdict;
            let place = entry
                .file
                .as_ref()
                .map(|file| format!("file={},line={},", escape_property(file), verdict.line.unwrap_or(1)));
            let title = escape_property(&format!("{} [{}]: {}", entry.test(), entry.toolchain, verdict.outcome));
            let message: Vec<_> =
                [&verdict.summary].into_iter().chain(&verdict.detail).map(|line| escape_data(line)).collect();
            format!("::error {}title={title}::{}\n", place.unwrap_or_default(), message.join("%0A"))
        });
        let warnings = self
            .orphans
            .iter()
            .map(|file| format!("::warning file={}::no program has this golden\n", escape_property(file)));
        errors.chain(warnings).collect()
    }
}
