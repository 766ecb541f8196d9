//! The keyboard and the display as words of memory. Programs poll them; they raise no interrupts.

use crate::run::cpu::Device;
use crate::run::host::Host;
use crate::run::{Simulator, Stop, Stream};

const RECEIVER_CONTROL: u64 = 0;
const RECEIVER_DATA: u64 = 4;
const TRANSMITTER_CONTROL: u64 = 8;
const TRANSMITTER_DATA: u64 = 12;

struct Terminal {
    /// What the receiver gives at the end of the input.
    at_end: u64,
}

pub fn device(simulator: Simulator) -> Box<dyn Device> {
    Box::new(Terminal { at_end: if simulator == Simulator::Course { u32::MAX.into() } else { 0 } })
}

impl Device for Terminal {
    fn read(&mut self, host: &mut Host<'_>, offset: u64) -> u64 {
        match offset & !3 {
            RECEIVER_CONTROL => host.has_input().into(),
            RECEIVER_DATA => host.read_through(1, None).first().map_or(self.at_end, |&byte| byte.into()),
            TRANSMITTER_CONTROL => 1,
            _ => 0,
        }
    }

    fn write(&mut self, host: &mut Host<'_>, offset: u64, value: u64) -> Result<(), Stop> {
        if offset & !3 == TRANSMITTER_DATA { host.write(Stream::Out, &[value as u8]) } else { Ok(()) }
    }
}
