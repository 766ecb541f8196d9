//! Threads. They take turns on the one processor, for a fixed number of steps each, so that a run
//! is the same every time.

use std::collections::VecDeque;

use unicorn_engine::{RegisterMIPS, RegisterX86};

use super::abi::{self, Arguments};
use super::numbers::{Thread as Call, Time};
use super::signals::Frame;
use super::{Exit, PROCESS_ID, Reply};
use crate::Target;
use crate::image::Permissions;
use crate::run::Stop;
use crate::run::cpu::{Context, Core};
use crate::run::host::Errno;
use crate::run::memory::PAGE;

const MOST_THREADS: usize = 1024;

#[derive(Default)]
pub struct Thread {
    /// Counted from the process's own identifier.
    number: u64,
    /// Where to store 0, and wake a waiter, on exit.
    clear_on_exit: u64,
    pub blocked_signals: u64,
    pub frames: Vec<Frame>,
}

/// What a thread waits for: a wake-up at a futex with one of these bits, or a time.
#[derive(Clone, Copy)]
struct Wait {
    futex: Option<(u64, u32)>,
    until: Option<u64>,
}

struct Parked {
    thread: Thread,
    context: Context,
    pc: u64,
    wait: Option<Wait>,
}

#[derive(Default)]
pub struct Threads {
    pub current: Thread,
    parked: VecDeque<Parked>,
    created: u64,
}

impl Threads {
    pub fn call(&mut self, cpu: &mut Core<'_, '_>, call: Call, arguments: &Arguments) -> Reply {
        const ABSOLUTE_TIME: u64 = 1;
        let [first, second, third, ..] = arguments.values;
        match call {
            Call::Clone => self.spawn(cpu, arguments),
            Call::Exit if self.parked.is_empty() => Err(Stop::Exited(first as u8).into()),
            Call::Exit => {
                if cpu.memory.write(self.current.clear_on_exit, &[0; 4]).is_ok() {
                    self.wake(self.current.clear_on_exit, u32::MAX, 1);
                }
                Err(self.run_next(cpu).map_or_else(Exit::Stop, |()| Exit::Switched))
            }
            Call::Id => Ok(PROCESS_ID + self.current.number),
            Call::SetTidAddress => {
                self.current.clear_on_exit = first;
                Ok(PROCESS_ID + self.current.number)
            }
            Call::SetThreadArea if cpu.target == Target::X86_64 => Err(Exit::Unknown),
            Call::SetThreadArea => set_thread_pointer(cpu, first),
            Call::ArchPrctl => {
                match first {
                    0x1001 => cpu.set_hidden(RegisterX86::GS_BASE, second),
                    0x1002 => cpu.set_hidden(RegisterX86::FS_BASE, second),
                    0x1003 => cpu.memory.write_numbers(second, 8, &[cpu.hidden(RegisterX86::FS_BASE)])?,
                    0x1004 => cpu.memory.write_numbers(second, 8, &[cpu.hidden(RegisterX86::GS_BASE)])?,
                    _ => return Err(Errno::INVAL.into()),
                }
                Ok(0)
            }
            Call::Yield => self.suspend(cpu, arguments, None),
            Call::Futex(time) => self.futex(cpu, arguments, time),
            Call::Sleep | Call::ClockSleep(_) => {
                let (address, time, flags) =
                    if let Call::ClockSleep(time) = call { (third, time, second) } else { (first, Time::Native, 0) };
                let from = if flags & ABSOLUTE_TIME == 0 { cpu.clock() } else { 0 };
                let until = Some(arguments.read_time(cpu, address, time)?.saturating_add(from));
                self.suspend(cpu, arguments, Some(Wait { futex: None, until }))
            }
        }
    }

