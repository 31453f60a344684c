//! Turns a four-lane instruction into a move if an earlier one has left the same value in a register.

use super::lane_pass;
use super::operand::Operand;
use super::sets::{LaneSet, is_repeatable};
use crate::dataflow::ValueId;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{ExprId, Function, HashMap, InstId, LaneMask, Op};

pub(crate) const PASS: Pass =
    lane_pass("lane-cse", "reuses lanes that were computed already", run).assuming_single_return();

/// Equal trees that read equal values, with the same mask and saturation, give equal values.
type Key = (ExprId, LaneMask, bool, Vec<ValueId>);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut latest: HashMap<Key, InstId> = HashMap::default();
    let mut changed = false;
    for id in chains.insts() {
        let Some(set) = LaneSet::of(func, &func[id]).filter(|set| is_repeatable(func, set.src) && computes(func, set))
        else {
            continue;
        };
        let key = (set.src, set.mask, set.saturate, chains.uses(id).iter().map(|read| read.value).collect());
        let earlier = latest.entry(key).or_insert(id);
        let is_there = chains.defs(*earlier).all(|value| chains.is_available(func, &flow, value, id));
        match chains.defs(*earlier).next() {
            Some(value) if is_there && cx.allow("reused") => {
                func[id].kind = LaneSet { src: func.reg(chains[value].reg), saturate: false, ..set }.kind();
                changed = true;
            }
            _ => *earlier = id,
        }
    }
    Changed::Instructions.when(changed)
}

/// Whether it is more than a move, which `lane-copy` does better with.
fn computes(func: &Function, set: &LaneSet) -> bool {
    set.saturate
        || matches!(Operand::read(func, set.src, set.mask),
            Operand::Picked { base, .. } if !matches!(func[base].op, Op::Reg(_) | Op::Load(_)))
}
