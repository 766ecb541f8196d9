//! Signals that a program sends itself, or causes by a fault.
//!
//! The interrupted state stays on our side. A handler returns to an address where nothing is
//! mapped, and that fault restores it; so a handler cannot see or change it through its third argument.

use backpatch_base::Arch;
use unicorn_engine::RegisterX86;

use super::abi::Arguments;
use super::numbers::Signal as Call;
use super::{Linux, PROCESS_ID, Reply};
use crate::Target;
use crate::run::cpu::{Context, Core};
use crate::run::host::Errno;
use crate::run::memory::{Fault, Map};
use crate::run::{Access, Stop};

const RETURN_ADDRESS: u64 = 0xffff_e000;
const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;
const NO_DEFER: u64 = 0x4000_0000;
const RESET_HANDLER: u64 = 0x8000_0000;

/// MIPS's numbers for x86's signals 1 to 31.
const MIPS_NUMBERS: [u8; 31] =
    [1, 2, 3, 4, 5, 6, 10, 8, 9, 16, 11, 17, 13, 14, 15, 7, 18, 25, 23, 24, 26, 27, 21, 30, 31, 28, 29, 20, 22, 19, 12];

/// A signal from 1 to 64, by the guest's number for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(u8);

#[derive(Clone, Default)]
struct Action {
    handler: u64,
    flags: u64,
    blocks: u64,
    /// The structure as the program gave it.
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Signals {
    actions: Map<Signal, Action>,
    pending: u64,
    /// Those that were last sent to one thread, not to the process.
    directed: u64,
    is_mips: bool,
}

/// A handler under way.
pub struct Frame {
    stack: u64,
    context: Context,
    pc: u64,
    blocked: u64,
}

impl Signal {
    fn new(number: u64) -> Result<Self, Errno> {
        if (1..=64).contains(&number) { Ok(Self(number as u8)) } else { Err(Errno::INVAL) }
    }

    fn bit(self) -> u64 {
        1 << (self.0 - 1)
    }

    fn x86_number(self, is_mips: bool) -> u8 {
        let index = MIPS_NUMBERS.iter().position(|&number| is_mips && number == self.0);
        index.map_or(self.0, |index| index as u8 + 1)
    }
}

impl Signals {
    /// `si_code`, which says where a signal came from.
    fn code(&self, signal: Signal, fault: Option<&Stop>) -> i32 {
        const FROM_USER: i32 = 0;
        const FROM_THREAD_KILL: i32 = -6;
        const FROM_KERNEL: i32 = 128;
        match fault {
            None if self.directed & signal.bit() == 0 => FROM_USER,
            None => FROM_THREAD_KILL,
            // SEGV_MAPERR, FPE_INTDIV and BUS_ADRALN.
            Some(Stop::Unmapped { .. } | Stop::DivideError) => 1,
            Some(Stop::Misaligned { .. }) if self.is_mips => 1,
            // SEGV_ACCERR, FPE_INTOVF and ILL_ILLOPN.
            Some(Stop::Protected { .. } | Stop::Overflow) => 2,
            Some(Stop::ReservedInstruction) if !self.is_mips => 2,
            Some(_) => FROM_KERNEL,
        }
    }
}

/// The first 64 signals of a set, which is an array of `long`.
fn decode_set(cpu: &Core<'_, '_>, bytes: &[u8]) -> u64 {
    let value = cpu.memory.endian.read(&bytes[..8]);
    if cpu.target == Target::Mips { value.rotate_left(32) } else { value }
}

impl Linux {
    pub(super) fn signal_call(&mut self, cpu: &mut Core<'_, '_>, call: Call, arguments: &Arguments) -> Reply {
        let [first, second, third, ..] = arguments.values;
        self.signals.is_mips = arguments.is_mips();
        let number = match call {
            Call::Action => return self.set_action(cpu, Signal::new(first)?, arguments),
            Call::Mask => return self.set_mask(cpu, arguments),
            Call::Kill | Call::GroupKill if first as u32 != 0 && first != PROCESS_ID => return Err(Errno::SRCH.into()),
            Call::Kill | Call::ThreadKill => second,
            Call::GroupKill => third,
        };
        if number != 0 {
            let bit = Signal::new(number)?.bit();
            self.signals.pending |= bit;
            self.signals.directed = self.signals.directed & !bit | if matches!(call, Call::Kill) { 0 } else { bit };
        }
        Ok(0)
    }

