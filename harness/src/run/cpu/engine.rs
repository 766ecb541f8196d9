//! Unicorn's C interface. The crate's own wrapper counts a reference in every hook, which is most
//! of the cost of the step budget.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr;

use unicorn_engine::{self as uc, ControlType, HookType, Mips32CpuModel, Mode, Prot, TlbType, uc_error};

use crate::Target;

/// What `uc_version` gives in the copy of Unicorn that the crate builds. The guards in this module
/// are for that copy's faults.
const VERSION: c_uint = 0x0201_04ff;

pub type Result<T = ()> = std::result::Result<T, uc_error>;

/// An open engine. No method but [`Engine::start`] and [`Engine::forget_code_at`] calls a hook.
pub struct Engine(*mut uc::uc_engine);

/// When a hook is called.
#[derive(Clone, Copy)]
pub enum Hook {
    Of(HookType),
    Instruction(uc::X86Insn),
}

/// A copy of all of the processor's state.
pub struct Context {
    saved: *mut uc::uc_context,
    size: usize,
}

macro_rules! control {
    ($engine:expr, $what:ident $(, $argument:expr)*) => {
        // SAFETY: the engine is open, and each use passes the argument types that unicorn.h gives for its control.
        Result::from(unsafe { uc::uc_ctl($engine.0, ControlType::$what | ControlType::IO_WRITE $(, $argument)*) })
    };
}

impl Engine {
    pub fn open(target: Target, code_buffer_bytes: u32) -> Result<Self> {
        // SAFETY: both pointers may be null.
        if unsafe { uc::uc_version(ptr::null_mut(), ptr::null_mut()) } != VERSION {
            return Err(uc_error::VERSION);
        }
        let (arch, mode) = match target {
            Target::Mips => (uc::Arch::MIPS, Mode::MIPS32 | Mode::BIG_ENDIAN),
            Target::Mipsel => (uc::Arch::MIPS, Mode::MIPS32),
            Target::I386 => (uc::Arch::X86, Mode::MODE_32),
            Target::X86_64 => (uc::Arch::X86, Mode::MODE_64),
            Target::I8086 => (uc::Arch::X86, Mode::MODE_16),
        };
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a live local.
        Result::from(unsafe { uc::uc_open(arch, mode, &raw mut handle) })?;
        let engine = Self(handle);
        if arch == uc::Arch::MIPS {
            control!(engine, CPU_MODEL, Mips32CpuModel::Model_24KF as c_int)?;
        }
        control!(engine, TCG_BUFFER_SIZE, code_buffer_bytes)?;
        control!(engine, TLB_TYPE, TlbType::VIRTUAL as c_int)?;
        control!(engine, UC_USE_EXITS, 1)?;
        Ok(engine)
    }

    /// Makes `ram` the physical memory from address 0.
    ///
    /// # Safety
    /// `ram` must outlive the engine, and must not be borrowed while the guest runs.
    pub unsafe fn attach(&self, ram: &mut [u8]) -> Result {
        // SAFETY: the caller's promise.
        unsafe { uc::uc_mem_map_ptr(self.0, 0, ram.len() as u64, Prot::ALL.0, ram.as_mut_ptr().cast()) }.into()
    }

    /// Sends accesses to `physical` to the two callbacks.
    ///
    /// # Safety
    /// `data` must be what the callbacks expect, for as long as the engine lives.
    pub unsafe fn attach_device(
        &self,
        physical: Range<u64>,
        (read, write): (uc::uc_cb_mmio_read_t, uc::uc_cb_mmio_write_t),
        data: *mut c_void,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe { uc::uc_mmio_map(self.0, physical.start, physical.end - physical.start, read, data, write, data) }
            .into()
    }

    /// Adds a hook over `addresses`, or over all.
    ///
    /// # Safety
    /// `callback` must have the signature that `kind` calls for, and `data` must be what it expects
    /// for as long as the engine lives.
    pub unsafe fn hook(
        &self,
        kind: Hook,
        addresses: Option<Range<u64>>,
        callback: *mut c_void,
        data: *mut c_void,
    ) -> Result {
        let (first, last) = addresses.map_or((1, 0), |addresses| (addresses.start, addresses.end - 1));
        let (kind, instruction) = match kind {
            Hook::Of(kind) => (kind, 0),
            Hook::Instruction(instruction) => (HookType::INSN, instruction as c_int),
        };
        // SAFETY: the caller's promise. Kinds that take no further argument ignore the last.
        unsafe { uc::uc_hook_add(self.0, &mut 0, kind.0 as c_int, callback, data, first, last, instruction) }.into()
    }

    /// A second handle on the engine, for the calls that run hooks.
    pub fn handle(&self) -> *mut uc::uc_engine {
        self.0
    }

