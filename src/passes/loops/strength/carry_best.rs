//! A search for the least or greatest element often keeps only its place, and loads it again on each trip. Here
//! a register carries the element along with the place.
//!
//! ```text
//!                                                before:  %best = load.i32 [%a + 4*%at]
//! loop:  %x = load.i32 [%a + 4*%i]               loop:    %x = load.i32 [%a + 4*%i]
//!        %y = load.i32 [%a + 4*%at]        =>             %y = %best
//!        %at = select (lt %x, %y), %i, %at                %at = select (lt %x, %y), %i, %at
//!                                                         %best = select (lt %x, %y), %x, %y
//! ```
//!
//! A trip then no longer waits for a load, and the vectoriser can take the loop.

use crate::analysis::facts::tested_against_zero;
use crate::analysis::induction::{Emitter, Induction};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::must_execute::MustExecute;
use crate::cfg::{EditCursor, Flow, LoopForm, LoopId};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Expr, ExprId, Flags, Function, Inst, InstId, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("carry-best", "keeps the best element of a search in a register, beside its place", run)
        .for_loops()
        .in_family("strength");

/// The most operations and operands from the place to the element that is compared.
const MOST_STEPS: usize = 32;

/// `place = select condition, challenger, place`, or the other way round, where the condition compares the same
/// function of both.
struct Search {
    /// The phi of the place, its value on entry, and the select that gives its next.
    place: ExprId,
    first_place: ExprId,
    select: InstId,
    /// The registers that hold that function of the place and of the challenger.
    best: Reg,
    rival: ExprId,
    /// The instructions with the loads on the way to `best`.
    loads: Vec<InstId>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    if !flow.loops.all().any(|id| only_reads_and_selects(func, &flow, id)) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let (induction, mut found) = (cx.induction(func, &flow, &chains), Vec::new());
    for id in loops.all().filter(|&id| only_reads_and_selects(func, &flow, id)) {
        let phis = induction.header_registers(func, id);
        found.extend(phis.into_iter().filter_map(|phi| Some((id, Search::find(func, &induction, id, phi)?))));
    }
    drop(induction);
    if found.is_empty() {
        return Changed::Nothing;
    }
    let (must_execute, mut edits) = (MustExecute::new(func, &flow), EditCursor::default());
    for (id, search) in found {
        let (Some(preheader), Some(latch)) = (loops.preheader(func, &flow.cfg, id), loops.latch(&flow.cfg, id)) else {
            continue;
        };
        // The first element is loaded early, which is safe only if the first trip would load it.
        if search.loads.iter().all(|&load| must_execute.holds_for(&flow, &chains, load, id)) && cx.allow("searches") {
            let remark = || Remark::done("carried", "the best element so far stays in a register");
            cx.remark(func, || remark().in_loop(func, loops.header(id)));
            search.rewrite(func, (&flow, &chains), &mut edits, id, [preheader, latch]);
        }
    }
    cx.finish(func, edits)
}

fn only_reads_and_selects(func: &Function, flow: &Flow, id: LoopId) -> bool {
    let insts = || flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
    flow.loops.is_innermost(id)
        && !flow.loops.holds_irreducible(id)
        && insts().any(|inst| inst.as_set().is_some_and(|(_, src)| func[src].op == Op::Select))
        && insts().all(|inst| inst.is_terminator() || !func.has_effect(inst))
}

impl Search {
    fn find(func: &Function, induction: &Induction<'_>, id: LoopId, phi: Reg) -> Option<Search> {
        let (flow, chains, place) = (induction.flow, induction.chains, func.reg(phi));
        let [(first_place, _), (next, _)] = induction.merged_leaves(func, id, phi)?;
        let select = chains.def_inst(func.as_reg(next)?)?;
        let (_, choice) = func[select].as_plain_set().filter(|&(_, src)| func[src].op == Op::Select)?;
        let (condition, challenger) = match *func[choice].operands() {
            [condition, new, kept] | [condition, kept, new] if kept == place => (condition, new),
            _ => return None,
        };
        let mut comparison = chains.expand(func, condition);
        if let Some((truth, _)) = tested_against_zero(func, comparison) {
            comparison = chains.expand(func, truth);
        }
        let (Op::Cmp(_), &[left, right]) = (func[comparison].op, func[comparison].operands()) else { return None };
        if !func.is_speculatable(choice) || !chains.is_ssa_tree(func, choice) || !chains.is_ssa_tree(func, first_place)
        {
            return None;
        }
        [(left, right), (right, left)].into_iter().find_map(|(best, rival)| {
            let mut twins = Twins { func, flow, chains, id, place, challenger, loads: Vec::new(), steps: 0 };
            let (best_reg, rival_reg) = (func.as_reg(best)?, func.as_reg(rival)?);
            let is_search = chains.is_ssa(rival_reg)
                && !is_set_outside(func, flow, chains, best, id)
                && func[best].mode.lanes() == 1
                && twins.are_alike(best, rival, select)
                && !twins.loads.is_empty();
            is_search.then_some(Search { place, first_place, select, best: best_reg, rival, loads: twins.loads })
        })
    }