    fn set_action(&mut self, cpu: &mut Core<'_, '_>, signal: Signal, arguments: &Arguments) -> Reply {
        const KILL: u8 = 9;
        let ([_, new, old, ..], word) = (arguments.values, arguments.word() as usize);
        let (handler, flags, set, size) =
            if arguments.is_mips() { (4, 0, 8, 24) } else { (0, word, 3 * word, 3 * word + 8) };
        let mut before = self.signals.actions.get(&signal).cloned().unwrap_or_default().bytes;
        if new != 0 {
            if signal.0 == KILL {
                return Err(Errno::INVAL.into());
            }
            let bytes = cpu.memory.read(new, size as u64)?;
            let [handler, flags] = [handler, flags].map(|offset| cpu.memory.endian.read(&bytes[offset..offset + word]));
            self.signals
                .actions
                .insert(signal, Action { handler, flags, blocks: decode_set(cpu, &bytes[set..]), bytes });
        }
        if old != 0 {
            before.resize(size, 0);
            cpu.memory.write(old, &before)?;
        }
        Ok(0)
    }

    fn set_mask(&mut self, cpu: &mut Core<'_, '_>, arguments: &Arguments) -> Reply {
        let ([how, new, old, ..], before) = (arguments.values, self.threads.current.blocked_signals);
        if new != 0 {
            let set = decode_set(cpu, &cpu.memory.read(new, 8)?);
            self.threads.current.blocked_signals = match how.wrapping_sub(arguments.is_mips().into()) {
                0 => before | set,
                1 => before & !set,
                2 => set,
                _ => return Err(Errno::INVAL.into()),
            };
        }
        if old != 0 {
            let words = [before, before >> 32, 0, 0];
            cpu.memory.write_numbers(old, 4, &words[..if arguments.is_mips() { 4 } else { 2 }])?;
        }
        Ok(0)
    }

    fn handler(&self, signal: Signal) -> u64 {
        self.signals.actions.get(&signal).map_or(DEFAULT, |action| action.handler)
    }

    /// Takes the pending signals up to the first that has a handler or ends the process.
    pub(super) fn next_signal(&mut self) -> Result<Option<Signal>, Stop> {
        // CHLD, CONT, URG and WINCH are ignored; with nobody to continue the process, so are those that stop it.
        const HARMLESS: [u8; 8] = [17, 18, 19, 20, 21, 22, 23, 28];
        loop {
            let deliverable = self.signals.pending & !self.threads.current.blocked_signals;
            let Ok(signal) = Signal::new(u64::from(deliverable.trailing_zeros()) + 1) else { return Ok(None) };
            self.signals.pending &= !signal.bit();
            let number = signal.x86_number(self.signals.is_mips);
            match self.handler(signal) {
                DEFAULT if !HARMLESS.contains(&number) => return Err(Stop::Signal(number)),
                DEFAULT | IGNORE => {}
                _ => return Ok(Some(signal)),
            }
        }
    }

