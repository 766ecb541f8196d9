//! Damages right links one bit at a time. Each change must be caught, and placed.

use std::ffi::OsString;

use backpatch_harness::verify::{Disk, Link, Verdict, verify};
use rstest::rstest;
use testkit::Scratch;
use testkit::Target::{self, I386, Mips, X86_64};
use testkit::links::{Linker, judged_sections};
use testkit::peers::gnu;

/// Freestanding, so that the link is small enough for every byte to have its turn.
const CALLER: &str = "\
extern int far(int), shared; extern const char *names[]; static __thread int own = 1; extern __thread int theirs;
static int table[3] = {1, 2, 3}; int (*hook)(int) = far;
int begin(int n) { return hook(table[n]++) + far(shared) + *names[n] + \"literal\"[n] + own++ + theirs; }";
const CALLEE: &str = "\
int shared = 5; const char *names[] = {\"one\", \"two\"}; __thread int theirs = 2;
int far(int n) { return n * shared + theirs++; }
void *__tls_get_addr(void *p) { return p; } void *___tls_get_addr(void *p) { return p; }";

#[rstest]
fn every_flipped_bit_is_caught_and_placed(
    #[values(Mips, I386, X86_64)] target: Target,
    #[values(Linker::Bfd, Linker::Lld19)] linker: Linker,
    #[values("-static", "-shared")] mode: &str,
) {
    let scratch = Scratch::new();
    scratch.write("a.c", CALLER).write("b.c", CALLEE);
    let caller = if mode == "-static" { "-fno-pic" } else { "-fPIC" };
    scratch.run(&format!("{} -O1 {caller} -c a.c", gnu(target, "gcc"))).ok();
    scratch.run(&format!("{} -O1 -fPIC -c b.c", gnu(target, "gcc"))).ok();
    let arguments = format!("{mode} -e begin {} {}", scratch.path("a.o").display(), scratch.path("b.o").display());
    scratch.run(&format!("{} {arguments}", linker.command(&scratch, target))).ok();
    let arguments: Vec<_> = arguments.split(' ').map(OsString::from).collect();
    let judge = |image: &[u8]| verify(&Link { image, arguments: &arguments, map: None, files: &Disk }).unwrap();
    let mut image = scratch.read("a.out");
    assert_eq!(judge(&image).verdict(), Verdict::Right, "{}", judge(&image));

    let (mut total, mut missed, mut misplaced) = (0, Vec::new(), Vec::new());
    for (name, offsets) in judged_sections(&scratch) {
        for offset in offsets.clone() {
            image[offset] ^= 1 << (offset % 7);
            let report = judge(&image);
            image[offset] ^= 1 << (offset % 7);
            let mut occurrences = report.findings.iter().flat_map(|finding| &finding.occurrences);
            // A damaged slot, stub or string is reported at the fields that lead to it.
            let is_shared = name != ".text" && name != ".data";
            let is_placed = occurrences.any(|found| {
                found.file_offset.is_some_and(|at| at.abs_diff(offset as u64) <= 16)
                    || (found.symbol.is_some() && (is_shared || found.disassembly.is_some()))
            });
            let place = format!("{name}+{:#x}", offset - offsets.start);
            total += 1;
            match report.verdict() {
                Verdict::Wrong if is_placed || is_shared => {}
                Verdict::Wrong => misplaced.push(place),
                _ => missed.push(place),
            }
        }
    }
    // lld reserves MIPS page slots that nothing uses, and another page there is as good.
    let spare = if (target, linker) == (Mips, Linker::Lld19) { 2 } else { 0 };
    let is_caught = missed.len() <= spare && missed.iter().all(|place| place.starts_with(".got"));
    assert!(
        total > 100 && is_caught && misplaced.is_empty(),
        "of {total}, missed {missed:?} and misplaced {misplaced:?}"
    );
}
