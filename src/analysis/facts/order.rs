//! Proves `a < b` by a chain of steps through guards and definitions, after Bodík, Gupta and Sarkar ("ABCD:
//! Eliminating Array Bounds Checks on Demand", 2000).
//!
//! ```text
//!       %n = umin %length, %other
//! loop: %i = phi(0, %next)
//!       branch (ltu %i, %n), body, done
//! body: is %i < %length?  A guard gives %i < %n, and a definition %n <= %length.
//! ```
//!
//! This searches further than [`Facts::compare`], so it is for the few tests that are worth that.

use smallvec::SmallVec;

use super::{Facts, Guard, Interval, MOST_PHI_INPUTS};
use crate::rtl::{BlockId, Cond, ExprId, Function, Op};

/// The most steps in one chain, and in a whole search.
const LONGEST_CHAIN: u32 = 6;
const MOST_STEPS: u32 = 200;

/// `low + gap <= high` in whole numbers.
#[derive(Clone, Copy)]
struct Claim {
    low: ExprId,
    gap: i128,
    high: ExprId,
}

/// Where a claim is made: in a block, or on an edge out of it.
#[derive(Clone, Copy)]
struct Place {
    block: BlockId,
    toward: Option<BlockId>,
}

struct Search<'s, 'a> {
    facts: &'s Facts<'a>,
    func: &'s Function,
    signed: bool,
    steps_left: u32,
    /// Claims about phis, which may be taken to have held on each earlier visit to their blocks.
    hypotheses: Vec<Claim>,
}

impl Facts<'_> {
    /// Whether a comparison of two SSA leaves holds whenever `block` runs.
    pub(crate) fn proves(&self, func: &Function, Guard { cond, left, right }: Guard, block: BlockId) -> bool {
        if let Some(holds) = self.compare(func, cond, left, right, block) {
            return holds;
        }
        let is_ordered = |low, gap, high, signed| {
            let mut search = Search { facts: self, func, signed, steps_left: MOST_STEPS, hypotheses: Vec::new() };
            search.holds(Claim { low, gap, high }, Place { block, toward: None }, LONGEST_CHAIN)
        };
        match cond {
            Cond::Lt | Cond::Ltu => is_ordered(left, 1, right, cond.is_signed()),
            Cond::Le | Cond::Leu => is_ordered(left, 0, right, cond.is_signed()),
            Cond::Gt | Cond::Gtu => is_ordered(right, 1, left, cond.is_signed()),
            Cond::Ge | Cond::Geu => is_ordered(right, 0, left, cond.is_signed()),
            Cond::Ne => [true, false].into_iter().any(|signed| is_ordered(left, 1, right, signed)),
            _ => false,
        }
    }

    /// Whether a test of overflow on two SSA leaves gives 0 whenever `block` runs.
    pub(crate) fn proves_fit(&self, func: &Function, test: Op, [left, right]: [ExprId; 2], block: BlockId) -> bool {
        let Some((op, signed)) = test.tested_arithmetic() else { return false };
        let [first, second] = [left, right].map(|operand| self.at(func, operand, block).read(signed));
        let ideal = match op {
            Op::Add => first.plus(second),
            Op::Sub => first.plus(second.negated()),
            _ => first.times(second),
        };
        ideal.is_within(Interval::of(func[left].mode, signed))
            || test == Op::USubOverflows && self.proves(func, Guard { cond: Cond::Geu, left, right }, block)
    }
}

impl Search<'_, '_> {
    fn range(&self, leaf: ExprId, place: Place, signed: bool) -> Interval {
        let range = match place.toward {
            Some(to) => self.facts.on_edge(self.func, leaf, place.block, to),
            None => self.facts.at(self.func, leaf, place.block),
        };
        range.read(signed)
    }

    fn holds(&mut self, claim: Claim, place: Place, depth: u32) -> bool {
        let Claim { low, gap, high } = claim;
        if low == high {
            return gap <= 0;
        } else if self.steps_left == 0 {
            return false;
        }
        self.steps_left -= 1;
        if self.range(low, place, self.signed).most + gap <= self.range(high, place, self.signed).least
            || self.hypotheses.iter().any(|known| (known.low, known.high) == (low, high) && gap <= known.gap)
        {
            return true;
        }
        depth > 0
            && (self.by_guards(claim, place, depth - 1)
                || self.by_lower_definition(claim, place, depth - 1)
                || self.by_higher_definition(claim, place, depth - 1)
                || self.by_phi(claim, depth - 1))
    }

    fn by_guards(&mut self, claim: Claim, place: Place, depth: u32) -> bool {
        let on_edge = place.toward.map(|to| self.facts.guards_on_edge(self.func, place.block, to));
        let guards = on_edge.into_iter().flatten().chain(self.facts.guards_at(place.block));
        let about_low = guards.flat_map(|guard| [guard, guard.swapped()]).filter(|guard| guard.left == claim.low);
        about_low.collect::<SmallVec<[Guard; 4]>>().into_iter().any(|guard| {
            let gained = match guard.cond {
                Cond::Lt | Cond::Ltu => 1,
                Cond::Le | Cond::Leu | Cond::Eq => 0,
                Cond::Ne if guard.right == claim.high && claim.gap == 1 => {
                    return self.holds(Claim { gap: 0, ..claim }, place, depth);
                }
                _ => return false,
            };
            // A signed guard on a value that is not negative is an unsigned one too, and so is the reverse.
            let is_usable = guard.cond == Cond::Eq
                || guard.cond.is_signed() == self.signed
                || self.range(if self.signed { guard.right } else { guard.left }, place, true).least >= 0;
            is_usable && self.holds(Claim { low: guard.right, gap: claim.gap - gained, ..claim }, place, depth)
        })
    }

