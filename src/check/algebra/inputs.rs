//! The constants of cases, and the inputs on which they are evaluated.

use super::Random;
use super::program::Cell;
use crate::rtl::{Function, Mode};

/// Every value of two bytes, with poison.
const MOST_EXHAUSTIVE: usize = 257 * 257;
/// The same for a case with constants, of which there are many.
const MOST_WITH_CONSTANTS: usize = 257;
/// How many combinations of boundary values are tried, without constants and with them.
const MOST_SAMPLED: [usize; 2] = [3000, 200];
/// How many more rows SIMD values get, with elements drawn at random and some of them poison.
const MIXED_ROWS: usize = 32;
/// A prime above any number of combinations, so that its multiples visit each once.
const STRIDE: usize = 1_000_003;

/// Values at which an operation of this mode, or of a narrower one, changes its behaviour.
fn boundaries(mode: Mode) -> Vec<u64> {
    let mut values: Vec<u64> = if mode.is_float() {
        let special =
            [0.0, 1.0, 2.0, 0.5, 3.0, 0.1, 1.5, 255.5, 1e-45, 1e-310, 1e38, f64::MAX, f64::INFINITY, f64::NAN];
        let powers = [-1022, -127, -126, 7, 15, 24, 31, 32, 53, 63, 64, 127, 1023].map(|power| 2f64.powi(power));
        let bits = |value: f64| if mode == Mode::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
        let below = [31, 32, 63, 64].map(|power| bits(2f64.powi(power)) - 1);
        let sign = 1 << (mode.bits() - 1);
        special.into_iter().chain(powers).map(bits).chain(below).flat_map(|bits| [bits, bits ^ sign]).collect()
    } else {
        let width = i64::from(mode.bits());
        let mut values = vec![0, 1, 2, 3, 4, 5, 7, 14, 15, -1, -2, -3, -4, -16, width - 1, width, 1 << (width - 2)];
        for &narrow in Mode::INTEGERS.iter().filter(|&&narrow| narrow <= mode) {
            let (most, least) = (narrow.signed_max(), narrow.signed_min());
            values.extend([most, most.wrapping_add(1), least, least.wrapping_sub(1), narrow.mask() as i64]);
            values.push((narrow.mask() as i64).wrapping_add(1));
        }
        values.extend([mode.signed_max() - 1, mode.signed_min() + 1]);
        values.into_iter().map(|value| mode.unsigned(value)).collect()
    };
    values.sort_unstable();
    values.dedup();
    values
}

/// At most so many choices of a constant for each mode: all, or all on boundaries, or else a sample of those.
pub(super) fn constants(modes: &[Mode], most: usize, random: &mut Random) -> Vec<Vec<u64>> {
    if modes == [Mode::I8] && most >= 256 {
        return (0..256).map(|bits| vec![bits]).collect();
    }
    let lists: Vec<Vec<u64>> = modes.iter().map(|mode| boundaries(mode.element())).collect();
    let total: usize = lists.iter().map(Vec::len).product();
    let start = random.below(total);
    let choice = |index: usize| {
        let mut rest = (start + index * STRIDE) % total;
        lists.iter().map(|list| take_digit(&mut rest, list)).collect()
    };
    (0..total.min(most)).map(choice).collect()
}

fn take_digit<T: Copy>(number: &mut usize, list: &[T]) -> T {
    let digit = list[*number % list.len()];
    *number /= list.len();
    digit
}

