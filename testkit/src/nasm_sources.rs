//! Real NASM sources, taken from the crates that package them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::workloads::crate_sources;

/// One project's sources, as one of its builds assembles them.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    /// What to call it.
    pub name: &'static str,
    package: (&'static str, &'static str),
    folder: &'static str,
    flags: &'static str,
    includes: &'static [&'static str],
}

const JPEG: (&str, &str) = ("mozjpeg-sys", "2.2.3");
const H264: (&str, &str) = ("openh264-sys2", "0.6.6");

/// The SIMD code of libjpeg-turbo, OpenH264 and ISA-L.
pub const PLAIN: [Library; 5] = [
    Library::new(
        "libjpeg-turbo, x86-64",
        JPEG,
        "vendor/simd/x86_64",
        "-f elf64 -DELF -D__x86_64__ -DPIC",
        &["vendor/simd/nasm"],
    ),
    Library::new("libjpeg-turbo, i386", JPEG, "vendor/simd/i386", "-f elf32 -DELF -DPIC", &["vendor/simd/nasm"]),
    Library::new(
        "OpenH264, x86-64",
        H264,
        "upstream/codec",
        "-f elf64 -DUNIX64 -DHAVE_AVX2",
        &["upstream/codec/common/x86"],
    ),
    Library::new(
        "OpenH264, i386",
        H264,
        "upstream/codec",
        "-f elf32 -DX86_32 -DX86_32_PICASM -DHAVE_AVX2",
        &["upstream/codec/common/x86"],
    ),
    Library::new(
        "ISA-L",
        ("isal-sys", "0.5.3"),
        "isa-l",
        "-f elf64 -DHAVE_AS_KNOWS_AVX512 -DAS_FEATURE_LEVEL=10",
        &["isa-l/include"],
    ),
];

/// rav1e and dav1d, which are written in the macros of x86inc.asm. They include a `config.asm`,
/// which may be empty.
pub const RAV1E: Library = Library::new(
    "rav1e",
    ("rav1e", "0.7.1"),
    "src/x86",
    "-f elf64 -Dprivate_prefix=rav1e -DARCH_X86_32=0 -DARCH_X86_64=1 -DPIC=1 -DSTACK_ALIGNMENT=16 -DHAVE_AVX512ICL=1",
    &["src"],
);

impl Library {
    const fn new(
        name: &'static str,
        package: (&'static str, &'static str),
        folder: &'static str,
        flags: &'static str,
        includes: &'static [&'static str],
    ) -> Self {
        Self { name, package, folder, flags, includes }
    }

    /// Each source, with the arguments that assemble it.
    pub fn sources(&self) -> Vec<(PathBuf, String)> {
        let root = crate_sources(self.package.0, self.package.1);
        let with_arguments = |path: PathBuf| {
            let folders = self.includes.iter().map(|folder| root.join(folder)).chain(path.parent().map(Path::to_owned));
            let includes: String = folders.map(|folder| format!(" '-I{}/'", folder.display())).collect();
            let arguments = format!("{}{includes} '{}'", self.flags, path.display());
            (path, arguments)
        };
        sources_under(&root.join(self.folder)).into_iter().map(with_arguments).collect()
    }
}

fn sources_under(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return path.extension().filter(|&extension| extension == "asm").map(|_| path.to_owned()).into_iter().collect();
    }
    let mut paths: Vec<_> =
        fs::read_dir(path).unwrap().flat_map(|entry| sources_under(&entry.unwrap().path())).collect();
    paths.sort();
    paths
}
