//! Numbers as MARS has them from Java, and as SPIM has them from C.

use std::fmt::LowerExp;

/// Splits Rust's `1.5e3` into its sign, its digits and its exponent.
fn parts(scientific: &str) -> Option<(&str, String, i32)> {
    let (mantissa, exponent) = scientific.split_once('e')?;
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    Some((sign, mantissa.replace('.', ""), exponent.parse().ok()?))
}

/// The digits before and after the point, when the first has this exponent.
fn place_point(digits: &str, exponent: i32) -> (String, String) {
    match usize::try_from(exponent) {
        Ok(exponent) => {
            let (whole, fraction) = digits.split_at(digits.len().min(exponent + 1));
            (format!("{whole:0<width$}", width = exponent + 1), fraction.to_owned())
        }
        Err(_) => ("0".to_owned(), "0".repeat(exponent.unsigned_abs() as usize - 1) + digits),
    }
}

/// Java's `Float.toString` and `Double.toString`.
pub fn java_text(value: impl LowerExp) -> String {
    let shortest = format!("{value:e}");
    // Java takes the nearest of at least two digits, which matters for the least numbers.
    let shortest = if shortest.contains('.') { shortest } else { format!("{value:.1e}") };
    let Some((sign, digits, exponent)) = parts(&shortest) else { return shortest.replace("inf", "Infinity") };
    let is_plain = (-3..7).contains(&exponent);
    let (whole, fraction) = place_point(&digits, if is_plain { exponent } else { 0 });
    let suffix = if is_plain { String::new() } else { format!("E{exponent}") };
    format!("{sign}{whole}.{:0<1}{suffix}", fraction.trim_end_matches('0'))
}

fn c_special(value: f64) -> String {
    format!("{}{}", if value.is_sign_negative() { "-" } else { "" }, if value.is_nan() { "nan" } else { "inf" })
}

/// C's `%.8f`.
pub fn c_fixed(value: f32) -> String {
    if value.is_finite() { format!("{value:.8}") } else { c_special(value.into()) }
}

/// C's `%.18g`.
pub fn c_general(value: f64) -> String {
    let scientific = format!("{value:.17e}");
    let Some((sign, digits, exponent)) = parts(&scientific) else { return c_special(value) };
    let is_plain = (-4..18).contains(&exponent);
    let (whole, fraction) = place_point(&digits, if is_plain { exponent } else { 0 });
    let suffix = if is_plain { String::new() } else { format!("e{exponent:+03}") };
    let fraction = fraction.trim_end_matches('0');
    format!("{sign}{whole}{}{fraction}{suffix}", if fraction.is_empty() { "" } else { "." })
}

/// C's `atol` and `atof`: the longest start of `text` that is a number, or else zero.
pub fn c_prefix<T: std::str::FromStr + Default>(text: &str) -> T {
    const LONGEST: usize = 256;
    let text = text.trim_start();
    (1..=text.len().min(LONGEST)).rev().find_map(|end| text.get(..end)?.parse().ok()).unwrap_or_default()
}

/// `java.util.Random`, whose algorithm is part of its specification, so that a seed gives MARS's numbers.
pub struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5_deec_e66d;

    pub fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    pub fn bits(&mut self, count: u32) -> u32 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        (self.0 >> (48 - count)) as u32
    }

    /// A number from 0 to below `bound`, which is from 1 to 2^31 - 1.
    pub fn below(&mut self, bound: u32) -> u32 {
        loop {
            let bits = self.bits(31);
            if bound.is_power_of_two() {
                return ((u64::from(bound) * u64::from(bits)) >> 31) as u32;
            }
            if bits - bits % bound + (bound - 1) < 1 << 31 {
                return bits % bound;
            }
        }
    }

    pub fn float(&mut self) -> f32 {
        self.bits(24) as f32 / (1 << 24) as f32
    }

    pub fn double(&mut self) -> f64 {
        (u64::from(self.bits(26)) << 27 | u64::from(self.bits(27))) as f64 / (1_u64 << 53) as f64
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(1.5, "1.5", "1.5")]
    #[case(-0.0, "-0.0", "-0")]
    #[case(100.0, "100.0", "100")]
    #[case(0.1, "0.1", "0.100000000000000006")]
    #[case(0.001, "0.001", "0.00100000000000000002")]
    #[case(0.00001, "1.0E-5", "1.00000000000000008e-05")]
    #[case(9_999_999.0, "9999999.0", "9999999")]
    #[case(12_345_678.0, "1.2345678E7", "12345678")]
    #[case(1e18, "1.0E18", "1e+18")]
    #[case(5e-324, "4.9E-324", "4.94065645841246544e-324")]
    #[case(f64::NEG_INFINITY, "-Infinity", "-inf")]
    #[case(f64::NAN, "NaN", "nan")]
    fn doubles_read_as_in_java_and_in_c(#[case] value: f64, #[case] java: &str, #[case] c: &str) {
        assert_eq!((java_text(value).as_str(), c_general(value).as_str()), (java, c));
    }

    #[test]
    fn a_seed_gives_the_numbers_of_java() {
        assert_eq!(JavaRandom::new(42).bits(32) as i32, -1_170_105_035);
        assert_eq!(JavaRandom::new(42).double(), 0.727_563_680_032_868_1);
        let mut random = JavaRandom::new(42);
        assert_eq!([10; 5].map(|bound| random.below(bound)), [0, 3, 8, 4, 0]);
    }
}
