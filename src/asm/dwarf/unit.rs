//! The least compilation unit through which a debugger finds a line table.

use gimli::constants as dw;

use crate::asm::{Assembly, Place, SectionId};

/// Describes the whole of `sections`, whose line table is at `lines`.
pub(super) fn write(assembly: &mut Assembly, lines: Place, sections: &[SectionId], name: &[u8], folder: &[u8]) {
    const VERSION: u64 = 4;
    const ABBREVIATION: u64 = 1;
    let pointer_bytes = assembly.target.pointer_bytes().max(4);
    let append_to = |assembly: &mut Assembly, name: &[u8]| {
        let section = assembly.section_named(name);
        assembly.switch_to_end_of(section);
        assembly.here()
    };

    let ranges = append_to(assembly, b".debug_ranges");
    for &section in sections {
        let start = assembly.label_at(assembly.start_of(section));
        for bound in [start, start.plus(assembly.section_size(section) as i64)] {
            assembly.data(pointer_bytes, bound, Default::default());
        }
    }
    assembly.bytes(&[0; 16][..2 * pointer_bytes]);

    let abbreviations = append_to(assembly, b".debug_abbrev");
    assembly.bytes(&[ABBREVIATION as u8, dw::DW_TAG_compile_unit.0 as u8, dw::DW_CHILDREN_no.0]);
    for (attribute, form) in [
        (dw::DW_AT_stmt_list, dw::DW_FORM_sec_offset),
        (dw::DW_AT_ranges, dw::DW_FORM_sec_offset),
        (dw::DW_AT_low_pc, dw::DW_FORM_addr),
        (dw::DW_AT_name, dw::DW_FORM_string),
        (dw::DW_AT_comp_dir, dw::DW_FORM_string),
        (dw::DW_AT_language, dw::DW_FORM_data2),
    ] {
        assembly.bytes(&[attribute.0 as u8, form.0 as u8]);
    }
    assembly.bytes(&[0, 0, 0]);

    append_to(assembly, b".debug_info");
    assembly.with_length(|assembly| {
        assembly.number(VERSION, 2);
        assembly.address_of(abbreviations, 4);
        assembly.bytes(&[pointer_bytes as u8]);
        assembly.unsigned_leb(ABBREVIATION);
        assembly.address_of(lines, 4);
        assembly.address_of(ranges, 4);
        assembly.number(0, pointer_bytes);
        assembly.c_string(name);
        assembly.c_string(folder);
        assembly.number(dw::DW_LANG_Mips_Assembler.0.into(), 2);
    });
}
