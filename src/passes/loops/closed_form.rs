//! Replaces a loop that only adds up invariants and counters by the closed forms of its sums.
//!
//! ```text
//! loop:  %s = add %s, %i                         %pairs = mul (lshr %n, 1), (or (add %n, -1), 1)
//!        %t = add %t, %c                   =>    %s = add %s, %pairs
//!        %i = add %i, 1                          %t = add %t, (mul %n, %c)
//!        branch (ltu %i, %n), loop, done         %i = %n
//! ```
//!
//! Each value that is read after the loop must be a [polynomial](Polynomial) in the number of the trip. The
//! forms are right modulo the size of the mode, so sums may wrap.

use super::body::{Body, Refusal, finish_copying};
use super::dead_loop::has_action;
use super::split::{TripCount, outputs_of};
use crate::analysis::induction::{Emitter, Induction, Polynomial};
use crate::cfg::{LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Function, Inst, Reg};

pub(crate) const PASS: Pass =
    Pass::new("closed-form", "replaces loops that only add up counters by formulas", run).for_loops();

/// A loop, and what it leaves in each register that is read after it.
struct ClosedLoop {
    body: Body,
    count: TripCount,
    outputs: Vec<(Reg, Polynomial)>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (loops, target) = (&flow.loops, cx.target);
    let is_idle = |&id: &LoopId| {
        let mut insts = loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
        loops.is_innermost(id)
            && !loops.holds_irreducible(id)
            && !insts.any(|&inst| has_action(func, target, &func[inst]))
    };
    let idle: Vec<LoopId> = loops.all().filter(is_idle).collect();
    if idle.is_empty() {
        return Changed::Nothing;
    }
    let chains = cx.chains(func);
    let mut induction = cx.induction(func, &flow, &chains);
    let mut closed = Vec::new();
    for id in idle {
        let Some(outputs) = polynomial_outputs(func, &mut induction, id) else { continue };
        let (header, degree) = (loops.header(id), outputs.iter().map(|output| output.1.degree()).max().unwrap_or(0));
        match count_trips(func, &mut induction, id) {
            // Higher binomials take more instructions than the loop did.
            Ok(_) if cx.for_size && degree > 2 => cx.remark(func, || Refusal::NO_BUDGET.remark(func, header)),
            Ok((body, count)) if cx.allow("loops") => {
                let remark = || Remark::done("closed", "a formula gives its results, so the loop is gone");
                cx.remark(func, || remark().figure("degree", degree as u32).in_loop(func, header));
                closed.push(ClosedLoop { body, count, outputs });
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    if closed.is_empty() {
        return Changed::Nothing;
    }
    for each in closed {
        each.replace(func, &induction);
    }
    finish_copying(func, cx);
    Changed::ControlFlow
}

/// What is read after a loop with one exit, if there is something, and all of it is polynomial.
fn polynomial_outputs(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<Vec<(Reg, Polynomial)>> {
    let (flow, chains) = (induction.flow, induction.chains);
    let mut exits = flow.loops.exits(&flow.cfg, id);
    let (Some((last, _)), None) = (exits.next(), exits.next()) else { return None };
    let outputs = outputs_of(func, flow, chains, id).filter(|outputs| !outputs.is_empty())?;
    outputs.into_iter().map(|(reg, leaf)| Some((reg, induction.polynomial(func, id, leaf, last)?))).collect()
}

fn count_trips(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Result<(Body, TripCount), Refusal> {
    let (body, trips) = (Body::new(func, induction.flow, id)?, induction.trips(func, id));
    let count = TripCount::new(func, induction, &body, &trips)?;
    Ok((body, count))
}

impl ClosedLoop {
    fn replace(self, func: &mut Function, induction: &Induction<'_>) {
        let mut emitter = Emitter::new(self.body.origin(func));
        let (atoms, mut copies) = (&induction.atoms, Vec::new());
        for (reg, polynomial) in &self.outputs {
            let (mode, from_one) = (func[*reg].mode(), polynomial.counted_from_one(atoms));
            let (polynomial, first_trip) = match &from_one {
                Some(from_one) if self.count.trips_fit() => (from_one, 1),
                _ => (polynomial, 0),
            };
            let last_trip = self.count.emit(func, &mut emitter, atoms, first_trip);
            let last_trip = emitter.resized(func, last_trip, mode.max(func[last_trip].mode), false);
            copies.push(Inst::set(*reg, polynomial.emit(func, &mut emitter, atoms, last_trip, mode)));
        }
        let code = emitter.code.into_iter().chain(copies).chain([Inst::jump(self.count.exit.outside)]);
        let formulas = self.body.new_block(func, "closed", code);
        self.body.enter_at(func, formulas);
    }
}
