//! `test` and `hunt`.

use std::time::Instant;

use testkit::Scratch;

use crate::measure::Row;

const TESTS: usize = 300;
const CASES: u32 = 4000;
const GNU: &str = "--as mips-linux-gnu-as --ld mips-linux-gnu-ld";

pub fn rows() -> Vec<Row> {
    let scratch = Scratch::new();
    for number in 0..TESTS {
        let body = format!(
            ".globl __start\n__start: la $t0, value\nlw $a0, 0($t0)\nli $v0, 4001\nsyscall\n.data\n.space {}\nvalue: .word 0\n",
            4 * number
        );
        scratch.write(&format!("programs/{number}.s"), format!("# @target mips\n{body}"));
    }
    scratch.run("backpatch test --bless").ok();
    let build = "mips-linux-gnu-as $source -o a.o; mips-linux-gnu-ld a.o -o a";
    let each =
        |steps: &str| scratch.command(&format!("taskset -c 0 sh -ec 'for source in programs/*.s; do {steps}; done'"));
    let on_one_core = |line: &str| {
        scratch.command(&format!("taskset -c 0 '{}' {line} --jobs 1", testkit::backpatch_path().display()))
    };
    let hunt = format!("hunt --target mips --count {CASES}");
    let start = Instant::now();
    assert!(on_one_core(&hunt).output().unwrap().status.success());
    let rate = f64::from(CASES) / start.elapsed().as_secs_f64();
    vec![
        Row::processes(
            &format!("{TESTS} small tests on one core"),
            20.0,
            on_one_core("test"),
            vec![("a loop of GNU as, ld and qemu-user", each(&format!("{build}; qemu-mips a")))],
        ),
        Row::processes(
            &format!("{TESTS} tests with GNU's tools: their share of the time"),
            0.85,
            on_one_core(&format!("test {GNU}")),
            vec![("the tools alone", each(build))],
        ),
        Row {
            job: "hunt on one core".to_owned(),
            ours: format!("{rate:.0} cases/s"),
            peer: "500 cases/s".to_owned(),
            ratio: rate / 500.0,
            goal: 1.0,
        },
        Row::processes(
            "hunt on two cores",
            1.8,
            scratch.command(&format!("backpatch {hunt} --jobs 2")),
            vec![("one core", on_one_core(&hunt))],
        ),
    ]
}
