//! Turns a command that a user wrote into one that runs from any folder.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use backpatch_base::diag::Diagnostic;

use crate::Target;

/// A program that exists, and its leading arguments.
#[derive(Clone, Debug)]
pub struct Words {
    path: PathBuf,
    program: String,
    arguments: Vec<String>,
}

impl Words {
    pub fn program(&self) -> &str {
        &self.program
    }

    /// The words as a user would type them.
    pub fn shown(&self) -> impl Iterator<Item = &str> {
        [&self.program].into_iter().chain(&self.arguments).map(String::as_str)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments);
        command
    }
}

/// Splits `line` as a shell would, fills in the target, and anchors the paths that start from `folder`.
pub fn resolve(line: &str, target: Target, folder: &Path) -> Result<Words, Diagnostic> {
    let filled = line.replace("{target}", target.name()).replace("{triple}", target.triple());
    let is_one_path = filled.contains('/') && is_executable(&folder.join(&filled));
    let words = if is_one_path { Some(vec![filled]) } else { shlex::split(&filled) };
    let mut words = words.ok_or_else(|| Diagnostic::error(format!("a quote is left open in `{line}`")))?.into_iter();
    let program = words.next().ok_or_else(|| Diagnostic::error("a tool's command is empty"))?;
    let anchored =
        |word: &str| Some(path::absolute(folder.join(word)).ok().filter(|path| path.exists())?.to_str()?.to_owned());
    let found = match program.strip_suffix("{version}") {
        _ if program.contains('/') => anchored(&program).map(|path| (PathBuf::from(&path), path)),
        Some(stem) => on_path(stem).or_else(|| on_path(&newest_version(stem)?)),
        None => on_path(&program),
    };
    let (path, program) = found.ok_or_else(|| {
        Diagnostic::error(format!("cannot find the program `{}`", program.replace("{version}", "")))
            .help(format!("it is needed for {target}; `--target` chooses the targets"))
    })?;
    let looks_like_path = |word: &str| word.contains(['/', '.']) && !word.starts_with('-');
    let arguments = words.map(|word| anchored(&word).filter(|_| looks_like_path(&word)).unwrap_or(word)).collect();
    Ok(Words { path, program, arguments })
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn on_path(program: &str) -> Option<(PathBuf, String)> {
    let path = search_path().into_iter().map(|folder| folder.join(program)).find(|path| is_executable(path))?;
    Some((path::absolute(path).ok()?, program.to_owned()))
}

/// Debian installs LLVM's programs as `ld.lld-19` and so on.
fn newest_version(stem: &str) -> Option<String> {
    let version = |name: &OsStr| name.to_str()?.strip_prefix(stem)?.strip_prefix('-')?.parse::<u32>().ok();
    let entries = search_path().into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    entries.filter_map(|entry| version(&entry.file_name())).max().map(|version| format!("{stem}-{version}"))
}
