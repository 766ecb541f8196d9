//! GNU as's command-line flags for MIPS. Each is honoured or refused.

use super::mode::{EXTENSIONS, FloatWidth, Mode, Refusal, isa_named, unsupported};
use crate::isa::mips::{Effort, Isa};

/// The settings that hold for the whole file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    /// Whether addresses come from the GOT.
    pub is_pic: bool,
    /// Whether the code can call position-independent code.
    pub has_abi_calls: bool,
    /// Whether `.cpload` must work in a shared library.
    pub is_shareable: bool,
    pub has_large_got: bool,
    /// The size of the largest datum to reach through `$gp`, if `-G` gave one.
    pub small_data: Option<u32>,
    /// Whether checks in macros trap, or branch around a `break`.
    pub traps: bool,
    /// Whether simple doubles are built in registers, or always loaded.
    pub builds_floats: bool,
    pub relaxes_branches: bool,
    pub effort: Effort,
    /// Whether `ll` and `sc` get the barriers that Loongson 3 needs, if a flag says.
    pub guards_atomics: Option<bool>,
    pub is_nan_2008: bool,
    pub describes_procedures: bool,
    pub pads_sections: bool,
}

const FLAGS: &str = "-march= -mtune= -mabi=32 -mips1 -mips2 -mips32 -mips32r2 -KPIC -call_shared -call_nonpic -non_shared \
    -xgot -mshared -mno-shared -mfp32 -mfpxx -mfp64 -mhard-float -msoft-float -msingle-float -mdouble-float -modd-spreg \
    -mno-odd-spreg --trap --break --relax-branch --no-relax-branch --construct-floats --no-construct-floats -mno-pdr";

/// What the flags ask for, or a message about the first that cannot be honoured.
pub(super) fn parse(flags: &[String]) -> Result<(Options, Mode), String> {
    let mut options = Options {
        is_pic: false,
        has_abi_calls: false,
        is_shareable: true,
        has_large_got: false,
        small_data: None,
        traps: false,
        builds_floats: true,
        relaxes_branches: false,
        effort: Effort::default(),
        guards_atomics: None,
        is_nan_2008: false,
        describes_procedures: true,
        pads_sections: true,
    };
    let (mut mode, mut levels) = (Mode::default(), [None; 2]);
    for flag in flags {
        apply(flag.trim_start_matches('-'), &mut options, &mut mode, &mut levels).map_err(|refusal| match refusal {
            Refusal::Because(why) => format!("`{flag}`: {why}"),
            Refusal::Unknown => {
                let advice = backpatch_base::diag::did_you_mean(flag, FLAGS.split_whitespace());
                format!("unknown flag `{flag}`{}", advice.map(|advice| format!("; {advice}")).unwrap_or_default())
            }
        })?;
    }
    mode.isa = match levels {
        [Some(level), Some(processor)] if level != processor => {
            return Err(format!("`-{level}` conflicts with `-march`, which means {processor}"));
        }
        [level, processor] => level.or(processor).unwrap_or(mode.isa),
    };
    if options.has_abi_calls && options.small_data.is_some_and(|size| size > 0) {
        return Err("`-G` cannot be used with `-KPIC` or `-call_nonpic`, where `$gp` points to the GOT".to_owned());
    }
    Ok((options, mode))
}

/// `levels` takes the ISA from `-mipsN`, and the one from `-march`.
fn apply(flag: &str, options: &mut Options, mode: &mut Mode, levels: &mut [Option<Isa>; 2]) -> Result<(), Refusal> {
    let switches_off = |prefix| flag.strip_prefix(prefix).is_some_and(|name| EXTENSIONS.contains(&name));
    match flag {
        "KPIC" | "call_shared" => (options.is_pic, options.has_abi_calls) = (true, true),
        "call_nonpic" => (options.is_pic, options.has_abi_calls) = (false, true),
        "non_shared" => (options.is_pic, options.has_abi_calls) = (false, false),
        "mshared" | "mno-shared" => options.is_shareable = flag == "mshared",
        "xgot" => options.has_large_got = true,
        "trap" | "no-break" => options.traps = true,
        "break" | "no-trap" => options.traps = false,
        "construct-floats" | "no-construct-floats" => options.builds_floats = flag == "construct-floats",
        "relax-branch" | "no-relax-branch" => options.relaxes_branches = flag == "relax-branch",
        "mnan=2008" | "mnan=legacy" => options.is_nan_2008 = flag == "mnan=2008",
        "mpdr" | "mno-pdr" => options.describes_procedures = flag == "mpdr",
        "mfix-loongson3-llsc" | "mno-fix-loongson3-llsc" => options.guards_atomics = Some(flag.starts_with("mfix")),
        "no-pad-sections" => options.pads_sections = false,
        "O0" => options.effort = Effort::Always,
        "O" | "O1" => options.effort = Effort::WhenNeeded,
        "O2" | "O3" | "Os" => options.effort = Effort::FillSlots,
        "mfp32" => mode.float_width = FloatWidth::Narrow,
        "mfpxx" => mode.float_width = FloatWidth::Either,
        "mfp64" => mode.float_width = FloatWidth::Wide,
        "modd-spreg" | "mno-odd-spreg" => mode.odd_singles = Some(flag == "modd-spreg"),
        "msoft-float" | "mhard-float" => mode.is_soft_float = flag == "msoft-float",
        "msingle-float" | "mdouble-float" => mode.is_single_float = flag == "msingle-float",
        "mmicromips" => return Err(unsupported("microMIPS")),
        "64" | "n32" | "mabi=64" | "mabi=n32" | "mabi=o64" | "mgp64" => return Err(unsupported("64-bit MIPS")),
        "mabi=eabi" | "mvxworks-pic" | "mdebug" => return Err(unsupported("this variant of the ABI")),
        // These ask for what is so anyway, or concern only what is refused.
        "32"
        | "mabi=32"
        | "mgp32"
        | "msym32"
        | "mno-sym32"
        | "no-mips16"
        | "mno-micromips"
        | "no-mdebug"
        | "nocpp"
        | "mignore-branch-isa"
        | "mno-ignore-branch-isa"
        | "g0"
        | "g1"
        | "g2"
        | "g3" => {}
        _ if flag.starts_with("mtune=")
            || flag.starts_with("mno-fix")
            || switches_off("mno-")
            || switches_off("no-") => {}
        "m3900" | "m4010" | "m4100" | "m4650" => return Err(unsupported("this processor")),
        _ if flag.starts_with("mfix") => return Err(unsupported("working around a processor's errata")),
        _ if let Some(name) =
            [flag, flag.strip_prefix('m').unwrap_or(flag)].into_iter().find(|it| EXTENSIONS.contains(it)) =>
        {
            return Err(unsupported(&format!("the `{name}` extension")));
        }
        _ if flag.starts_with("mips") => levels[0] = Some(isa_named(flag)?),
        _ if let Some(name) = flag.strip_prefix("march=") => levels[1] = Some(isa_named(name)?),
        _ if let Some(size) = flag.strip_prefix('G') => {
            options.small_data =
                Some(size.parse().map_err(|_| Refusal::Because("expected a size in bytes".to_owned()))?);
        }
        _ => return Err(Refusal::Unknown),
    }
    Ok(())
}
