//! The licences of everything that the binary is built from. docs/architecture.md gives the policy.

use std::process::Command;

use testkit::{Run, repository};

/// Each of these can stand beside GPL-2.0-only code.
const PERMISSIVE: [&str; 12] = [
    "0BSD",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];

const KNOWN_EXCEPTIONS: [&str; 3] = ["similar", "unicorn-engine", "unicorn-engine-sys"];

fn is_permissive(expression: &str) -> bool {
    let has_a_choice = |part: &str| {
        part.replace('/', " OR ").split(" OR ").any(|it| PERMISSIVE.contains(&it.trim_matches([' ', '(', ')'])))
    };
    expression.split(" AND ").all(has_a_choice)
}

#[test]
fn no_further_crate_is_apache_only_or_copyleft() {
    let arguments = ["tree", "--locked", "--edges", "normal,no-proc-macro", "--prefix", "none", "--format", "{p}|{l}|"];
    let tree = Command::new(env!("CARGO")).args(arguments).current_dir(repository()).finish().ok().stdout;
    let crates = tree.lines().filter_map(|line| Some((line.split(' ').next()?, line.split('|').nth(1)?)));
    let mut others: Vec<_> = crates.filter(|(_, licence)| !is_permissive(licence)).map(|(name, _)| name).collect();
    others.sort_unstable();
    others.dedup();
    assert_eq!(others, KNOWN_EXCEPTIONS);
}