/// Boundary values, those near the case's constants and their last multiples, and some at random.
fn samples(mode: Mode, constants: &[u64], random: &mut Random) -> Vec<u64> {
    let mut values = boundaries(mode);
    if mode.is_int() {
        let (most, mask) = (mode.signed_max() as u64, mode.mask());
        for &constant in constants {
            let magnitude = mode.wrap(constant as i64).unsigned_abs().max(1);
            let multiples = [most - most % magnitude, mask - mask % (constant & mask).max(1)];
            let edges = [constant, most.wrapping_sub(constant), constant.wrapping_sub(constants[0])];
            for edge in edges.into_iter().chain(multiples) {
                values.extend([edge, edge.wrapping_sub(1), edge.wrapping_add(1), edge.wrapping_neg(), !edge]);
            }
        }
        // Just off the middle of two floats, where a conversion that rounds twice goes wrong.
        values.extend(
            [24, 53].into_iter().filter_map(|precision| Some((most + 1) | (most + 1).checked_shr(precision)? | 1)),
        );
    }
    values.extend((0..12).map(|_| random.bits() >> (64 - mode.bits()) >> random.below(mode.bits() as usize)));
    values.iter_mut().for_each(|bits| *bits &= mode.mask());
    values.sort_unstable();
    values.dedup();
    values
}

/// Each single bit, each run of low bits, and random bits from each place down: a lone variable can afford them.
fn bit_patterns(mode: Mode, random: &mut Random) -> Vec<u64> {
    let patterns =
        (0..mode.bits()).flat_map(|bit| [1 << bit, mode.mask() >> bit, (random.bits() & mode.mask()) >> bit]);
    patterns.collect()
}

/// The inputs of one case. A *row* has a cell for each element of each parameter.
pub(super) struct Inputs {
    /// For each parameter, the values that an element takes.
    lists: Vec<Vec<Cell>>,
    counts: Vec<usize>,
    combinations: usize,
    /// The most elements of a parameter. A row tries so many combinations at once.
    lanes: usize,
    plain_rows: usize,
}

impl Inputs {
    pub(super) fn new(func: &Function, constants: &[u64], random: &mut Random) -> Inputs {
        let params: Vec<_> = func.signature.params.iter().map(|param| &func[param.reg]).collect();
        let bits: u32 = params.iter().map(|param| param.mode().element().bits()).sum();
        let most = if constants.is_empty() { MOST_EXHAUSTIVE } else { MOST_WITH_CONSTANTS };
        // Every width of vector has the same rules for its elements, so one is enough.
        let is_exhaustive = bits <= most.ilog2() && params.iter().all(|param| matches!(param.mode().count(), 1 | 16));
        let mut lists = Vec::new();
        for param in &params {
            let element = param.mode().element();
            let values = match param.name() {
                Some("m") => vec![0, element.mask()],
                _ if is_exhaustive => (0..=element.mask()).collect(),
                _ if params.len() == 1 && constants.is_empty() => {
                    [samples(element, &[], random), bit_patterns(element, random)].concat()
                }
                _ => samples(element, constants, random),
            };
            let poison = (!param.mode().is_simd()).then_some(None);
            lists.push(values.into_iter().map(Some).chain(poison).collect::<Vec<Cell>>());
        }
        let counts: Vec<usize> = params.iter().map(|param| param.mode().count() as usize).collect();
        let combinations: usize = lists.iter().map(Vec::len).product();
        let lanes = counts.iter().copied().max().unwrap_or(1);
        let most_sampled = MOST_SAMPLED[usize::from(!constants.is_empty() || lanes > 1)];
        let tried = if is_exhaustive { combinations } else { combinations.min(most_sampled) };
        Inputs { lists, counts, combinations, lanes, plain_rows: tried.div_ceil(lanes) }
    }

    pub(super) fn rows(&self) -> usize {
        self.plain_rows + if self.lanes > 1 { MIXED_ROWS } else { 0 }
    }

    pub(super) fn fill(&self, index: usize, row: &mut Vec<Cell>, random: &mut Random) {
        row.clear();
        let mut weight = 1;
        for (list, &count) in self.lists.iter().zip(&self.counts) {
            for lane in 0..count {
                row.push(if index < self.plain_rows {
                    list[(index * self.lanes + lane) * STRIDE % self.combinations / weight % list.len()]
                } else if index.is_multiple_of(2) && random.below(count + 1) == 0 {
                    None
                } else {
                    random.pick(list)
                });
            }
            weight *= list.len();
        }
    }
}
