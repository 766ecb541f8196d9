//! Hunts for faults in a toolchain with generated programs whose right answers are known.

mod dialect;
mod form;
mod generate;
mod meaning;
mod probe;
mod shrink;
mod triage;
mod trial;
mod write;

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;

use backpatch_base::output::{self, Mode};

use crate::Target;
use crate::parallel::{self, Shard};
use crate::report::{Entry, Job, Results, Seen};
use crate::suite::Contender;
use crate::toolchain::{Syntax, Toolchain};
use triage::{Event, Triage};

/// What to hunt with.
#[derive(Clone, Copy)]
pub struct Hunt<'a> {
    /// The machine, which must have an ELF ABI.
    pub target: Target,
    /// The syntax to write. By default it is GNU's, unless the assembler reads only NASM's.
    pub syntax: Option<Syntax>,
    /// What the cases come from.
    pub seed: u64,
    /// The number of cases.
    pub count: u64,
    /// Our own toolchain.
    pub own: &'a dyn Toolchain,
    /// The folder to save findings in.
    pub out: &'a Path,
}

impl Hunt<'_> {
    fn syntax(&self, toolchain: &dyn Toolchain) -> Syntax {
        self.syntax.unwrap_or(if toolchain.reads(Syntax::Gnu) { Syntax::Gnu } else { Syntax::Nasm })
    }

    /// Tries `shard`'s cases on each of `contenders`, and saves the first finding of each group. After each
    /// case, `progress` is told the number of groups so far.
    pub fn run(
        &self,
        contenders: &[Contender],
        shard: Shard,
        threads: NonZeroUsize,
        progress: &(dyn Fn(usize) + Sync),
    ) -> io::Result<Results> {
        let Self { target, seed, count, .. } = *self;
        let mut results =
            Results::new(Job::Hunt { target, seed, count }, shard, contenders.iter().map(Contender::tools).collect());
        for Contender { name, toolchain, .. } in contenders {
            let syntax = self.syntax(&**toolchain);
            if !Target::LINUX.contains(&target) || syntax == Syntax::Nasm && target.arch() != backpatch_base::Arch::X86
            {
                return Err(io::Error::other(format!("there are no cases for {target} in {} syntax", syntax.name())));
            }
            let triage = Triage::new(self, &**toolchain);
            let mut groups = BTreeMap::<String, (Entry, Vec<(String, String)>)>::new();
            let mut findings = 0;
            let work = |number| Ok((number, triage.judge(number, generate::case(target, syntax, seed, number))?));
            let collect = |(first_case, events): (u64, Vec<Event>)| {
                for Event { group, verdict, files } in events {
                    let folder = || self.out.join(name).join(format!("{target}-{group}-{seed}-{first_case}"));
                    let file = files.first().map(|(main, _)| folder().join(main).display().to_string());
                    let entry = Entry {
                        file,
                        seen: Some(Seen { times: 1, first_case }),
                        ..Entry::new(&group, target, name, verdict)
                    };
                    if let Some((known, known_files)) = groups.get_mut(&group) {
                        if known.seen.is_some_and(|seen| first_case < seen.first_case) {
                            *known_files = files;
                        }
                        known.absorb(entry);
                    } else {
                        findings += usize::from(!files.is_empty());
                        groups.insert(group, (entry, files));
                    }
                }
                progress(findings);
            };
            let ended = parallel::for_each(shard.select(0..count), threads, work, collect);
            // An interrupted hunt still keeps what it has found.
            for (entry, files) in groups.into_values() {
                save(&entry, &files)?;
                results.entries.push(entry);
            }
            ended?;
        }
        results.sort();
        Ok(results)
    }
}

fn save(entry: &Entry, files: &[(String, String)]) -> io::Result<()> {
    let Some(folder) = entry.file.as_deref().and_then(|file| Path::new(file).parent()) else { return Ok(()) };
    let mode = |name: &str| if name.ends_with(".sh") { Mode::Executable } else { Mode::Data };
    files
        .iter()
        .try_for_each(|(name, text)| output::write_in_new_folder(&folder.join(name), text.as_bytes(), mode(name)))
}
