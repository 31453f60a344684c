//! Decides branches from the branches that dominate them: the same comparison, a weaker one, or one
//! that bounds an operand. This removes the guards that inversion repeats down a nest.

use super::relation::{Bounds, decide_by_bounds, decide_by_relation, narrow_bounds};
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Cond, ExprId, Flags, Function, IdMap, InstKind, Mode, Op, Reg};

pub(crate) const PASS: Pass = Pass::new("implied", "removes branches that an earlier branch decides", run);

/// The most facts about one register that are consulted, the nearest first.
const MOST_FACTS: usize = 6;
/// How many definitions and facts deep the bounds of a value are sought.
const DEPTH: u32 = 3;

/// A register stands in the relation `cond` to `other` in all that `block` dominates.
#[derive(Clone, Copy)]
struct Fact {
    cond: Cond,
    other: ExprId,
    block: BlockId,
    earlier: Option<u32>,
}

struct Knowledge<'a> {
    chains: &'a Chains,
    /// The facts that hold in the current block, outermost first, each with its register.
    facts: Vec<(Reg, Fact)>,
    latest: IdMap<Reg, Option<u32>>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut knowledge = Knowledge { chains: &chains, facts: Vec::new(), latest: IdMap::filled(func.reg_bound(), None) };
    let mut decided = Vec::new();
    for &block in flow.doms.preorder() {
        knowledge.enter(func, &flow, block);
        let terminator = func.terminator(block);
        if let InstKind::Branch { condition, targets, .. } = func[terminator].kind
            && let Some((cond, left, right)) = knowledge.comparison(func, condition)
            && let Some(holds) = knowledge.decide(func, cond, left, right)
            && cx.allow("branches")
        {
            decided.push((terminator, targets[usize::from(!holds)]));
        }
    }
    for &(terminator, target) in &decided {
        func[terminator].kind = InstKind::Jump(target);
    }
    Changed::ControlFlow.when(!decided.is_empty())
}

fn all_values(mode: Mode, signed: bool) -> Bounds {
    if signed { (mode.signed_min().into(), mode.signed_max().into()) } else { (0, mode.mask().into()) }
}

