//! Moves `next = old + step` down past the last reader of `old` in its block, so that the two values
//! can share a register. Otherwise a loop would copy its counter on every trip.

use crate::passes::Context;
use crate::rtl::{Function, IdMap, InstId, Op, Reg};

/// Returns whether anything moved.
pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let flow = cx.flow(func);
    let mut sweep = Sweep {
        last_read: IdMap::filled(func.reg_bound(), 0),
        next_read: IdMap::filled(func.reg_bound(), 0),
        next_write: IdMap::filled(func.reg_bound(), 0),
        start: 0,
        order: Vec::new(),
    };
    let in_loops = flow.loops.order().iter().filter(|&&block| flow.loops.loop_of(block).is_some());
    in_loops.fold(false, |changed, &block| {
        let moved = sweep.reorder(func, &func[block].insts);
        if moved {
            func[block].insts = sweep.order.iter().map(|entry| entry.1).collect();
        }
        changed | moved
    })
}

/// Positions rise from block to block, so an entry below `start` is about another block.
struct Sweep {
    last_read: IdMap<Reg, u32>,
    next_read: IdMap<Reg, u32>,
    next_write: IdMap<Reg, u32>,
    start: u32,
    /// Each instruction with twice its new position, or one more if it follows that position.
    order: Vec<(u32, InstId)>,
}

impl Sweep {
    fn reorder(&mut self, func: &Function, insts: &[InstId]) -> bool {
        let start = self.start + 1;
        let end = start + insts.len() as u32 - 1;
        self.start = end;
        self.order.clear();
        let mut moved = false;
        for (position, &id) in (start..=end).rev().zip(insts.iter().rev()) {
            let inst = &func[id];
            let mut key = 2 * position;
            if let Some((next, src)) = inst.as_plain_set()
                && let (Op::Add | Op::Sub, &[old, step]) = (func[src].op, func[src].operands())
                && let Some(old) = func.as_reg(old).filter(|&old| old != next && func[step].is_leaf())
            {
                let step = func.as_reg(step).unwrap_or(old);
                let obstacles =
                    [self.next_read[next], self.next_write[next], self.next_write[old], self.next_write[step]];
                let limit = obstacles.into_iter().filter(|&at| at >= start).fold(end, u32::min);
                let is_plain = [next, old, step].iter().all(|&reg| !func[reg].is_hard());
                // A step that would otherwise be dead by then costs as much as the move saves.
                let keeps_step =
                    step == old || self.last_read[step] < start || self.last_read[step] >= self.last_read[old];
                if is_plain && keeps_step && (start..limit).contains(&self.last_read[old]) {
                    key = 2 * self.last_read[old] + 1;
                    moved = true;
                }
            }
            self.order.push((key, id));
            // A moved instruction still counts at its old position too, which only forbids more.
            func.for_each_write(inst, |reg, _| self.next_write[reg] = position);
            func.for_each_use(inst, |reg, _| {
                self.next_read[reg] = position;
                self.last_read[reg] = self.last_read[reg].max(position);
            });
        }
        self.order.reverse();
        self.order.sort_by_key(|entry| entry.0);
        moved
    }
}
