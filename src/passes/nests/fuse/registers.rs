//! The registers of loops in a row: no loop may need what an earlier one leaves, and equal counters become one.

use crate::analysis::dependence::nest::Nest;
use crate::analysis::induction::{Induction, Reading};
use crate::cfg::Flow;
use crate::passes::loops::obstacle::Obstacle;
use crate::rtl::{Function, HashMap, HashSet, InstId, Reg};

/// The registers that some instructions read and write.
#[derive(Clone, Default)]
struct UsedRegisters {
    read: HashSet<Reg>,
    written: HashSet<Reg>,
}

impl UsedRegisters {
    /// Whether an instruction that reads and writes these must stay after them.
    fn must_precede(&self, read: &[Reg], written: &[Reg]) -> bool {
        read.iter().chain(written).any(|reg| self.written.contains(reg))
            || written.iter().any(|reg| self.read.contains(reg))
    }
}

/// Parts the instructions between the loops into those that can go before them all and those that can go
/// after, and sees that no loop needs a register of an earlier one.
pub(super) fn place_code_between(
    func: &Function,
    flow: &Flow,
    nest: &Nest,
) -> Result<(Vec<InstId>, Vec<InstId>), Obstacle> {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    // Those of the earlier loops and the late instructions, and the same with those of the current loop.
    let (mut passed, mut so_far) = (UsedRegisters::default(), UsedRegisters::default());
    for (block, inst) in nest.insts(func) {
        let is_between = nest.loop_of(flow, block).is_none();
        if is_between {
            passed.clone_from(&so_far);
        }
        let (read, mut written) = (func.regs_used(&func[inst]), Vec::new());
        func.for_each_write(&func[inst], |reg, _| written.push(reg));
        let is_in_prologue = written.iter().any(|&reg| nest.is_invariant(reg));
        if is_in_prologue || (is_between && func[inst].is_terminator()) {
            continue;
        } else if is_between && nest.accesses.iter().any(|each| each.inst == inst) {
            return Err(Obstacle::new("code-between", "an access stands between it and the next loop").blaming(inst));
        }
        match (is_between, passed.must_precede(&read, &written)) {
            (true, false) => {
                early.push(inst);
                continue;
            }
            (true, true) => late.push(inst),
            (false, false) => {}
            (false, true) => {
                let reason = "the next loop needs a value that it gives only at its end";
                return Err(Obstacle::new("dependence", reason).blaming(inst));
            }
        }
        so_far.read.extend(read);
        so_far.written.extend(written);
    }
    Ok((early, late))
}

/// With one counter for all, the next round can compare the subscripts of the loops inside.
pub(super) fn same_counters(
    func: &Function,
    induction: &mut Induction<'_>,
    nest: &Nest,
    roots: &[usize],
) -> HashMap<InstId, Reg> {
    let (mut of_first, mut same) = (HashMap::default(), HashMap::default());
    for &root in roots {
        let id = nest.loops[root].id;
        for reg in induction.header_registers(func, id) {
            let Some(counter) = induction.counter(func, id, reg, Reading::Wrapping) else { continue };
            // Where only one of them promises not to wrap, the other must not take on its poison.
            let promises =
                [Reading::Signed, Reading::Unsigned].map(|reading| induction.counter(func, id, reg, reading).is_some());
            let key = (counter, func[reg].mode(), promises);
            if root == 0 {
                of_first.insert(key, reg);
            } else if let (Some(&first), Some(copy)) = (of_first.get(&key), induction.chains.def_inst(reg)) {
                same.insert(copy, first);
            }
        }
    }
    same
}