impl Knowledge<'_> {
    /// A condition as a comparison of two leaves that never change.
    fn comparison(&self, func: &mut Function, condition: ExprId) -> Option<(Cond, ExprId, ExprId)> {
        let test = func[self.chains.expand(func, condition)];
        let is_fixed = |leaf: ExprId| func[leaf].is_leaf() && self.chains.is_stable_tree(func, leaf);
        match (test.op, test.operands()) {
            (Op::Cmp(cond), &[left, right]) => (is_fixed(left) && is_fixed(right)).then_some((cond, left, right)),
            _ => is_fixed(condition).then(|| (Cond::Ne, condition, func.int(func[condition].mode, 0))),
        }
    }

    /// Forgets what does not hold in a block, and learns from the only edge that enters it.
    fn enter(&mut self, func: &mut Function, flow: &Flow, block: BlockId) {
        while let Some((reg, fact)) = self.facts.pop_if(|(_, fact)| !flow.doms.dominates(fact.block, block)) {
            self.latest[reg] = fact.earlier;
        }
        let mut entries = flow.cfg.preds(block).iter().filter(|&&pred| !flow.doms.dominates(block, pred));
        let (Some(&pred), None) = (entries.next(), entries.next()) else { return };
        let InstKind::Branch { condition, targets, .. } = func[func.terminator(pred)].kind else { return };
        let Some((cond, left, right)) = self.comparison(func, condition).filter(|_| targets[0] != targets[1]) else {
            return;
        };
        let cond = if targets[0] == block { cond } else { cond.inverse() };
        for (one, cond, other) in [(left, cond, right), (right, cond.swapped(), left)] {
            if let Some(reg) = func.as_reg(one) {
                let earlier = self.latest[reg].replace(self.facts.len() as u32);
                self.facts.push((reg, Fact { cond, other, block, earlier }));
            }
        }
    }

    fn facts_about(&self, func: &Function, leaf: ExprId) -> impl Iterator<Item = Fact> {
        let fact = |index: Option<u32>| index.map(|index| self.facts[index as usize].1);
        let latest = func.as_reg(leaf).and_then(|reg| self.latest[reg]);
        std::iter::successors(fact(latest), move |later| fact(later.earlier)).take(MOST_FACTS)
    }

    fn decide(&self, func: &Function, cond: Cond, left: ExprId, right: ExprId) -> Option<bool> {
        let mut related = self.facts_about(func, left).filter(|fact| fact.other == right);
        related.find_map(|fact| decide_by_relation(fact.cond, cond)).or_else(|| {
            let signed = !cond.is_unsigned();
            let bounds = |leaf| self.bounds(func, leaf, signed, DEPTH);
            if cond.is_float() { None } else { decide_by_bounds(cond, bounds(left), bounds(right)) }
        })
    }

    /// The bounds of an integer in the current block, unless it is poison.
    fn bounds(&self, func: &Function, leaf: ExprId, signed: bool, depth: u32) -> Bounds {
        let mode = func[leaf].mode;
        if let Some(value) = func.as_int(leaf) {
            let value = if signed { value.into() } else { mode.unsigned(value).into() };
            return (value, value);
        }
        let Some(depth) = depth.checked_sub(1) else { return all_values(mode, signed) };
        let mut bounds = self.defined_bounds(func, leaf, signed, depth).unwrap_or(all_values(mode, signed));
        // Below the sign bit, the signed and the unsigned order agree.
        let mut other_order = all_values(mode, !signed);
        let agrees = |bounds: Bounds| bounds.0 >= 0 && bounds.1 <= mode.signed_max().into();
        if agrees(bounds) {
            other_order = bounds;
        }
        for fact in self.facts_about(func, leaf) {
            let mixed = if signed { fact.cond.is_unsigned() } else { fact.cond.is_signed() };
            let narrowed = if mixed { &mut other_order } else { &mut bounds };
            *narrowed =
                narrow_bounds(*narrowed, fact.cond, self.bounds(func, fact.other, signed != mixed, depth.min(1)));
        }
        if agrees(other_order) { (bounds.0.max(other_order.0), bounds.1.min(other_order.1)) } else { bounds }
    }

    /// The bounds that follow from the operation that sets a register.
    fn defined_bounds(&self, func: &Function, leaf: ExprId, signed: bool, depth: u32) -> Option<Bounds> {
        let expr = &func[self.chains.expand(func, leaf)];
        let operand = |index: usize, signed: bool| self.bounds(func, expr.operand(index), signed, depth);
        let constant = expr.operands().get(1).and_then(|&right| func.as_int(right)).map(i128::from);
        let count = constant.filter(|count| (0..expr.mode.bits().into()).contains(count));
        let (least, most) = match (expr.op, constant, count) {
            (Op::Add, Some(added), _) => (operand(0, signed).0 + added, operand(0, signed).1 + added),
            (Op::Shl, _, Some(count @ ..63)) => (operand(0, signed).0 << count, operand(0, signed).1 << count),
            (Op::LShr, _, Some(count)) => (operand(0, false).0 >> count, operand(0, false).1 >> count),
            (Op::And, Some(mask @ 0..), _) => (0, mask),
            (Op::SExt, ..) => operand(0, true),
            (Op::ZExt, ..) => operand(0, false),
            (Op::Trunc, ..) => operand(0, signed),
            (Op::Cmp(_), ..) => (0, 1),
            _ => return None,
        };
        let all = all_values(expr.mode, signed);
        let cannot_wrap = signed && expr.flags.contains(Flags::NSW);
        (cannot_wrap || (all.0 <= least && most <= all.1)).then(|| (least.max(all.0), most.min(all.1)))
    }
}
