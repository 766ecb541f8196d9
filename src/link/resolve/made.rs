//! The sections that no file holds: room for common symbols, and the linker's own tables.

use backpatch_base::{Arch, Target};
use foldhash::HashMap;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_NOBITS, SHT_PROGBITS};

use super::globals::Strength;
use super::loader::Loader;
use crate::link::error::{Fallible, Stop, show};
use crate::link::input::elf::{FileName, MIPS_ABIFLAGS, MIPS_REGINFO, Section};
use crate::link::options::{CommonOrder, Options};
use crate::link::program::{Made, Object, Reason, Site};

pub fn allocate_commons(loader: &mut Loader<'_>, target: Target, options: &Options) -> Fallible<()> {
    let small_limit = options.small_data_limit.unwrap_or(8);
    let mut sections = HashMap::default();
    let mut commons: Vec<_> =
        loader.globals.table.iter_mut().filter(|global| global.strength == Strength::Common).collect();
    if let Some(order) = options.common_order {
        commons.sort_by_key(|global| match (global.site, order) {
            (Site::Absolute(align), CommonOrder::Ascending) => align,
            (Site::Absolute(align), CommonOrder::Descending) => !align,
            _ => 0,
        });
    }
    for global in commons {
        let (Some(object), Site::Absolute(align)) = (global.definer, global.site) else { continue };
        let (name, extra): (&[u8], _) = match global.kind {
            elf::STT_TLS => (b".tcommon", elf::SHF_TLS),
            _ if target.arch() == Arch::Mips && (global.is_small_common || global.size <= small_limit) => {
                (b".scommon", SHF_WRITE)
            }
            _ => (b"COMMON", SHF_WRITE),
        };
        let id = *sections.entry((object, name)).or_insert_with(|| {
            loader.dropped.push(None);
            loader.sections.add(Section::made(name, SHT_NOBITS, SHF_ALLOC | SHF_WRITE | extra, 1, object))
        });
        let section = &mut loader.sections[id];
        let too_large = || Stop::because(format!("the common symbol `{}` is too large", show(global.name)));
        let align = u32::try_from(align).ok().and_then(u32::checked_next_power_of_two).ok_or_else(too_large)?;
        let offset = section.size.checked_next_multiple_of(align.into()).ok_or_else(too_large)?;
        (section.size, section.align) =
            (offset.checked_add(global.size).ok_or_else(too_large)?, section.align.max(align));
        (global.site, global.strength) = (Site::In(id, offset), Strength::Strong);
        if global.kind != elf::STT_TLS {
            global.kind = elf::STT_OBJECT;
        }
    }
    Ok(())
}

/// They start empty, and one that stays so never reaches the output.
pub fn add_sections(loader: &mut Loader<'_>, target: Target) -> Made {
    let (object, first, word) = (loader.objects.next_id(), loader.sections.len(), target.pointer_bytes() as u32);
    let mut add = |name: &'static str, kind, flags, align, entry_size| {
        loader.dropped.push(None);
        loader
            .sections
            .add(Section { entry_size, ..Section::made(name.as_bytes(), kind, SHF_ALLOC | flags, align, object) })
    };
    let made = Made {
        object,
        mips_abi: add(".MIPS.abiflags", MIPS_ABIFLAGS, SHF_ALLOC, 8, 24),
        mips_registers: add(".reginfo", MIPS_REGINFO, SHF_ALLOC, 4, 24),
        build_id: add(".note.gnu.build-id", elf::SHT_NOTE, SHF_ALLOC, 4, 0),
        ifunc_relocations: match target {
            Target::X86_64 => add(".rela.iplt", elf::SHT_RELA, SHF_ALLOC, 8, 24),
            _ => add(".rel.iplt", elf::SHT_REL, SHF_ALLOC, 4, 8),
        },
        ifunc_stubs: add(".iplt", SHT_PROGBITS, SHF_EXECINSTR, 8, 0),
        pic_stubs: add(".text", SHT_PROGBITS, SHF_EXECINSTR, 16, 0),
        frame_index: add(".eh_frame_hdr", SHT_PROGBITS, SHF_ALLOC, 4, 0),
        got: add(".got", SHT_PROGBITS, SHF_WRITE, if target.arch() == Arch::Mips { 16 } else { word }, word),
        ifunc_slots: add(".got.plt", SHT_PROGBITS, SHF_WRITE, word, word),
    };
    loader.objects.push(Object {
        name: FileName { path: "linker stubs", member: None },
        flags: 0,
        symbols: Default::default(),
        notes: Default::default(),
        groups: Vec::new(),
        sections: first..loader.sections.len(),
        section_ids: Vec::new(),
        global_ids: Vec::new(),
        position: usize::MAX,
        reason: Reason::Listed,
    });
    made
}
