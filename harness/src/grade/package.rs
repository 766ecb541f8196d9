//! Packs an assignment as a Gradescope autograder.

use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Component, Path};

use goblin::elf::Elf;
use zip::write::SimpleFileOptions;

use super::course::Course;
use super::own;
use crate::sandbox::walk;

const SETUP: &str = "\
#!/bin/sh
set -e
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends PACKAGES
";

// The first results stand if the platform kills the grader. Only root may enter the folders, in case the
// kernel lacks Landlock and a separate user is the barrier.
const RUN: &str = r#"#!/bin/sh
base=${AUTOGRADER:-/autograder}
chmod -R go-rwx "$base/source" "$base/submission" "$base/results"
chmod go-rwx "$base"
chmod u+x "$base"/source/bin/*
results=$base/results/results.json
echo '{"score": 0, "output": "Grading did not finish. Please tell the course staff."}' >"$results"
exec "$base/source/bin/backpatch" grade --course "$base/source/course/course.toml" --jobs 1 \
    --memory-cap 600 --deadline 540 --gradescope "$results" "$base/submission"
"#;

/// The zip to upload. It holds `program`, which is this one; `packages` are the Debian packages to install.
pub fn gradescope_zip(course: &Course, program: &Path, packages: &[String]) -> io::Result<Vec<u8>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, bytes: &[u8]| {
        zip.start_file(name, SimpleFileOptions::default().unix_permissions(0o755).compression_level(Some(1)))?;
        zip.write_all(bytes)
    };
    let packages = shlex::try_join(packages.iter().map(String::as_str)).map_err(io::Error::other)?;
    let binary = fs::read(program)?;
    check_portable(&binary)?;
    add("setup.sh", SETUP.replace("PACKAGES", &packages).as_bytes())?;
    add("run_autograder", RUN.as_bytes())?;
    add("bin/backpatch", &binary)?;
    add("course/course.toml", course.origin.text.as_bytes())?;
    let mut files = own::files(course);
    for path in course
        .reference
        .iter()
        .map(|path| Path::new(path.get_ref()))
        .chain(course.submission.readable.iter().map(|path| &**path).filter(|path| path.is_relative()))
    {
        walk(&course.path(path), |path, metadata| files.extend(metadata.is_file().then(|| path.to_owned())));
    }
    files.sort();
    files.dedup();
    for file in files {
        let name = file
            .strip_prefix(course.path(""))
            .ok()
            .filter(|name| !name.components().any(|part| part == Component::ParentDir));
        let name =
            name.ok_or_else(|| io::Error::other(format!("{} is outside the course file's folder", file.display())))?;
        add(&format!("course/{}", name.display()), &fs::read(&file)?)?;
    }
    Ok(zip.finish()?.into_inner())
}

/// Gradescope's default image is Ubuntu 22.04 for x86-64, which has glibc 2.35.
fn check_portable(binary: &[u8]) -> io::Result<()> {
    const NEWEST_MINOR: u32 = 35;
    const WEAK: u16 = 2;
    let elf = Elf::parse(binary).map_err(io::Error::other)?;
    let needs: Vec<_> = elf.verneed.iter().flat_map(|section| section.iter()).collect();
    let versions = needs.iter().flat_map(|need| need.iter()).filter(|version| version.vna_flags & WEAK == 0);
    let minor = |name: &str| name.strip_prefix("GLIBC_2.")?.split('.').next()?.parse::<u32>().ok();
    match versions.filter_map(|version| minor(elf.dynstrtab.get_at(version.vna_name)?)).max() {
        _ if elf.header.e_machine != goblin::elf::header::EM_X86_64 => {
            Err(io::Error::other("Gradescope needs a backpatch that is built for x86-64"))
        }
        Some(minor) if minor > NEWEST_MINOR => Err(io::Error::other(format!(
            "this backpatch needs glibc 2.{minor}, and Ubuntu 22.04 has 2.{NEWEST_MINOR}; build one there or on Debian 12, and name it with --binary"
        ))),
        _ => Ok(()),
    }
}
