//! The functions that Unicorn calls. None of them panics, since that would abort the worker.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;

use backpatch_base::Arch;
use unicorn_engine::{HookType, MemType, Prot, TlbEntry, X86Insn, uc_engine};

use super::engine::{self, Hook};
use super::{Core, Raised};
use crate::Target;
use crate::run::Access;
use crate::run::memory::Code;

/// Defines a callback whose last C argument is the core.
macro_rules! callback {
    ($(#[$attribute:meta])* fn $name:ident($core:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block) => {
        $(#[$attribute])*
        unsafe extern "C" fn $name(_: *mut uc_engine, $($argument: $type,)* core: *mut c_void) $(-> $result)? {
            // SAFETY: every hook is given `Core::this`, and runs only while `Cpu::resume` holds no borrow of it.
            let $core = unsafe { &mut *core.cast::<Core<'_, '_>>() };
            $body
        }
    };
}

callback! { fn mips_block(core, address: u64, size: u32) { core.enter_mips_block(address, size) } }
callback! { fn x86_block(core, address: u64, size: u32) { core.enter_x86_block(address, size) } }
callback! { fn mips_instruction(core, address: u64, _size: u32) { core.enter_mips_instruction(address) } }
callback! { fn x86_instruction(core, address: u64, _size: u32) { core.enter_x86_instruction(address) } }
callback! { fn exception(core, number: u32) { core.raise(Raised::Exception(number)) } }
callback! { fn syscall(core) { core.raise(Raised::Syscall) } }

callback! {
    fn time_stamp(core) -> c_int {
        const IS_DONE: c_int = 1;
        core.read_time_stamp(core.steps_through(core.engine_pc()));
        IS_DONE
    }
}

callback! {
    fn marked_instruction(core, address: u64, _size: u32) {
        if core.target.arch() == Arch::X86 && !core.precise {
            core.reach_x86_mark(address);
        }
    }
}

callback! {
    fn page_lookup(core, page: u64, kind: MemType, entry: *mut TlbEntry) -> bool {
        let access = match kind {
            MemType::FETCH => Access::Fetch,
            MemType::WRITE => Access::Write,
            _ => Access::Read,
        };
        let Some(found) = core.look_up(page, access) else {
            core.raised.get_or_insert(Raised::Refused { access, page });
            return false;
        };
        // SAFETY: Unicorn passes a place for the answer.
        unsafe { entry.write(found) };
        true
    }
}

callback! {
    fn device_read(core, offset: u64, _size: c_uint) -> u64 {
        core.device.as_mut().map_or(0, |device| device.read(core.host, offset))
    }
}

callback! {
    fn device_write(core, offset: u64, _size: c_uint, value: u64) {
        if let Some(Err(stop)) = core.device.as_mut().map(|device| device.write(core.host, offset, value)) {
            core.raise(Raised::Device(stop));
        }
    }
}

impl Core<'_, '_> {
    pub(super) fn install_hooks(&mut self) -> engine::Result {
        let block = if self.target.arch() == Arch::Mips { mips_block } else { x86_block };
        // SAFETY: each callback has its kind's signature. The core owns the engine, and closes it before its memory goes.
        unsafe {
            self.engine.attach(self.memory.ram())?;
            self.engine.hook(Hook::Of(HookType::TLB_FILL), None, page_lookup as _, self.this)?;
            self.engine.hook(Hook::Of(HookType::BLOCK), None, block as _, self.this)?;
            self.engine.hook(Hook::Of(HookType::INTR), None, exception as _, self.this)?;
            if self.target.arch() == Arch::X86 {
                self.engine.hook(Hook::Instruction(X86Insn::RDTSC), None, time_stamp as _, self.this)?;
            }
            if self.target == Target::X86_64 {
                self.engine.hook(Hook::Instruction(X86Insn::SYSCALL), None, syscall as _, self.this)?;
            }
        }
        Ok(())
    }

    pub(super) fn install_device(&mut self, physical: Range<u64>) -> engine::Result {
        // SAFETY: the callbacks expect the core, which owns the engine.
        unsafe { self.engine.attach_device(physical, (Some(device_read), Some(device_write)), self.this) }
    }

    // Adding a code hook fails only without memory, and Unicorn aborts before it can say so.

    pub(super) fn hook_every_instruction(&mut self) {
        let callback = if self.target.arch() == Arch::Mips { mips_instruction } else { x86_instruction };
        // SAFETY: as in `install_hooks`.
        let _ = unsafe { self.engine.hook(Hook::Of(HookType::CODE), None, callback as _, self.this) };
    }

    /// Hooks the instructions at `addresses`, or all, in the blocks that are compiled from now on.
    pub(super) fn mark(&mut self, addresses: Option<Range<u64>>) {
        // SAFETY: as in `install_hooks`.
        let _ = unsafe { self.engine.hook(Hook::Of(HookType::CODE), addresses, marked_instruction as _, self.this) };
    }

    /// Unicorn's stores are ten times slower on a page that it may also run. So a page is
    /// executable only once it has been fetched from, and from then on writable only once it has
    /// been stored to, which also tells us that its code may change.
    fn look_up(&mut self, page: u64, access: Access) -> Option<TlbEntry> {
        self.page_lookups += 1;
        if access == Access::Fetch && self.shadow.is_some() {
            return self.shadow_page(page).map(|paddr| TlbEntry { paddr, perms: Prot::EXEC });
        }
        let (paddr, permissions) = self.memory.translate(page).filter(|found| found.1.allow(access))?;
        match (access, self.target.arch()) {
            (Access::Fetch, arch) if !self.memory.code.contains_key(&page) => {
                self.memory.code.insert(page, Code::Unchanged);
                if arch == Arch::Mips {
                    self.guard_mips_page(page, page);
                }
            }
            (Access::Read | Access::Write, Arch::Mips) => self.repair_delay_slot(),
            _ => {}
        }
        let is_text = self.shadow.as_ref().is_some_and(|shadow| shadow.covers_page(page));
        let mut code = self.memory.code.get(&page).copied().or(is_text.then_some(Code::Unchanged));
        if access == Access::Write && code == Some(Code::Unchanged) {
            code = Some(Code::Rewritten);
            self.memory.code.insert(page, Code::Rewritten);
            self.x86.forget_code();
            self.mips.code_may_change |= self.shadow.is_some();
        }
        let mut perms = Prot::READ;
        if permissions.write && code != Some(Code::Unchanged) {
            perms |= Prot::WRITE;
        }
        if permissions.execute && code.is_some() && self.shadow.is_none() {
            perms |= Prot::EXEC;
        }
        Some(TlbEntry { paddr, perms })
    }
}
