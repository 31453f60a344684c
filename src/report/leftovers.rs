//! Copies that look invariant only in the final code.
//!
//! Invariant motion sees a variable as several registers. Once `coalesce` has merged them, a copy
//! between two of them may read a register that its loop never sets, and no pass has spoken of it.

use crate::cfg::Flow;
use crate::passes::{Remark, Verdict};
use crate::rtl::{Function, Globals, HashSet, IdMap, Reg};

/// A remark for each such copy whose destination is also set elsewhere.
pub(super) fn invariant_copies(func: &Function, flow: &Flow, globals: &Globals, earlier: &[Remark]) -> Vec<Remark> {
    let refusals = earlier.iter().filter(|remark| remark.verdict == Verdict::Declined);
    let explained: HashSet<_> = refusals.filter_map(|remark| Some(remark.inst.as_ref()?.id)).collect();
    // Where each register is set, in the order that keeps the blocks of a loop together.
    let mut writes: IdMap<Reg, Vec<u32>> = IdMap::default();
    for &block in flow.loops.order() {
        for &inst in &func[block].insts {
            func.for_each_write(&func[inst], |reg, _| writes[reg].push(flow.loops.place(block)));
        }
    }
    let remarks = func.all_insts().filter(|(_, inst)| !explained.contains(inst)).filter_map(|(block, inst)| {
        let (id, (dest, value)) = (flow.loops.loop_of(block)?, func[inst].as_set()?);
        let (header, places) = (flow.loops.header(id), &writes[func.as_reg(value)?]);
        let (start, length) = (flow.loops.place(header), flow.loops.blocks(id).len() as u32);
        let varies =
            places.get(places.partition_point(|&place| place < start)).is_some_and(|&place| place < start + length);
        (!varies && writes[dest].len() > 1).then(|| {
            let remark = Remark::declined("copy", "it gives a value to a variable that is also set elsewhere");
            let function = globals[func.symbol].name().to_owned();
            Remark {
                pass: "coalesce",
                function,
                late: func.selected,
                ..remark.in_loop(func, header).about(func, globals, inst)
            }
        })
    });
    remarks.collect()
}
