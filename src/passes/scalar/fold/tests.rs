//! Holds what is known of each operation's bits to every value that its operands can have.

use super::known_bits::KnownBits;
use crate::check::Random;
use crate::rtl::{Cond, Evaluated, Expr, Flags, Mode, Op, allowed_flags, evaluate, modes_suit};

/// Known bits with up to four unknown, and every value that has them.
fn operand(mode: Mode, random: &mut Random) -> (KnownBits, Vec<u64>) {
    let width = mode.bits() as usize;
    let number = random.bits() >> (64 - width) >> random.below(width);
    let mut known = KnownBits::constant(mode, if random.percent(25) { !number } else { number } as i64);
    let mut values = vec![known.ones];
    for _ in 0..random.below(5) {
        let bit = 1 << if random.percent(20) { width - 1 } else { random.below(width) };
        known = KnownBits { zeros: known.zeros & !bit, ones: known.ones & !bit };
        values = values.iter().flat_map(|value| [value & !bit, value | bit]).collect();
    }
    (known, values)
}

#[test]
fn known_bits_hold_for_every_operation() {
    use Mode::{I8, I16, I32, I64};
    let (mut random, mut informative) = (Random::new(1, 0), 0);
    for op in Op::PLAIN.iter().copied().chain([Op::Cmp(Cond::Lt)]) {
        for (mode, from) in [(I8, I8), (I64, I64), (I16, I8), (I8, I16), (I64, I32), (I32, I64)] {
            if !modes_suit(op, mode, [from, if op.arity() == 1 { mode } else { from }, mode]) {
                continue;
            }
            let allowed = allowed_flags(&Expr::new(op, mode, &[]), from);
            for _ in 0..if mode == I8 { 1000 } else { 200 } {
                let chosen = Flags::NAMED.iter().filter(|flag| allowed.contains(flag.0) && random.percent(50));
                let flags = chosen.fold(Flags::NONE, |all, flag| all | flag.0);
                let [a, b, c] = [0, 1, 2].map(|index| {
                    if index < op.arity() { operand(from, &mut random) } else { (KnownBits::NONE, vec![0]) }
                });
                let known = KnownBits::of(&Expr::new(op, mode, &[]).with_flags(flags), from, [a.0, b.0, c.0]);
                informative += usize::from(known != KnownBits::NONE);
                let pairs = a.1.iter().flat_map(|&a| b.1.iter().map(move |&b| (a, b)));
                for operands in pairs.flat_map(|(a, b)| c.1.iter().map(move |&c| [a, b, c])) {
                    let Evaluated::Value(bits) = evaluate(op, flags, mode, from, &operands) else { continue };
                    let holds = bits & known.zeros == 0 && !bits & known.ones == 0;
                    assert!(holds, "{op:?} {flags:?} of {operands:x?} in {from} is {bits:#x}, against {known:x?}");
                }
            }
        }
    }
    assert!(informative > 10_000);
}
