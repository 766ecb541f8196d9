//! Backpatching in the old way: flat output that goes to its file while the source is still read.
//!
//! The first section leaves memory a window at a time. A reference to a label that has not
//! appeared by then leaves a placeholder. Plain references to one label form a chain: each
//! placeholder holds the distance back to the one before, so memory keeps only the last. At the
//! end, one sweep up the file loads each window that has chains, follows them, and stores it again.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use backpatch_base::source::Span;
use foldhash::HashMap;

use super::emit::Contents;
use super::eval::Stage;
use super::section::PlacedFixup;
use super::{Assembly, BlockId, Error, Fixup, SectionId};
use crate::expr::Expr;

#[derive(Debug)]
pub(super) struct Stream {
    file: File,
    /// The section's address when its first window left.
    address: Option<u64>,
    /// Those that have placeholders, ascending.
    windows: Vec<Window>,
}

#[derive(Debug)]
struct Window {
    offsets: Range<u32>,
    chains: Vec<Chain>,
}

/// The same fixup in `count` places.
#[derive(Debug)]
struct Chain {
    fixup: Fixup,
    last: u32,
    count: u32,
}

pub(super) const WINDOW_BYTES: usize = 1 << 17;

impl Assembly {
    /// Sends the first section's bytes to `file` as they come. It must be readable and writable.
    pub fn stream_to(&mut self, file: File) {
        self.stream = Some(Box::new(Stream { file, address: None, windows: Vec::new() }));
    }

    /// Whether any bytes have left.
    pub fn has_streamed(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.address.is_some())
    }

    /// Whether what is appended now can leave before the layout.
    pub(super) fn is_streaming(&self) -> bool {
        self.stream.is_some() && self.current == BlockId::FIRST && self.block().fragments.is_empty()
    }

    /// Writes the window if it is full. Call this only between statements, or within plain bytes.
    #[inline]
    pub(super) fn drain(&mut self) {
        if self.is_streaming() && self.block().bytes.len() >= WINDOW_BYTES {
            self.write_window();
        }
    }

    #[cold]
    fn write_window(&mut self) {
        /// A front end may still revise its last few instructions.
        const KEPT_BYTES: u32 = 64;
        self.place_sections();
        let block = self.block_mut();
        let (start, mut end) = (block.written, block.len() - KEPT_BYTES);
        block.fixups.sort_by_key(|placed| placed.offset);
        let count = block.fixups.partition_point(|placed| placed.offset < end);
        let fixups: Vec<_> = block.fixups.drain(..count).collect();
        end = fixups.iter().map(|placed| placed.offset + placed.fixup.kind.field.size() as u32).fold(end, u32::max);
        let mut contents =
            Contents::new(SectionId::TEXT, start.into(), block.bytes.drain(..(end - start) as usize).collect());
        block.written = end;

        let chains = self.patch_or_chain(&mut contents, fixups);
        let address = self.section_address(SectionId::TEXT);
        let Some(stream) = &mut self.stream else { return };
        stream.address.get_or_insert(address);
        stream.windows.extend((!chains.is_empty()).then_some(Window { offsets: start..end, chains }));
        if let Err(error) = stream.file.write_all_at(&contents.bytes, start.into()) {
            self.report(cannot_write(&error));
        }
        self.sources.release();
    }

    fn patch_or_chain(&mut self, contents: &mut Contents, fixups: Vec<PlacedFixup>) -> Vec<Chain> {
        let (mut chains, mut open) = (Vec::<Chain>::new(), HashMap::default());
        for PlacedFixup { offset, fixup, .. } in fixups {
            if self.is_settled(fixup.value) {
                self.apply_fixup(contents, offset.into(), &fixup).unwrap_or_else(|error| self.report(error));
                continue;
            }
            let index = open.entry((fixup.value, std::ptr::from_ref(fixup.kind))).or_insert(chains.len());
            let (field, placeholder) =
                (fixup.kind.field, &mut contents.bytes[(u64::from(offset) - contents.start) as usize..]);
            // A field too narrow for the link starts a new chain.
            match chains.get_mut(*index) {
                Some(chain) if field.store_link(placeholder, self.target.endian(), offset - chain.last) => {
                    (chain.last, chain.count) = (offset, chain.count + 1);
                }
                _ => {
                    *index = chains.len();
                    chains.push(Chain { fixup, last: offset, count: 1 });
                }
            }
        }
        chains.shrink_to_fit();
        chains
    }

    /// Whether nothing that is still to be read can change the value of `expr`.
    fn is_settled(&self, expr: Expr) -> bool {
        self.evaluate(expr, Stage::Reading).is_ok_and(|value| {
            let mut anchors = value.plus.iter().chain(&value.minus);
            anchors.all(|anchor| anchor.place.is_some_and(|place| place.block == BlockId::FIRST && place.fragment == 0))
        })
    }

    /// The ascending sweep, once the layout is final.
    pub(super) fn patch_stream(&self, errors: &mut Vec<Error>) {
        let Some(stream) = &self.stream else { return };
        if stream.address.is_some_and(|address| address != self.section_address(SectionId::TEXT)) {
            errors.push(Error::new(Span::NONE, "in one pass, the origin must be set before the code"));
        }
        let sweep = stream.windows.iter().try_for_each(|Window { offsets, chains }| {
            let mut contents = Contents::new(SectionId::TEXT, offsets.start.into(), vec![0; offsets.len()]);
            stream.file.read_exact_at(&mut contents.bytes, contents.start)?;
            for chain in chains {
                let (mut offset, mut failure) = (chain.last, None);
                for _ in 0..chain.count {
                    let placeholder = contents
                        .bytes
                        .get(offset.wrapping_sub(offsets.start) as usize..)
                        .ok_or(io::ErrorKind::InvalidData)?;
                    let link = chain.fixup.kind.field.link(placeholder, self.target.endian());
                    // The fixup's span is the first reference's, which is visited last.
                    failure = self.apply_fixup(&mut contents, offset.into(), &chain.fixup).err().or(failure);
                    offset = offset.wrapping_sub(link);
                }
                errors.extend(failure);
            }
            stream.file.write_all_at(&contents.bytes, contents.start)
        });
        errors.extend(sweep.err().as_ref().map(cannot_write));
    }
}

fn cannot_write(error: &io::Error) -> Error {
    Error::new(Span::NONE, format!("cannot write the output: {error}"))
}
