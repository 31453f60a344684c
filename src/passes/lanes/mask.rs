//! Takes the lanes that nothing reads out of write masks, and removes instructions left with none.
//! A lane counts as read only if it reaches something other than a dead lane.
//!
//! ```text
//! %t = fmul %a, %b    =>    %t.xyz = fmul %a, %b
//! %r = dot3 %t, %c          %r = dot3 %t, %c
//! ```

use super::lane_pass;
use super::sets::{LaneSet, lane_dest, value_read};
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, IdMap, InstKind, LaneMask, Mode};

pub(crate) const PASS: Pass = lane_pass("lane-mask", "takes unread lanes out of write masks", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let chains = cx.chains(func);
    let is_needed = needed_values(func, &chains);
    let mut edits = EditCursor::default();
    for inst in chains.insts() {
        let needed = |reg| {
            let values = chains.defs(inst).filter(|&value| is_needed[value] && chains[value].reg == reg);
            values.fold(LaneMask::NONE, |mask, value| mask | LaneMask::single(chains[value].lane))
        };
        let mut kind = match (LaneSet::of(func, &func[inst]), &func[inst].kind) {
            (Some(set), _) if needed(set.reg).is_empty() => {
                if cx.allow("removed") {
                    edits.remove(inst);
                }
                continue;
            }
            (Some(set), _) => LaneSet { mask: needed(set.reg), ..set }.kind(),
            (None, kind @ InstKind::Opaque(_)) => kind.clone(),
            _ => continue,
        };
        if let InstKind::Opaque(opaque) = &mut kind {
            for dest in &mut opaque.outputs {
                if let Some(reg) = dest.reg().filter(|&reg| func[reg].mode() == Mode::V4F32 && !needed(reg).is_empty())
                {
                    *dest = lane_dest(reg, needed(reg) & dest.lanes(), dest.saturates());
                }
            }
        }
        if kind != func[inst].kind && cx.allow("narrowed") {
            edits.replace(func, inst, kind);
        }
    }
    cx.finish(func, edits)
}

fn needed_values(func: &Function, chains: &Chains) -> IdMap<ValueId, bool> {
    let others = chains.insts().filter(|&inst| LaneSet::of(func, &func[inst]).is_none());
    let mut pending: Vec<ValueId> = others.flat_map(|inst| chains.uses(inst)).map(|read| read.value).collect();
    let mut is_needed = IdMap::filled(chains.values().len(), false);
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut is_needed[value], true) {
            continue;
        }
        pending.extend(chains.merge_inputs(value));
        if let Def::Inst(inst) = chains[value].def
            && let Some(set) = LaneSet::of(func, &func[inst])
        {
            func.for_each_read(set.src, LaneMask::single(chains[value].lane), &mut |reg, lanes| {
                pending.extend(lanes.iter().filter_map(|lane| value_read(chains, inst, reg, lane)));
            });
        }
    }
    is_needed
}