    fn rewrite(
        &self,
        func: &mut Function,
        analyses: (&Flow, &Chains),
        edits: &mut EditCursor,
        id: LoopId,
        [preheader, latch]: [BlockId; 2],
    ) {
        let (flow, chains) = analyses;
        let (Some(definition), Some((_, choice))) = (chains.def_inst(self.best), func[self.select].as_set()) else {
            return;
        };
        let (mut setup, best) = (Emitter::new(func[definition].origin), func.reg(self.best));
        let first = self.on_entry(func, analyses, &mut setup, id, best);
        let [carried, phi, next] = [(); 3].map(|()| func.new_reg_like(self.best));
        for inst in setup.code.into_iter().chain([Inst::set(carried, first)]) {
            edits.append(func, preheader, inst);
        }
        edits.prepend(func, flow.loops.header(id), Inst::set(phi, func.reg(carried)));
        let [condition, then, otherwise] = [0, 1, 2].map(|index| func[choice].operand(index));
        let [then, otherwise] = [then, otherwise].map(|way| if way == self.place { best } else { self.rival });
        let chosen = func.select(condition, then, otherwise);
        edits.insert_after(func, self.select, Inst::set(next, chosen));
        edits.append(func, latch, Inst::set(carried, func.reg(next)));
        edits.set(func, definition, self.best, func.reg(phi));
    }

    /// A leaf that holds, before the loop, what a function of the place is on the first trip.
    fn on_entry(
        &self,
        func: &mut Function,
        analyses @ (flow, chains): (&Flow, &Chains),
        setup: &mut Emitter,
        id: LoopId,
        tree: ExprId,
    ) -> ExprId {
        if tree == self.place {
            return self.first_place;
        } else if func[tree].is_leaf() && is_set_outside(func, flow, chains, tree, id) {
            return tree;
        }
        let operation = operation_of(func, chains, tree);
        let mut early = func.map_operands(operation, |func, operand| self.on_entry(func, analyses, setup, id, operand));
        if let Op::Load(mem) = func[early].op {
            let mut mem = func[mem];
            mem.group = None;
            early = func.load(func[early].mode, func[early].operand(0), mem);
        }
        setup.leaf(func, early)
    }
}

/// What sets an SSA register, loads included, or else the tree itself.
fn operation_of(func: &Function, chains: &Chains, tree: ExprId) -> ExprId {
    let definition = func.as_reg(tree).and_then(|reg| chains.def_inst(reg));
    definition.and_then(|inst| func[inst].as_plain_set()).map_or(tree, |(_, src)| src)
}

/// Compares two trees of a loop that writes nothing.
struct Twins<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    id: LoopId,
    place: ExprId,
    challenger: ExprId,
    loads: Vec<InstId>,
    steps: usize,
}

impl Twins<'_> {
    /// Whether `own`, a part of the instruction `reader`, would be `other` if the challenger stood for the place.
    /// Poison aside: if only `other` has it, the comparison passes it on to the place.
    fn are_alike(&mut self, own: ExprId, other: ExprId, reader: InstId) -> bool {
        let Twins { func, flow, chains, id, .. } = *self;
        self.steps += 1;
        if own == self.place {
            return other == self.challenger;
        } else if func[own].is_leaf() && is_set_outside(func, flow, chains, own, id) {
            return own == other;
        }
        let reader = func.as_reg(own).and_then(|reg| chains.def_inst(reg)).unwrap_or(reader);
        let trees = [own, other].map(|tree| operation_of(func, chains, tree));
        let is_plain = |&tree: &ExprId| {
            !func[tree].is_leaf()
                && !func.has_freeze(tree)
                && !func.has_unsafe_division(tree)
                && chains.is_ssa_tree(func, tree)
        };
        let [own, other] = trees.map(|tree| func[tree]);
        if self.steps > MOST_STEPS || !trees.iter().all(is_plain) || !is_same_operation(&own, &other) {
            return false;
        }
        if let Op::Load(_) = own.op {
            self.loads.push(reader);
        }
        own.operands().iter().zip(other.operands()).all(|(&own, &other)| self.are_alike(own, other, reader))
    }
}

fn is_same_operation(a: &Expr, b: &Expr) -> bool {
    let extends_sign = |expr: &Expr| expr.op == Op::SExt || expr.op == Op::ZExt && expr.flags.contains(Flags::NNEG);
    let are_loads = matches!((a.op, b.op), (Op::Load(_), Op::Load(_)));
    a.mode == b.mode && (a.op == b.op || are_loads || extends_sign(a) && extends_sign(b))
}