    fn spawn(&mut self, cpu: &mut Core<'_, '_>, arguments: &Arguments) -> Reply {
        const SHARES_MEMORY_AND_PROCESS: u64 = 0x1_0100;
        const SET_TLS: u64 = 0x8_0000;
        const PARENT_SETS_ID: u64 = 0x10_0000;
        const CHILD_CLEARS_ID: u64 = 0x20_0000;
        const CHILD_SETS_ID: u64 = 0x100_0000;
        let [flags, stack, parent_id, fourth, fifth, _] = arguments.values;
        let (pointer, child_id) = if arguments.abi.is_64_bit() { (fifth, fourth) } else { (fourth, fifth) };
        if flags & SHARES_MEMORY_AND_PROCESS != SHARES_MEMORY_AND_PROCESS {
            return Err(Exit::Unknown);
        }
        if self.parked.len() + 1 >= MOST_THREADS {
            return Err(Errno::AGAIN.into());
        }
        self.created += 1;
        for (flag, address) in [(PARENT_SETS_ID, parent_id), (CHILD_SETS_ID, child_id)] {
            if flags & flag != 0 {
                cpu.memory.write_numbers(address, 4, &[PROCESS_ID + self.created])?;
            }
        }
        let (parent, pc) = (cpu.save(), cpu.pc);
        let prepared = if flags & SET_TLS == 0 { Ok(0) } else { set_thread_pointer(cpu, pointer) };
        abi::finish(cpu, arguments.abi, Ok(0));
        if stack != 0 {
            cpu.set_stack_pointer(stack);
        }
        let thread = Thread {
            number: self.created,
            clear_on_exit: if flags & CHILD_CLEARS_ID == 0 { 0 } else { child_id },
            blocked_signals: self.current.blocked_signals,
            frames: Vec::new(),
        };
        let child = Parked { thread, context: cpu.save(), pc: cpu.pc, wait: None };
        cpu.restore(&parent);
        cpu.pc = pc;
        prepared?;
        self.parked.push_back(child);
        Ok(PROCESS_ID + self.created)
    }

    fn futex(&mut self, cpu: &mut Core<'_, '_>, arguments: &Arguments, time: Time) -> Reply {
        const WAIT: u64 = 0;
        const WAKE: u64 = 1;
        const REQUEUE: u64 = 3;
        const COMPARE_AND_REQUEUE: u64 = 4;
        const WAIT_BITSET: u64 = 9;
        const WAKE_BITSET: u64 = 10;
        let [address, operation, value, timeout, _, last] = arguments.values;
        let operation = operation & 0x7f;
        let bits = if matches!(operation, WAIT_BITSET | WAKE_BITSET) { last as u32 } else { u32::MAX };
        match operation {
            WAIT | WAIT_BITSET if cpu.memory.read_number(address, 4)? as u32 != value as u32 => {
                Err(Errno::AGAIN.into())
            }
            WAIT | WAIT_BITSET => {
                let from = if operation == WAIT { cpu.clock() } else { 0 };
                let until = (timeout != 0).then(|| arguments.read_time(cpu, timeout, time)).transpose()?;
                let wait = Wait { futex: Some((address, bits)), until: until.map(|until| until.saturating_add(from)) };
                self.suspend(cpu, arguments, Some(wait))
            }
            WAKE | WAKE_BITSET => Ok(self.wake(address, bits, value as u32)),
            // A waiter must allow for being woken early.
            REQUEUE | COMPARE_AND_REQUEUE => Ok(self.wake(address, bits, u32::MAX)),
            _ => Err(Exit::Unknown),
        }
    }

    fn wake(&mut self, address: u64, bits: u32, most: u32) -> u64 {
        let waits_here = |wait: &Wait| wait.futex.is_some_and(|futex| futex.0 == address && futex.1 & bits != 0);
        let woken = self.parked.iter_mut().filter_map(|parked| parked.wait.take_if(|wait| waits_here(wait)));
        woken.take(most as usize).count() as u64
    }

    /// Returns 0 from the call, once `wait` is over.
    fn suspend(&mut self, cpu: &mut Core<'_, '_>, arguments: &Arguments, wait: Option<Wait>) -> Reply {
        let pc = cpu.pc;
        abi::finish(cpu, arguments.abi, Ok(0));
        self.park(cpu, wait);
        self.run_next(cpu).inspect_err(|_| cpu.pc = pc)?;
        Err(Exit::Switched)
    }

