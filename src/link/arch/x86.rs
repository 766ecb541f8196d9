//! Linking for x86.
//!
//! Position-independent code finds thread-local data by calling `__tls_get_addr`, which a static C
//! library lacks. The ABI fixes the bytes of those calls, so that the linker can replace each with
//! code of the same length that counts from the thread pointer. That rewrite is required.
//!
//! Turning a load from the GOT into a direct reference is not, so the slot stays, and the rewrite
//! is made only where it is sure: in code, for a whole slot, and within reach.

use object::elf;

use crate::link::fixups::{Fixup, Fixups};
use crate::reloc::{Slot, i386, x86_64};

pub const IFUNC_STUB_BYTES: u64 = 8;

/// New code for a stretch of a section.
#[derive(Clone, Copy, Debug)]
pub struct Rewrite {
    pub start: usize,
    code: [u8; 22],
    length: usize,
    /// Where the variable's offset from the thread pointer goes, counted from `start`.
    pub value_at: Option<usize>,
    /// Whether it replaces the call that the next relocation is for.
    pub covers_call: bool,
}

impl Rewrite {
    fn new(start: usize, parts: &[&[u8]], value_at: Option<usize>, covers_call: bool) -> Self {
        let (mut code, mut length) = ([0; 22], 0);
        for part in parts {
            code[length..length + part.len()].copy_from_slice(part);
            length += part.len();
        }
        Self { start, code, length, value_at, covers_call }
    }

    pub fn code(&self) -> &[u8] {
        &self.code[..self.length]
    }
}

#[inline]
pub fn is_tls_call(slot: Slot) -> bool {
    matches!(slot, Slot::ModuleAndOffset | Slot::Module | Slot::Descriptor)
}

#[inline]
pub fn is_descriptor_call(fixup: &Fixup) -> bool {
    fixup.is(&x86_64::R_X86_64_TLSDESC_CALL) || fixup.is(&i386::R_386_TLS_DESC_CALL)
}

/// The local-exec code for the general-dynamic, local-dynamic or descriptor sequence at `fixup`.
pub fn tls_sequence(fixups: &Fixups<'_, '_>, fixup: &Fixup) -> Option<Rewrite> {
    const VALUE: &[u8] = &[0; 4];
    const LOAD_FS: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0"; // mov %fs:0, %rax
    const LEA_RAX: &[u8] = b"\x48\x8d\x80"; // lea value(%rax), %rax
    const LOAD_GS: &[u8] = b"\x65\xa1\0\0\0\0"; // mov %gs:0, %eax
    const LEA_EAX: &[u8] = b"\x8d\x80"; // lea value(%eax), %eax
    let at = fixup.offset();
    let (before, rest) = fixups.section.data.split_at(at);
    if is_descriptor_call(fixup) {
        return rest.starts_with(b"\xff\x10").then(|| Rewrite::new(at, &[b"\x66\x90"], None, false));
    }
    if fixup.is(&x86_64::R_X86_64_GOTPC32_TLSDESC) {
        let &[.., rex @ (0x48 | 0x4c), 0x8d, modrm] = before else { return None };
        let to_register = [0x48 | rex >> 2 & 1, 0xc7, 0xc0 | modrm >> 3 & 7];
        return (modrm & 0xc7 == 5).then(|| Rewrite::new(at - 3, &[&to_register, VALUE], Some(3), false));
    }
    if fixup.is(&i386::R_386_TLS_GOTDESC) {
        let &[.., 0x8d, modrm @ 0x80..0xc0] = before else { return None };
        return (modrm & 7 != 4).then(|| Rewrite::new(at - 2, &[&[0x8d, modrm & 0x38 | 5], VALUE], Some(2), false));
    }
    let after = rest.get(4..)?;
    let is_general = fixup.slot() == Some(Slot::ModuleAndOffset);
    let is_64_bit = fixup.is(&x86_64::R_X86_64_TLSGD) || fixup.is(&x86_64::R_X86_64_TLSLD);
    let with_call = |back: usize, parts: &[&[u8]], value_at| Rewrite::new(at - back, parts, value_at, true);
    let rewrite = match (is_64_bit, is_general, before, after) {
        (true, true, [.., 0x66, 0x48, 0x8d, 0x3d], [0x66, 0x66, 0x48, 0xe8, ..] | [0x66, 0x48, 0xff, 0x15, ..]) => {
            with_call(4, &[LOAD_FS, LEA_RAX, VALUE], Some(12))
        }
        (true, false, [.., 0x48, 0x8d, 0x3d], [0xe8, ..]) => with_call(3, &[&[0x66; 3], LOAD_FS], None),
        (true, false, [.., 0x48, 0x8d, 0x3d], [0xff, 0x15, ..]) => with_call(3, &[&[0x66; 4], LOAD_FS], None),
        // The large code model: movabs, add, call *%rax.
        (
            true,
            _,
            [.., 0x48, 0x8d, 0x3d],
            [0x48, 0xb8, _, _, _, _, _, _, _, _, 0x48 | 0x4c, 0x01, _, 0xff, 0xd0, ..],
        ) => {
            if is_general {
                with_call(3, &[LOAD_FS, LEA_RAX, VALUE, b"\x66\x0f\x1f\x44\0\0"], Some(12))
            } else {
                with_call(3, &[b"\x66\x66\x66\x66\x2e\x0f\x1f\x84\0\0\0\0\0", LOAD_FS], None)
            }
        }
        (false, true, [.., 0x8d, 0x04, 0x1d], [0xe8, ..]) => with_call(3, &[LOAD_GS, LEA_EAX, VALUE], Some(8)),
        (false, true, [.., 0x8d, 0x80..0x88], [0xff, 0x90..0x98, ..] | [0xe8, _, _, _, _, 0x90, ..]) => {
            with_call(2, &[LOAD_GS, LEA_EAX, VALUE], Some(8))
        }
        (false, false, [.., 0x8d, 0x80..0x88], [0xe8, ..]) => with_call(2, &[LOAD_GS, b"\x90\x8d\x74\x26\0"], None),
        (false, false, [.., 0x8d, 0x80..0x88], [0xff, 0x90..0x98, ..]) => {
            with_call(2, &[LOAD_GS, b"\x8d\xb6\0\0\0\0"], None)
        }
        _ => return None,
    };
    let (end, call) = (rewrite.start + rewrite.length, fixups.get(fixup.index + 1)?);
    (end <= fixups.section.data.len() && (at + 4..end).contains(&call.offset())).then_some(rewrite)
}

