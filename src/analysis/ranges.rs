//! The values that an integer can have at a block, from its definition and from the branches that
//! dominate the block. Queries look a bounded way back, so each takes bounded time.
//!
//! A range holds unless the value is poison.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::cfg::Flow;
use crate::dataflow::{Chains, ValueId};
use crate::rtl::{BlockId, Cond, ExprId, Flags, Function, IdMap, InstKind, Mode, Op, Reg};

const DEEPEST_DEFINITION: u32 = 6;
const MOST_GUARDS: usize = 16;

/// The whole numbers from `least` to `most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) least: i128,
    pub(crate) most: i128,
}

impl Interval {
    pub(crate) fn new(least: i128, most: i128) -> Interval {
        Interval { least, most }
    }

    pub(crate) fn point(value: i128) -> Interval {
        Interval::new(value, value)
    }

    /// Every value of a mode, read as signed or as unsigned.
    pub(crate) fn of(mode: Mode, signed: bool) -> Interval {
        if signed {
            Interval::new(mode.signed_min().into(), mode.signed_max().into())
        } else {
            Interval::new(0, mode.mask().into())
        }
    }

    pub(crate) fn is_within(self, outer: Interval) -> bool {
        outer.least <= self.least && self.most <= outer.most
    }

    /// Where nothing is in both, no execution gets here, and either will do.
    pub(crate) fn meet(self, other: Interval) -> Interval {
        let both = Interval::new(self.least.max(other.least), self.most.min(other.most));
        if both.least <= both.most { both } else { self }
    }

    fn hull(self, other: Interval) -> Interval {
        Interval::new(self.least.min(other.least), self.most.max(other.most))
    }

    pub(crate) fn plus(self, other: Interval) -> Interval {
        Interval::new(self.least.saturating_add(other.least), self.most.saturating_add(other.most))
    }

    pub(crate) fn times(self, other: Interval) -> Interval {
        let by = |factor: i128| {
            Interval::point(self.least.saturating_mul(factor)).hull(Interval::point(self.most.saturating_mul(factor)))
        };
        by(other.least).hull(by(other.most))
    }

    pub(crate) fn negated(self) -> Interval {
        self.times(Interval::point(-1))
    }
}

/// What is known about an integer, in both readings of its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    signed: Interval,
    unsigned: Interval,
}

impl Range {
    fn full(mode: Mode) -> Range {
        Range { signed: Interval::of(mode, true), unsigned: Interval::of(mode, false) }
    }

    pub(crate) fn read(self, signed: bool) -> Interval {
        if signed { self.signed } else { self.unsigned }
    }

    /// Narrows one reading, and the other with it when all values have one sign.
    fn limited(mut self, mode: Mode, signed: bool, to: Interval) -> Range {
        let (own, other) =
            if signed { (&mut self.signed, &mut self.unsigned) } else { (&mut self.unsigned, &mut self.signed) };
        *own = own.meet(to);
        let reread = own.plus(Interval::point(if signed { 1 } else { -1 } << mode.bits()));
        if let Some(same) = [*own, reread].into_iter().find(|each| each.is_within(Interval::of(mode, !signed))) {
            *other = other.meet(same);
        }
        self
    }

    fn hull(self, other: Range) -> Range {
        Range { signed: self.signed.hull(other.signed), unsigned: self.unsigned.hull(other.unsigned) }
    }
}

/// A relation between two stable integer leaves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fact {
    pub(crate) cond: Cond,
    pub(crate) left: ExprId,
    pub(crate) right: ExprId,
}

impl Fact {
    pub(crate) fn swapped(self) -> Fact {
        Fact { cond: self.cond.swapped(), left: self.right, right: self.left }
    }
}

/// Answers questions about ranges in one function.
pub(crate) struct Ranges<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// The facts that dominate blocks, each linked to the one before it.
    facts: Vec<(Fact, Option<u32>)>,
    latest_fact: IdMap<BlockId, Option<u32>>,
    defined: RefCell<IdMap<ValueId, Option<u32>>>,
    known: RefCell<Vec<Range>>,
}

