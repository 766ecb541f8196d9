use std::io::{self, Read};

use backpatch_harness::Target;
use backpatch_harness::run::{Console, Error, Options, Stop, Stream, execute, execute_with};

use crate::code::*;

#[test]
fn threads_run_side_by_side_and_nothing_carries_over() {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for round in 0..25 {
                    let code = thread * 25 + round;
                    let words = [lui(T0, 0x1001), lw(A0, 0, T0), addiu(A0, A0, code), sw(A0, 0, T0), EXIT[0], EXIT[1]];
                    assert_eq!(run(&words).stop, Stop::Exited(code as u8));
                    assert_eq!(run(&[lw(T0, 1, 0)]).pc, at(0));
                }
            });
        }
    });
}

#[test]
fn a_worker_does_not_hold_its_callers_pipes_open() {
    let (mut reader, writer) = io::pipe().unwrap();
    assert_eq!(run(&EXIT).stop, Stop::Exited(0));
    drop(writer);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_console_that_fails_ends_an_endless_program() {
    struct Closed;
    impl Console for Closed {
        fn write(&mut self, _: Stream, _: &[u8]) -> io::Result<()> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
    }
    let words = [li(V0, 4004), li(A0, 1), lui(A1, 0x1001), li(A2, 1), SYSCALL, beq(0, 0, -1), NOP];
    let options = Options { max_steps: u64::MAX, ..Options::default() };
    let result = execute_with(&image(Target::Mips, bytes(Target::Mips, &words)), &options, &mut Closed);
    assert!(matches!(result, Err(Error::Console(_))));
    assert_eq!(run(&EXIT).stop, Stop::Exited(0));
}

#[test]
fn a_program_over_the_memory_limit_is_refused() {
    let options = Options { max_memory: 1 << 20, ..Options::default() };
    let error = execute(&image(Target::Mips, bytes(Target::Mips, &EXIT)), &options).unwrap_err();
    assert!(error.to_string().contains("more memory than the limit"), "{error}");
}
