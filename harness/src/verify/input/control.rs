//! The loader control statements of backpatch's own linker.

use crate::verify::elf::{Name, show};
use crate::verify::error::Unreadable;

/// The section in which an object carries statements.
pub const SECTION: &[u8] = b".backpatch.control";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement<'a> {
    Include { member: Name<'a>, library: Name<'a> },
    Delete(Name<'a>),
    Change { old: Name<'a>, new: Name<'a> },
    Library(Name<'a>),
    NoCall(Name<'a>),
}

/// The words of a line, and its brackets, without commas or a comment.
fn tokens(line: &[u8]) -> Vec<Name<'_>> {
    let mut tokens = Vec::new();
    let mut rest = line;
    loop {
        let length = match rest {
            [] | [b'#', ..] => return tokens,
            [b' ' | b'\t' | b'\r' | b',', ..] => 1,
            [b'"', quoted @ ..] => {
                let length = memchr::memchr(b'"', quoted).unwrap_or(quoted.len());
                tokens.push(&quoted[..length]);
                rest.len().min(length + 2)
            }
            _ => {
                let length = rest.iter().position(|byte| b" \t\r,#()".contains(byte)).unwrap_or(rest.len()).max(1);
                tokens.push(&rest[..length]);
                length
            }
        };
        rest = &rest[length..];
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = Vec<Name<'_>>> {
    text.split(|&byte| byte == b'\n' || byte == 0).map(tokens).filter(|tokens| !tokens.is_empty())
}

fn statements<'a>(tokens: &[Name<'a>]) -> Option<Vec<Statement<'a>>> {
    let (keyword, operands) = tokens.split_first().filter(|(_, operands)| !operands.is_empty())?;
    let each = |make: fn(Name<'a>) -> Statement<'a>| Some(operands.iter().copied().map(make).collect());
    match &keyword.to_ascii_uppercase()[..] {
        b"DELETE" => each(Statement::Delete),
        b"LIBRARY" => each(Statement::Library),
        b"NOCALL" => each(Statement::NoCall),
        b"CHANGE" => match *operands {
            [old, new] => Some(vec![Statement::Change { old, new }]),
            _ => None,
        },
        b"INCLUDE" => {
            let include = |operand: &[Name<'a>]| match *operand {
                [member, b"(", library, b")"] => Some(Statement::Include { member, library }),
                _ => None,
            };
            operands.chunks(4).map(include).collect()
        }
        _ => None,
    }
}

/// Whether `text` starts with a statement, and so is neither a file's name nor a linker script.
pub fn is_control(text: &[u8]) -> bool {
    lines(text).next().is_some_and(|tokens| statements(&tokens).is_some())
}

pub fn parse(text: &[u8]) -> Result<Vec<Statement<'_>>, Unreadable> {
    let mut all = Vec::new();
    for tokens in lines(text) {
        let problem = || Unreadable(format!("`{}` is not a control statement", show(&tokens.join(&b' '))));
        all.extend(statements(&tokens).ok_or_else(problem)?);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_are_read_in_any_case_with_quotes_and_comments() {
        let parsed = parse(b"# swap\r\ninclude READ(UTLIB), \"a b\"(x.a)\r\nCHANGE RDREC,READ # why\0").unwrap();
        let expected = [
            Statement::Include { member: b"READ", library: b"UTLIB" },
            Statement::Include { member: b"a b", library: b"x.a" },
            Statement::Change { old: b"RDREC", new: b"READ" },
        ];
        assert_eq!(parsed, expected);
    }

    #[test]
    fn a_script_or_a_file_name_is_no_statement() {
        assert!(is_control(b"DELETE RDREC"));
        assert!(!is_control(b"INCLUDE memory.ld\n") && !is_control(b"delete"));
    }
}
