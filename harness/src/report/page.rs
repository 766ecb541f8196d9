//! The frame that every HTML page shares. A page needs no other file, and may load none.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::printable;

/// A whole page. Its style has the classes `good`, `bad`, `warn` and `quiet`, for text and for table cells.
pub fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

/// Preformatted lines, in which those of a diff are coloured.
pub fn diff<'a>(lines: impl IntoIterator<Item = &'a str>) -> Markup {
    html! {
        pre {
            @for line in lines {
                @let class = [("- ", "bad"), ("+ ", "good"), ("$ ", "quiet")].into_iter().find(|(mark, _)| line.starts_with(mark));
                span class=[class.map(|(_, class)| class)] { (printable(line)) "\n" }
            }
        }
    }
}
