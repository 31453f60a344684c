//! Gives an integer counter that is converted to floating point a floating-point twin, where every
//! value on the way is a whole number that the float holds exactly.
//!
//! ```text
//! loop:  %x:f64 = stof %i       before:  %twin:f64 = 0.0
//!        ...                    loop:    %x = %twin
//!        %i = add.nsw %i, 1              ...
//!                                        %twin = fadd %twin, 1.0
//! ```

use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading};
use crate::cfg::{EditCursor, LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Expr, Function, Inst, InstId, Mode, Op};

pub(crate) const PASS: Pass =
    Pass::new("float-counter", "counts in floating point instead of converting", run).for_loops().in_family("strength");

/// A conversion that a floating-point counter can replace.
struct Twin {
    conversion: InstId,
    mode: Mode,
    start: Form,
    /// The integer mode in which `start` is computed.
    start_mode: Mode,
    step: i64,
}

fn as_conversion(func: &Function, inst: InstId) -> Option<Expr> {
    let (_, src) = func[inst].as_plain_set()?;
    (matches!(func[src].op, Op::SToF | Op::UToF) && func.is_speculatable(src)).then_some(func[src])
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    let converts_in_loop = |(block, inst)| flow.loops.loop_of(block).is_some() && as_conversion(func, inst).is_some();
    if cx.for_size || !func.all_insts().any(converts_in_loop) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops, globals) = (cx.chains(func), &flow.loops, cx.globals);
    let mut induction = cx.induction(func, &flow, &chains);
    let mut twins = Vec::new();
    for id in loops.all().filter(|&id| loops.is_innermost(id)) {
        let (Some(preheader), Some(latch)) = (loops.preheader(func, &flow.cfg, id), loops.latch(&flow.cfg, id)) else {
            continue;
        };
        let insts = loops.blocks(id).iter().flat_map(|&block| func[block].insts.iter().map(move |&inst| (block, inst)));
        // Across a call the twin would live in memory.
        if insts.clone().any(|(_, inst)| func[inst].effects().is_some()) {
            continue;
        }
        for (block, inst) in insts.filter(|&(block, _)| flow.doms.dominates(block, latch)) {
            if let Some(twin) = Twin::find(func, &mut induction, id, preheader, block, inst)
                && cx.allow("twins")
            {
                let remark = || Remark::done("float-twin", "a floating-point counter replaces the conversion");
                cx.remark(func, || remark().in_loop(func, loops.header(id)).about(func, globals, inst));
                twins.push((twin, [preheader, loops.header(id), latch]));
            }
        }
    }
    let mut edits = EditCursor::default();
    for (twin, blocks) in twins {
        twin.rewrite(func, &induction.atoms, &mut edits, blocks);
    }
    cx.finish(func, edits)
}

impl Twin {
    fn find(
        func: &Function,
        induction: &mut Induction<'_>,
        id: LoopId,
        preheader: BlockId,
        block: BlockId,
        inst: InstId,
    ) -> Option<Twin> {
        let conversion = as_conversion(func, inst)?;
        let (integer, signed) = (conversion.operand(0), conversion.op == Op::SToF);
        let counter = induction.recurrence(func, id, integer, block, Reading::exact(signed))?;
        let step = counter.step.as_constant()?;
        let digits = if conversion.mode == Mode::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        let exact = Interval::new(-1 << digits, 1 << digits);
        let start_mode = induction.widest_int;
        let starts = induction.interval(func, &counter.start, preheader);
        let is_exact = step != 0
            && Interval::point(step.into()).is_within(exact)
            && induction.facts.at(func, integer, block).read(signed).is_within(exact)
            && starts.is_within(exact)
            && starts.is_within(Interval::of(start_mode, true));
        is_exact.then_some(Twin { conversion: inst, mode: conversion.mode, start: counter.start, start_mode, step })
    }

    fn rewrite(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        edits: &mut EditCursor,
        [preheader, header, latch]: [BlockId; 3],
    ) {
        let origin = func[self.conversion].origin;
        let [phi_reg, twin, next] = [(); 3].map(|()| func.new_reg(self.mode));
        let mut setup = Emitter::new(origin);
        let start = setup.form(func, atoms, &self.start, self.start_mode);
        let start = func.convert(Op::SToF, self.mode, start);
        let start = setup.leaf(func, start);
        for code in setup.code.into_iter().chain([Inst::set(phi_reg, start).at(origin)]) {
            edits.append(func, preheader, code);
        }
        edits.prepend(func, header, Inst::set(twin, func.reg(phi_reg)).at(origin));
        let step = func.float(self.mode, self.step as f64);
        let stepped = func.binary(Op::FAdd, func.reg(twin), step);
        edits.append(func, latch, Inst::set(next, stepped).at(origin));
        edits.append(func, latch, Inst::set(phi_reg, func.reg(next)).at(origin));
        edits.map_trees(func, self.conversion, |func, _| func.reg(twin));
    }
}
