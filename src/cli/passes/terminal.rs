//! The passes as text.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};

use super::report::{Change, Report};

pub fn print(report: &Report) -> io::Result<()> {
    let bold = Style::new().bold();
    let mut out = BufWriter::new(anstream::stdout());
    for (index, pass) in report.passes.iter().enumerate() {
        // A followed line rests during most passes of a long run.
        if report.chain.is_some() && pass.changes.is_empty() && index != 0 && index + 1 != report.passes.len() {
            continue;
        }
        writeln!(out, "{bold}{}{bold:#}", report.summary(index))?;
        pass.changes.iter().try_for_each(|change| write_change(&mut out, change))?;
    }
    match report.chain.as_deref() {
        None => {}
        Some([]) => writeln!(out, "\nthat line never grew")?,
        Some(chain) => {
            writeln!(out, "\n{bold}why it grew{bold:#}")?;
            for (index, Change { file, line, source, pass, reason, .. }) in chain.iter().enumerate() {
                let lead = if index == 0 { "" } else { "forced by " };
                writeln!(out, "  {lead}{file}:{line}: {source}, in pass {pass}: {reason}")?;
            }
        }
    }
    out.flush()
}

fn write_change(out: &mut dyn Write, change: &Change) -> io::Result<()> {
    let Change { file, line, source, kind, reason, .. } = change;
    writeln!(out, "  {file}:{line}: {source}  [{}] {reason}", kind.name())?;
    for ((sign, colour), bytes) in
        [('-', AnsiColor::Red), ('+', AnsiColor::Green)].into_iter().zip(change.marked_bytes())
    {
        write!(out, "    {sign}")?;
        for (differs, byte) in bytes {
            let style = if differs { colour.on_default().bold() } else { Style::new() };
            write!(out, " {style}{byte}{style:#}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}
