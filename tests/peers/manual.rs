//! The commands that the README and docs/ show.

use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;
use testkit::{Scratch, repository};

/// The contents of each fenced block of the given language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_readme_shows_what_its_commands_print() {
    let scratch = Scratch::new();
    for source in ["hello.s", "far.s", "jumps.s"] {
        scratch.write(source, fs::read(repository().join("examples").join(source)).unwrap());
    }
    let transcript: String =
        blocks(include_str!("../../README.md"), "console").flat_map(|block| ["\n", block]).collect();
    let steps: Vec<_> = transcript.split("\n$ ").skip(1).collect();
    assert!(steps.len() > 3);
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let printed = scratch.run(command).exits(i32::from(shown.starts_with("wrong"))).stdout;
        assert!(printed.starts_with(shown), "{command} printed:\n{printed}");
    }
}

#[rstest]
fn every_link_leads_somewhere(
    #[files("docs/*.md")]
    #[files("README.md")]
    path: PathBuf,
) {
    let page = fs::read_to_string(&path).unwrap();
    let prose: String = page.split('`').step_by(2).collect();
    for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
        let is_outside = link.starts_with("https:");
        assert!(is_outside || path.with_file_name(Path::new(link)).exists(), "{link} is missing");
    }
}

/// In an empty folder most commands lack their files, but none may be refused for its form.
#[rstest]
fn every_command_is_understood(#[files("docs/*.md")] path: PathBuf) {
    let page = fs::read_to_string(&path).unwrap();
    for line in blocks(&page, "sh").flat_map(str::lines).filter(|line| line.starts_with("backpatch ")) {
        let command = line.split([';', '|', '&', '<', '>', '#', '\\']).next().unwrap();
        let scratch = Scratch::new();
        let binary = testkit::backpatch_path();
        let arguments = command.trim_start_matches("backpatch");
        let complaint = scratch.run(&format!("timeout 2 '{}' {arguments}", binary.display())).stderr;
        for refusal in ["Usage:", "unknown or", "invalid value", "panicked"] {
            assert!(!complaint.contains(refusal), "{command}: {complaint}");
        }
    }
}
