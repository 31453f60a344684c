//! Keeps what a guard has shown about a narrow index, by giving its extension a counter of its own.
//!
//! ```text
//! loop: %index:i32 = add %base, %i             before: %wide = zext %base
//!       %offset:i64 = zext %index        =>    loop:   %offset = %wide
//!       ...                                            ...
//!                                                      %wide = add %wide, 1
//! ```
//!
//! Otherwise later passes would have to fear that the index wraps, and could not step a pointer.

use crate::analysis::induction::{Emitter, Induction, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::rtl::{BlockId, ExprId, Flags, Function, HashMap, Inst, InstId, Mode, Op, Reg};

#[derive(Default)]
pub(super) struct WideCounters {
    /// The loop, with its preheader and latch.
    place: Option<(LoopId, BlockId, BlockId)>,
    counters: HashMap<(Recurrence, Op, [Mode; 2]), Reg>,
    starts: Emitter,
    steps: Vec<Inst>,
    /// Each extension, and the counter that stands for it.
    replaced: Vec<(InstId, Reg)>,
}

/// Whether the flags of a value, or of its step if it is a phi, show what the guard would.
fn is_promised(func: &Function, induction: &Induction<'_>, id: LoopId, narrow: ExprId, extension: ExprId) -> bool {
    let next = func.as_reg(narrow).and_then(|reg| induction.merged_leaves(func, id, reg));
    let source = induction.chains.expand(func, next.map_or(narrow, |[_, (next, _)]| next));
    let is_signed = func[extension].op == Op::SExt || func[extension].flags.contains(Flags::NNEG);
    func[source].flags.contains(if is_signed { Flags::NSW } else { Flags::NUW })
}

impl WideCounters {
    /// Plans a counter for an extension in an innermost loop. If this returns true, the guard must show that the
    /// extended value does not wrap.
    pub(super) fn add(&mut self, func: &mut Function, induction: &mut Induction<'_>, id: LoopId, inst: InstId) -> bool {
        self.plan(func, induction, id, inst).is_some()
    }

    fn plan(&mut self, func: &mut Function, induction: &mut Induction<'_>, id: LoopId, inst: InstId) -> Option<()> {
        let (flow, (_, src), block) = (induction.flow, func[inst].as_set()?, induction.chains.block_of(inst)?);
        let (preheader, latch) = (flow.loops.preheader(func, &flow.cfg, id)?, flow.loops.latch(&flow.cfg, id)?);
        let (op, narrow, origin) = (func[src].op, func[src].operand(0), func[inst].origin);
        let (from, to) = (func[narrow].mode, func[src].mode);
        let recurrence = induction.recurrence(func, id, narrow, block, Reading::Wrapping)?;
        let step = recurrence.step.as_constant().filter(|&step| step != 0)?;
        if is_promised(func, induction, id, narrow, src) {
            return None;
        }
        let counter = *self.counters.entry((recurrence.clone(), op, [from, to])).or_insert_with(|| {
            let (counter, start) =
                (func.new_reg(to), self.starts.form(func, &induction.atoms, &recurrence.start, from));
            let start = self.starts.resized(func, start, to, op == Op::SExt);
            self.starts.code.push(Inst::set(counter, start).at(origin));
            self.steps
                .push(Inst::set(counter, func.binary_int(Op::Add, func.reg(counter), from.wrap(step))).at(origin));
            counter
        });
        self.place = Some((id, preheader, latch));
        self.replaced.push((inst, counter));
        Some(())
    }

    /// `preheaders` are the new ones of guarded loops.
    pub(super) fn apply(self, func: &mut Function, preheaders: &HashMap<LoopId, BlockId>) {
        let Some((id, preheader, latch)) = self.place else { return };
        for (block, code) in [(*preheaders.get(&id).unwrap_or(&preheader), self.starts.code), (latch, self.steps)] {
            code.into_iter().for_each(|inst| _ = func.push_before_terminator(block, inst));
        }
        for (inst, counter) in self.replaced {
            func.map_inst_trees(inst, |func, _| func.reg(counter));
        }
    }
}
