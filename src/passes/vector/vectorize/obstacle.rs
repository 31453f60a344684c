//! Why a loop stays scalar, and what the programmer could do about it.

pub(super) use crate::passes::loops::obstacle::Obstacle;

impl Obstacle {
    pub(super) const TOO_LARGE: Obstacle =
        Obstacle::new("too-large", "its body is too large; split it into several loops");
    pub(super) const CALL: Obstacle =
        Obstacle::new("effect", "it has a call or another effect that must keep its order; inline it, or move it out");
    pub(super) const ODD_REGISTER: Obstacle = Obstacle::new("not-in-form", "it sets a register that cannot be renamed");
    pub(super) const NO_INSTRUCTION: Obstacle =
        Obstacle::new("no-instruction", "this CPU lacks the vector instructions for it; a later `--cpu` may have them");
    pub(super) const CONDITIONAL_ACCESS: Obstacle = Obstacle::new(
        "conditional-access",
        "only some trips make this access, and not to consecutive elements; make it on every trip, or before the loop",
    );
    pub(super) const DEPENDENCE: Obstacle = Obstacle::new(
        "dependence",
        "one trip may need or overwrite what the next does, and no test before the loop can rule that out; `restrict` would",
    );
    pub(super) const FEW_TRIPS: Obstacle = Obstacle::new("few-trips", "it makes too few trips to fill a vector");

    pub(super) fn no_gain(has_float_chain: bool, [scalar, vector]: [f64; 2]) -> Obstacle {
        let reason = if has_float_chain {
            "a float total must meet its terms in order, which leaves nothing to gain; `-fassociative-math` would allow another"
        } else {
            "vector code would be no faster"
        };
        Obstacle::new("not-worth-it", reason).comparing([("scalar cycles", scalar), ("vector cycles", vector)])
    }

    pub(super) fn may_yield_to_fewer_trips(self) -> bool {
        [Obstacle::DEPENDENCE.code, Obstacle::FEW_TRIPS.code].contains(&self.code)
    }
}
