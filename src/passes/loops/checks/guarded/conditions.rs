//! Turns one check into predicates, or finds why it must stay.

use super::Walk;
use crate::analysis::facts::Guard;
use crate::analysis::induction::Sweep;
use crate::dataflow::ValueId;
use crate::passes::loops::checks::find::{Check, Condition, Stay};
use crate::passes::loops::checks::ranges::{RangeTests, is_testable};
use crate::rtl::{BlockId, Cond, ExprId, InstId, InstKind, Op};

/// How a check is to be tested.
pub(super) enum Test {
    /// On the values that its operands always have.
    Once(Condition),
    /// On the operand with this index, which moves, and the other, which does not.
    Throughout(Condition, usize, Box<[Sweep; 2]>),
}

impl Walk<'_, '_> {
    pub(super) fn tests(&mut self) -> RangeTests<'_> {
        let (atoms, wide) = (&self.induction.atoms, self.induction.widest_int);
        RangeTests { func: self.func, predicates: &mut self.plan.predicates, atoms, wide }
    }

    pub(super) fn sweep(&mut self, tree: ExprId, block: BlockId) -> Result<Sweep, Stay> {
        let sweep = self.induction.sweep(self.func, tree, block, self.nest)?;
        if is_testable(&sweep, self.induction.widest_int) { Ok(sweep) } else { Err(Stay::VARIES) }
    }

    fn is_invariant(&self, leaf: ExprId) -> bool {
        let is_outside = |value: ValueId| !self.chains.is_defined_in(self.flow, value, self.plan.host);
        self.func
            .as_reg(leaf)
            .is_none_or(|reg| self.invariants.regs.contains(&reg) || self.chains.ssa_value(reg).is_some_and(is_outside))
    }

    /// The tests that would stand for a check, and the instructions that they need.
    pub(super) fn prepare(&mut self, check: &Check) -> Result<(Vec<Test>, Vec<InstId>), Stay> {
        let mut roots: Vec<ValueId> =
            check.operands().filter_map(|leaf| self.chains.ssa_value(self.func.as_reg(leaf)?)).collect();
        let tests: Result<Vec<Test>, Stay> =
            check.conditions.iter().map(|&each| self.test_for(each, check.block)).collect();
        let tests = tests.map_err(|stay| self.blame_writer(stay, &roots))?;
        for test in &tests {
            if let Test::Throughout(_, moving, sweeps) = test {
                roots.extend(self.counts_read(&sweeps[*moving]));
            }
        }
        if let Some(test) = self.foreseeable_guard(check.block) {
            return Err(Stay::CONDITIONAL.blaming(test));
        }
        let needed = self.insist(&roots).map_err(|load| Stay::MAY_FAIL.blaming(load))?;
        Ok((tests, needed))
    }

    fn test_for(&mut self, condition: Condition, block: BlockId) -> Result<Test, Stay> {
        let [left, right] = condition.operands().ok_or(Stay::VARIES)?;
        if self.is_invariant(left) && self.is_invariant(right) {
            return Ok(Test::Once(condition));
        }
        let sweeps = Box::new([self.sweep(left, block)?, self.sweep(right, block)?]);
        match (sweeps.each_ref().map(|sweep| sweep.moves.is_empty()), condition) {
            ([false, false], _) => Err(Stay::BOTH_MOVE),
            (_, Condition::Holds(Guard { cond: Cond::Eq, .. })) => Err(Stay::VARIES),
            ([is_left_fixed, _], _) => Ok(Test::Throughout(condition, usize::from(is_left_fixed), sweeps)),
        }
    }

    /// A better reason for a check to stay, if a value that it reads or a count is invariant but for some writer.
    fn blame_writer(&self, stay: Stay, roots: &[ValueId]) -> Stay {
        let mut roots = roots.to_vec();
        if stay.why == Stay::UNCOUNTED.why {
            let exits =
                self.flow.loops.exits(&self.flow.cfg, self.nest[0].id).filter(|exit| !self.survey.checks.ends(exit.0));
            roots = exits.flat_map(|(from, _)| self.values_read(self.func.terminator(from))).collect();
        }
        let slice = self.invariants.slice(self.func, self.flow, self.chains, self.plan.host, &roots);
        let writer = slice.iter().find_map(|inst| self.invariants.overwritten.get(inst));
        writer.map_or(stay, |&writer| Stay::OVERWRITTEN.blaming(writer))
    }

    /// A branch on counters or invariants that may skip a block. It is likely to be what keeps an index in range,
    /// as in `if i > 0 { a[i - 1] }`, so a test of all trips would always fail.
    fn foreseeable_guard(&mut self, mut block: BlockId) -> Option<InstId> {
        let (flow, nest, home) = (self.flow, self.nest, self.flow.loops.loop_of(block));
        while block != flow.loops.header(self.plan.host) {
            let (above, id) = (flow.doms.idom(block)?, flow.loops.loop_of(block)?);
            let (test, is_skipped) =
                (self.func.terminator(above), !flow.doms.dominates(block, flow.loops.latch(&flow.cfg, id)?));
            let leaves = flow.cfg.succs(above).iter().any(|&next| !flow.loops.contains(id, next));
            if let InstKind::Branch { condition, .. } = self.func[test].kind
                && is_skipped
                && !leaves
            {
                let operands = self.func[self.chains.expand(self.func, condition)].operands().to_vec();
                let sweeps: Result<Vec<_>, _> =
                    operands.iter().map(|&leaf| self.induction.sweep(self.func, leaf, above, nest)).collect();
                // An invariant test in a loop around decides only whether there is any inner loop to speed up.
                if sweeps.is_ok_and(|sweeps| Some(id) == home || sweeps.iter().any(|sweep| !sweep.moves.is_empty())) {
                    return Some(test);
                }
            }
            block = above;
        }
        None
    }

    pub(super) fn require(&mut self, test: Test) {
        let mut tests = self.tests();
        match test {
            Test::Once(Condition::Holds(Guard { cond, left, right })) => tests.require(cond, left, right),
            Test::Once(Condition::Fits(op, operands)) => tests.require_fits(op, operands),
            Test::Throughout(Condition::Holds(Guard { cond, .. }), moving, sweeps) => {
                let bound = tests.value(&sweeps[1 - moving]);
                tests.require_always(&sweeps[moving], if moving == 0 { cond } else { cond.swapped() }, bound);
            }
            Test::Throughout(Condition::Fits(op, _), moving, sweeps) => {
                // With one operand fixed, the true result only rises or only falls with the other.
                let (mut operands, signed) =
                    ([tests.value(&sweeps[1 - moving]); 2], op.tested_arithmetic().is_some_and(|it| it.1));
                for end in tests.require_no_wrap(&sweeps[moving], signed) {
                    operands[moving] = end;
                    tests.require_fits(op, operands);
                }
            }
            Test::Once(Condition::Other) | Test::Throughout(Condition::Other, ..) => unreachable!("it has no operands"),
        }
    }

    /// A checked index is often all that showed a narrow counter not to wrap. Its extension becomes a counter.
    pub(super) fn widen_indices(&mut self) {
        let (flow, chains, id) = (self.flow, self.chains, self.nest[0].id);
        let checked: Vec<ExprId> = self.plan.removed.iter().flat_map(Check::operands).collect();
        let roots: Vec<ValueId> =
            checked.iter().filter_map(|&leaf| chains.ssa_value(self.func.as_reg(leaf)?)).collect();
        let slice = self.invariants.slice(self.func, flow, chains, self.plan.host, &roots);
        for &block in flow.loops.blocks(id) {
            for inst in self.func[block].insts.clone() {
                let Some((_, src)) = self.func[inst].as_plain_set() else { continue };
                let (op @ (Op::SExt | Op::ZExt), &[narrow]) = (self.func[src].op, self.func[src].operands()) else {
                    continue;
                };
                if !checked.contains(&narrow) && !slice.contains(&inst) {
                    continue;
                }
                let Ok(sweep) = self.sweep(narrow, block) else { continue };
                let has_count = self.needed(&self.counts_read(&sweep)).is_ok_and(|needed| needed.is_empty());
                if has_count && self.plan.counters.add(self.func, &mut self.induction, id, inst) {
                    self.tests().require_no_wrap(&sweep, op == Op::SExt);
                }
            }
        }
    }
}
