//! Whether the machine has an instruction, and what it costs.

use std::ops::{Add, AddAssign, Mul};

use super::{Action, Matcher, Place, Price, Role, Target, View};
use crate::rtl::{Dest, Expr, ExprId, FrameOp, Function, Globals, Inst, InstKind, Mode, Op, Symbol, SymbolId};

/// The price of some code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// Time, where a simple one-cycle instruction takes 4.
    pub speed: u32,
    /// In bytes.
    pub size: u32,
}

impl Cost {
    /// Nothing.
    pub const ZERO: Cost = Cost { speed: 0, size: 0 };
    /// A typical one-cycle instruction.
    pub const SIMPLE: Cost = Cost { speed: 4, size: 4 };
}

impl Add for Cost {
    type Output = Cost;

    #[inline]
    fn add(self, other: Cost) -> Cost {
        Cost { speed: self.speed.saturating_add(other.speed), size: self.size.saturating_add(other.size) }
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Cost) {
        *self = *self + other;
    }
}

impl Mul<u32> for Cost {
    type Output = Cost;

    fn mul(self, times: u32) -> Cost {
        Cost { speed: self.speed.saturating_mul(times), size: self.size.saturating_mul(times) }
    }
}

/// A call and its return, without the arguments or what the callee does.
const CALL: Cost = Cost { speed: 16, size: 5 };

/// An instruction just as it is written.
pub(super) struct Exact<'a> {
    pub(super) func: &'a Function,
    pub(super) globals: &'a Globals,
}

/// An instruction any part of which may be computed beforehand, at the price of a simple
/// instruction for each node.
struct Splittable<'a>(Exact<'a>);

impl View for Exact<'_> {
    #[inline]
    fn expr(&self, id: ExprId) -> &Expr {
        &self.func[id]
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        Some(&self.globals[id])
    }
}

impl View for Splittable<'_> {
    const SPLITS: bool = true;

    #[inline]
    fn expr(&self, id: ExprId) -> &Expr {
        self.0.expr(id)
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        self.0.symbol(id)
    }

    #[inline]
    fn register_price(&self, id: ExprId, _: Place) -> Option<Price> {
        let func = self.0.func;
        Some(if func.as_reg(id).is_some() { 0 } else { Cost::SIMPLE.price() * func.tree_size(id) as Price })
    }
}

/// An instruction whose constants and addresses may be put in registers beforehand, and nothing else.
struct OnLeaves<'a>(Exact<'a>);

impl View for OnLeaves<'_> {
    const SPLITS: bool = true;

    #[inline]
    fn expr(&self, id: ExprId) -> &Expr {
        self.0.expr(id)
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        self.0.symbol(id)
    }

    #[inline]
    fn register_price(&self, id: ExprId, _: Place) -> Option<Price> {
        let func = self.0.func;
        func[func.split_offset(id).0].is_leaf().then_some(0)
    }
}

/// Legality and cost of instructions.
impl Target {
    /// The cost of the one pattern that does this in modes that registers hold, with constants and
    /// addresses taken to be at hand.
    pub(crate) fn cost_on_leaves(&self, func: &Function, globals: &Globals, action: Action<ExprId>) -> Option<Cost> {
        let subject = &func[action.subject()];
        if !self.holds(subject.mode) || !subject.operands().iter().all(|&operand| self.holds(func[operand].mode)) {
            return None;
        }
        let (view, actions) = (OnLeaves(Exact { func, globals }), [action]);
        let mut matcher = Matcher::new(&self.grammar, &view, &actions);
        let (rule, _) = matcher.run()?;
        Some(matcher.cost(rule))
    }

    /// Whether the machine has this instruction. Its clobbers are not judged. A target with neither
    /// a backend nor a pattern has every scalar instruction.
    pub fn is_legal(&self, func: &Function, globals: &Globals, inst: &Inst) -> bool {
        if Target::has_lanes(func, inst) {
            return self.is_legal_on_lanes(func, inst);
        }
        let view = Exact { func, globals };
        let matches = |actions: &[Action<ExprId>]| Matcher::new(&self.grammar, &view, actions).run().is_some();
        let is_legal = match (&inst.kind, inst.action()) {
            (_, Some(Action::Value(src))) if func.as_reg(src).is_some() => self.can_copy(func[src].mode),
            (_, Some(Action::Value(src))) if self.register_operation_cost(func, src).is_some() => true,
            (_, Some(action)) => matches(&[action]),
            (InstKind::Parallel(sets), _) => pair_of(sets).is_some_and(|pair| matches(&pair)),
            (InstKind::Set { .. } | InstKind::Switch(_), _) => false,
            (InstKind::Frame(FrameOp::Allocate { .. } | FrameOp::Restore(_) | FrameOp::VaStart(_)), _) => {
                !inst.any_tree(|tree| func.as_reg(tree).is_none())
            }
            (InstKind::Opaque(_), _) => true,
            _ => !inst.any_tree(|tree| !func[tree].is_leaf()),
        };
        is_legal || (self.abi.is_none() && self.pattern_count() == 0)
    }

    /// The cheapest pattern for an instruction.
    #[cfg(feature = "cli")]
    pub(crate) fn pattern_of(&self, func: &Function, globals: &Globals, inst: &Inst) -> Option<super::RuleId> {
        Matcher::new(&self.grammar, &Exact { func, globals }, &[inst.action()?]).run().map(|(rule, _)| rule)
    }

