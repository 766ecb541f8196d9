//! Counts what a cell's processes hold. Address-space limits would stop the JVM and the sanitizers,
//! which reserve far more than they use, so resident memory is sampled instead.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Pid, getuid};

#[derive(Default)]
pub struct Usage {
    pub tasks: u64,
    pub memory: u64,
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// The processes in the session that `leader` leads, besides itself.
pub fn members(leader: Pid) -> impl Iterator<Item = Pid> {
    // SAFETY: `getsid` has no preconditions. rustix's own would panic on a kernel thread's session of 0.
    let session = |pid: Pid| unsafe { libc::getsid(pid.as_raw_pid()) };
    processes().filter(move |&pid| pid != leader && session(pid) == leader.as_raw_pid())
}

fn usage_of(pid: Pid) -> Option<Usage> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // proc_pid_stat(5) numbers the fields from 1, and the second, a name in brackets, may hold anything.
    let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse::<u64>().ok();
    // SAFETY: `sysconf` has no preconditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    Some(Usage { tasks: field(20)?, memory: field(24)? * page_bytes })
}

pub fn usage(leader: Pid) -> Usage {
    let add = |sum: Usage, one: Usage| Usage { tasks: sum.tasks + one.tasks, memory: sum.memory + one.memory };
    members(leader).filter_map(usage_of).fold(Usage::default(), add)
}

pub fn tasks_of_this_user() -> u64 {
    let is_ours = |pid: &Pid| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == getuid().as_raw());
    processes().filter(is_ours).filter_map(usage_of).map(|usage| usage.tasks).sum()
}

/// Visits all that is under `folder`, each folder before its entries, and follows no link.
pub fn walk(folder: &Path, mut visit: impl FnMut(&Path, &fs::Metadata)) {
    let mut pending = vec![folder.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        visit(&path, &metadata);
        if metadata.is_dir() {
            pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

pub fn disk_use(folder: &Path) -> u64 {
    const LEAST: u64 = 4096;
    let mut total = 0;
    walk(folder, |_, metadata| total += LEAST.max(metadata.blocks() * 512));
    total
}
