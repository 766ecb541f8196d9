//! `.set`, `.module` and `.option`.

use backpatch_base::source::Span;

use super::super::Reader;
use super::Mips;
use super::mode::{FloatWidth, Refusal};
use crate::asm::{Assembly, Error, Result};
use crate::isa::mips::{FarBranches, Isa};
use crate::syntax::cursor::Word;

const USUAL_SETTINGS: &str = "reorder noreorder macro nomacro at noat push pop move nomove volatile novolatile mips0 mips1 \
    mips2 mips32 mips32r2 fp=32 fp=xx fp=64 hardfloat softfloat singlefloat doublefloat oddspreg nooddspreg";

fn refuse(setting: Word<'_>, refusal: Refusal, report_unknown: fn(Span, String) -> Error) -> Error {
    match refusal {
        Refusal::Because(why) => setting.error(why),
        Refusal::Unknown => report_unknown(setting.span, format!("unknown setting `{}`", setting.shown()))
            .suggest(&setting.shown(), USUAL_SETTINGS.split_whitespace()),
    }
}

/// The setting without the spaces that may stand around its `=`.
fn compact(setting: Word<'_>) -> String {
    setting.shown().split_ascii_whitespace().collect()
}

impl Mips {
    /// Ends the time for `.module`.
    #[inline]
    pub(super) fn begin_code(&mut self, assembly: &mut Assembly) {
        if !std::mem::replace(&mut self.has_code, true) {
            self.module.odd_singles.get_or_insert(self.module.float_width != FloatWidth::Either);
            self.mode = self.module;
            let cannot_trap =
                (self.options.traps && self.mode.isa == Isa::Mips1).then_some("`--trap` needs mips2 or later");
            if let Some(conflict) = self.mode.conflict().or(cannot_trap) {
                assembly.report(Error::new(self.module_span, conflict));
            }
            self.configure_pipeline(assembly);
        }
    }

    fn configure_pipeline(&mut self, assembly: &Assembly) {
        let (mode, options) = (self.mode, self.options);
        let is_wanted = options.relaxes_branches || assembly.relaxation.strategy.is_some();
        let is_possible = mode.allows_macros && (!options.is_pic || mode.temporary.is_some());
        self.pipeline.far_branches = (is_wanted && is_possible).then(|| FarBranches {
            through: mode.temporary.filter(|_| options.is_pic),
            has_load_delay: !mode.isa.waits_for_loads(),
            assume_near: !options.relaxes_branches,
        });
        (self.pipeline.isa, self.pipeline.may_move) = (mode.isa, mode.may_move);
        self.pipeline.pairs = mode.float_width != FloatWidth::Wide;
    }

    pub(super) fn set(&mut self, reader: &mut Reader, setting: Word<'_>) -> Result<()> {
        let assembly = &mut reader.asm;
        self.begin_code(assembly);
        match setting.bytes {
            b"reorder" | b"noreorder" => self.set_verbatim(assembly, setting.bytes == b"noreorder", setting.span),
            b"macro" => self.mode.allows_macros = true,
            b"nomacro" if self.pipeline.is_verbatim() => self.mode.allows_macros = false,
            b"nomacro" => return Err(setting.error("`.set noreorder` must come before `.set nomacro`")),
            b"nomips16" | b"nomicromips" | b"gp=default" => {}
            b"fp=default" => self.mode.float_width = self.module.float_width,
            b"mips0" | b"arch=default" => {
                (self.mode.isa, self.mode.float_width) = (self.module.isa, self.module.float_width)
            }
            b"push" => self.pushed.push((self.mode, self.pipeline.is_verbatim())),
            b"pop" => {
                let (mode, is_verbatim) =
                    self.pushed.pop().ok_or_else(|| setting.error("there is no `.set push` to undo"))?;
                self.set_verbatim(assembly, is_verbatim, setting.span);
                self.mode = mode;
            }
            _ => {
                let mut mode = self.mode;
                let names_isa = mode.set(&compact(setting)).map_err(|it| refuse(setting, it, Error::warning))?;
                if names_isa && mode.float_width == FloatWidth::Wide {
                    mode.float_width = FloatWidth::Narrow;
                }
                self.mode = mode.conflict().map_or(Ok(mode), |conflict| Err(setting.error(conflict)))?;
            }
        }
        self.configure_pipeline(assembly);
        Ok(())
    }

    fn set_verbatim(&mut self, assembly: &mut Assembly, is_wanted: bool, span: Span) {
        match (self.pipeline.is_verbatim(), is_wanted) {
            (false, true) => self.pipeline.begin_verbatim(assembly, span),
            (true, false) => self.pipeline.end_verbatim(assembly),
            _ => {}
        }
    }

    pub(super) fn set_for_module(&mut self, setting: Word<'_>) -> Result<()> {
        if self.has_code {
            return Err(setting.error("`.module` must come before all instructions and `.set` options"));
        }
        self.module_span = setting.span;
        self.module.set(&compact(setting)).map(drop).map_err(|it| refuse(setting, it, Error::new))
    }

    pub(super) fn option(&mut self, assembly: &mut Assembly, option: Word<'_>) -> Result<()> {
        match option.bytes {
            b"pic0" => self.options.is_pic = false,
            b"pic2" => {
                (self.options.is_pic, self.options.has_abi_calls) = (true, true);
                if self.options.small_data.replace(0).is_some_and(|size| size > 0) {
                    assembly.report(Error::warning(option.span, "`-G` has no effect in position-independent code"));
                }
            }
            [b'p', b'i', b'c', ..] => return Err(option.error("the options are `pic0` and `pic2`")),
            [b'O', ..] => {}
            _ => return Err(Error::warning(option.span, format!("unknown option `{}`", option.shown()))),
        }
        self.configure_pipeline(assembly);
        Ok(())
    }
}
