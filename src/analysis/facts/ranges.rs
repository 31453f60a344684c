//! The range of an integer, from its definition and the guards on the way to it. It holds unless the
//! value is poison.

use smallvec::SmallVec;

use super::{Facts, Guard, Interval, MOST_PHI_INPUTS, Range};
use crate::dataflow::ValueId;
use crate::rtl::{BlockId, Cond, ExprId, Flags, Function, Op, Reg};

/// How many definitions a query looks through.
const DEEPEST_DEFINITION: u32 = 6;

impl Facts<'_> {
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
                let guards = self.guards_about(tree, block);
                guards.fold(own, |range, guard| self.narrowed(func, tree, range, guard, depth - 1))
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

    /// Applies a guard about `leaf`, or about an extension of it.
    fn narrowed(&self, func: &Function, leaf: ExprId, range: Range, guard: Guard, depth: u32) -> Range {
        let mode = func[leaf].mode;
        let reading_in = |side: ExprId| {
            if side == leaf {
                return Some(None);
            }
            let wide = (func[side].mode > mode).then(|| func[self.chains.expand(func, side)])?;
            (matches!(wide.op, Op::SExt | Op::ZExt) && wide.operand(0) == leaf).then_some(Some(wide.op == Op::SExt))
        };
        let Some((guard, extension)) =
            [guard, guard.swapped()].into_iter().find_map(|guard| Some((guard, reading_in(guard.left)?)))
        else {
            return range;
        };
        let signed = if guard.cond.is_signed() || guard.cond.is_unsigned() {
            guard.cond.is_signed()
        } else {
            extension.unwrap_or(range.signed.least < 0 && range.signed.most < mode.signed_max().into())
        };
        let reading = extension.unwrap_or(signed);
        if reading && !signed {
            return range;
        }
        let (own, other) = (range.read(reading), self.unguarded(func, guard.right, depth).read(signed));
        let is_excluded = |end: i128| i128::from(other == Interval::point(end));
        let allowed = match guard.cond {
            Cond::Lt | Cond::Ltu => Interval::new(own.least, other.most - 1),
            Cond::Le | Cond::Leu => Interval::new(own.least, other.most),
            Cond::Gt | Cond::Gtu => Interval::new(other.least + 1, own.most),
            Cond::Ge | Cond::Geu => Interval::new(other.least, own.most),
            Cond::Eq => other,
            _ => Interval::new(own.least + is_excluded(own.least), own.most - is_excluded(own.most)),
        };
        range.limited(mode, reading, allowed)
    }

    /// The answer is remembered with its depth, so it does not depend on which query came first.
    fn of_definition(&self, func: &Function, reg: Reg, depth: u32) -> Range {
        let full = Range::full(func[reg].mode());
        let (Some(value), Some(inst)) = (self.chains.ssa_value(reg), self.chains.def_inst(reg)) else { return full };
        let src = match func[inst].as_set() {
            Some((_, src)) if !matches!(func[src].op, Op::Load(_)) => src,
            _ => return full,
        };
        if let Some(&known) = self.tables.ranges().get(&(value, depth)) {
            return known;
        }
        let range = match self.chains.merge_behind(func, reg) {
            Some(merge) => self.of_phi(func, func.reg(reg), merge, depth),
            None => self.within(func, src, self.chains[value].block, depth),
        };
        self.tables.ranges().insert((value, depth), range);
        range
    }

    /// The hull of what arrives on each edge. A step from the merge itself, in one direction and
    /// without wrapping, cannot pass the other end of the starting range.
    fn of_phi(&self, func: &Function, own: ExprId, merge: ValueId, depth: u32) -> Range {
        let (mode, block) = (func[own].mode, self.chains[merge].block);
        let full = Range::full(mode);
        let inputs = self.chains.merge_inputs(merge);
        if inputs.len() > MOST_PHI_INPUTS || depth == 0 {
            return full;
        }
        let (mut starts, mut all) = (None::<Range>, None::<Range>);
        let mut steps = SmallVec::<[(ExprId, BlockId); 2]>::new();
        for (&input, &pred) in inputs.iter().zip(self.flow.cfg.preds(block)) {
            let Some(leaf) = self.chains.leaf_behind(func, input) else { return full };
            let step = self.chains.expand(func, leaf);
            let is_step = func[step].op == Op::Add && func[step].operand(0) == own;
            let before = if is_step { full } else { self.unguarded(func, leaf, depth) };
            let guards = self.guards_on_edge(func, pred, block).into_iter().chain(self.guards_about(leaf, pred));
            let range = guards.fold(before, |range, guard| self.narrowed(func, leaf, range, guard, depth));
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
                let guards = self.guards_on_edge(func, pred, block).into_iter().chain(self.guards_about(own, pred));
                let from = guards.fold(range, |range, guard| self.narrowed(func, own, range, guard, depth));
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
            (op, ..) if op.tests_overflow() => up_to(1),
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
        let guards = self.guards_on_edge(func, from, to).into_iter();
        guards
            .fold(self.at(func, leaf, from), |range, guard| self.narrowed(func, leaf, range, guard, DEEPEST_DEFINITION))
    }
}

/// The flag that promises no wrap in this reading.
fn no_wrap(signed: bool) -> Flags {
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
