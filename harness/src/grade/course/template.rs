//! Text with `{placeholders}`, and file names with `*`.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Literal(&'a str),
    Placeholder(&'a str),
}

/// Braces around anything but a lower-case name are literal, and so is the shell's `${name}`.
pub fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let text = Some(rest).filter(|text| !text.is_empty())?;
        let placeholder = text.match_indices('{').find_map(|(start, _)| {
            let name = text[start + 1..].split_once('}')?.0;
            let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
            (is_name && !text[..start].ends_with('$')).then_some((start, name))
        });
        let (piece, length) = match placeholder {
            Some((0, name)) => (Piece::Placeholder(name), name.len() + 2),
            Some((start, _)) => (Piece::Literal(&text[..start]), start),
            None => (Piece::Literal(text), text.len()),
        };
        rest = &text[length..];
        Some(piece)
    })
}

pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter_map(|piece| if let Piece::Placeholder(name) = piece { Some(name) } else { None })
}

/// Placeholders that `values` lacks stay as they are.
pub fn fill(text: &str, values: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Literal(literal) => filled.push_str(literal),
            Piece::Placeholder(name) => match values.iter().find(|value| value.0 == name) {
                Some((_, value)) => filled.push_str(value),
                None => filled.extend(["{", name, "}"]),
            },
        }
    }
    filled
}

/// The paths under `folder` that `pattern` matches, in order.
pub fn glob(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_filled() {
        let filled = fill("{stem}.o ${stem} { x } {other}{stem}", &[("stem", "{a}")]);
        assert_eq!(filled, "{a}.o ${stem} { x } {other}{a}");
    }
}
