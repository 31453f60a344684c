//! Sets of constants that fit in an instruction.

use super::error::Fault;
use crate::rtl::Mode;

/// Whether a constant, sign-extended from its mode, has some property.
type Test = fn(i64, Mode) -> bool;

const TESTS: &[(&str, Test)] = &[
    ("any", |_, _| true),
    ("one_bit", |value, mode| mode.unsigned(value).is_power_of_two()),
    ("low_bits", |value, mode| value != -1 && value != 0 && (mode.unsigned(value) + 1).is_power_of_two()),
    ("half_word", |value, mode| is_half_word(value, mode) || is_half_word(!value, mode)),
    ("left_shift", |value, mode| (0..mode.bits().into()).contains(&value)),
    ("right_shift", |value, mode| (1..mode.bits().into()).contains(&value)),
    ("bitmask", is_bitmask),
    ("small_float", is_small_float),
];

/// A set of constants. A float counts by its bits.
#[derive(Clone, Debug, Default)]
pub(super) struct Immediates {
    /// The first, the last, and a number that divides each.
    ranges: Vec<(i64, i64, i64)>,
    tests: Vec<Test>,
}

impl Immediates {
    /// Reads terms such as `0`, `-8..7`, `0..252/4` and `one_bit`.
    pub(super) fn parse(text: &str) -> Result<Immediates, Fault> {
        let mut set = Immediates::default();
        for term in text.split_whitespace() {
            if let Some(&(_, test)) = TESTS.iter().find(|test| test.0 == term) {
                set.tests.push(test);
            } else {
                let unknown = || Fault::unknown("range or test", term, TESTS.iter().map(|test| test.0));
                let (first, last, step) = range(term).ok_or_else(unknown)?;
                let highest = i128::from(last) - i128::from(last.rem_euclid(step));
                if highest < first.into() {
                    let fault = Fault::new(format!("the range `{term}` holds no number"));
                    return Err(if first > last { fault.suggest(format!("write `{last}..{first}`")) } else { fault });
                }
                set.ranges.push((first, last, step));
            }
        }
        Ok(set)
    }

    /// Members to try a pattern on: a typical one first, and then some at the ends. All are below `limit`, if there is one.
    #[cfg(feature = "cli")]
    pub(super) fn boundaries(&self, mode: Mode, limit: Option<i64>) -> Vec<i64> {
        let (least, most) = limit.map_or((mode.signed_min(), mode.signed_max()), |limit| (0, limit - 1));
        let mut values = Vec::new();
        for &(first, last, step) in self.ranges.first().into_iter().chain(self.ranges.last()) {
            let (low, high) = (first.max(least) / step * step, last.min(most) / step * step);
            values.extend([(low / 7 * 2 + high / 7 * 5) / step * step, high, low]);
        }
        if !self.tests.is_empty() && mode.is_float() {
            let bits =
                |value: f64| if mode == Mode::F32 { (value as f32).to_bits().into() } else { value.to_bits() as i64 };
            values.extend([0.1, -31.0, 0.125, -0.0].map(bits));
        } else if !self.tests.is_empty() {
            let patterns = [0x4123_4567_49ab_4d6f, 0x5555_5555_5555_5555, !0x1234_0000, most / 2 + 1, most / 8, 1];
            values.extend(patterns.into_iter().chain([least, most]).map(|value| mode.wrap(value)));
        }
        let mut seen = crate::rtl::HashSet::default();
        values.retain(|&value| {
            self.contains(value, mode) && (mode.is_float() || (least..=most).contains(&value)) && seen.insert(value)
        });
        values
    }

    #[inline]
    pub(super) fn contains(&self, value: i64, mode: Mode) -> bool {
        let within = |&(first, last, step): &(i64, i64, i64)| {
            (first..=last).contains(&value) && (step == 1 || value % step == 0)
        };
        self.ranges.iter().any(within) || self.tests.iter().any(|test| test(value, mode))
    }
}

fn range(term: &str) -> Option<(i64, i64, i64)> {
    let (bounds, step) = term.split_once('/').unwrap_or((term, "1"));
    let (first, last) = bounds.split_once("..").unwrap_or((bounds, bounds));
    Some((first.parse().ok()?, last.parse().ok()?, step.parse().ok().filter(|&step| step > 0)?))
}

/// Narrow integers live in 32-bit registers.
fn register_mode(mode: Mode) -> Mode {
    if mode.bits() == 64 { Mode::I64 } else { Mode::I32 }
}

/// Whether all the set bits lie in one aligned 16-bit piece.
fn is_half_word(value: i64, mode: Mode) -> bool {
    let bits = register_mode(mode).unsigned(value);
    (0..4).any(|piece| bits & !(0xffff << (16 * piece)) == 0)
}

/// Whether the bits are one rotated run of ones, repeated with a period that is a power of two.
pub(crate) fn is_bitmask(value: i64, mode: Mode) -> bool {
    let bits = register_mode(mode).unsigned(value);
    let bits = if mode.bits() == 64 { bits } else { bits << 32 | bits };
    let runs = (bits & !bits.rotate_left(1)).count_ones();
    runs.is_power_of_two() && bits.rotate_left(64 / runs) == bits
}

/// Whether a float is `±n / 16 * 2^e`, with `n` from 16 to 31 and `e` from -3 to 4.
fn is_small_float(bits: i64, mode: Mode) -> bool {
    let value = if mode == Mode::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) };
    mode.is_float() && (0.125..32.0).contains(&value.abs()) && value.to_bits().trailing_zeros() >= 48
}
