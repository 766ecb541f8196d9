//! Judges an object against what its source means.
//!
//! An assembler may name the symbol or its section, and on x86 choose among a few kinds. What it may not
//! change is the address that the relocation stands for.

use backpatch_base::{Arch, Endian};

use super::form::{Encoding, Field, Transfer};
use super::probe::{Definition, Probe, STRING_BYTES};
use crate::decode::{self, Flow};
use crate::object::{Object, Place, Relocation, Section, Symbol};

/// Why `object`, the main file's, does not say what `probe` says.
pub fn check(probe: &Probe, object: &Object<'_>) -> Result<(), String> {
    check_transfer(probe, object)?;
    let name = probe.symbol_name();
    // With no symbols to go by, the link and the run are left to judge.
    let Some(symbol) = object.symbol(&name) else { return Ok(()) };
    if probe.definition == Definition::Beside {
        return check_resolved(probe, object, symbol);
    }
    for (index, field) in probe.form.fields.iter().enumerate() {
        let Some((label, section)) =
            object.symbol(&probe.field_label(index)).and_then(|label| Some((label, object.section_of(label)?)))
        else {
            continue;
        };
        let offset = label.value.wrapping_sub(field.gap + size(field.encoding));
        check_field(probe, object, symbol, field, section, offset)
            .map_err(|why| format!("at {}+{offset:#x}, {why}", section.name))?;
    }
    Ok(())
}

fn check_transfer(probe: &Probe, object: &Object<'_>) -> Result<(), String> {
    let (Some(meant), Some(extent)) = (probe.form.transfer, probe.site_section()) else { return Ok(()) };
    let name = probe.site_section_name();
    let Some(section) = object.sections.iter().find(|section| section.name == name) else { return Ok(()) };
    let offset = (probe.site - extent.start) as u64;
    let jump = decode::decode(probe.target, offset, section.bytes.get(offset as usize..).unwrap_or_default());
    let meant = match (meant, jump.flow) {
        (Transfer::Call, Flow::Call(_)) | (Transfer::Jump, Flow::Jump(_)) | (Transfer::Branch, Flow::Branch(_)) => {
            return Ok(());
        }
        (Transfer::Call, _) => "a call",
        (Transfer::Jump, _) => "a plain jump",
        (Transfer::Branch, _) => "a conditional branch",
    };
    Err(format!("at {name}+{offset:#x}, `{}` stands where the source has {meant}", jump.text))
}

fn check_resolved(probe: &Probe, object: &Object<'_>, symbol: &Symbol<'_>) -> Result<(), String> {
    let Some(section) = object.section_of(symbol).filter(|section| section.relocations.is_empty()) else {
        return Ok(());
    };
    let offset = (probe.site - probe.symbol).max(0) as u64;
    let jump = decode::decode(probe.target, offset, section.bytes.get(offset as usize..).unwrap_or_default());
    if jump.flow.target() == Some(symbol.value) {
        return Ok(());
    }
    Err(format!(
        "at {}+{offset:#x}, `{}` misses {}, which is at {:#x}",
        section.name, jump.text, symbol.name, symbol.value
    ))
}

fn check_field(
    probe: &Probe,
    object: &Object<'_>,
    symbol: &Symbol<'_>,
    field: &Field,
    section: &Section<'_>,
    offset: u64,
) -> Result<(), String> {
    let position = section.relocations.iter().position(|relocation| relocation.offset == offset);
    let rest = &section.relocations[position.ok_or_else(|| format!("there is no relocation for {}", symbol.name))?..];
    let (relocation, named) = (&rest[0], &object.symbols[rest[0].symbol]);
    if !field.kinds.contains(&&*relocation.kind) {
        return Err(format!("the relocation is {}, but the source means {}", relocation.kind, field.kinds[0]));
    }
    let is_itself = named.name == symbol.name && !named.is_marker;
    let is_neighbour = matches!(named.place, Place::Section(_))
        && named.place == symbol.place
        && probe.definition != Definition::Overridden;
    if !is_itself && !is_neighbour {
        return Err(format!(
            "{} names {}, but the source names the {} symbol {}",
            relocation.kind,
            named.name,
            probe.definition.name(),
            symbol.name
        ));
    }
    let meant = (probe.addend + field.bias).wrapping_add(symbol.value.wrapping_sub(named.value) as i64);
    let (found, bits) = addend(object.target.endian(), field.encoding, section, rest)?;
    // On MIPS and i386 the field is all that there is, so addends agree if they agree in its bits.
    let unused = if object.target.is_64_bit() { 0 } else { 64 - bits };
    if found.wrapping_sub(meant) << unused != 0 {
        let found = found << unused >> unused;
        return Err(format!(
            "{} stands for {}{found:+}, but the source means {}{meant:+}",
            relocation.kind, named.name, named.name
        ));
    }
    let is_merged = object.section_of(symbol).is_some_and(Section::is_merged);
    if is_merged
        && named.is_marker
        && !(0..=STRING_BYTES).contains(&(probe.addend + field.bias))
        && object.target.arch() == Arch::X86
    {
        return Err(format!(
            "{} names {}{meant:+}, which lies in another merged string than {}",
            relocation.kind, named.name, symbol.name
        ));
    }
    Ok(())
}

fn size(encoding: Encoding) -> u64 {
    if let Encoding::Bytes(bytes) = encoding { bytes } else { 4 }
}

/// The addend of the first of `relocations`, and how many of its bits the object can hold.
fn addend(
    endian: Endian,
    encoding: Encoding,
    section: &Section<'_>,
    relocations: &[Relocation],
) -> Result<(i64, u32), String> {
    let first = &relocations[0];
    let contents = |relocation: &Relocation| {
        let bytes =
            section.bytes.get(relocation.offset as usize..).and_then(|rest| rest.get(..size(encoding) as usize));
        bytes.map(|bytes| endian.read(bytes) as i64).ok_or("the field lies outside its section")
    };
    Ok(match (first.addend, encoding) {
        (Some(addend), _) => (addend, 32),
        (None, Encoding::Bytes(bytes)) => (contents(first)?, bytes as u32 * 8),
        (None, Encoding::Immediate { bits, shift }) => (contents(first)? << shift, bits + shift),
        (None, Encoding::High) => {
            let low = relocations.iter().find(|low| low.kind == "R_MIPS_LO16" && low.symbol == first.symbol);
            let low = low.ok_or_else(|| format!("no R_MIPS_LO16 of the same symbol follows {}", first.kind))?;
            ((contents(first)? << 16) + i64::from(contents(low)? as i16), 32)
        }
    })
}
