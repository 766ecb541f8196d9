//! Reads the maps of GNU ld, gold, lld, mold and wild, and backpatch's own layout file.

/// The first line of a layout file.
const LAYOUT_HEADING: &str = "backpatch layout 1";

/// What a map says of one input section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'m> {
    /// A path, or `archive(member)`.
    pub file: &'m str,
    pub section: &'m str,
    pub address: u64,
}

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x").unwrap_or(word), 16).ok()
}

/// Splits off the first word.
fn word(line: &str) -> (&str, &str) {
    let line = line.trim_ascii_start();
    line.split_at(line.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(line.len()))
}

/// Lines that are not understood are passed over, since a map is only a hint.
pub fn entries(map: &str) -> Vec<Entry<'_>> {
    let first =
        map.lines().map(str::trim_ascii).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    match word(first).0 {
        _ if first == LAYOUT_HEADING => map.lines().filter_map(layout_entry).collect(),
        "VMA" | "Address" => map.lines().filter_map(column_entry).collect(),
        _ => gnu_entries(map),
    }
}

/// `ADDRESS SECTION FILE`.
fn layout_entry(line: &str) -> Option<Entry<'_>> {
    let (address, rest) = word(line);
    let (section, file) = word(rest);
    Some(Entry { file: file.trim_ascii(), section, address: hexadecimal(address)? })
}

/// lld and mold: some columns of numbers, then `FILE:(SECTION)`.
fn column_entry(line: &str) -> Option<Entry<'_>> {
    let (before, section) = line.trim_ascii_end().strip_suffix(')')?.rsplit_once(":(")?;
    let (address, mut file) = word(before);
    for _ in 0..if address.starts_with("0x") { 2 } else { 3 } {
        file = word(file).1;
    }
    Some(Entry { file: file.trim_ascii(), section, address: hexadecimal(address)? })
}

/// ` SECTION ADDRESS SIZE FILE`, broken after a long section name.
fn gnu_entries(map: &str) -> Vec<Entry<'_>> {
    let placed = ["Linker script and memory map", "Memory map"]
        .iter()
        .find_map(|heading| memchr::memmem::find(map.as_bytes(), heading.as_bytes()));
    let mut entries = Vec::new();
    let mut waiting = None;
    for line in map[placed.unwrap_or(0)..].lines() {
        let (section, rest) = match (line.as_bytes(), waiting.take()) {
            ([b' ', b' ', ..], Some(section)) => (section, line),
            ([b' ', first, ..], _) if !b" *".contains(first) => word(line),
            _ => continue,
        };
        let (address, rest) = word(rest);
        let (size, file) = word(rest);
        waiting = address.is_empty().then_some(section);
        let address = hexadecimal(address).filter(|_| size.starts_with("0x"));
        entries.extend(address.map(|address| Entry { file: file.trim_ascii(), section, address }));
    }
    entries
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "Discarded input sections\n .text.f 0x0 0x4 a.o\nMemory map\n.text 0x10 0x4\n .text.f\r\n      0x10   0x4 my lib.a(f.o)\r\n"
    )]
    #[case("VMA LMA Size Align Out\n 10 10 4 1 .text\n 10 10 4 1    my lib.a(f.o):(.text.f)\n")]
    #[case("VMA Size Align Out\n 0x10 4 1    my lib.a(f.o):(.text.f)\n 0x10 0 0 f\n")]
    #[case("backpatch layout 1\n# address section file\n0x10 .text.f my lib.a(f.o)\n")]
    fn each_format_gives_the_same_entry(#[case] map: &str) {
        assert_eq!(entries(map), [Entry { file: "my lib.a(f.o)", section: ".text.f", address: 0x10 }]);
    }
}
