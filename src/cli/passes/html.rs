//! The passes as one page that needs no other file.

use backpatch_harness::report::page as frame;
use maud::{Markup, PreEscaped, html};

use super::report::{Change, Kind, Report};

/// A browser slows to a halt on many more rows than this.
const MOST_ROWS: usize = 40_000;

pub fn page(name: &str, report: &Report) -> String {
    let rows_in_a_pass = (MOST_ROWS / report.passes.len().max(1)).max(4);
    let body = html! {
        style { (PreEscaped(include_str!("page.css"))) }
        p { "Strategy: " (report.strategy) ". Choose a point, or step through the passes below." }
        (plot(report))
        label { input #offsets type="checkbox" checked; " Show changes of offset" }
        @for (index, pass) in report.passes.iter().enumerate() {
            section id={ "pass" (index + 1) } {
                h2 { (report.summary(index)) }
                nav {
                    @if index > 0 { a href={ "#pass" (index) } rel="prev" { "← Previous pass" } }
                    @if index + 1 < report.passes.len() { a href={ "#pass" (index + 2) } rel="next" { "Next pass →" } }
                }
                (table(&pass.changes, rows_in_a_pass))
            }
        }
    };
    frame::page(&format!("Passes over {name}"), &body)
}

fn plot(report: &Report) -> Markup {
    const LEFT: f64 = 80.0;
    const RIGHT: f64 = 780.0;
    const TOP: f64 = 15.0;
    const BOTTOM: f64 = 190.0;
    let sizes = || report.passes.iter().map(|pass| pass.size);
    let (least, most, count) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0), report.passes.len());
    let x = |index: usize| LEFT + (RIGHT - LEFT) * index as f64 / (count.max(2) - 1) as f64;
    let y = |size: u64| BOTTOM - (BOTTOM - TOP) * (size - least) as f64 / (most - least).max(1) as f64;
    let points: Vec<_> = sizes().enumerate().map(|(index, size)| format!("{:.1},{:.1}", x(index), y(size))).collect();
    html! {
        svg viewBox="0 0 800 235" role="img" aria-label="Size by pass" {
            @for size in [least, most] {
                line x1=(LEFT) x2=(RIGHT) y1=(y(size)) y2=(y(size)) {}
                text x=(LEFT - 12.0) y=(y(size) + 4.0) text-anchor="end" { (size) }
            }
            @for index in (0..count).step_by(count.div_ceil(16).max(1)) {
                text x=(x(index)) y=(BOTTOM + 22.0) text-anchor="middle" { (index + 1) }
            }
            text x="430" y="230" text-anchor="middle" { "size in bytes, by pass" }
            polyline points=(points.join(" ")) {}
            @for (index, size) in sizes().enumerate() {
                a href={ "#pass" (index + 1) } {
                    circle cx=(x(index).round()) cy=(y(size).round()) r="5" { title { (report.summary(index)) } }
                }
            }
        }
    }
}

/// Changes of form have first claim on the rows.
fn table(changes: &[Change], most: usize) -> Markup {
    let mut shown: Vec<_> = changes.iter().collect();
    shown.sort_by_key(|change| change.kind == Kind::Offset);
    shown.truncate(most);
    shown.sort_by_key(|change| change.statement);
    html! {
        @if changes.is_empty() {
            p { "No encoding changed." }
        } @else {
            table {
                tr { th { "Line" } th { "Source" } th { "Change" } th { "Before" } th { "After" } th { "Why" } }
                @for change in &shown {
                    @let [old, new] = change.marked_bytes();
                    tr class=(change.kind.name()) {
                        td title=(change.file) { (change.line) }
                        td { code { (change.source) } }
                        td { (change.kind.name()) }
                        td { code { @for (differs, byte) in old { @if differs { del { (byte) } } @else { (byte) } " " } } }
                        td { code { @for (differs, byte) in new { @if differs { ins { (byte) } } @else { (byte) } " " } } }
                        td { (change.reason) }
                    }
                }
            }
            @if shown.len() < changes.len() {
                p { (changes.len() - shown.len()) " more are left out. " code { "--json" } " has them all." }
            }
        }
    }
}
