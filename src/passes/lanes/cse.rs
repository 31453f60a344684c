//! Turns a four-lane instruction into a move if an earlier one has left the same value in a register.
//!
//! ```text
//! %s.xy = fmul %a, %b    =>    %s.xy = fmul %a, %b
//! %t.xy = fmul %b, %a          %t.xy = %s
//! ```

use super::lane_pass;
use super::operand::Operand;
use super::sets::{LaneSet, is_repeatable};
use crate::analysis::value_numbers::{Number, ValueNumbers};
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, HashMap, InstId, LaneMask, Op};

pub(crate) const PASS: Pass =
    lane_pass("lane-cse", "reuses lanes that were computed already", run).assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let (mut numbers, mut edits) = (ValueNumbers::default(), EditCursor::default());
    let mut latest: HashMap<(Number, LaneMask, bool), InstId> = HashMap::default();
    for id in chains.insts() {
        let Some(set) = LaneSet::of(func, &func[id]) else { continue };
        if !is_repeatable(func, set.src) || !computes(func, &set) {
            continue;
        }
        // A register is numbered by the values that this instruction reads from it.
        let number = numbers.of_tree(func, set.src, func[set.src].flags, &|numbers, reg| {
            let reads = chains.uses(id).iter().filter(|read| read.reg == reg);
            reads.fold(Number::of_leaf(func.reg(reg)), |number, read| numbers.variant(number, read.value.0))
        });
        let earlier = latest.entry((number, set.mask, set.saturate)).or_insert(id);
        let is_there = chains.defs(*earlier).all(|value| chains.is_available(func, &flow, value, id));
        match chains.defs(*earlier).next() {
            Some(value) if is_there && cx.allow("reused") => {
                let copy = LaneSet { src: func.reg(chains[value].reg), saturate: false, ..set };
                edits.replace(func, id, copy.kind());
            }
            _ => *earlier = id,
        }
    }
    cx.finish(func, edits)
}

/// Whether it is more than a move, which `lane-copy` does better with.
fn computes(func: &Function, set: &LaneSet) -> bool {
    set.saturate
        || matches!(Operand::read(func, set.src, set.mask),
            Operand::Picked { base, .. } if !matches!(func[base].op, Op::Reg(_) | Op::Load(_)))
}
