//! Folds `t = 1 - x` into its readers, on a target whose operands can subtract from 1. That pays only
//! if the instruction then goes, so every reader is decided first, and all are rewritten or none.
//!
//! ```text
//! %t = fsub <1.0>, %x    =>    %r = fmul (fsub <1.0>, %x), %a
//! %r = fmul %t, %a
//! ```

use super::lane_pass;
use super::operand::Operand;
use super::sets::{LaneSet, is_repeatable, is_same_at, map_operands, readers, value_read};
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::{Chains, Def};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{ExprId, Function, Inst, InstId, InstKind, LaneMask, Op, Swizzle};
use crate::target::is_presubtraction;

pub(crate) const PASS: Pass =
    lane_pass("presubtract", "folds `1 - x` into the operands of its readers", run).assuming_single_return();

/// An instruction that sets lanes to those of `1 - x`, rearranged.
struct Complement {
    inst: InstId,
    set: LaneSet,
    /// `1 - x`, as an operand has it.
    tree: ExprId,
    swizzle: Swizzle,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.target.lanes().is_none_or(|rules| !rules.presubtract) {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut edits = EditCursor::default();
    // A definition comes before its readers. So once a reader has been rewritten, whatever it reads
    // now has had its turn, and the chains are right about the readers of all that follows.
    for inst in chains.insts() {
        let Some(complement) = Complement::of(func, inst) else { continue };
        let rewrite = |reader| Some((reader, complement.fold_into(func, cx, (&flow, &chains), reader)?));
        let rewritten: Option<Vec<_>> =
            readers(&chains, inst).and_then(|readers| readers.into_iter().map(rewrite).collect());
        if let Some(rewritten) = rewritten.filter(|readers| !readers.is_empty() && cx.allow("folded")) {
            rewritten.into_iter().for_each(|(reader, new)| edits.replace(func, reader, new.kind));
            edits.remove(inst);
        }
    }
    cx.finish(func, edits)
}

impl Complement {
    fn of(func: &mut Function, inst: InstId) -> Option<Complement> {
        let set = LaneSet::of(func, &func[inst]).filter(|set| !set.saturate && is_repeatable(func, set.src))?;
        let &[left, right] = func[set.src].operands() else { return None };
        let [left, right] = [left, right].map(|operand| Operand::read(func, operand, set.mask));
        let terms = match func[set.src].op {
            Op::FAdd => [left, right],
            Op::FSub => [left, right.negated()],
            _ => return None,
        };
        let one = terms.iter().position(|term| term.is_all(set.mask, |value| value == 1.0))?;
        let Operand::Picked { base, swizzle } = terms[1 - one].negated() else { return None };
        let ones = func.vector([1.0; 4]);
        let tree = func.binary(Op::FSub, ones, base);
        (swizzle.only_rearranges(set.mask) && is_presubtraction(func, tree)).then_some(Complement {
            inst,
            set,
            tree,
            swizzle,
        })
    }

    /// The reader without any read of the instruction's result, if the target has that.
    fn fold_into(
        &self,
        func: &mut Function,
        cx: &Context<'_>,
        analyses: (&Flow, &Chains),
        reader: InstId,
    ) -> Option<Inst> {
        let chains = analyses.1;
        let is_result = |lane| {
            value_read(chains, reader, self.set.reg, lane)
                .is_some_and(|value| chains[value].def == Def::Inst(self.inst))
        };
        let mut reads_result = false;
        let old = func[reader].clone();
        let new = map_operands(func, &old, |func, operand, wanted| {
            let Operand::Picked { base, swizzle } = operand else { return None };
            let read = if func.as_reg(base) == Some(self.set.reg) { swizzle.reads(wanted) } else { LaneMask::NONE };
            let source = (self.tree, self.swizzle.reads(read));
            let folds =
                !read.is_empty() && read.iter().all(is_result) && is_same_at(func, analyses, source, self.inst, reader);
            folds.then(|| {
                Operand::Picked { base: self.tree, swizzle: swizzle.after(self.swizzle) }.build(func, cx.target, wanted)
            })
        });
        func.for_each_use(&new, |reg, lanes| reads_result |= reg == self.set.reg && lanes.iter().any(is_result));
        // Parallel sets and precise traps are legal whatever they hold, and have no presubtract slot.
        let has_slot = !new.precise && !matches!(new.kind, InstKind::Parallel(_));
        (!reads_result && has_slot && cx.target.is_legal(func, cx.globals, &new)).then_some(new)
    }
}
