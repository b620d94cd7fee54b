//! Exact resource quantities.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use super::Str;

/// A count of thousandths. The API server rounds every resource up to that, so nothing is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// Kubernetes holds nothing above the largest 64-bit integer.
const LARGEST: u128 = i64::MAX as u128 * 1000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1000);

    pub fn thousandths(self) -> i64 {
        self.0.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Rounded up.
    pub fn units(self) -> i64 {
        Self(self.0.saturating_add(999).div_euclid(1000)).thousandths()
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a quantity such as 250m, 2 or 1.5Gi")]
pub struct NotAQuantity;

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let text = text.trim();
        let unsigned = text.trim_prefix(['+', '-']);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(NotAQuantity);
        }
        let (factor, exponent) = scale(suffix).ok_or(NotAQuantity)?;
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        let size = multiply(digits, factor, i64::from(exponent) + 3 - fraction.len() as i64).min(LARGEST) as i128;
        Ok(Self(if text.starts_with('-') { -size } else { size }))
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    match (among(&DECIMAL_SUFFIXES), among(&BINARY_SUFFIXES)) {
        (Some(step), _) => Some((1, 3 * step as i32 - 9)),
        (_, Some(step)) => Some((1024 << (10 * step), 0)),
        _ => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// `digits × factor × 10^exponent`, rounded up. Long multiplication keeps any number of digits exact.
fn multiply(digits: impl DoubleEndedIterator<Item = u128>, factor: u128, exponent: i64) -> u128 {
    let power = |exponent: i64| 10u128.saturating_pow(exponent.clamp(0, 39) as u32);
    let (mut whole, mut carry, mut place) = (0u128, 0u128, exponent);
    for digit in digits.rev() {
        if place < 0 {
            carry = (carry + digit * factor).div_ceil(10);
        } else {
            whole = whole.saturating_add((digit * factor).saturating_mul(power(place)));
        }
        place += 1;
    }
    whole.saturating_add(carry.div_ceil(power(-place)))
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.0 / 1000;
        let mut sizes = BINARY_SUFFIXES.iter().enumerate().map(|(step, suffix)| (1024i128 << (10 * step), suffix));
        match sizes.rfind(|(size, _)| units != 0 && units % size == 0) {
            Some((size, suffix)) => write!(f, "{}{suffix}", units / size),
            None => write!(f, "{units}"),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            /// The shortest digits that give this float are the ones that were written.
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_unit<E>(self) -> Result<Quantity, E> {
                Ok(Quantity::ZERO)
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

/// Quantities by the name of their resource, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Arc<[(Str, Quantity)]>);

impl Resources {
    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.iter().find(|(own, _)| *own == name).map(|(_, quantity)| quantity)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, Quantity)> {
        self.0.iter().map(|(name, quantity)| (name, *quantity))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.merge(other, Quantity::add)
    }

    /// The larger quantity of each resource.
    pub fn at_least(&self, other: &Self) -> Self {
        self.merge(other, Quantity::max)
    }

    /// Takes from `fallback` the resources that it does not name itself.
    pub fn or(&self, fallback: &Self) -> Self {
        self.merge(fallback, |own, _| own)
    }

    fn merge(&self, other: &Self, both: fn(Quantity, Quantity) -> Quantity) -> Self {
        use itertools::{EitherOrBoth, merge_join_by};
        if self.is_empty() || other.is_empty() {
            return if self.is_empty() { other } else { self }.clone();
        }
        let pairs = merge_join_by(self.iter(), other.iter(), |left, right| left.0.cmp(right.0));
        let merged =
            pairs.map(|pair: EitherOrBoth<_>| pair.reduce(|(name, left), (_, right)| (name, both(left, right))));
        Self(merged.map(|(name, quantity)| (name.clone(), quantity)).collect())
    }
}

impl<K: Into<Str>> FromIterator<(K, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (K, Quantity)>>(pairs: I) -> Self {
        let sorted: BTreeMap<Str, _> = pairs.into_iter().map(|(name, quantity)| (name.into(), quantity)).collect();
        Self(sorted.into_iter().collect())
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sorted = Option::<BTreeMap<Str, Quantity>>::deserialize(deserializer)?;
        Ok(Self(sorted.unwrap_or_default().into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thousandths(text: &str) -> i128 {
        text.parse::<Quantity>().unwrap_or_else(|_| panic!("{text}")).0
    }

    #[test]
    fn reads_every_notation() {
        let cases = [
            ("0", 0),
            ("250m", 250),
            ("+.5", 500),
            ("5.", 5000),
            ("-1.5", -1500),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Ki", 102_400),
            ("129e6", 129_000_000_000),
            ("1E3", 1_000_000),
            ("1E", 10i128.pow(21)),
            ("12e-2", 120),
            ("1500u", 2),
            ("1n", 1),
            ("9007199254740993", 9_007_199_254_740_993_000),
            ("1.0000000000000000000000000000000000000000000001", 1001),
            ("1e-2147483648", 1),
            ("0e2147483647", 0),
            ("1e2147483647", LARGEST as i128),
            ("16Ei", LARGEST as i128),
        ];
        for (text, expected) in cases {
            assert_eq!(thousandths(text), expected, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_quantity() {
        for text in ["", ".", "Gi", "1K", "1gi", "1GB", "1 Gi", "1.2.3", "--1", "1e", "1e1.5", "0x10", "١"] {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity), "{text}");
        }
    }

    #[test]
    fn yaml_numbers_read_as_written() {
        let numbers: Resources = serde_yaml::from_str("{cpu: 0.1, memory: 129e6, pods: 110}").unwrap();
        assert_eq!(numbers, serde_json::from_str(r#"{"pods": "110", "cpu": "100m", "memory": "129M"}"#).unwrap());
    }

    #[test]
    fn agrees_with_integer_arithmetic_and_survives_printing() {
        let mut random = fastrand::Rng::with_seed(1);
        let units = [("n", 1, 1_000_000_000), ("m", 1, 1000), ("", 1, 1), ("e-4", 1, 10_000), ("G", 1_000_000_000, 1)];
        let units = [&units[..], &[("Ki", 1 << 10, 1), ("Ti", 1 << 40, 1)]].concat();
        for _ in 0..20_000 {
            let (whole, places) = (random.u128(..1_000_000), random.usize(1..12));
            let one = 10u128.pow(places as u32);
            let fraction = random.u128(..one);
            let (suffix, times, over) = units[random.usize(..units.len())];
            let text = format!("{whole}.{fraction:0places$}{suffix}");
            let expected = ((whole * one + fraction) * times * 1000).div_ceil(one * over) as i128;
            assert_eq!(thousandths(&text), expected, "{text}");
            assert_eq!(thousandths(&Quantity(expected).to_string()), expected, "{text}");
        }
    }

    #[test]
    fn any_text_is_refused_or_in_range() {
        let mut random = fastrand::Rng::with_seed(2);
        let alphabet: Vec<char> = "0199999..eE+-KMimé".chars().collect();
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..14)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            assert!(text.parse().ok().is_none_or(|size: Quantity| size.0.unsigned_abs() <= LARGEST), "{text}");
        }
    }
}
