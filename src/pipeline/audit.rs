//! The checks of `--verify-each`: structure, and that a pass told the truth about what it changed.
//!
//! The control-flow analyses and the chains can outlive a change, so they are compared with fresh
//! ones. Every other analysis is kept only while nothing changes, which a snapshot shows.

use crate::cfg::Cfg;
use crate::dataflow::Chains;
use crate::passes::collector::verify::find_stale_use;
use crate::passes::{Changed, Context};
use crate::rtl::{BlockId, Function, Inst, InstId, LoopHints, verify_function};

/// All of a function that an analysis reads.
#[derive(PartialEq)]
pub(super) struct Snapshot {
    blocks: Vec<(BlockId, LoopHints, usize)>,
    insts: Vec<(InstId, Inst)>,
}

impl Snapshot {
    pub(super) fn of(func: &Function) -> Snapshot {
        Snapshot {
            blocks: func.layout().iter().map(|&block| (block, func[block].hints, func[block].insts.len())).collect(),
            insts: func.all_insts().map(|(_, inst)| (inst, func[inst].clone())).collect(),
        }
    }
}

pub(super) fn audit(before: &Snapshot, func: &Function, changed: Changed, cx: &mut Context<'_>) -> Result<(), String> {
    verify_function(func, cx.globals).map_err(|error| error.to_string())?;
    if let Some(inst) = find_stale_use(func) {
        return Err(format!("`{}` uses a pointer that a safepoint has made stale", func.show(cx.globals, inst)));
    }
    let (flow, fresh) = (cx.flow(func), Cfg::new(func));
    let same_edges = fresh.rpo().iter().all(|&block| flow.cfg.succs(block) == fresh.succs(block));
    if flow.cfg.rpo().len() != fresh.rpo().len() || !same_edges {
        return Err("it changed control flow, but said that it had not".to_owned());
    }
    let is_hidden = match changed {
        Changed::Nothing => *before != Snapshot::of(func),
        _ => cx.cached_chains().is_some_and(|kept| !agree(kept, &Chains::new(func, &flow))),
    };
    if is_hidden { Err("it changed instructions, but said that it had not".to_owned()) } else { Ok(()) }
}

/// Whether both have the same instructions, which read and make the same values.
fn agree(kept: &Chains, fresh: &Chains) -> bool {
    let values = |chains: &Chains, inst| -> Vec<_> {
        let touched = chains.uses(inst).iter().map(|read| read.value).chain(chains.defs(inst));
        let touched = touched.map(|value| chains[value]);
        touched.map(|value| (value.reg, value.lane, value.def, value.block, chains.is_ssa(value.reg))).collect()
    };
    kept.insts().eq(fresh.insts()) && fresh.insts().all(|inst| values(kept, inst) == values(fresh, inst))
}
