//! Real C programs, taken from the crates that package them and compiled by gcc on first use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::peers::gnu;
use crate::{Run, Target, cached};

/// A library, and a driver of ours that exercises it.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The name of the library.
    pub name: &'static str,
    /// What the program prints.
    pub prints: &'static str,
    package: (&'static str, &'static str),
    folder: &'static str,
    defines: &'static [&'static str],
    driver: &'static str,
}

/// SQLite, as one large file.
pub const SQLITE: Workload = Workload {
    name: "sqlite",
    prints: "100000|5000050000|1009\n",
    package: ("libsqlite3-sys", "0.41.0"),
    folder: "sqlite3",
    defines: &["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"],
    driver: include_str!("../workloads/sqlite.c"),
};

/// The Lua interpreter: many ordinary files, with floating point and `longjmp`.
pub const LUA: Workload = Workload {
    name: "lua",
    prints: "6765\t1.414\tcaught\ta,b,c\n",
    package: ("lua-src", "551.1.1"),
    folder: "lua-5.4.9",
    defines: &[],
    driver: include_str!("../workloads/lua.c"),
};

/// zlib.
pub const ZLIB: Workload = Workload {
    name: "zlib",
    prints: "cbf43926 same\n",
    package: ("libz-sys", "1.1.33"),
    folder: "src/zlib",
    defines: &["-DHAVE_UNISTD_H"],
    driver: include_str!("../workloads/zlib.c"),
};

/// Every workload.
pub const ALL: [Workload; 3] = [SQLITE, LUA, ZLIB];

/// A workload compiled for one target. Link its objects with `-lm`.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The assembly that gcc wrote, the driver's first.
    pub assembly: Vec<PathBuf>,
    /// GNU as's object for each.
    pub objects: Vec<PathBuf>,
}

impl Workload {
    /// Compiles with gcc's `flags`, such as `-O2 -g`.
    pub fn compile(&self, target: Target, flags: &str) -> Compiled {
        let library = self.sources();
        let mut sources: Vec<_> = fs::read_dir(&library).unwrap().map(|entry| entry.unwrap().path()).collect();
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        // One crate carries a second operating-system layer, for WebAssembly.
        sources.retain(|path| !path.ends_with("wasm32-wasi-vfs.c"));
        sources.sort();
        sources.insert(0, "driver.c".into());
        let folder = cached(&format!("{}/{target}{}", self.name, flags.replace(' ', "")), |folder| {
            fs::write(folder.join("driver.c"), self.driver).unwrap();
            let mut gcc = Command::new(gnu(target, "gcc"));
            gcc.args(flags.split_whitespace()).args(self.defines).arg("-I").arg(&library);
            gcc.args(["-c", "-save-temps"]).args(&sources).current_dir(folder).finish().ok();
        });
        let outputs = |extension| {
            sources.iter().map(|source| folder.join(source.file_name().unwrap()).with_extension(extension)).collect()
        };
        Compiled { assembly: outputs("s"), objects: outputs("o") }
    }

    /// The static program that GNU's tools make at `-O2`.
    pub fn executable(&self, target: Target) -> PathBuf {
        let link = |folder: &Path| {
            let mut gcc = Command::new(gnu(target, "gcc"));
            gcc.args(self.compile(target, "-O2").objects).args(["-static", "-lm"]).current_dir(folder).finish().ok();
        };
        cached(&format!("{}/{target}-static", self.name), link).join("a.out")
    }

    fn sources(&self) -> PathBuf {
        crate_sources(self.package.0, self.package.1).join(self.folder)
    }
}

/// The files of a crate, which is downloaded on first use.
pub fn crate_sources(package: &str, version: &str) -> PathBuf {
    let download = |folder: &Path| {
        let manifest = "[package]\nname = 'sources'\nedition = '2024'\n[lib]\npath = 'none.rs'\n[workspace]";
        let manifest =
            format!("{manifest}\n[dependencies]\n{package} = {{ version = '={version}', default-features = false }}\n");
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        let arguments = ["vendor", "--quiet", "--respect-source-config"];
        Command::new(env!("CARGO")).args(arguments).current_dir(folder).finish().ok();
    };
    cached(&format!("sources/{package}-{version}"), download).join("vendor").join(package)
}
