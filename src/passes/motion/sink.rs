//! Moves to a loop's exits what only the code after the loop uses.
//!
//! A stable register's operands cannot change between its last definition and a use, so the
//! instruction gives the same value on the exit edge that leads to that use.

use smallvec::SmallVec;

use crate::cfg::{ExitEdits, Flow, InstEdits, LoopForm, LoopId, can_redirect};
use crate::dataflow::{Chains, User};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashMap, IdMap, InstId, Reg};

pub(crate) const PASS: Pass = Pass::new("sink", "moves to the exits what only code after the loop uses", run)
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

/// The most copies of one instruction.
const MAX_COPIES: usize = 4;
/// How far up the dominator tree the exit that leads to a use is looked for.
const MAX_DISTANCE: usize = 64;

type Edge = (BlockId, BlockId);
type Edges = SmallVec<[Edge; 1]>;

struct Sinking<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// The edges to which each instruction goes.
    targets: HashMap<InstId, Edges>,
    is_sunk: IdMap<InstId, bool>,
}

impl Sinking<'_> {
    /// The exit through which control last left the loop when it is at an instruction outside it.
    fn exit_to(&self, user: InstId, id: LoopId) -> Option<Edge> {
        let Flow { cfg, doms, loops } = self.flow;
        let mut above = std::iter::successors(self.chains.block_of(user), |&block| doms.idom(block)).take(MAX_DISTANCE);
        let to = above.find(|&block| doms.idom(block).is_some_and(|parent| loops.contains(id, parent)))?;
        if let [from] = *cfg.preds(to) { Some((from, to)) } else { None }
    }

    /// The exits on which an instruction's value is needed, if it is needed nowhere else.
    fn exits_needing(&self, func: &Function, inst: InstId, block: BlockId, id: LoopId) -> Option<Edges> {
        let (chains, Flow { cfg, loops, .. }) = (self.chains, self.flow);
        let (reg, src) = func[inst].as_plain_set()?;
        // Other lanes of the register may be set later in the loop.
        if func[reg].mode().lanes() > 1 && !chains.is_stable(reg) {
            return None;
        }
        let mut edges = Edges::new();
        for value in chains.defs(inst) {
            for &user in chains.users(value) {
                let mut add = |edge: Edge| edges.extend((!edges.contains(&edge)).then_some(edge));
                match user {
                    // A carrier, set for one edge only.
                    User::Merge(merge) => {
                        let to = chains[merge].block;
                        let is_only_use = chains.users(value).len() == 1 && !loops.contains(id, to);
                        let index = cfg.pred_index(to, block).filter(|_| is_only_use)?;
                        add((chains.merge_inputs(merge)[index] == value).then_some((block, to))?);
                    }
                    User::Inst(_) if !chains.is_stable(reg) => return None,
                    User::Inst(user) => match chains.block_of(user).and_then(|block| loops.loop_of(block)) {
                        Some(own) if own == id => {
                            self.is_sunk[user].then(|| self.targets[&user].iter().copied().for_each(add))?
                        }
                        Some(inner) if loops.encloses(id, inner) => return None,
                        _ => add(self.exit_to(user, id)?),
                    },
                }
                (edges.len() <= MAX_COPIES).then_some(())?;
            }
        }
        let can_move =
            !func[reg].is_hard() && !func.has_load(src) && !func.has_freeze(src) && chains.is_stable_tree(func, src);
        Some(edges).filter(|edges| can_move && !edges.is_empty() && edges.iter().all(|edge| can_redirect(func, edge.0)))
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    // The passes that follow need this form, and can then use the same chains.
    let (flow, chains, globals) = (cx.loops_in_form(func, LoopForm::Preheader), cx.chains(func), cx.globals);
    let mut sinking = Sinking { flow: &flow, chains: &chains, targets: HashMap::default(), is_sunk: IdMap::default() };
    let (mut order, mut frequencies) = (Vec::new(), None);
    for &block in flow.loops.order().iter().rev() {
        let Some(id) = flow.loops.loop_of(block) else { continue };
        for &inst in func[block].insts.iter().rev() {
            let Some((reg, _)) = func[inst].as_set().filter(|set| cx.target.can_copy(func[set.0].mode())) else {
                continue;
            };
            let Some(edges) = sinking.exits_needing(func, inst, block, id) else { continue };
            let frequencies = frequencies.get_or_insert_with(|| cx.frequencies(func));
            let taken = |&(from, to): &Edge| frequencies.block(from) * frequencies.probability(&flow, from, to);
            if edges.iter().map(taken).sum::<f64>() < frequencies.block(block) && (edges.len() == 1 || !cx.for_size) {
                sinking.is_sunk[inst] = true;
                sinking.targets.insert(inst, edges);
                order.push((inst, reg, id));
            }
        }
    }
    // A copy of a register to a carrier leaves only to let its source go.
    order.retain(|&(inst, reg, _)| {
        let source =
            func[inst].as_set().map(|set| set.1).filter(|&src| func.as_reg(src).is_some() && !chains.is_stable(reg));
        source.is_none_or(|src| {
            func.as_reg(src).and_then(|reg| chains.def_inst(reg)).is_some_and(|def| sinking.is_sunk[def])
        })
    });
    if order.is_empty() || !cx.allow("sweeps") {
        return Changed::Nothing;
    }
    cx.count("sunk", order.len() as u64);

    let (mut edits, mut on_exits) = (InstEdits::default(), ExitEdits::default());
    let mut copies: HashMap<(Reg, Edge), ExprId> = HashMap::default();
    for &(inst, reg, id) in order.iter().rev() {
        let (header, why) = (flow.loops.header(id), "only code after the loop uses it");
        cx.remark(func, || Remark::done("sunk", why).in_loop(func, header).about(func, globals, inst));
        for &edge in &sinking.targets[&inst] {
            let copy = func.new_inst(func[inst].clone());
            func.substitute_in(copy, |operand| copies.get(&(operand, edge)).copied());
            if chains.is_stable(reg) {
                let fresh = func.new_reg_like(reg);
                func[copy].map_dest_regs(|_| fresh);
                copies.insert((reg, edge), func.reg(fresh));
            }
            on_exits.push(edge, copy);
        }
        for user in chains.defs(inst).flat_map(|value| chains.users(value)) {
            if let &User::Inst(user) = user
                && chains.block_of(user).is_some_and(|block| !flow.loops.contains(id, block))
                && let Some(edge) = sinking.exit_to(user, id)
            {
                func.substitute_in(user, |operand| copies.get(&(operand, edge)).copied().filter(|_| operand == reg));
            }
        }
        edits.remove(inst);
    }
    edits.apply(func);
    if on_exits.apply(func, &flow.cfg) { Changed::ControlFlow } else { Changed::Instructions }
}
