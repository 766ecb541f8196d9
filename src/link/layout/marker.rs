//! The symbols that the linker defines when a program uses them and nothing else does.

use backpatch_base::Arch;
use foldhash::HashSet;
use object::elf;

use super::builtin::Rank;
use super::evaluate::Value;
use super::pass::Pass;
use super::plan::Output;
use crate::link::arch::mips::GP_BIAS;
use crate::link::program::Program;
use crate::link::script::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker<'a> {
    /// The start of the output section of this name.
    Start(&'a [u8]),
    End(&'a [u8]),
    FileHeader,
    EndOfCode,
    EndOfData,
    StartOfZeros,
    EndOfImage,
    Got,
    Gp,
    /// The distance from the instruction to `_gp`.
    GpDistance,
    IfuncsStart,
    IfuncsEnd,
    ThreadPointer,
}

impl<'a> Marker<'a> {
    pub fn bound_named(symbol: &'a [u8]) -> Option<Self> {
        symbol.strip_prefix(b"__start_").map(Self::Start).or_else(|| symbol.strip_prefix(b"__stop_").map(Self::End))
    }

    pub fn named(symbol: &'a [u8], arch: Arch) -> Option<Self> {
        Some(match (symbol, arch) {
            (b"__ehdr_start" | b"__executable_start", _) => Self::FileHeader,
            (b"_etext" | b"etext" | b"__etext", _) => Self::EndOfCode,
            (b"_edata" | b"edata", _) => Self::EndOfData,
            (b"__bss_start", _) | (b"_fbss", Arch::Mips) => Self::StartOfZeros,
            (b"_end" | b"end", _) => Self::EndOfImage,
            (b"_GLOBAL_OFFSET_TABLE_", _) => Self::Got,
            (b"__rel_iplt_start" | b"__rela_iplt_start", _) => Self::IfuncsStart,
            (b"__rel_iplt_end" | b"__rela_iplt_end", _) => Self::IfuncsEnd,
            (b"__preinit_array_start", _) => Self::Start(b".preinit_array"),
            (b"__preinit_array_end", _) => Self::End(b".preinit_array"),
            (b"__init_array_start", _) => Self::Start(b".init_array"),
            (b"__init_array_end", _) => Self::End(b".init_array"),
            (b"__fini_array_start", _) => Self::Start(b".fini_array"),
            (b"__fini_array_end", _) => Self::End(b".fini_array"),
            (b"__tdata_start", _) => Self::Start(b".tdata"),
            (b"_TLS_MODULE_BASE_", Arch::X86) => Self::ThreadPointer,
            (b"_ftext", Arch::Mips) => Self::Start(b".text"),
            (b"_fdata", Arch::Mips) => Self::Start(b".data"),
            (b"_gp" | b"__gnu_local_gp", Arch::Mips) => Self::Gp,
            (b"_gp_disp", Arch::Mips) => Self::GpDistance,
            _ => return Self::bound_named(symbol),
        })
    }

    /// Marks as computed each undefined symbol that is a marker.
    pub fn claim(program: &mut Program<'a>, script: &Script<'a>) {
        let arch = program.target.arch();
        if arch == Arch::Mips {
            program.globals.intern(b"_gp");
        }
        if !script.has_sections {
            [&b"__bss_start"[..], b"_edata", b"_end"].into_iter().for_each(|name| _ = program.globals.intern(name));
        }
        let live = program.sections.entries().filter(|(id, _)| program.dropped[*id].is_none());
        let names = live.map(|(_, section)| section.name).chain(script.outputs().map(|output| output.name));
        let bounded: HashSet<_> = names.filter(|name| !name.starts_with(b".")).collect();
        for global in program.globals.table.iter_mut().filter(|global| global.is_undefined()) {
            global.is_computed = match (Self::bound_named(global.name), Self::named(global.name, arch)) {
                (Some(Self::Start(name) | Self::End(name)), _) => bounded.contains(name),
                // glibc copes with headers that are not loaded only if this stays undefined.
                (_, Some(Self::FileHeader)) => !script.has_sections || script.loads_headers(),
                (_, marker) => marker.is_some(),
            };
        }
    }
}

impl Pass<'_, '_> {
    /// Parts that this pass has yet to place are where the last pass put them.
    pub fn marker(&self, marker: Marker<'_>) -> Value {
        let (plan, made, layout) = (self.job.plan, self.job.program.made, &self.layout);
        let end = |id| Value::relative(id, layout.outputs[id].size);
        let present = || plan.ordered().filter(|(id, output)| output.takes_memory() && layout.outputs[*id].size > 0);
        let end_of_last =
            |is_wanted: &dyn Fn(&Output<'_>) -> bool| present().rfind(|(_, it)| is_wanted(it)).map(|(id, _)| end(id));
        let within = |section, offset| {
            plan.output_of[section].map(|id| Value::at(id, layout, layout.addresses[section].wrapping_add(offset)))
        };
        let value = match marker {
            Marker::Start(name) => plan.named(name).map(|id| Value::relative(id, 0)),
            Marker::End(name) => plan.named(name).map(end),
            Marker::FileHeader => {
                present().next().map(|(id, _)| Value::at(id, layout, layout.header_address.unwrap_or(0)))
            }
            Marker::EndOfCode => end_of_last(&|output| output.has(elf::SHF_EXECINSTR)),
            Marker::EndOfData => end_of_last(&|output| output.has_contents()),
            Marker::StartOfZeros => match present().find(|(_, output)| !output.has_contents()) {
                Some((id, _)) => Some(Value::relative(id, 0)),
                None => end_of_last(&|_| true),
            },
            Marker::EndOfImage => end_of_last(&|_| true).map(|end| {
                let word = self.job.program.target.pointer_bytes() as u64;
                Value { number: end.number.wrapping_add(end.address(layout).wrapping_neg() % word), ..end }
            }),
            Marker::Got => within(made.got, 0),
            Marker::GpDistance => Some(Value::absolute(0)),
            Marker::Gp => {
                let is_small =
                    |output: &Output<'_>| matches!(output.rank(), Rank::Got | Rank::SmallData | Rank::SmallZeros);
                let small =
                    present().filter(|(_, output)| is_small(output)).min_by_key(|(id, _)| layout.outputs[*id].address);
                let got = within(made.got, GP_BIAS);
                if layout.sizes[made.got] > 0 { got } else { small.map(|(id, _)| Value::relative(id, GP_BIAS)).or(got) }
            }
            Marker::IfuncsStart => within(made.ifunc_relocations, 0),
            Marker::IfuncsEnd => within(made.ifunc_relocations, layout.sizes[made.ifunc_relocations]),
            Marker::ThreadPointer => Some(Value::absolute(layout.thread_pointer)),
        };
        // Bounds of something absent need only be equal, and within reach.
        value.or_else(|| present().next().map(|(id, _)| Value::relative(id, 0))).unwrap_or(Value::absolute(0))
    }
}
