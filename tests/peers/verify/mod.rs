//! `backpatch verify` on what real linkers write.

mod mislinks;
mod modes;
mod mutation;

use testkit::Target;
use testkit::links::Linker;

/// wild is left to the long suites, since it must be built first.
fn linkers(target: Target) -> impl Iterator<Item = Linker> {
    Linker::ALL.into_iter().filter(move |&linker| linker != Linker::Wild && linker.supports(target))
}

fn program(name: &str) -> String {
    testkit::repository().join("tests/peers/verify/programs").join(name).display().to_string()
}
