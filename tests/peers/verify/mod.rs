//! `backpatch verify` on what real linkers write.

mod mislinks;
mod modes;
mod mutation;

use testkit::Target;
use testkit::links::Linker;

/// The linkers that Debian packages, and our own.
const LINKERS: [Linker; 6] = [Linker::Bfd, Linker::Gold, Linker::Lld14, Linker::Lld19, Linker::Mold, Linker::Ours];

fn linkers(target: Target) -> impl Iterator<Item = Linker> {
    LINKERS.into_iter().filter(move |linker| linker.supports(target))
}

fn program(name: &str) -> String {
    testkit::repository().join("tests/peers/verify/programs").join(name).display().to_string()
}
