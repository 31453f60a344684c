//! What can be seen of a loop's counters from its header, before the rest of the loop is visited.

use super::Folder;
use super::known_bits::KnownBits;
use crate::dataflow::ValueId;
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::rtl::{ExprId, Flags, InstId, InstKind, Op, Reg};

/// The longest chain of additions that is followed from a counter to its next value.
const MOST_INCREMENTS: usize = 16;

impl Folder<'_> {
    fn merge_of(&self, leaf: ExprId) -> Option<ValueId> {
        self.chains.merge_behind(self.func, self.func.as_reg(leaf)?)
    }

    /// The leaves that a merge of two values gets, from before the loop and from its back edge.
    fn merged_leaves(&self, merge: ValueId) -> Option<(ExprId, ExprId)> {
        let &[first, next] = self.chains.merge_inputs(merge) else { return None };
        self.chains.leaf_behind(self.func, first).zip(self.chains.leaf_behind(self.func, next))
    }

    /// The low bits of a counter whose step leaves them as they start, as after unrolling.
    pub(super) fn counter_bits(&self, merge: ValueId) -> Option<KnownBits> {
        let first = *self.chains.merge_inputs(merge).first()?;
        let start = Some(self.values[first]).filter(|start| (start.zeros | start.ones) & 1 != 0)?;
        let (mut leaf, mut step) = (self.merged_leaves(merge)?.1, 0i64);
        for _ in 0..MOST_INCREMENTS {
            let (base, added) = self.func.split_offset(self.chains.expand(self.func, leaf));
            if added == 0 {
                break;
            }
            (leaf, step) = (base, step.wrapping_add(added));
        }
        (self.merge_of(leaf)? == merge).then(|| sub_rule("low bits of a counter", start.below(step.trailing_zeros())))
    }

    /// For a register that always holds a counter's previous value, that counter less its step.
    /// Inverting `for (i = 0; i + 4 <= n; i += 4)` leaves such a pair.
    pub(super) fn trailing_counter(&mut self, copy: InstId, reg: Reg) -> Rewrite {
        let (func, chains) = (&*self.func, self.chains);
        let trailing = chains.merge_behind(func, reg)?;
        let (start, counter) = self.merged_leaves(trailing)?;
        let leading = self.merge_of(counter).filter(|&merge| chains[merge].block == chains[trailing].block)?;
        let (later_start, next) = self.merged_leaves(leading)?;
        let increment = chains.expand(func, next);
        let (base, step) = func.split_offset(increment);
        let starts_apart = match (self.int(start), self.int(later_start)) {
            (Some(first), Some(second)) => (first.checked_add(step) == Some(second)).then_some(Flags::NSW),
            _ => (func.split_offset(self.definition(later_start)) == (start, step)).then_some(Flags::NONE),
        };
        // Were the counter poison where its previous value is not, the loop would fail at its test.
        let latch = *self.flow.cfg.preds(chains[leading].block).last()?;
        let is_tested = matches!(func[func.terminator(latch)].kind, InstKind::Branch { condition, .. }
            if matches!(func[condition].op, Op::Cmp(_)) && func[condition].operands().contains(&next));
        let first_is_safe = self.int(later_start).is_some() || self.view(later_start).flags.is_empty();
        let is_safe = first_is_safe && (is_tested || func[increment].flags.is_empty());
        if base != counter || step == 0 || step == func[base].mode.signed_min() || !is_safe {
            return None;
        }
        let flags = starts_apart? & func[increment].flags;
        let phi_reg = chains.is_available(func, self.flow, leading, copy).then_some(chains[leading].reg)?;
        self.regs[phi_reg].known = KnownBits::NONE;
        rule("a counter one step behind", self.with_int(Op::Add, flags, self.func.reg(phi_reg), -step))
    }
}
