//! Floating-point constants in NASM's spellings.

use super::lexical::{NAME, number_length, radix_of, reserved};
use crate::asm::Result;
use crate::syntax::cursor::{Cursor, Word};
use crate::syntax::float::Precision;

/// A constant that has been read, and is not yet encoded.
pub struct Literal<'a> {
    word: Word<'a>,
    is_negative: bool,
}

impl<'a> Literal<'a> {
    /// Takes a constant with any sign, if one comes next. With `or_integer`, any number will do.
    #[inline]
    pub fn take(cursor: &mut Cursor<'a>, or_integer: bool) -> Option<Self> {
        let mut ahead = *cursor;
        let is_negative = !ahead.eat(b'+') && ahead.eat(b'-');
        let word = match ahead.peek()? {
            b'0'..=b'9' | b'$' => {
                let (length, is_float) = number_length(ahead.rest());
                (is_float || or_integer).then(|| ahead.take(length))?
            }
            b'_' => Some(ahead.word(&NAME)).filter(|word| special(word.bytes).is_some())?,
            _ => return None,
        };
        *cursor = ahead;
        Some(Self { word, is_negative })
    }

    /// Its bits as data of `unit` bytes.
    pub fn data(&self, unit: usize) -> Result<u128> {
        let precisions = [Precision::Half, Precision::Single, Precision::Double, Precision::Extended, Precision::Quad];
        match (precisions.into_iter().find(|precision| precision.size() == unit), self.word.bytes) {
            (Some(Precision::Extended), [digits @ .., b'p' | b'P']) => self.packed_decimal(digits),
            (Some(precision), _) => self.bits(precision),
            (None, _) if unit == 1 => self.small_bits(4, 3),
            (None, _) => Err(self.word.error("a floating-point number takes 1, 2, 4, 8, 10 or 16 bytes")),
        }
    }

    fn packed_decimal(&self, digits: &[u8]) -> Result<u128> {
        let digits: Vec<_> = digits.iter().filter(|&&digit| digit != b'_').collect();
        if digits.len() > 18 || !digits.iter().all(|digit| digit.is_ascii_digit()) {
            return Err(self.word.error("a packed decimal number has at most 18 digits, and nothing else"));
        }
        let bits = digits.into_iter().fold(0, |bits, digit| bits << 4 | u128::from(digit - b'0'));
        Ok(bits | u128::from(self.is_negative) << 79)
    }

    fn bits(&self, precision: Precision) -> Result<u128> {
        let encode = |text: &[u8]| precision.encode(Word { bytes: text, ..self.word }, self.is_negative);
        match special(self.word.bytes) {
            Some(special) => {
                let infinity = encode(b"inf")?;
                Ok(match special {
                    Special::Infinity => infinity,
                    Special::QuietNan => infinity | 1 << (infinity.trailing_zeros() - 1),
                    Special::SignallingNan => infinity | 1,
                })
            }
            None => encode(&self.in_c_spelling()),
        }
    }

    /// Its bits in a format that is like IEEE's, but has fields of these widths.
    fn small_bits(&self, exponent_bits: u32, fraction_bits: u32) -> Result<u128> {
        const QUAD_FRACTION_BITS: u32 = 112;
        let (quad, one) = (self.bits(Precision::Quad)?, 1_u128 << QUAD_FRACTION_BITS);
        let sign = u128::from(self.is_negative) << (exponent_bits + fraction_bits);
        let (infinity, fraction) = (((1 << exponent_bits) - 1) << fraction_bits, quad % one);
        if special(self.word.bytes).is_some() {
            return Ok(sign | infinity | fraction >> (QUAD_FRACTION_BITS - fraction_bits) | fraction & 1);
        }
        let exponent = (quad / one % 0x8000) as i32 - 0x4000 + (1 << (exponent_bits - 1));
        let dropped = (QUAD_FRACTION_BITS - fraction_bits + (1 - exponent).max(0) as u32).min(127);
        let whole = one | fraction;
        let rounded = (whole + (1 << (dropped - 1)) - 1 + (whole >> dropped & 1)) >> dropped;
        // The leading one, or a carry out of the fraction, adds to the exponent.
        let magnitude = ((exponent.max(1) as u128 - 1) << fraction_bits) + rounded;
        if magnitude >= infinity {
            return Err(self.word.error(format!("`{}` is too large for this format", self.word.shown())));
        }
        Ok(sign | magnitude)
    }

    /// C has only decimal and hexadecimal, and the latter needs an exponent.
    fn in_c_spelling(&self) -> Vec<u8> {
        let (radix, text) = match self.word.bytes {
            [b'$', text @ ..] => (16, text),
            [b'0', letter, text @ ..] if radix_of(*letter) != 0 => (radix_of(*letter), text),
            text => (10, text),
        };
        if radix == 10 {
            return text.to_vec();
        }
        let text = String::from_utf8_lossy(text).to_ascii_lowercase().replace('_', "");
        let (digits, exponent) = text.split_once('p').unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let width = radix.ilog2() as usize;
        let bits = |digits: &str| digits.chars().map(|it| Some(format!("{:0width$b}", it.to_digit(radix)?))).collect();
        let (Some::<String>(whole), Some::<String>(fraction)) = (bits(whole), bits(fraction)) else {
            return self.word.bytes.to_vec();
        };
        let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
        let hexadecimal = |bits: String| {
            let value = |nibble: &[u8]| nibble.iter().fold(0, |value, bit| value * 2 + (bit & 1));
            bits.as_bytes().chunks(4).map(|nibble| format!("{:x}", value(nibble))).collect::<String>()
        };
        let (whole, fraction) =
            (hexadecimal(format!("{whole:0>before$}")), hexadecimal(format!("{fraction:0<after$}")));
        format!("0x0{whole}.{fraction}0p{exponent}").into_bytes()
    }
}

#[derive(Clone, Copy)]
enum Special {
    Infinity,
    QuietNan,
    SignallingNan,
}

fn special(name: &[u8]) -> Option<Special> {
    match &reserved(name)?.to_ascii_lowercase()[..] {
        b"infinity" => Some(Special::Infinity),
        b"nan" | b"qnan" => Some(Special::QuietNan),
        b"snan" => Some(Special::SignallingNan),
        _ => None,
    }
}

/// If `name` is `float32` or one of its kin, reads the operand and gives those bits of it.
pub fn bits_by_function(name: &[u8], cursor: &mut Cursor<'_>) -> Option<Result<i64>> {
    let bits: fn(&Literal<'_>) -> Result<u128> = match name {
        b"float8" => |literal| literal.small_bits(4, 3),
        b"bfloat16" => |literal| literal.small_bits(8, 7),
        b"float16" => |literal| literal.bits(Precision::Half),
        b"float32" => |literal| literal.bits(Precision::Single),
        b"float64" => |literal| literal.bits(Precision::Double),
        b"float80m" => |literal| literal.bits(Precision::Extended),
        b"float80e" => |literal| Ok(literal.bits(Precision::Extended)? >> 64),
        b"float128l" => |literal| literal.bits(Precision::Quad),
        b"float128h" => |literal| Ok(literal.bits(Precision::Quad)? >> 64),
        _ => return None,
    };
    let literal = Literal::take(cursor, true).ok_or_else(|| cursor.unexpected("a floating-point number"));
    Some(literal.and_then(|literal| bits(&literal)).map(|bits| bits as i64))
}