    /// Runs from `address` until something stops it.
    ///
    /// # Safety
    /// The engine must be open, and nothing that its hooks use may be borrowed.
    pub unsafe fn start(handle: *mut uc::uc_engine, address: u64) -> Result {
        // SAFETY: the caller's promise.
        unsafe { uc::uc_emu_start(handle, address, 0, 0, 0) }.into()
    }

    /// Drops the compiled blocks that hold `address`.
    ///
    /// # Safety
    /// As for [`Engine::start`].
    pub unsafe fn forget_code_at(handle: *mut uc::uc_engine, address: u64) {
        let engine = std::mem::ManuallyDrop::new(Self(handle));
        let _ = control!(engine, TB_REMOVE_CACHE, address, address + 1);
    }

    // On an open engine, the calls below fail only for a register or a value that it does not have.

    pub fn stop(&self) {
        // SAFETY: the engine is open.
        unsafe { uc::uc_emu_stop(self.0) };
    }

    /// Chooses whether code compiled from now on can stop within a block.
    ///
    /// Unicorn calls a function after every load and store to ask whether it should stop, which
    /// halves its speed. It has a switch for that, `no_exit_request`, but no control for the switch.
    /// So we find it in `struct uc_struct`, behind two fields whose values we know.
    pub fn set_stops_within_blocks(&self, stops: bool) {
        /// The structure ends with 64 jump buffers, so it is far larger than this.
        const SEARCHED: usize = 4096;
        const SWITCH: usize = 22;
        // SAFETY: the engine is open, and so is a zero-initialised structure of more than `SEARCHED` bytes.
        let (fields, context_size) = unsafe {
            let context_size = (uc::uc_context_size(self.0) - Context::HEADER) as u32;
            (std::slice::from_raw_parts_mut(self.0.cast::<u8>(), SEARCHED), context_size)
        };
        let known = [uc::ContextMode::CPU.0, context_size].map(u32::to_ne_bytes);
        let found = memchr::memmem::find(fields, known.as_flattened());
        // `init_done` follows the switch.
        if let Some([switch, 1]) = found.and_then(|start| fields.get_mut(start + SWITCH..start + SWITCH + 2)) {
            *switch = (!stops).into();
        }
    }

    pub fn forget_code(&self) {
        let _ = control!(self, TB_FLUSH);
    }

    pub fn forget_pages(&self) {
        let _ = control!(self, TLB_FLUSH);
    }

    /// Makes the engine stop where it would translate one of `addresses`.
    pub fn set_exits(&self, addresses: &[u64]) {
        let _ = control!(self, UC_EXITS, addresses.as_ptr(), addresses.len());
    }

    pub fn read(&self, register: impl Into<i32>) -> u128 {
        let mut value = [0_u128; 4];
        // SAFETY: no register is wider than the buffer.
        unsafe { uc::uc_reg_read(self.0, register.into(), (&raw mut value).cast()) };
        value[0]
    }

    pub fn write(&self, register: impl Into<i32>, value: u128) {
        let value = [value, 0, 0, 0];
        // SAFETY: no register is wider than the buffer.
        unsafe { uc::uc_reg_write(self.0, register.into(), (&raw const value).cast()) };
    }

    pub fn set_descriptor_table(&self, base: u64, limit: u32) {
        let table = uc::uc_x86_mmr { selector: 0, base, limit, flags: 0 };
        // SAFETY: GDTR takes this structure.
        unsafe { uc::uc_reg_write(self.0, uc::RegisterX86::GDTR.into(), (&raw const table).cast()) };
    }

    pub fn save(&self) -> Context {
        let mut saved = ptr::null_mut();
        // SAFETY: the engine is open. Unicorn aborts if it has no memory, so `saved` is then valid for `size` bytes.
        let mut context = unsafe {
            uc::uc_context_alloc(self.0, &raw mut saved);
            Context { saved, size: uc::uc_context_size(self.0) }
        };
        self.save_into(&mut context);
        context
    }

    pub fn save_into(&self, context: &mut Context) {
        // SAFETY: a process has one engine at a time, so the context is this one's.
        unsafe { uc::uc_context_save(self.0, context.saved) };
    }

    pub fn restore(&self, context: &Context) {
        // SAFETY: as in `save_into`.
        unsafe { uc::uc_context_restore(self.0, context.saved) };
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: the engine is open, and is not used again.
        unsafe { uc::uc_close(self.0) };
    }
}

impl Context {
    /// The size of `struct uc_context`, which the state follows.
    const HEADER: usize = 40;

    /// The state as words, for what no register gives access to.
    pub fn words(&mut self) -> &mut [u32] {
        // SAFETY: the allocation is `size` bytes, aligned by malloc, and filled by the save past its header.
        unsafe {
            std::slice::from_raw_parts_mut(self.saved.byte_add(Self::HEADER).cast(), (self.size - Self::HEADER) / 4)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it came from `uc_context_alloc`, and is not used again.
        unsafe { uc::uc_context_free(self.saved) };
    }
}
