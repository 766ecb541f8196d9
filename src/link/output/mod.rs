//! The last phase: produces the bytes.
//!
//! The file is made in batches of neighbouring pieces, each in a small buffer that is used again,
//! so the whole output is never in memory unless the caller wants it there.

pub mod tables;

mod headers;
mod relocate;
mod symbols;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use backpatch_base::Arch;
use backpatch_base::diag::Diagnostic;
use object::elf;
use twox_hash::XxHash3_128;

pub use self::relocate::Failure;
use super::arch::mips_abi::Summary;
use super::error::Fallible;
use super::ids::{OutputId, SectionId};
use super::layout::{Job, Layout};
use super::options::BuildId;
use super::program::{Site, SymbolId};
use super::scan::Needs;
use super::select::Selection;
use super::workers::Workers;

const BATCH_BYTES: u64 = 64 << 10;

/// The results of all the earlier phases.
pub struct Link<'l, 'a> {
    pub job: &'l Job<'l, 'a>,
    pub layout: &'l Layout,
    pub selection: &'l Selection<'a>,
    pub needs: &'l Needs,
    abi: &'l Summary,
    got: u64,
    gp: u64,
    gp_distance: Option<SymbolId>,
}

/// Where the output goes. Bytes that are never put are zero.
pub trait Sink: Sync {
    /// Makes it at least this long.
    fn extend_to(&self, size: u64) -> io::Result<()>;
    fn put(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
}

impl Sink for File {
    fn extend_to(&self, size: u64) -> io::Result<()> {
        backpatch_base::output::allocate(self, size)
    }

    fn put(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }
}

impl Sink for Mutex<Vec<u8>> {
    fn extend_to(&self, size: u64) -> io::Result<()> {
        let mut bytes = self.lock().unwrap_or_else(PoisonError::into_inner);
        let size = bytes.len().max(size as usize);
        bytes.resize(size, 0);
        Ok(())
    }

    fn put(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.lock().unwrap_or_else(PoisonError::into_inner)[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Piece<'p> {
    offset: u64,
    size: u64,
    source: Source<'p>,
}

#[derive(Clone, Copy)]
enum Source<'p> {
    Section(SectionId),
    Ready(&'p [u8]),
    Repeated(&'p [u8]),
}

/// A share of the writing, for one thread.
enum Task<'p> {
    Headers,
    Batch(&'p [Piece<'p>]),
}

#[derive(Default)]
struct Done {
    hashes: Vec<u8>,
    failures: Vec<Failure>,
    warnings: Vec<Diagnostic>,
}

impl<'l, 'a> Link<'l, 'a> {
    pub fn new(
        job: &'l Job<'l, 'a>,
        layout: &'l Layout,
        selection: &'l Selection<'a>,
        needs: &'l Needs,
        abi: &'l Summary,
    ) -> Self {
        let program = job.program;
        let referent = |name: &[u8]| {
            program.globals.find(name).map(|id| program.global_referent(id)).filter(|it| it.site != Site::Undefined)
        };
        let is_final_mips = program.target.arch() == Arch::Mips && !job.options.is_relocatable();
        let gp = referent(b"_gp").filter(|_| is_final_mips).and_then(|gp| job.sum(layout, &gp, 0)).unwrap_or(0);
        let gp_distance = referent(b"_gp_disp").filter(|_| is_final_mips).map(|referent| referent.id);
        Self { job, layout, selection, needs, abi, got: layout.addresses[program.made.got], gp, gp_distance }
    }

    /// Writes the file, and returns the relocations that failed, in the order of the output.
    pub fn write(&self, sink: &dyn Sink, warnings: &mut Vec<Diagnostic>) -> Fallible<Vec<Failure>> {
        sink.extend_to(self.layout.contents_end)?;
        let mut pieces = self.pieces();
        pieces.sort_by_key(|piece| piece.offset);
        let mut start = pieces.first().map_or(0, |piece| piece.offset);
        let batches = pieces.chunk_by(|_, next| {
            let fits = next.offset + next.size - start <= BATCH_BYTES;
            start = if fits { start } else { next.offset };
            fits
        });
        let headers = (!self.job.is_flat()).then_some(Task::Headers);
        let tasks: Vec<_> = headers.into_iter().chain(batches.map(Task::Batch)).collect();
        let hash_place = self.build_id_place();
        let results = Workers::for_bytes(self.layout.contents_end).map_with(&tasks, |buffer: &mut Vec<u8>, task| {
            let mut done = Done::default();
            let mut put = |offset, bytes: &[u8]| {
                done.hashes.extend(
                    hash_place.iter().flat_map(|_| XxHash3_128::oneshot_with_seed(offset, bytes).to_le_bytes()),
                );
                sink.put(offset, bytes)
            };
            match task {
                Task::Batch(batch) => put(batch[0].offset, self.render(batch, buffer, &mut done.failures))?,
                Task::Headers => {
                    let blocks = self.elf_blocks(&mut done.warnings)?;
                    sink.extend_to(
                        blocks.iter().map(|(offset, bytes)| offset + bytes.len() as u64).max().unwrap_or(0),
                    )?;
                    blocks.iter().try_for_each(|(offset, bytes)| put(*offset, bytes))?;
                }
            }
            Fallible::Ok(done)
        });
        let (mut hashes, mut failures) = (Vec::new(), Vec::new());
        for done in results {
            let done = done?;
            hashes.extend(done.hashes);
            failures.extend(done.failures);
            warnings.extend(done.warnings);
        }
        if let Some((offset, length)) = hash_place {
            let id = [0, 1].map(|seed| XxHash3_128::oneshot_with_seed(seed, &hashes).to_le_bytes());
            sink.put(offset, &id.as_flattened()[..length])?;
        }
        Ok(failures)
    }

