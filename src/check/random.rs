//! Seeded random choices. A seed must give the same case in every version, so this is SplitMix64
//! itself and not a library's generator, whose stream may change.

use crate::interp::Value;
use crate::rtl::Mode;

#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

impl Random {
    /// The generator for one of the many streams of a seed.
    pub(crate) fn new(seed: u64, stream: u64) -> Random {
        Random(Random(Random(seed).bits() ^ stream).bits())
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Both ends are included.
    pub(crate) fn between(&mut self, low: i64, high: i64) -> i64 {
        low + self.below((high - low + 1) as usize) as i64
    }

    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// One of the choices, of which there must be some.
    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// An integer at or near a limit of this mode or of a narrower one.
    pub(crate) fn extreme_int(&mut self, mode: Mode) -> i64 {
        let narrow = self.pick(Mode::INTEGERS).min(mode);
        let limit = self.pick(&[narrow.signed_max(), narrow.signed_min(), narrow.mask() as i64, mode.signed_max()]);
        mode.wrap(limit.wrapping_add(self.pick(&[0, 0, 0, 1, -1, 2, -2, -5])))
    }

    /// A small number that is not negative or, if `wild`, now and then an awkward one.
    pub(crate) fn value(&mut self, mode: Mode, wild: bool) -> Value {
        let awkward = |random: &mut Random| wild && random.percent(25);
        if mode.is_int() || mode == Mode::Flags {
            let value = match (awkward(self), self.below(4)) {
                (true, 0 | 1) => self.extreme_int(mode),
                (true, _) => self.between(-9, -1),
                (false, 0) => self.between(0, 2),
                (false, 1) => self.between(3, 21),
                (false, _) => self.between(1, 9),
            };
            return Value::int(mode, value);
        }
        Value::from_lanes(mode, |_| {
            let awkward_floats = [0.0, -0.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 3e38, 1e-40];
            let value = if awkward(self) { self.pick(&awkward_floats) } else { self.between(-12, 30) as f64 / 10.0 };
            Value::float(mode, value).bits()
        })
    }
}
