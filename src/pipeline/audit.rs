//! The checks of `--verify-each`: structure, and that a pass told the truth about what it
//! preserved.

use crate::cfg::Cfg;
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{Function, verify_function};

pub(super) fn audit(func: &Function, cx: &mut Context<'_>) -> Result<(), String> {
    verify_function(func, cx.globals).map_err(|error| error.to_string())?;
    let (flow, fresh) = (cx.flow(func), Cfg::new(func));
    if flow.cfg.rpo().len() != fresh.rpo().len()
        || fresh.rpo().iter().any(|&block| {
            let (cached, now) = (flow.cfg.succs(block), fresh.succs(block));
            cached != now
        })
    {
        return Err("it changed control flow, but said that it had not".to_owned());
    }
    let (chains, fresh) = (cx.chains(func), Chains::new(func, &flow));
    let reads = |chains: &Chains, inst| chains.uses(inst).iter().map(|read| (read.reg, read.value)).collect::<Vec<_>>();
    if !chains.insts().eq(fresh.insts()) || fresh.insts().any(|inst| reads(&chains, inst) != reads(&fresh, inst)) {
        return Err("it changed instructions, but said that it had not".to_owned());
    }
    Ok(())
}
