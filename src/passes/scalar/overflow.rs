//! Keeps a test of overflow as one operation while that helps, and spells it out where it does not.
//!
//! ```text
//! %sum = add %a, %b                          %sum = add %a, %b
//! %x = xor %sum, %a                          %over = saddo %a, %b
//! %y = xor %sum, %b                    =>    branch (ne %over, 0), fail, next
//! %both = and %x, %y
//! branch (lt %both, 0), fail, next
//! ```
//!
//! `find-overflow` does this for the usual spellings, where they guard a failure. It spells out a test that is
//! used as a value, since vectors have no such operation. `spell-overflow` runs late, and spells out those that
//! the target lacks.

use crate::analysis::facts::tested_against_zero;
use crate::analysis::frequency::doomed_blocks;
use crate::analysis::induction::Emitter;
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, User};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Cond, Expr, ExprId, Function, Inst, InstId, InstKind, Mode, Op};

pub(crate) const FIND: Pass = Pass::new("find-overflow", "makes each check for overflow one operation", find);
pub(crate) const SPELL: Pass =
    Pass::new("spell-overflow", "spells out the overflow tests that the target lacks", spell);

/// Whether tests may be left for the target's patterns. An embedder's backend gets one only from patterns in its
/// own file, or with a CPU that it has named.
pub(crate) fn may_stay(cx: &Context<'_>) -> bool {
    cx.has_chosen_cpu || cx.target.abi().is_none()
}

/// The instructions that are one test of overflow on leaves.
fn tests(func: &Function) -> Vec<(InstId, Expr)> {
    let sets = func.all_insts().filter_map(|(_, inst)| Some((inst, &func[func[inst].as_plain_set()?.1])));
    let is_flat = |test: &Expr| test.operands().iter().all(|&operand| func[operand].is_leaf());
    sets.filter(|(_, src)| src.op.tests_overflow() && is_flat(src)).map(|(inst, src)| (inst, *src)).collect()
}

fn spell_out(func: &mut Function, cx: &mut Context<'_>, edits: &mut EditCursor, inst: InstId, test: &Expr) {
    let Some(tree) = func.spell_overflow(test, cx.target.widest_int()) else { return };
    let mut emitter = Emitter::new(func[inst].origin);
    let flat = func.map_operands(tree, |func, operand| emitter.tree(func, operand));
    for part in emitter.code {
        edits.insert_before(func, inst, part);
    }
    edits.map_trees(func, inst, |_, _| flat);
    cx.count("spelt out", 1);
}

fn spell(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut edits = EditCursor::default();
    for (inst, test) in tests(func) {
        if !may_stay(cx) || !cx.target.has_op(test.op, func[test.operand(0)].mode) {
            spell_out(func, cx, &mut edits, inst, &test);
        }
    }
    cx.finish(func, edits)
}

fn find(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, mut edits) = (cx.flow(func), EditCursor::default());
    for (inst, test) in tests(func) {
        let chains = cx.chains(func);
        if chains.defs(inst).any(|value| !only_branches(func, &chains, chains.users(value))) {
            spell_out(func, cx, &mut edits, inst, &test);
        }
    }
    let doomed = doomed_blocks(func, &flow.cfg);
    for &block in flow.loops.order() {
        let branch = func.terminator(block);
        let InstKind::Branch { condition, targets, weights } = func[branch].kind else { continue };
        if doomed[targets[0]] == doomed[targets[1]] || func[branch].precise {
            continue;
        }
        let reader = Reader { func, chains: &cx.chains(func) };
        if let Some((test, [left, right])) = reader.overflow(condition, doomed[targets[0]])
            && cx.allow("found")
        {
            let (overflows, over) = (func.overflows(test, left, right), func.new_reg(Mode::I32));
            edits.insert_before(func, branch, Inst::set(over, overflows));
            let (cond, zero) = (if doomed[targets[0]] { Cond::Ne } else { Cond::Eq }, func.int(Mode::I32, 0));
            let condition = func.cmp(cond, func.reg(over), zero);
            edits.replace(func, branch, InstKind::Branch { condition, targets, weights });
        }
    }
    cx.finish(func, edits)
}