/// The two bytes that make the instruction before `fixup` use the address itself, not its slot.
#[inline]
pub fn direct_opcode(fixups: &Fixups<'_, '_>, fixup: &Fixup) -> Option<[u8; 2]> {
    let may_relax = fixup.is(&x86_64::R_X86_64_REX_GOTPCRELX) || fixup.is(&x86_64::R_X86_64_GOTPCRELX);
    if !may_relax || fixup.raw.addend != -4 || fixup.referent.is_ifunc() || !fixups.section.has(elf::SHF_EXECINSTR) {
        return None;
    }
    match fixups.section.data[..fixup.offset()] {
        [.., 0x8b, modrm] if modrm & 0xc7 == 5 => Some([0x8d, modrm]),
        [.., 0xff, 0x15] if fixup.is(&x86_64::R_X86_64_GOTPCRELX) => Some([0x67, 0xe8]),
        _ => None,
    }
}

/// Whether an i386 instruction names a GOT slot with no base register, and so needs its address.
#[inline]
pub fn lacks_got_base(fixups: &Fixups<'_, '_>, fixup: &Fixup) -> bool {
    let &[.., opcode, modrm] = &fixups.section.data[..fixup.offset()] else { return false };
    // Without the X, the byte before may be no ModRM at all, as in `add $x@GOT, %eax`.
    let has_modrm =
        fixup.is(&i386::R_386_GOT32X) || (fixup.is(&i386::R_386_GOT32) && matches!(opcode, 0x8b | 0x8d | 0xff));
    has_modrm && modrm & 0xc7 == 5 && fixups.section.has(elf::SHF_EXECINSTR)
}

/// `jmp *slot`, where `operand` is the slot's address on i386 and its distance on x86-64.
pub fn ifunc_stub(operand: u32) -> [u8; IFUNC_STUB_BYTES as usize] {
    let [a, b, c, d] = operand.to_le_bytes();
    [0xff, 0x25, a, b, c, d, 0x66, 0x90]
}
