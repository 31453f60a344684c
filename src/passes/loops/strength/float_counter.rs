//! Gives an integer counter that is converted to floating point a floating-point twin, where every
//! value on the way is a whole number that the float holds exactly.

use crate::analysis::facts::Interval;
use crate::analysis::induction::{Emitter, Reading};
use crate::cfg::{InstEdits, LoopForm};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{ExprId, Function, Inst, InstId, Mode, Op};

pub(crate) const PASS: Pass =
    Pass::new("float-counter", "counts in floating point instead of converting", run).for_loops().in_family("strength");

fn as_conversion(func: &Function, inst: InstId) -> Option<ExprId> {
    func[inst]
        .as_plain_set()
        .map(|(_, src)| src)
        .filter(|&src| matches!(func[src].op, Op::SToF | Op::UToF) && func.is_total(src))
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    if cx.for_size
        || !func
            .all_insts()
            .any(|(block, inst)| flow.loops.loop_of(block).is_some() && as_conversion(func, inst).is_some())
    {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let chains = cx.chains(func);
    let mut induction = cx.induction(func, &flow, &chains);
    let mut twins = Vec::new();
    for id in flow.loops.all().filter(|&id| flow.loops.is_innermost(id)) {
        let (Some(preheader), Some(latch)) =
            (flow.loops.preheader(func, &flow.cfg, id), flow.loops.latch(&flow.cfg, id))
        else {
            continue;
        };
        let insts =
            flow.loops.blocks(id).iter().flat_map(|&block| func[block].insts.iter().map(move |&inst| (block, inst)));
        // Across a call the twin would live in memory.
        if insts.clone().any(|(_, inst)| func[inst].effects().is_some()) {
            continue;
        }
        for (block, inst) in insts.filter(|&(block, _)| flow.doms.dominates(block, latch)) {
            let Some(conversion) = as_conversion(func, inst).map(|src| func[src]) else { continue };
            let (integer, signed) = (conversion.operand(0), conversion.op == Op::SToF);
            let digits = if conversion.mode == Mode::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
            let exact = Interval::new(-1 << digits, 1 << digits);
            if let Some(counter) = induction.recurrence(func, id, integer, block, Reading::exact(signed))
                && let Some(step) = counter
                    .step
                    .as_constant()
                    .filter(|&step| step != 0 && Interval::point(step.into()).is_within(exact))
                && induction.ranges.at(func, integer, block).read(signed).is_within(exact)
                && induction.interval(func, &counter.start, preheader).is_within(exact)
                && cx.allow("twins")
            {
                let (header, globals) = (flow.loops.header(id), cx.globals);
                let remark = || Remark::done("float-twin", "a floating-point counter replaces the conversion");
                cx.remark(func, || remark().in_loop(func, header).about(func, globals, inst));
                twins.push((inst, conversion.mode, counter.start, step, [preheader, header, latch]));
            }
        }
    }

    let mut edits = InstEdits::default();
    for (inst, mode, start, step, [preheader, header, latch]) in twins {
        let origin = func[inst].origin;
        let [carrier, twin, next] = [(); 3].map(|()| func.new_reg(mode));
        let mut setup = Emitter::new(origin);
        let start = setup.form(func, &induction.atoms, &start, Mode::I64);
        let start = func.convert(Op::SToF, mode, start);
        let start = setup.leaf(func, start);
        for code in setup.code.into_iter().chain([Inst::set(carrier, start).at(origin)]) {
            edits.append(func, preheader, code);
        }
        edits.prepend(func, header, Inst::set(twin, func.reg(carrier)).at(origin));
        let step = func.float(mode, step as f64);
        let stepped = func.binary(Op::FAdd, func.reg(twin), step);
        edits.append(func, latch, Inst::set(next, stepped).at(origin));
        edits.append(func, latch, Inst::set(carrier, func.reg(next)).at(origin));
        func.map_inst_trees(inst, |func, _| func.reg(twin));
    }
    Changed::Instructions.when(edits.apply(func))
}
