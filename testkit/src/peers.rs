//! Where other people's tools are. `make test-peers` installs them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, Target, cached};

/// The name of a GNU tool for `target`, such as `as`, `ld.gold` or `gcc`.
pub fn gnu(target: Target, tool: &str) -> String {
    format!("{}-{tool}", target.triple())
}

/// The name of qemu-user for `target`.
pub fn qemu(target: Target) -> String {
    format!("qemu-{target}")
}

/// The arguments that `gcc DRIVER_ARGUMENTS`, run in `folder`, would give the linker.
pub fn link_arguments(target: Target, folder: &Path, driver_arguments: &[&str]) -> Vec<String> {
    let mut gcc = Command::new(gnu(target, "gcc"));
    let plan = gcc.args(["-###", "-fno-use-linker-plugin"]).args(driver_arguments).current_dir(folder).finish().ok();
    let line = plan.stderr.lines().find(|line| line.contains("/collect2")).expect("gcc should plan a link");
    shlex::split(line).unwrap().split_off(1)
}

/// The program `name` from a crate, which is installed on first use.
pub fn from_crate(package: &str, version: &str, name: &str) -> PathBuf {
    let folder = cached(&format!("tools/{package}-{version}"), |folder| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["install", "--quiet", "--locked", package, "--version", version, "--root"]).arg(folder);
        cargo.current_dir(std::env::temp_dir()).finish().ok();
    });
    folder.join("bin").join(name)
}

/// The wild linker.
pub fn wild() -> PathBuf {
    from_crate("wild-linker", "0.10.0", "wild")
}

/// wild's checker of links.
pub fn linker_diff() -> PathBuf {
    from_crate("linker-diff", "0.10.0", "linker-diff")
}

/// gcc's self-checking C programs, unpacked from Debian's gcc-12-source.
pub fn gcc_torture() -> PathBuf {
    unpack("gcc-torture", "/usr/src/gcc-12/gcc-12.2.0-dfsg.tar.xz", "*/gcc/testsuite/gcc.c-torture/execute")
        .join("gcc/testsuite/gcc.c-torture/execute")
}

/// GNU as's own tests, unpacked from Debian's binutils-source.
pub fn gas_suite() -> PathBuf {
    unpack("gas-suite", "/usr/src/binutils/binutils-2.40.tar.xz", "*/gas/testsuite").join("gas/testsuite/gas")
}

fn unpack(key: &str, archive: &str, pattern: &str) -> PathBuf {
    cached(key, |folder| {
        let arguments = ["-xf", archive, "--strip-components=1", "--wildcards", pattern];
        Command::new("tar").args(arguments).current_dir(folder).finish().ok();
    })
}

/// The folder that holds the loader and the shared libraries of `target`.
pub fn sysroot(target: Target) -> String {
    if target == Target::X86_64 { "/".to_owned() } else { format!("/usr/{}", target.triple()) }
}
