//! Typed literals, as Khronos's assembler reads them.

use rspirv::spirv::FPEncoding;

use crate::spirv::parse::NumberType;

/// The text of a literal, unless no text gives exactly these words.
pub(super) fn print(number: NumberType, words: &[u32]) -> Option<String> {
    let raw = match *words {
        [low] => u64::from(low),
        [low, high] => u64::from(high) << 32 | u64::from(low),
        _ => return None,
    };
    let spare = 64u32.checked_sub(number.bits())?;
    let (unsigned, signed) = (raw << spare >> spare, (raw << spare) as i64 >> spare);
    let (text, extended) = match number {
        NumberType::Int { signed: true, .. } => (signed.to_string(), signed as u64),
        NumberType::Int { .. } => (unsigned.to_string(), unsigned),
        NumberType::Float { bits: 8, .. } => return None,
        NumberType::Float { bits, encoding } => (Format::of(bits, encoding)?.print(unsigned), unsigned),
    };
    (to_words(number, extended) == words).then_some(text)
}

/// The words of a literal, if the text is one and the type can hold it.
pub(super) fn parse(number: NumberType, text: &str) -> Option<Vec<u32>> {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text.trim_start_matches('+')), |rest| (true, rest));
    let hex = digits.strip_prefix("0x").or(digits.strip_prefix("0X"));
    let spare = 64u32.checked_sub(number.bits())?;
    let value = match number {
        NumberType::Float { bits, encoding } => {
            let format = Format::of(bits, encoding)?;
            let magnitude = hex.map_or_else(|| format.parse_decimal(digits), |hex| format.parse_hex(hex))?;
            u64::from(negative) << (bits - 1) | magnitude
        }
        NumberType::Int { signed, .. } => {
            let radix = if hex.is_some() {
                16
            } else if digits.starts_with('0') {
                8
            } else {
                10
            };
            let magnitude = u64::from_str_radix(hex.unwrap_or(digits), radix).ok()?;
            let largest = match (signed, negative) {
                (true, true) => 1 << (63 - spare),
                (false, true) => return None,
                // Hexadecimal gives the bits, the sign among them.
                (true, false) if hex.is_none() => u64::MAX >> spare >> 1,
                (_, false) => u64::MAX >> spare,
            };
            let value =
                Some(magnitude).filter(|&it| it <= largest).map(|it| if negative { it.wrapping_neg() } else { it })?;
            if signed { ((value << spare) as i64 >> spare) as u64 } else { value }
        }
    };
    Some(to_words(number, value))
}

fn to_words(number: NumberType, value: u64) -> Vec<u32> {
    [value as u32, (value >> 32) as u32].into_iter().take(number.word_count()).collect()
}

/// A binary floating-point format, by the widths of its fields.
#[derive(Clone, Copy)]
struct Format {
    exponent: u32,
    fraction: u32,
}

impl Format {
    fn of(bits: u32, encoding: Option<u32>) -> Option<Format> {
        let exponent = match (bits, encoding.map(FPEncoding::from_u32)) {
            (16, None) | (8, Some(Some(FPEncoding::Float8E5M2EXT))) => 5,
            (32, None) | (16, Some(Some(FPEncoding::BFloat16KHR))) => 8,
            (64, None) => 11,
            (8, Some(Some(FPEncoding::Float8E4M3EXT))) => 4,
            _ => return None,
        };
        Some(Format { exponent, fraction: bits - 1 - exponent })
    }

    fn bias(self) -> i64 {
        (1 << (self.exponent - 1)) - 1
    }

    /// Decimal for normal numbers. The others are hexadecimal, where the exponent past the last means infinity or NaN.
    fn print(self, bits: u64) -> String {
        let sign = if bits >> (self.exponent + self.fraction) == 0 { "" } else { "-" };
        let fraction = bits & ((1 << self.fraction) - 1);
        let field = (bits >> self.fraction) as i64 & ((1 << self.exponent) - 1);
        let mut power = field - self.bias();
        let mut digits = fraction << (64 - self.fraction);
        if field == 0 && fraction == 0 {
            return format!("{sign}0");
        } else if field == 0 {
            power -= i64::from(digits.leading_zeros());
            digits = digits << digits.leading_zeros() << 1;
        } else if power <= self.bias() {
            let value = f64::from_bits(((power + 1023) as u64) << 52 | digits >> 12);
            let text = if self.fraction > 23 { format!("{value:?}") } else { format!("{:?}", value as f32) };
            return format!("{sign}{}", text.strip_suffix(".0").unwrap_or(&text));
        }
        let digits = format!(".{digits:016x}");
        format!("{sign}0x1{}p{power:+}", digits.trim_end_matches('0').trim_end_matches('.'))
    }

    /// Like Khronos's assembler, this rounds to the nearest `f32`, and from there towards zero for narrower formats.
    fn parse_decimal(self, text: &str) -> Option<u64> {
        if !text.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return None;
        }
        let value: f64 = if self.fraction > 23 { text.parse().ok()? } else { text.parse::<f32>().ok()?.into() };
        // E4M3 has no infinity, and uses its last exponent for numbers.
        let too_large = if self.exponent == 4 { 480.0 } else { 2f64.powi(self.bias() as i32 + 1) };
        let (field, fraction) = (value.to_bits() >> 52, value.to_bits() & ((1 << 52) - 1));
        let significand = if field == 0 { fraction } else { fraction | 1 << 52 };
        self.encode(significand.into(), field.max(1) as i64 - 1075).filter(|_| value < too_large)
    }

    fn parse_hex(self, text: &str) -> Option<u64> {
        let (digits, power) = text.split_once(['p', 'P'])?;
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let significand = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
        self.encode(significand, i64::from(power.parse::<i32>().ok()?) - 4 * fraction.len() as i64)
    }

    /// The bits of `significand * 2^scale`, cut towards zero.
    fn encode(self, significand: u128, scale: i64) -> Option<u64> {
        let Some(top) = significand.checked_ilog2() else { return Some(0) };
        let field = (i64::from(top) + scale + self.bias()).max(1);
        let shift = scale + i64::from(self.fraction) - (field - self.bias());
        let kept =
            if shift >= 0 { significand << shift } else { significand >> (-shift).min(127) >> u32::from(shift < -127) };
        // The leading one of a normal number carries into the exponent's field.
        (field < 1 << self.exponent).then(|| ((field as u64 - 1) << self.fraction) + kept as u64)
    }
}
