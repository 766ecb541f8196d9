//! Finds which of a submission's words came from which source line, when their number differs.

use std::ops::Range;

use crate::decode::mips::{Register, Word};

/// The most words that one line may become.
const LONGEST: usize = 5;
const SLACK: usize = 8;
const MOST_CELLS: usize = 1 << 21;

/// What one source line should become.
pub struct Chunk<'a> {
    pub words: &'a [u32],
    pub is_pseudo: bool,
    /// Whether its low bits depend on where labels fall.
    pub uses_label: bool,
}

impl Chunk<'_> {
    fn cost(&self, actual: &[u32]) -> u32 {
        let pairs = || self.words.iter().zip(actual);
        if self.words == actual {
            0
        } else if actual.is_empty() {
            12
        } else if self.words.len() == actual.len() && self.uses_label && pairs().all(|(a, b)| (a ^ b) >> 16 == 0) {
            1
        } else if self.is_pseudo {
            self.cost_as_expansion(actual)
        } else if actual.len() == self.words.len() {
            if pairs().all(|(a, b)| (a ^ b) >> 26 == 0) { 6 } else { 9 }
        } else {
            let is_kept = actual.starts_with(self.words) || actual.ends_with(self.words);
            12 * actual.len().abs_diff(self.words.len()) as u32 + if is_kept { 0 } else { 9 }
        }
    }

    /// Another expansion ends by doing the same thing, and touches no other register.
    fn cost_as_expansion(&self, actual: &[u32]) -> u32 {
        let all = |words: &[u32], of: fn(Word) -> Vec<Register>| {
            words.iter().flat_map(|&word| of(Word(word))).collect::<Vec<_>>()
        };
        let last = |words: &[u32]| words.last().map(|&word| (Word(word).writes(), Word(word).flow(0).is_branch()));
        let strays = |found: Vec<Register>, due: Vec<Register>| {
            found
                .iter()
                .filter(|register| !due.contains(register) && !matches!(register, Register::General(0 | 1)))
                .count() as u32
        };
        let writes = strays(all(actual, Word::writes), all(self.words, Word::writes));
        let reads = strays(all(&actual[..1], Word::reads), all(&self.words[..1], Word::reads));
        2 + 4 * u32::from(last(actual) != last(self.words)) + 8 * writes + reads
    }
}

/// A range of `actual` for each chunk, in order. Words may be left over at the end.
pub fn align(chunks: &[Chunk<'_>], actual: &[u32]) -> Vec<Range<usize>> {
    let expected: usize = chunks.iter().map(|chunk| chunk.words.len()).sum();
    let behind = expected.saturating_sub(actual.len()) + SLACK;
    let width = behind + actual.len().saturating_sub(expected) + SLACK + 1;
    let ends = chunks.iter().scan(0, |end, chunk| {
        *end += chunk.words.len();
        Some(*end)
    });
    let starts: Vec<usize> = [0].into_iter().chain(ends).collect();
    let in_step = || starts.windows(2).map(|pair| pair[0].min(actual.len())..pair[1].min(actual.len())).collect();
    if width * starts.len() > MOST_CELLS
        || (expected == actual.len() && chunks.iter().all(|chunk| !chunk.is_pseudo) && chunks.len() > 1000)
    {
        return in_step();
    }
    // The cell (row, column) holds the least cost of the first `row` chunks, ending `column - behind` words late.
    let column_of =
        |row: usize, position: usize| (position + behind).checked_sub(starts[row]).filter(|&column| column < width);
    let mut cells = vec![(u32::MAX, 0); width * starts.len()];
    cells[behind].0 = 0;
    for (row, chunk) in chunks.iter().enumerate() {
        for column in 0..width {
            let (cost, _) = cells[row * width + column];
            let Some(start) = (starts[row] + column).checked_sub(behind).filter(|_| cost != u32::MAX) else { continue };
            for length in (0..=LONGEST.max(chunk.words.len())).take_while(|length| start + length <= actual.len()) {
                if let Some(next) = column_of(row + 1, start + length) {
                    let cell = &mut cells[(row + 1) * width + next];
                    *cell = (*cell).min((cost + chunk.cost(&actual[start..start + length]), length));
                }
            }
        }
    }
    let cell = |row, position| Some(cells[row * width + column_of(row, position)?]).filter(|cell| cell.0 != u32::MAX);
    let total = |end: usize| Some((cell(chunks.len(), end)?.0 as usize + 11 * (actual.len() - end), end));
    let Some((_, mut end)) = (0..=actual.len()).filter_map(total).min() else { return in_step() };
    let mut ranges = Vec::new();
    for row in (1..=chunks.len()).rev() {
        let start = end - cell(row, end).map_or(0, |cell| cell.1);
        ranges.push(start..end);
        end = start;
    }
    ranges.reverse();
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_expansion_and_a_dropped_line_do_not_shift_the_rest() {
        let chunk = |words, is_pseudo| Chunk { words, is_pseudo, uses_label: false };
        let li_40000 = chunk(&[0x3c01_0000, 0x3428_9c40], true);
        let chunks =
            [li_40000, chunk(&[0x012a_4020], false), chunk(&[0x8d09_0004], false), chunk(&[0x03e0_0008], false)];
        assert_eq!(align(&chunks, &[0x3408_9c40, 0x012a_4020, 0x03e0_0008]), [0..1, 1..2, 2..2, 2..3]);
    }
}