impl<'a> Ranges<'a> {
    pub(crate) fn new(func: &Function, flow: &'a Flow, chains: &'a Chains) -> Ranges<'a> {
        let (defined, known) = Default::default();
        let latest_fact = IdMap::filled(func.block_bound(), None);
        let mut ranges = Ranges { flow, chains, facts: Vec::new(), latest_fact, defined, known };
        for &block in flow.loops.order() {
            let mut latest = flow.doms.idom(block).and_then(|parent| ranges.latest_fact[parent]);
            let mut ways_in = flow.cfg.preds(block).iter().filter(|&&pred| !flow.doms.dominates(block, pred));
            if let (Some(&pred), None) = (ways_in.next(), ways_in.next()) {
                for fact in ranges.facts_on_edge(func, pred, block) {
                    ranges.facts.push((fact, latest));
                    latest = Some(ranges.facts.len() as u32 - 1);
                }
            }
            ranges.latest_fact[block] = latest;
        }
        ranges
    }

    /// What taking an edge shows.
    pub(crate) fn facts_on_edge(&self, func: &Function, from: BlockId, to: BlockId) -> SmallVec<[Fact; 2]> {
        let mut facts = SmallVec::new();
        if let InstKind::Branch { condition, targets, .. } = func[func.terminator(from)].kind
            && targets[0] != targets[1]
        {
            self.add_facts(func, condition, targets[0] == to, 2, &mut facts);
        }
        facts
    }

    fn add_facts(&self, func: &Function, condition: ExprId, holds: bool, depth: u32, facts: &mut SmallVec<[Fact; 2]>) {
        let expr = func[self.chains.expand(func, condition)];
        let is_usable = |leaf: ExprId| func[leaf].is_leaf() && self.chains.is_stable_tree(func, leaf);
        let both = match (expr.op, expr.operands()) {
            (Op::Cmp(cond), &[left, right]) if !cond.is_float() && is_usable(left) && is_usable(right) => {
                return facts.push(Fact { cond: if holds { cond } else { cond.inverse() }, left, right });
            }
            (Op::And, &[left, right]) if holds => [left, right],
            (Op::Or, &[left, right]) if !holds => [left, right],
            (Op::Select, &[left, right, no]) if holds && func.as_int(no) == Some(0) => [left, right],
            (Op::Select, &[left, yes, right]) if !holds && func.as_int(yes).is_some_and(|yes| yes != 0) => {
                [left, right]
            }
            _ => return,
        };
        if depth > 0 {
            both.into_iter().for_each(|part| self.add_facts(func, part, holds, depth - 1, facts));
        }
    }

    /// The nearest facts that hold throughout a block.
    pub(crate) fn facts_at(&self, block: BlockId) -> impl Iterator<Item = Fact> {
        let links = std::iter::successors(self.latest_fact[block], |&index| self.facts[index as usize].1);
        links.take(MOST_GUARDS).map(|index| self.facts[index as usize].0)
    }

    /// The range of an integer tree in a block that its registers' definitions dominate.
    pub(crate) fn at(&self, func: &Function, tree: ExprId, block: BlockId) -> Range {
        self.within(func, tree, block, DEEPEST_DEFINITION)
    }

    fn within(&self, func: &Function, tree: ExprId, block: BlockId, depth: u32) -> Range {
        let mode = func[tree].mode;
        match func[tree].op {
            Op::Int(value) => {
                Range { signed: Interval::point(value.into()), unsigned: Interval::point(mode.unsigned(value).into()) }
            }
            Op::Reg(reg) if depth > 0 => {
                let own = self.of_definition(func, reg, depth - 1);
                self.facts_at(block).fold(own, |range, fact| self.narrowed(func, tree, range, fact, depth - 1))
            }
            _ if depth == 0 || func[tree].is_leaf() => Range::full(mode),
            _ => self.of_operation(func, tree, block, depth),
        }
    }

    /// The range of a leaf wherever it is defined.
    pub(crate) fn anywhere(&self, func: &Function, leaf: ExprId) -> Range {
        self.unguarded(func, leaf, DEEPEST_DEFINITION)
    }

    fn unguarded(&self, func: &Function, leaf: ExprId, depth: u32) -> Range {
        match func.as_reg(leaf) {
            Some(reg) if depth > 0 => self.of_definition(func, reg, depth - 1),
            _ => self.within(func, leaf, func.entry(), 0),
        }
    }

    /// Applies a fact about `leaf`, or about an extension of it.
    fn narrowed(&self, func: &Function, leaf: ExprId, range: Range, fact: Fact, depth: u32) -> Range {
        let mode = func[leaf].mode;
        if fact.left != leaf && fact.right != leaf && func[fact.left].mode <= mode {
            return range;
        }
        let reading_in = |side: ExprId| {
            if side == leaf {
                return Some(None);
            }
            let wide = (func[side].mode > mode).then(|| func[self.chains.expand(func, side)])?;
            (matches!(wide.op, Op::SExt | Op::ZExt) && wide.operand(0) == leaf).then_some(Some(wide.op == Op::SExt))
        };
        let Some((fact, extension)) =
            [fact, fact.swapped()].into_iter().find_map(|fact| Some((fact, reading_in(fact.left)?)))
        else {
            return range;
        };
        let signed = if fact.cond.is_signed() || fact.cond.is_unsigned() {
            fact.cond.is_signed()
        } else {
            extension.unwrap_or(range.signed.least < 0 && range.signed.most < mode.signed_max().into())
        };
        let reading = extension.unwrap_or(signed);
        if reading && !signed {
            return range;
        }
        let (own, other) = (range.read(reading), self.unguarded(func, fact.right, depth).read(signed));
        let is_excluded = |end: i128| i128::from(other == Interval::point(end));
        let allowed = match fact.cond {
            Cond::Lt | Cond::Ltu => Interval::new(own.least, other.most - 1),
            Cond::Le | Cond::Leu => Interval::new(own.least, other.most),
            Cond::Gt | Cond::Gtu => Interval::new(other.least + 1, own.most),
            Cond::Ge | Cond::Geu => Interval::new(other.least, own.most),
            Cond::Eq => other,
            _ => Interval::new(own.least + is_excluded(own.least), own.most - is_excluded(own.most)),
        };
        range.limited(mode, reading, allowed)
    }

    fn of_definition(&self, func: &Function, reg: Reg, depth: u32) -> Range {
        let full = Range::full(func[reg].mode());
        let (Some(value), Some(inst)) = (self.chains.stable_value(reg), self.chains.def_inst(reg)) else { return full };
        if let Some(index) = self.defined.borrow()[value] {
            return self.known.borrow()[index as usize];
        }
        // A cycle through a merge meets this first, pessimistic answer.
        let index = self.known.borrow().len();
        self.known.borrow_mut().push(full);
        self.defined.borrow_mut()[value] = Some(index as u32);
        let range = match (func[inst].as_set(), self.chains.merge_behind(func, reg)) {
            (_, Some(merge)) => self.of_merge(func, func.reg(reg), merge, depth),
            (Some((_, src)), None) => self.within(func, src, self.chains[value].block, depth),
            (None, None) => full,
        };
        self.known.borrow_mut()[index] = range;
        range
    }

    /// The hull of what arrives on each edge. A step from the merge itself, in one direction and
    /// without wrapping, cannot pass the other end of the starting range.
    fn of_merge(&self, func: &Function, own: ExprId, merge: ValueId, depth: u32) -> Range {
        let (mode, block) = (func[own].mode, self.chains[merge].block);
        let full = Range::full(mode);
        let inputs = self.chains.merge_inputs(merge);
        if inputs.len() > 4 || depth == 0 {
            return full;
        }
        let (mut starts, mut all) = (None::<Range>, None::<Range>);
        let mut steps = SmallVec::<[(ExprId, BlockId); 2]>::new();
        for (&input, &pred) in inputs.iter().zip(self.flow.cfg.preds(block)) {
            let Some(leaf) = self.chains.leaf_behind(func, input) else { return full };
            let step = self.chains.expand(func, leaf);
            let is_step = func[step].op == Op::Add && func[step].operand(0) == own;
            let before = if is_step { full } else { self.unguarded(func, leaf, depth) };
            let facts = self.facts_on_edge(func, pred, block).into_iter().chain(self.facts_at(pred));
            let range = facts.fold(before, |range, fact| self.narrowed(func, leaf, range, fact, depth));
            all = Some(all.map_or(range, |all| all.hull(range)));
            if is_step {
                steps.push((step, pred));
            } else {
                starts = Some(starts.map_or(range, |starts| starts.hull(range)));
            }
        }
        let (Some(starts), Some(mut range)) = (starts, all) else { return full };
        for signed in [true, false] {
            let direction = |&(step, pred): &(ExprId, BlockId)| {
                let by = self.unguarded(func, func[step].operand(1), depth).signed;
                let facts = self.facts_on_edge(func, pred, block).into_iter().chain(self.facts_at(pred));
                let from = facts.fold(range, |range, fact| self.narrowed(func, own, range, fact, depth));
                let flagged = func[step].flags.contains(no_wrap(signed)) && (signed || by.least >= 0);
                (flagged || from.read(signed).plus(by).is_within(full.read(signed))).then_some(by)
            };
            let Some(steps) = steps.iter().map(direction).collect::<Option<SmallVec<[_; 2]>>>() else { continue };
            let (start, whole) = (starts.read(signed), full.read(signed));
            let least = if steps.iter().all(|by| by.least >= 0) { start.least } else { whole.least };
            let most = if steps.iter().all(|by| by.most <= 0) { start.most } else { whole.most };
            range = range.limited(mode, signed, Interval::new(least, most));
        }
        range
    }

    fn of_operation(&self, func: &Function, tree: ExprId, block: BlockId, depth: u32) -> Range {
        let expr = func[tree];
        let (mode, full) = (expr.mode, Range::full(expr.mode));
        let operand = |index: usize| self.within(func, expr.operand(index), block, depth);
        let up_to = |most: i128| full.limited(mode, false, Interval::new(0, most));
        let constant = expr.operands().get(1).and_then(|&right| func.as_int(right)).map(i128::from);
        let shift = constant.filter(|by| (0..mode.bits().into()).contains(by));
        let mapped = |signed: bool, map: &dyn Fn(i128) -> i128| {
            let from = operand(0).read(signed);
            full.limited(mode, signed, Interval::new(map(from.least), map(from.most)))
        };
        match (expr.op, constant, shift) {
            (Op::SExt, ..) => mapped(true, &|value| value),
            (Op::ZExt, ..) if expr.flags.contains(Flags::NNEG) => {
                mapped(false, &|value| value).limited(mode, true, Interval::of(func[expr.operand(0)].mode, true))
            }
            (Op::ZExt, ..) => mapped(false, &|value| value),
            (Op::Cmp(_) | Op::Test(_), ..) => up_to(1),
            (Op::Clz | Op::Ctz | Op::Popcount, ..) => up_to(mode.bits().into()),
            (Op::And | Op::UMin, ..) => up_to(operand(0).unsigned.most.min(operand(1).unsigned.most)),
            (Op::Or | Op::Xor, ..) => {
                let most = operand(0).unsigned.most | operand(1).unsigned.most;
                up_to((most as u128 + 1).next_power_of_two() as i128 - 1)
            }
            (Op::URem, ..) => up_to((operand(1).unsigned.most - 1).max(0)),
            (Op::LShr, _, Some(by)) => mapped(false, &|value| value >> by),
            (Op::AShr, _, Some(by)) => mapped(true, &|value| value >> by),
            (Op::UDiv, Some(by @ 1..), _) => mapped(false, &|value| value / by),
            (Op::SDiv, Some(by @ 1..), _) => mapped(true, &|value| value / by),
            (Op::Select, ..) => operand(1).hull(operand(2)),
            (Op::SMin | Op::SMax, ..) => {
                let pick = if expr.op == Op::SMin { i128::min } else { i128::max };
                let (left, right) = (operand(0).signed, operand(1).signed);
                full.limited(mode, true, Interval::new(pick(left.least, right.least), pick(left.most, right.most)))
            }
            (Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc | Op::Neg, ..) => {
                let operands = [operand(0), if expr.operands().len() > 1 { operand(1) } else { full }];
                [true, false].into_iter().fold(full, |range, signed| match unwrapped(func, tree, &operands, signed) {
                    Some(ideal) if expr.flags.contains(no_wrap(signed)) || ideal.is_within(full.read(signed)) => {
                        range.limited(mode, signed, ideal)
                    }
                    _ => range,
                })
            }
            _ => full,
        }
    }

    /// Whether an operation gives its ideal result, by its flag or by the ranges of its operands.
    pub(crate) fn cannot_wrap(&self, func: &Function, tree: ExprId, block: BlockId, signed: bool) -> bool {
        let expr = func[tree];
        expr.flags.contains(no_wrap(signed)) || expr.flags.contains(Flags::DISJOINT) || {
            let range =
                |index| expr.operands().get(index).map_or(Range::full(expr.mode), |&each| self.at(func, each, block));
            let operands = [range(0), range(1)];
            unwrapped(func, tree, &operands, signed)
                .is_some_and(|ideal| ideal.is_within(Interval::of(expr.mode, signed)))
        }
    }

    /// The range of a leaf when control takes an edge.
    pub(crate) fn on_edge(&self, func: &Function, leaf: ExprId, from: BlockId, to: BlockId) -> Range {
        let facts = self.facts_on_edge(func, from, to).into_iter();
        facts.fold(self.at(func, leaf, from), |range, fact| self.narrowed(func, leaf, range, fact, DEEPEST_DEFINITION))
    }
}

/// The flag that promises no wrap in this reading.
pub(crate) fn no_wrap(signed: bool) -> Flags {
    if signed { Flags::NSW } else { Flags::NUW }
}

/// What an operation would give if integers had no bounds.
fn unwrapped(func: &Function, tree: ExprId, operands: &[Range], signed: bool) -> Option<Interval> {
    let operand = |index: usize| operands[index].read(signed);
    Some(match func[tree].op {
        Op::Add => operand(0).plus(operand(1)),
        Op::Sub => operand(0).plus(operand(1).negated()),
        Op::Mul => operand(0).times(operand(1)),
        Op::Neg => operand(0).negated(),
        Op::Trunc => operand(0),
        Op::Shl => {
            let by = func.as_int(func[tree].operand(1)).filter(|by| (0..64).contains(by))?;
            operand(0).times(Interval::point(1 << by))
        }
        _ => return None,
    })
}