    /// Whether one pattern does both of these instructions, in this order.
    #[cfg(feature = "backend")]
    pub(crate) fn has_pair(&self, func: &Function, globals: &Globals, pair: [crate::rtl::InstId; 2]) -> bool {
        let [Some(first), Some(second)] = pair.map(|id| func[id].action()) else { return false };
        Matcher::new(&self.grammar, &Exact { func, globals }, &[first, second]).run().is_some()
    }

    /// Whether a tree has a mode that no pattern computes.
    pub(crate) fn has_unknown_mode(&self, func: &Function, tree: ExprId) -> bool {
        !self.operations.knows(func[tree].mode)
            || func[tree].operands().iter().any(|&operand| self.has_unknown_mode(func, operand))
    }

    /// The cost of the instruction's pattern, or, if it is not legal, an estimate of what it becomes.
    pub fn inst_cost(&self, func: &Function, globals: &Globals, inst: &Inst) -> Cost {
        if Target::has_lanes(func, inst) {
            return self.cost_on_lanes(func, inst);
        }
        let view = Splittable(Exact { func, globals });
        if let Some(action) = inst.action() {
            return self.action_cost(&view, action);
        }
        let mut cost = match &inst.kind {
            InstKind::Parallel(sets) => {
                let whole = pair_of(sets).and_then(|pair| self.cover_cost(&view, &pair));
                let parts = sets.iter().map(|&(dest, src)| Action::of_set(dest, src).unwrap_or(Action::Value(src)));
                return whole
                    .unwrap_or_else(|| parts.fold(Cost::ZERO, |sum, part| sum + self.action_cost(&view, part)));
            }
            InstKind::Call(call) => CALL + Cost::SIMPLE * call.arguments.len() as u32,
            InstKind::Opaque(opaque) => Cost { speed: opaque.cost, ..Cost::SIMPLE },
            InstKind::Switch(switch) => Cost { speed: 24, size: 20 + switch.cases.len() as u32 },
            InstKind::Set { .. } | InstKind::Frame(_) => Cost::SIMPLE * 3,
            InstKind::Unreachable => Cost::ZERO,
            _ => Cost::SIMPLE,
        };
        inst.for_each_tree(|tree| cost += if func[tree].is_leaf() { Cost::ZERO } else { self.tree_cost(&view, tree) });
        cost
    }

    fn action_cost(&self, view: &Splittable<'_>, action: Action<ExprId>) -> Cost {
        let func = view.0.func;
        match action {
            Action::Value(src) if func.as_reg(src).is_some() => {
                self.class_of(func[src].mode).map_or(Cost::SIMPLE, |class| self.classes[class].copy)
            }
            Action::Value(src) => self.tree_cost(view, src),
            _ => self
                .cover_cost(view, &[action])
                .unwrap_or_else(|| self.tree_cost(view, action.subject()) + Cost::SIMPLE),
        }
    }

    /// The cost of having a tree in a register.
    fn tree_cost(&self, view: &Splittable<'_>, tree: ExprId) -> Cost {
        let func = view.0.func;
        let expr = &func[tree];
        if matches!(expr.op, Op::Reg(_)) {
            return Cost::ZERO;
        }
        let known = self.register_operation_cost(func, tree).or_else(|| self.reduced_cost(func, expr));
        known.or_else(|| self.cover_cost(view, &[Action::Value(tree)])).unwrap_or_else(|| {
            let mode = if let Op::Cmp(_) = expr.op { func[expr.operand(0)].mode } else { expr.mode };
            expr.operands()
                .iter()
                .fold(self.op_cost(expr.op, mode), |sum, &operand| sum + self.tree_cost(view, operand))
        })
    }

    /// The cost of a product or quotient of a register and a constant, which `select` makes cheaper.
    fn reduced_cost(&self, func: &Function, expr: &Expr) -> Option<Cost> {
        let &[left, right] = expr.operands() else { return None };
        let constant = func.as_int(right).filter(|_| func.as_reg(left).is_some())?;
        let shift = self.op_cost(Op::Shl, expr.mode);
        match (expr.op, expr.mode.unsigned(constant).is_power_of_two()) {
            (Op::Mul | Op::UDiv | Op::URem, true) => Some(shift),
            (Op::SDiv | Op::SRem, true) => Some(shift * 4),
            (Op::UDiv | Op::SDiv, false) => Some(self.op_cost(Op::Mul, expr.mode) + shift * 3),
            (Op::URem | Op::SRem, false) => Some((self.op_cost(Op::Mul, expr.mode) + shift * 2) * 2),
            _ => None,
        }
    }

    fn cover_cost(&self, view: &Splittable<'_>, actions: &[Action<ExprId>]) -> Option<Cost> {
        let mut matcher = Matcher::new(&self.grammar, view, actions);
        let (rule, _) = matcher.run()?;
        let operands = matcher.bindings.iter().filter(|binding| matches!(binding.role, Role::Register(_)));
        Some(operands.fold(matcher.cost(rule), |sum, operand| sum + self.tree_cost(view, operand.tree)))
    }

    /// The cost of one native operation on registers alone: most instructions, found without matching.
    #[inline]
    fn register_operation_cost(&self, func: &Function, tree: ExprId) -> Option<Cost> {
        let expr = &func[tree];
        let first: Mode = func[*expr.operands().first()?].mode;
        let is_on_registers = expr.operands().iter().all(|&operand| func.as_reg(operand).is_some());
        self.on_registers(expr.op, expr.mode, first).filter(|_| is_on_registers).map(|native| native.cost)
    }
}

pub(super) fn pair_of(sets: &[(Dest, ExprId)]) -> Option<[Action<ExprId>; 2]> {
    let &[first, second] = sets else { return None };
    Some([Action::of_set(first.0, first.1)?, Action::of_set(second.0, second.1)?])
}
