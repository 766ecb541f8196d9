//! Writes probes as an ordinary test program, which exits with 42 if every one gives its result.

use std::fmt::Display;

use backpatch_base::Arch;

use super::dialect::{Code, Directives, dialect};
use super::form::{Role, Site};
use super::probe::{Definition, LANDING_BYTES, Probe, STRING_BYTES};
use crate::Target;
use crate::suite::layout;
use crate::toolchain::Syntax;

/// A program's files by name, the one with the header first.
pub type Sources = Vec<(String, String)>;

/// One file's text.
#[derive(Default)]
struct Text(String);

impl Text {
    /// Adds `template`, with `operand` for its `{}`.
    fn put(&mut self, template: &str, operand: impl Display) -> &mut Self {
        for line in template.split(';').filter(|line| !line.is_empty()) {
            self.0 += if line.ends_with(':') { "" } else { "\t" };
            match line.split_once("{}") {
                Some((before, after)) => self.0 += &format!("{before}{operand}{after}\n"),
                None => self.0.extend([line, "\n"]),
            }
        }
        self
    }

    fn label(&mut self, name: &str) -> &mut Self {
        self.0.extend([name, ":\n"]);
        self
    }
}

struct Hex(i64);

impl Display for Hex {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            -9..=9 => self.0.fmt(formatter),
            ..-9 => write!(formatter, "-{:#x}", self.0.unsigned_abs()),
            _ => write!(formatter, "{:#x}", self.0),
        }
    }
}

struct Writer {
    syntax: Syntax,
    says: &'static Directives,
    code: &'static Code,
    header: Vec<String>,
    /// What the main file says before its code, in its main line, and after it.
    declarations: Text,
    main: Text,
    rest: Text,
    other: Text,
    member: Text,
}

/// The program of `probes`, whose first lines are the comments `about`.
pub fn write(target: Target, syntax: Syntax, probes: &[Probe], about: &[String]) -> Sources {
    let (says, code) = dialect(target, syntax);
    let [declarations, main, rest, other, member] = Default::default();
    let header = [about, &[format!("@target {target}")]].concat();
    let mut writer = Writer { syntax, says, code, header, declarations, main, rest, other, member };
    let must_refuse = probes.iter().any(|probe| probe.demand().is_some_and(|demand| demand.is_refusal()));
    // A program that must be refused never runs, so it needs only its entry.
    writer
        .main
        .put(says.text, "")
        .put(if must_refuse { code.prologue.rsplit_once(';').unwrap_or_default().0 } else { code.prologue }, "");
    for probe in probes {
        writer.refer(probe, must_refuse);
        writer.define(probe);
    }
    if must_refuse {
        let is_assemblers = probes.iter().any(|probe| probe.definition == Definition::Beside);
        writer.header.push(format!("@error {}", if is_assemblers { "as" } else { "ld" }));
    } else {
        writer.main.put(code.epilogue, "");
        writer.header.extend(["@golden none", "@expect exit 42"].map(str::to_owned));
    }
    writer.finish(target)
}

impl Writer {
    fn refer(&mut self, probe: &Probe, must_refuse: bool) {
        let Self { code, main, .. } = self;
        let template = probe.form.nasm.filter(|_| self.syntax == Syntax::Nasm).unwrap_or(probe.form.gnu);
        let addend = match probe.addend {
            0 => String::new(),
            addend => format!("{}{}", if addend < 0 { '-' } else { '+' }, Hex(addend.abs())),
        };
        let mut site = template.replace("{x}", "{s}{a}").replace("{s}", &probe.symbol_name()).replace("{a}", &addend);
        for index in 0..probe.form.fields.len() {
            site = site.replacen('|', &format!(";{}:;", probe.field_label(index)), 1);
        }
        if site.contains(code.base) {
            main.put(code.set_up_base, Hex(layout::GP as i64));
            // Only a script makes `_gp` known.
            self.header
                .extend((probe.target.arch() == Arch::Mips).then(|| format!("@place .text {:#x}", layout::TEXT)));
        }
        match probe.form.site {
            Site::Inline => main.put(&site, ""),
            _ if must_refuse => main,
            Site::Routine => main.put(code.call, Hex(probe.site)),
            Site::Datum(bytes) => {
                main.put(code.load_constant, Hex(probe.site)).put(code.fetch[bytes.ilog2() as usize], "")
            }
        };
        match probe.definition {
            _ if must_refuse => main,
            Definition::Merged => main
                .put(code.fetch[0], "")
                .put(code.check_constant, Hex(string(probe).as_bytes()[probe.addend as usize].into())),
            Definition::Common => main.put(code.check_symbol, probe.symbol_name() + &addend),
            _ => main.put(code.check_constant, Hex(probe.result() as i64)),
        };
        if let Some(section) = probe.site_section() {
            self.write_site(probe, &site, section.start);
        }
    }

