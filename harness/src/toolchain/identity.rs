//! Tells tools apart by what they print for `--version`.

use std::fmt;

use super::Syntax;

/// A line of tools that share their source, and so their habits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Family {
    /// Our assembler or linker.
    Backpatch,
    /// GNU as.
    Gas,
    /// LLVM's assembler, alone or in clang.
    LlvmMc,
    /// NASM.
    Nasm,
    /// yasm.
    Yasm,
    /// GNU ld.
    Bfd,
    /// GNU gold.
    Gold,
    /// LLVM's linker.
    Lld,
    /// mold.
    Mold,
    /// wild.
    Wild,
    /// Anything else, by the name of its program.
    Other(String),
}

/// A tool's family and version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The family.
    pub family: Family,
    /// Such as `2.40`, or empty.
    pub version: String,
}

/// Those that claim to be compatible with GNU's tools come before GNU's own.
const SIGNATURES: [(&str, Family); 11] = [
    ("backpatch", Family::Backpatch),
    ("mold ", Family::Mold),
    ("Wild ", Family::Wild),
    ("LLD ", Family::Lld),
    ("GNU gold", Family::Gold),
    ("GNU ld", Family::Bfd),
    ("GNU assembler", Family::Gas),
    ("LLVM version", Family::LlvmMc),
    ("clang version", Family::LlvmMc),
    ("NASM version", Family::Nasm),
    ("yasm ", Family::Yasm),
];

impl Family {
    /// The name that headers and goldens use.
    pub fn name(&self) -> &str {
        match self {
            Self::Backpatch => "backpatch",
            Self::Gas => "gas",
            Self::LlvmMc => "llvm-mc",
            Self::Nasm => "nasm",
            Self::Yasm => "yasm",
            Self::Bfd => "bfd",
            Self::Gold => "gold",
            Self::Lld => "lld",
            Self::Mold => "mold",
            Self::Wild => "wild",
            Self::Other(name) => name,
        }
    }

    /// The only syntax that such an assembler reads.
    pub fn only_syntax(&self) -> Option<Syntax> {
        match self {
            Self::Gas | Self::LlvmMc => Some(Syntax::Gnu),
            Self::Nasm | Self::Yasm => Some(Syntax::Nasm),
            _ => None,
        }
    }

    /// What such a tool needs in order to keep, as the others do, the symbols and data that a test looks at.
    pub fn flags<'a>(&self) -> impl Iterator<Item = &'a str> {
        let flags: &[_] = match self {
            Self::Wild => &["--no-gc-sections"],
            Self::Yasm => &["-g", "dwarf2"],
            _ => &[],
        };
        flags.iter().copied()
    }

    /// Whether such a linker writes a map for `-Map`.
    pub fn writes_map(&self) -> bool {
        matches!(self, Self::Backpatch | Self::Bfd | Self::Gold | Self::Lld | Self::Mold)
    }

    /// Whether such a linker lays sections out from a script's `SECTIONS`.
    pub fn follows_scripts(&self) -> bool {
        !matches!(self, Self::Mold | Self::Wild)
    }
}

impl Identity {
    /// Recognises a tool by its `banner`, or else names it after its `program`.
    pub fn recognise(program: &str, banner: &str) -> Self {
        // A tool that does not know `--version` may echo its own path, and a path can hold any word.
        let lines = || banner.lines().take(3).filter(|line| !line.contains(program) || !program.contains('/'));
        let known = SIGNATURES.into_iter().find_map(|(signature, family)| {
            let (_, rest) = lines().find_map(|line| line.split_once(signature))?;
            let start = rest.find(|c: char| c.is_ascii_digit())?;
            let version = rest[start..].split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
            version.contains('.').then(|| Self { family, version: version.to_owned() })
        });
        known.unwrap_or_else(|| {
            let name = program.rsplit('/').next().unwrap_or(program).replace([' ', ']'], "-");
            Self { family: Family::Other(name), version: String::new() }
        })
    }

    /// Whether `name` means this tool: `lld`, `lld-19` and `lld-19.1` all mean lld 19.1.7.
    pub fn answers_to(&self, name: &str) -> bool {
        let Some(rest) = name.strip_prefix(self.family.name()) else { return false };
        let after_version = rest.strip_prefix('-').and_then(|version| self.version.strip_prefix(version));
        rest.is_empty() || after_version.is_some_and(|after| after.is_empty() || after.starts_with('.'))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{} {}", self.family.name(), self.version).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("GNU gold (GNU Binutils for Debian 2.40) 1.16", "gold 2.40")]
    #[case("Debian LLD 19.1.7 (compatible with GNU linkers)", "lld 19.1.7")]
    #[case("mold 1.10.1 (compatible with GNU ld)", "mold 1.10.1")]
    #[case("LLVM (http://llvm.org/):\n  LLVM version 20.0.0git", "llvm-mc 20.0.0")]
    #[case("usage: /backpatch/1.0/my-ld FILES", "my-ld")]
    fn banners_are_recognised(#[case] banner: &str, #[case] shown: &str) {
        assert_eq!(Identity::recognise("/backpatch/1.0/my-ld", banner).to_string(), shown);
    }

    #[test]
    fn a_version_matches_by_whole_numbers() {
        let lld = Identity { family: Family::Lld, version: "19.1.7".to_owned() };
        assert!(["lld", "lld-19", "lld-19.1.7"].iter().all(|name| lld.answers_to(name)));
        assert!(!["lld-1", "lld-14", "lldb", "ld"].iter().any(|name| lld.answers_to(name)));
    }
}