    /// The operation that sets a register, with its first and last operands, if those are SSA leaves.
    fn definition(&self, leaf: ExprId) -> Option<(ExprId, ExprId, ExprId)> {
        let chains = self.facts.chains;
        let (_, tree) = self.func[chains.def_inst(self.func.as_reg(leaf)?)?].as_set()?;
        let operands = self.func[tree].operands();
        let are_leaves = operands.iter().all(|&operand| self.func[operand].is_leaf());
        (are_leaves && chains.is_ssa_tree(self.func, tree)).then_some((tree, *operands.first()?, *operands.last()?))
    }

    /// Whether `value + by` stays in the range of its mode.
    fn stays_whole(&self, sum: ExprId, value: ExprId, by: i64, place: Place) -> bool {
        let whole = Interval::of(self.func[value].mode, self.signed);
        self.range(value, place, self.signed).plus(Interval::point(by.into())).is_within(whole)
            || self.signed && self.facts.cannot_wrap(self.func, sum, place.block, true)
    }

    fn by_lower_definition(&mut self, claim: Claim, place: Place, depth: u32) -> bool {
        let Some((tree, first, second)) = self.definition(claim.low) else { return false };
        let (func, signed) = (self.func, self.signed);
        let below =
            |this: &mut Self, low, less: i128| this.holds(Claim { low, gap: claim.gap - less, ..claim }, place, depth);
        match (func[tree].op, func.as_int(second)) {
            // Wrapping past the top only makes a sum smaller.
            (Op::Add, Some(by)) => {
                (by >= 0 || self.stays_whole(tree, first, by, place)) && below(self, first, -i128::from(by))
            }
            (Op::Sub, _) => {
                let taken = self.range(second, place, signed).least;
                taken >= 0
                    && (self.facts.cannot_wrap(func, tree, place.block, signed)
                        || self.holds(Claim { low: second, gap: 0, high: first }, place, depth))
                    && below(self, first, taken)
            }
            (Op::SMin, _) if signed => below(self, first, 0) || below(self, second, 0),
            (Op::UMin | Op::And, _) if !signed => below(self, first, 0) || below(self, second, 0),
            (Op::SMin | Op::SMax | Op::UMin | Op::UMax, _) => below(self, first, 0) && below(self, second, 0),
            (Op::LShr | Op::UDiv, _) if !signed => below(self, first, 0),
            (Op::URem, _) if !signed => below(self, second, 1),
            (Op::AShr | Op::SDiv, Some(1..)) => self.range(first, place, true).least >= 0 && below(self, first, 0),
            _ => false,
        }
    }

    fn by_higher_definition(&mut self, claim: Claim, place: Place, depth: u32) -> bool {
        let Some((tree, first, second)) = self.definition(claim.high) else { return false };
        let (func, signed) = (self.func, self.signed);
        let above = |this: &mut Self, high, more: i128| {
            this.holds(Claim { high, gap: claim.gap - more, ..claim }, place, depth)
        };
        match (func[tree].op, func.as_int(second)) {
            // Wrapping past the bottom only makes a sum larger.
            (Op::Add, Some(by)) => {
                (by <= 0 || self.stays_whole(tree, first, by, place)) && above(self, first, by.into())
            }
            (Op::SMax, _) if signed => above(self, first, 0) || above(self, second, 0),
            (Op::UMax | Op::Or, _) if !signed => above(self, first, 0) || above(self, second, 0),
            (Op::SMin | Op::SMax | Op::UMin | Op::UMax, _) => above(self, first, 0) && above(self, second, 0),
            _ => false,
        }
    }

    /// Proves a claim on each edge into a phi, by induction over the visits to its block.
    fn by_phi(&mut self, claim: Claim, depth: u32) -> bool {
        let (func, Facts { flow, chains, .. }) = (self.func, self.facts);
        let Some(merge) = func.as_reg(claim.low).and_then(|reg| chains.merge_behind(func, reg)) else { return false };
        let (home, inputs) = (chains[merge].block, chains.merge_inputs(merge));
        let is_open = self.hypotheses.iter().any(|known| known.low == claim.low);
        if is_open || inputs.len() > MOST_PHI_INPUTS || !self.facts.is_set_before(func, claim.high, home) {
            return false;
        }
        self.hypotheses.push(claim);
        let holds = inputs.iter().zip(flow.cfg.preds(home)).all(|(&input, &pred)| {
            let place = Place { block: pred, toward: Some(home) };
            let value = chains.leaf_behind(func, input).filter(|_| chains[input].block == pred);
            value.is_some_and(|low| self.holds(Claim { low, ..claim }, place, depth))
        });
        self.hypotheses.pop();
        holds
    }
}
