//! Numbers, addresses and strings, as headers and goldens write them.

use std::fmt;

/// The contents of a register or of a unit of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// The same under any layout.
    Number(u128),
    /// Moves with a symbol.
    Address(Address),
}

/// A symbol plus an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The symbol, or [`Address::STACK`].
    pub symbol: String,
    /// The distance from it.
    pub offset: i64,
}

/// The size of an item in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    /// 1, 2, 4 or 8.
    pub bytes: usize,
}

/// The low `bits` of `value`.
pub fn truncate(value: u128, bits: u32) -> u128 {
    value & u128::MAX >> (128 - bits)
}

/// Reads a decimal or hexadecimal number without a sign.
pub fn parse_number<T: TryFrom<u128>>(text: &str) -> Result<T, String> {
    let digits = text.replace('_', "").to_ascii_lowercase();
    let number = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u128::from_str_radix(hex, 16));
    number.map_err(|_| format!("`{text}` is not a number"))?.try_into().map_err(|_| format!("{text} is too large"))
}

impl Value {
    /// Reads a value that is `bits` wide. A negative number is two's complement, and one with a point is IEEE 754.
    pub fn parse(text: &str, bits: u32) -> Result<Self, String> {
        let text = text.trim();
        let digits = text.trim_start_matches('-');
        if !digits.starts_with(|c: char| c.is_ascii_digit()) {
            return Address::parse(text).map(Self::Address);
        }
        let number = match (text.contains('.'), bits) {
            (true, 32) => text.parse::<f32>().ok().map(|float| float.to_bits().into()),
            (true, 64 | 128) => text.parse::<f64>().ok().map(|float| float.to_bits().into()),
            (true, _) => None,
            (false, _) => match (text.len() - digits.len(), parse_number::<u128>(digits)?) {
                (0, number) => (truncate(number, bits) == number).then_some(number),
                (1, number) => (number <= 1 << (bits - 1)).then(|| truncate(number.wrapping_neg(), bits)),
                _ => None,
            },
        };
        number.map(Self::Number).ok_or_else(|| format!("`{text}` is not a value of {bits} bits"))
    }

    /// Writes it in the way that a person would for `bits` of width.
    pub fn spelled(&self, bits: u32) -> String {
        const SMALL: u128 = 4096;
        match *self {
            Self::Address(ref address) => address.to_string(),
            Self::Number(number) if number < SMALL => number.to_string(),
            Self::Number(number) => match truncate(number.wrapping_neg(), bits) {
                negated if negated < SMALL => format!("-{negated}"),
                _ => format!("{number:#x}"),
            },
        }
    }
}

impl Address {
    /// Stands for the stack pointer at the first instruction.
    pub const STACK: &str = "<stack>";

    /// Reads `symbol`, `symbol + number` or `symbol - number`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (symbol, rest) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let symbol = symbol.trim();
        if symbol != Self::STACK && !Self::is_symbol(symbol) {
            return Err(format!("expected a number or `symbol + offset`, but found `{}`", text.trim()));
        }
        let offset = match rest.split_at_checked(1) {
            Some(("-", number)) => parse_number::<u64>(number.trim())?.wrapping_neg(),
            Some((_, number)) => parse_number(number.trim())?,
            None => 0,
        };
        Ok(Self { symbol: symbol.to_owned(), offset: offset as i64 })
    }

    /// Whether [`Address::parse`] would read `name` as a symbol.
    pub fn is_symbol(name: &str) -> bool {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_alphanumeric() || "_.$@".contains(c))
    }

    /// The address `bytes` further on.
    pub fn plus(&self, bytes: usize) -> Self {
        Self { symbol: self.symbol.clone(), offset: self.offset.wrapping_add(bytes as i64) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { symbol, offset } = self;
        let sign = if *offset < 0 { '-' } else { '+' };
        match offset.unsigned_abs() {
            0 => formatter.write_str(symbol),
            distance @ ..256 => write!(formatter, "{symbol} {sign} {distance}"),
            distance => write!(formatter, "{symbol} {sign} {distance:#x}"),
        }
    }
}

impl Unit {
    /// The names that [`Unit::named`] knows.
    pub const NAMES: [&str; 5] = ["u8", "u16", "u32", "u64", "ptr"];

    /// The unit called `name`, where a pointer has `pointer_bytes`.
    pub fn named(name: &str, pointer_bytes: usize) -> Option<Self> {
        let index = Self::NAMES.iter().position(|known| *known == name)?;
        Some(Self { bytes: [1, 2, 4, 8, pointer_bytes][index] })
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        self.bytes as u32 * 8
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "u{}", self.bits())
    }
}

/// Writes bytes as a string that [`parse_strings`] reads back.
pub fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii()).replace("\\'", "'")
}

/// Reads one or more strings in double quotes, with the escapes `\n \r \t \0 \\ \" \xHH`.
pub fn parse_strings(text: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let mut strings = Vec::new();
    let mut rest = text.trim_ascii();
    while strings.is_empty() || !rest.is_empty() {
        rest = rest.strip_prefix(b"\"").ok_or("expected a string in double quotes")?;
        let mut string = Vec::new();
        rest = loop {
            let (byte, after) = match rest {
                [] => return Err("the string has no closing quote".to_owned()),
                [b'"', after @ ..] => break after.trim_ascii_start(),
                [b'\\', b'x', high, low, after @ ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                    (parse_number(&format!("0x{}{}", *high as char, *low as char))?, after)
                }
                [b'\\', escape, after @ ..] => match b"nrt0\\\"'".iter().position(|known| known == escape) {
                    Some(index) => (b"\n\r\t\0\\\"'"[index], after),
                    None => return Err(format!("unknown escape `\\{}`", escape.escape_ascii())),
                },
                [byte, after @ ..] => (*byte, after),
            };
            string.push(byte);
            rest = after;
        };
        strings.push(string);
    }
    Ok(strings)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_must_fit_its_width() {
        assert_eq!(Value::parse("-128", 8), Ok(Value::Number(0x80)));
        assert_eq!(Value::parse("1.5", 32), Ok(Value::Number(0x3fc0_0000)));
        assert!(["256", "-129", "1.5", "--1", "", "a b", "a + b"].iter().all(|text| Value::parse(text, 8).is_err()));
    }

    proptest! {
        #[test]
        fn strings_read_back(bytes: Vec<u8>) {
            prop_assert_eq!(parse_strings(quoted(&bytes).as_bytes()), Ok(vec![bytes]));
        }

        #[test]
        fn values_read_back(number: u32, offset: i64) {
            for value in [Value::Number(number.into()), Value::Address(Address { symbol: "a.b".to_owned(), offset })] {
                prop_assert_eq!(Value::parse(&value.spelled(32), 32), Ok(value));
            }
        }
    }
}