    /// The offset in the file of a section's copy, if it has one.
    fn file_offset(&self, output: OutputId, address: u64) -> Option<u64> {
        let (described, placed) = (&self.job.plan.outputs[output], &self.layout.outputs[output]);
        let is_stored = described.has_contents() && (described.has(elf::SHF_ALLOC) || !self.job.is_flat());
        is_stored.then(|| placed.offset + (address - placed.address))
    }

    fn build_id_place(&self) -> Option<(u64, usize)> {
        let (Some(BuildId::Hash { bytes }), id) = (&self.job.options.build_id, self.job.program.made.build_id) else {
            return None;
        };
        let offset = self.file_offset(
            self.job.plan.output_of[id].filter(|_| self.layout.sizes[id] > 0)?,
            self.layout.addresses[id],
        )?;
        Some((offset + tables::NOTE_HEADER_BYTES, *bytes))
    }

    fn pieces(&self) -> Vec<Piece<'l>> {
        let (job, layout) = (self.job, self.layout);
        let mut pieces = Vec::with_capacity(layout.sizes.len() + layout.fillers.len());
        for (output, described) in job.plan.ordered() {
            for id in described
                .sections()
                .filter(|&id| layout.sizes[id] > 0 && job.program.sections[id].kind != elf::SHT_NOBITS)
            {
                let source = job.merged.contents(id).map_or(Source::Section(id), Source::Ready);
                pieces.extend(self.file_offset(output, layout.addresses[id]).map(|offset| Piece {
                    offset,
                    size: layout.sizes[id],
                    source,
                }));
            }
        }
        for filler in &layout.fillers {
            let piece = |offset| Piece { offset, size: filler.size, source: Source::Repeated(&filler.pattern) };
            pieces.extend(self.file_offset(filler.output, filler.address).map(piece));
        }
        pieces
    }

    fn render<'b>(&'b self, batch: &[Piece<'b>], buffer: &'b mut Vec<u8>, failures: &mut Vec<Failure>) -> &'b [u8] {
        let program = self.job.program;
        match batch {
            [Piece { source: Source::Ready(bytes), .. }] => return bytes,
            [Piece { source: Source::Section(id), .. }] if self.is_verbatim(*id) => return program.sections[*id].data,
            _ => buffer.clear(),
        }
        for piece in batch {
            let (start, size) = ((piece.offset - batch[0].offset) as usize, piece.size as usize);
            buffer.resize(start, 0);
            match piece.source {
                Source::Ready(bytes) => buffer.extend_from_slice(bytes),
                Source::Repeated(pattern) => buffer.extend(pattern.iter().cycle().take(size)),
                Source::Section(id) => {
                    let data = program.sections[id].data;
                    if program.is_made(id) {
                        buffer.resize(start + size, 0);
                        self.fill_table(id, &mut buffer[start..]);
                    } else if let Some(edited) = self.job.frames.find(id) {
                        buffer.resize(start + size, 0);
                        self.job.frames.copy(edited, data, program.target.endian(), &mut buffer[start..]);
                    } else {
                        buffer.extend_from_slice(data);
                    }
                    self.relocate(id, &mut buffer[start..], failures);
                    if self.job.plan.reverses(id, &program.sections[id]) {
                        buffer[start..].reverse();
                        buffer[start..].chunks_exact_mut(program.target.pointer_bytes()).for_each(<[u8]>::reverse);
                    }
                }
            }
        }
        buffer
    }

    fn is_verbatim(&self, id: SectionId) -> bool {
        let section = &self.job.program.sections[id];
        section.relocations.is_empty() && !section.is_frames() && !self.job.program.is_made(id)
    }
}