    /// Gives the next thread its turn.
    pub fn rotate(&mut self, cpu: &mut Core<'_, '_>) -> Result<(), Stop> {
        if self.parked.is_empty() {
            return Ok(());
        }
        self.park(cpu, None);
        self.run_next(cpu)
    }

    fn park(&mut self, cpu: &Core<'_, '_>, wait: Option<Wait>) {
        self.parked.push_back(Parked {
            thread: std::mem::take(&mut self.current),
            context: cpu.save(),
            pc: cpu.pc,
            wait,
        });
    }

    /// When every thread waits, the clock jumps to the first time that one waits for.
    fn run_next(&mut self, cpu: &mut Core<'_, '_>) -> Result<(), Stop> {
        let now = cpu.clock();
        let ready_at = |parked: &Parked| parked.wait.map_or(Some(now), |wait| wait.until.map(|until| until.max(now)));
        let times = self.parked.iter().enumerate().filter_map(|(index, parked)| Some((ready_at(parked)?, index)));
        let (time, index) = times.min().ok_or(Stop::Deadlock)?;
        let Parked { thread, context, pc, wait } = self.parked.remove(index).ok_or(Stop::Deadlock)?;
        cpu.sleep(time - now);
        cpu.restore(&context);
        (self.current, cpu.pc) = (thread, pc);
        if wait.is_some_and(|wait| wait.futex.is_some()) {
            abi::set_result(cpu, Err(Errno::TIMEDOUT));
        }
        Ok(())
    }
}

fn set_thread_pointer(cpu: &mut Core<'_, '_>, value: u64) -> Reply {
    match cpu.target {
        Target::Mips | Target::Mipsel => cpu.set_hidden(RegisterMIPS::CP0_USERLOCAL, value),
        Target::X86_64 => cpu.set_hidden(RegisterX86::FS_BASE, value),
        Target::I386 | Target::I8086 => return set_thread_segment(cpu, value),
    }
    Ok(0)
}

/// i386 reaches a thread's data through a segment, described by the `user_desc` at `address`.
fn set_thread_segment(cpu: &mut Core<'_, '_>, address: u64) -> Reply {
    const TABLE: u64 = 0xffff_f000;
    const STACK_ENTRY: u64 = 3;
    const FIRST_ENTRY: u64 = 12;
    let describe = |cpu: &mut Core<'_, '_>, entry: u64, base: u64, ring: u64| {
        // Writable data, present and accessed, 32-bit and 4 GiB long.
        let descriptor = 0x00cf_9300_0000_ffff | ring << 45 | (base & 0xff_ffff) << 16 | base >> 24 << 56;
        cpu.memory.load(TABLE + entry * 8, &descriptor.to_le_bytes())
    };
    let entry = match cpu.memory.read_number(address, 4)? {
        0xffff_ffff => FIRST_ENTRY,
        entry @ FIRST_ENTRY..=14 => entry,
        _ => return Err(Errno::INVAL.into()),
    };
    cpu.memory.write_numbers(address, 4, &[entry])?;
    cpu.memory.cover(TABLE..TABLE + PAGE, Permissions { read: true, ..Permissions::default() })?;
    let base = cpu.memory.read_number(address + 4, 4)?;
    describe(cpu, entry, base, 3)?;
    describe(cpu, STACK_ENTRY, 0, 0)?;
    cpu.set_descriptor_table(TABLE..TABLE + 16 * 8);
    // Loading any segment makes Unicorn take the stack's width from SS, which starts out as 16 bits.
    cpu.set_hidden(RegisterX86::SS, STACK_ENTRY * 8);
    if cpu.hidden(RegisterX86::GS) / 8 == entry {
        cpu.set_hidden(RegisterX86::GS, entry * 8 + 3);
    }
    Ok(0)
}
