//! Assignments whose output is ELF. An object is judged after a link, and a program by a run and the verifier.

mod object;
mod program;
mod sources;
mod x86;

pub use object::{Loaded, assembler_tests, load, object_case};
pub use program::{judge_program, linker_tests, program_case};

use super::assignment::Assignment;
use crate::toolchain::{Linking, Syntax, Translation, Trouble, Workspace};

fn message(trouble: Trouble) -> String {
    match trouble {
        Trouble::Refused(text)
        | Trouble::Unsupported(text)
        | Trouble::BadOutput(text)
        | Trouble::Crashed(text)
        | Trouble::TimedOut(text) => text,
        Trouble::Aborted(error) => error.to_string(),
    }
}

impl Assignment<'_> {
    fn reference_object(&self, source: &str) -> Result<Vec<u8>, String> {
        let mut files = Workspace::default();
        files.add("input.s", source.as_bytes());
        let job = Translation {
            target: self.course.target(),
            syntax: Syntax::Gnu,
            flags: &[],
            source: "input.s",
            output: "input.o",
        };
        self.toolchain.assemble(job, &mut files).map_err(message)?;
        Ok(files.get("input.o").ok_or("no object was made")?.to_vec())
    }

    fn reference_link(&self, mut files: Workspace, arguments: &[String]) -> Result<Vec<u8>, String> {
        self.toolchain
            .link(Linking { target: self.course.target(), arguments, output: "image", map: "map" }, &mut files)
            .map_err(message)?;
        Ok(files.get("image").ok_or("no image was made")?.to_vec())
    }
}