/// Whether these users only branch on a truth value, or test it against zero for branches.
fn only_branches(func: &Function, chains: &Chains, users: &[User]) -> bool {
    let is_branch = |user: &User| matches!(*user, User::Inst(inst) if func[inst].is_terminator());
    users.iter().all(|user| match *user {
        User::Inst(inst) if func[inst].as_set().is_some_and(|set| tested_against_zero(func, set.1).is_some()) => {
            chains.defs(inst).all(|value| chains.users(value).iter().all(is_branch))
        }
        _ => is_branch(user),
    })
}

/// Looks through SSA registers for the spellings of overflow.
struct Reader<'a> {
    func: &'a Function,
    chains: &'a Chains,
}

impl Reader<'_> {
    fn view(&self, tree: ExprId) -> &Expr {
        &self.func[self.chains.expand(self.func, tree)]
    }

    /// The operands of a value that is this operation on two SSA leaves.
    fn operands(&self, tree: ExprId, op: Op) -> Option<[ExprId; 2]> {
        let expr = self.view(tree);
        let is_usable = |&leaf: &ExprId| self.func[leaf].is_leaf() && self.chains.is_ssa_tree(self.func, leaf);
        let operands: [ExprId; 2] = expr.operands().try_into().ok()?;
        (expr.op == op && expr.mode.is_int() && operands.iter().all(is_usable)).then_some(operands)
    }

    /// Whether a value is this commutative operation on these two leaves.
    fn is(&self, tree: ExprId, op: Op, [a, b]: [ExprId; 2]) -> bool {
        self.operands(tree, op).is_some_and(|found| found == [a, b] || found == [b, a])
    }

    /// The test of overflow that is true just when a condition has the outcome `fails`.
    fn overflow(&self, condition: ExprId, fails: bool) -> Option<(Op, [ExprId; 2])> {
        let test = self.view(condition);
        let (Op::Cmp(cond), &[left, right]) = (test.op, test.operands()) else { return None };
        let cond = if fails { cond } else { cond.inverse() };
        self.compared(cond, left, right).or_else(|| self.compared(cond.swapped(), right, left))
    }

    fn compared(&self, cond: Cond, left: ExprId, right: ExprId) -> Option<(Op, [ExprId; 2])> {
        match (cond, self.func.as_int(right)) {
            (Cond::Lt, Some(0)) | (Cond::Le, Some(-1)) => {
                let [first, second] = self.operands(left, Op::And)?;
                self.by_signs(first, second).or_else(|| self.by_signs(second, first))
            }
            (Cond::Ltu, _) => {
                let terms = self.operands(left, Op::Add)?;
                terms.contains(&right).then_some((Op::UAddOverflows, terms))
            }
            (Cond::Ne, Some(0)) => Some((Op::UMulOverflows, self.operands(left, Op::UMulHigh)?)),
            (Cond::Ne, None) => {
                let (factors, [product, by]) = (self.operands(left, Op::SMulHigh)?, self.operands(right, Op::AShr)?);
                let is_sign = self.func.as_int(by) == Some(i64::from(self.func[by].mode.bits()) - 1);
                (is_sign && self.is(product, Op::Mul, factors)).then_some((Op::SMulOverflows, factors))
            }
            _ => None,
        }
    }

    /// `(sum ^ a) & (sum ^ b)` and `(difference ^ a) & (a ^ b)` are negative just on overflow.
    fn by_signs(&self, changed: ExprId, opposed: ExprId) -> Option<(Op, [ExprId; 2])> {
        let [first, second] = self.operands(changed, Op::Xor)?;
        [(first, second), (second, first)].into_iter().find_map(|(result, a)| {
            if let Some(terms) = self.operands(result, Op::Add).filter(|terms| terms.contains(&a)) {
                let b = terms[usize::from(terms[0] == a)];
                return self.is(opposed, Op::Xor, [result, b]).then_some((Op::SAddOverflows, terms));
            }
            let terms = self.operands(result, Op::Sub).filter(|terms| terms[0] == a)?;
            self.is(opposed, Op::Xor, terms).then_some((Op::SSubOverflows, terms))
        })
    }
}