    fn write_site(&mut self, probe: &Probe, site: &str, start: i64) {
        let Self { says, code, rest, .. } = self;
        let name = probe.site_section_name();
        self.header.push(format!("@place {name} {start:#x}"));
        rest.put(says.code_section, &name);
        let distance = probe.symbol - probe.site;
        if probe.definition != Definition::Beside {
            rest.put(site, "");
            return;
        }
        if distance > 0 {
            let shortest = if probe.target.arch() == Arch::Mips { 8 } else { 2 };
            rest.put(site, "").put(says.fill, Hex(distance - shortest));
        }
        rest.label(&probe.symbol_name()).put(code.landing, Hex(probe.marker()));
        if distance < 0 {
            rest.put(says.fill, Hex(-distance - LANDING_BYTES)).put(site, "");
        }
    }

    fn define(&mut self, probe: &Probe) {
        let (says, name) = (self.says, &probe.symbol_name());
        let Self { declarations, rest, other, member, .. } = self;
        let text = match probe.definition {
            Definition::Beside => return,
            Definition::Local | Definition::Merged | Definition::LocalThread => rest,
            Definition::Global | Definition::Weak => {
                declarations.put(if probe.definition == Definition::Weak { says.weak } else { says.global }, name);
                rest
            }
            Definition::UndefinedWeak => {
                declarations.put(if self.syntax == Syntax::Nasm { "extern {}:weak" } else { says.weak }, name);
                return;
            }
            Definition::Common => {
                declarations.put(says.common, name);
                other.put(says.common, name);
                return;
            }
            Definition::Overridden => {
                declarations.put(says.weak, name);
                rest.put(says.text, "").label(name).put(says.fill, 4);
                other.put(says.global, name)
            }
            Definition::External | Definition::Absolute | Definition::ExternalThread | Definition::Archived => {
                declarations.put(says.external, name);
                if probe.definition == Definition::Archived { member } else { other }.put(says.global, name)
            }
        };
        match probe.definition {
            Definition::Absolute => {
                text.0 += &format!("{name}{}\n", says.constant.replace("{}", &Hex(probe.symbol).to_string()))
            }
            Definition::Merged => {
                text.put(says.strings, "").put(says.string, "shared").label(name).put(says.string, string(probe));
                self.other.put(says.strings, "").put(says.string, "another").put(says.string, "shared");
                return;
            }
            _ if probe.definition.is_thread_local() => {
                let [before, after] =
                    if probe.target.arch() == Arch::Mips { [probe.symbol, 4] } else { [0, probe.symbol + 4] };
                text.put(says.thread_section, "")
                    .put(if before > 0 { says.reserve } else { "" }, Hex(before))
                    .label(name)
                    .put(says.reserve, Hex(after));
            }
            _ => {}
        }
        if let Some(home) = probe.home() {
            self.header.push(format!("@place .home{} {:#x}", probe.number, home.start));
            write_home(
                text.put(says.code_section, format!(".home{}", probe.number)),
                probe,
                home.start,
                says,
                self.code,
            );
        }
    }

    fn finish(mut self, target: Target) -> Sources {
        let Directives { comment, extension, .. } = self.says;
        let mode = if target.arch() == Arch::Mips { "\t.set noreorder\n" } else { "" };
        let mut sources = Vec::new();
        for (stem, text, directive) in
            [("other", self.other, "@source"), ("member", self.member, "@archive libmember.a")]
        {
            if !text.0.is_empty() {
                self.header.push(format!("{directive} {stem}.{extension}"));
                sources.push((format!("{stem}.{extension}"), format!("{mode}{}", text.0)));
            }
        }
        let mut header = String::new();
        for (index, line) in self.header.iter().enumerate() {
            header.extend((!self.header[..index].contains(line)).then(|| format!("{comment} {line}\n")));
        }
        sources.insert(
            0,
            (format!("main.{extension}"), [&header, mode, &self.declarations.0, &self.main.0, &self.rest.0].concat()),
        );
        sources
    }
}

/// The symbol's section, from `start`: its label, and for a jump the code at the label plus the addend.
fn write_home(text: &mut Text, probe: &Probe, start: i64, says: &Directives, code: &Code) {
    let mut here = start;
    let mut skip_to = |text: &mut Text, address: i64, then: i64| {
        text.put(if address > here { says.fill } else { "" }, Hex(address - here));
        here = address + then;
    };
    let name = probe.symbol_name();
    let lands = probe.form.role == Role::Jump && probe.demand().is_some_and(|demand| !demand.is_refusal());
    if lands && probe.addend < 0 {
        skip_to(text, probe.value(), LANDING_BYTES);
        text.put(code.landing, Hex(probe.marker()));
    }
    if probe.definition != Definition::Absolute {
        skip_to(text, probe.symbol, 0);
        text.label(&name);
    }
    if lands && probe.addend >= 0 {
        skip_to(text, probe.value(), 0);
        text.put(code.landing, Hex(probe.marker()));
    } else {
        text.put(says.fill, 1);
    }
}

/// A merged string whose letters all differ, from each other and from other probes' at the same index.
fn string(probe: &Probe) -> String {
    (0..STRING_BYTES).map(|index| char::from((probe.marker() + index) as u8)).collect()
}