    /// Returns from a handler, or enters the one for `stop`, or else ends the run.
    pub(super) fn fault(&mut self, cpu: &mut Core<'_, '_>, stop: Stop) -> Result<(), Stop> {
        if stop == (Stop::Unmapped { access: Access::Fetch, address: RETURN_ADDRESS }) {
            let thread = &mut self.threads.current;
            // Handlers that left by `siglongjmp` have frames lower on the stack.
            thread.frames.retain(|frame| frame.stack >= cpu.stack_pointer());
            let Frame { context, pc, blocked, .. } = thread.frames.pop().ok_or(stop)?;
            cpu.restore(&context);
            (cpu.pc, thread.blocked_signals) = (pc, blocked);
            return self.next_signal()?.map_or(Ok(()), |signal| self.enter_handler(cpu, signal, None));
        }
        let Some(number) = stop.signal(cpu.target) else { return Err(stop) };
        let is_mips = cpu.target.arch() == Arch::Mips;
        let signal = Signal(if is_mips { MIPS_NUMBERS[usize::from(number) - 1] } else { number });
        if self.handler(signal) <= IGNORE || self.threads.current.blocked_signals & signal.bit() != 0 {
            return Err(stop);
        }
        // A fault in a delay slot returns to its branch.
        if is_mips && cpu.cancel_branch() {
            cpu.pc = cpu.pc.wrapping_sub(4);
        }
        self.enter_handler(cpu, signal, Some(&stop)).map_err(|_| stop)
    }

    pub(super) fn enter_handler(
        &mut self,
        cpu: &mut Core<'_, '_>,
        signal: Signal,
        fault: Option<&Stop>,
    ) -> Result<(), Stop> {
        const RED_ZONE: u64 = 128;
        const INFORMATION_BYTES: usize = 1280;
        let action = self.signals.actions.get(&signal).cloned().unwrap_or_default();
        let information = cpu.stack_pointer().saturating_sub(RED_ZONE + INFORMATION_BYTES as u64) & !15;
        let (context, pc) = (cpu.save(), cpu.pc);
        let mut bytes = [0; INFORMATION_BYTES];
        let word = cpu.target.pointer_bytes();
        cpu.memory.endian.write(&mut bytes[..4], signal.0.into());
        let code = self.signals.code(signal, fault);
        cpu.memory.endian.write(&mut bytes[if self.signals.is_mips { 4 } else { 8 }..][..4], code as u64);
        let address = fault.map_or(0, |fault| fault.address().unwrap_or(pc));
        cpu.memory.endian.write(&mut bytes[8 + word..][..word], address);
        let called =
            cpu.memory.write(information, &bytes).and_then(|()| call(cpu, action.handler, signal, information));
        called.map_err(|fault| cpu.bad_access(fault))?;

        let thread = &mut self.threads.current;
        thread.frames.retain(|frame| frame.stack > information);
        thread.frames.push(Frame { stack: information, context, pc, blocked: thread.blocked_signals });
        thread.blocked_signals |= action.blocks | if action.flags & NO_DEFER == 0 { signal.bit() } else { 0 };
        if action.flags & RESET_HANDLER != 0 {
            self.signals.actions.remove(&signal);
        }
        Ok(())
    }
}

/// Calls `handler(signal, information, context)`, with the stack below `information`.
fn call(cpu: &mut Core<'_, '_>, handler: u64, signal: Signal, information: u64) -> Result<(), Fault> {
    const DIRECTION_FLAG: u64 = 0x400;
    let arguments = [signal.0.into(), information, information + 128];
    let (registers, stack, pushed): (&[u32], _, _) = match cpu.target {
        Target::Mips | Target::Mipsel => (&[4, 5, 6, 25, 31], information.saturating_sub(32), Vec::new()),
        Target::X86_64 => (&[7, 6, 2], information.saturating_sub(8), vec![RETURN_ADDRESS]),
        Target::I386 | Target::I8086 => {
            (&[0, 2, 1], information.saturating_sub(20), [&[RETURN_ADDRESS], &arguments[..]].concat())
        }
    };
    cpu.memory.write_numbers(stack, cpu.target.pointer_bytes() as u64, &pushed)?;
    for (&number, value) in registers.iter().zip(arguments.into_iter().chain([handler, RETURN_ADDRESS])) {
        cpu.set_general(number, value);
    }
    if cpu.target.arch() == Arch::X86 {
        cpu.set_hidden(RegisterX86::EFLAGS, cpu.hidden(RegisterX86::EFLAGS) & !DIRECTION_FLAG);
    }
    cpu.set_stack_pointer(stack);
    cpu.pc = handler;
    Ok(())
}
