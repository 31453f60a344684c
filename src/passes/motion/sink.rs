//! Moves to a loop's exits what only the code after the loop uses.
//!
//! ```text
//! loop: %i = add %i0, 1                   loop: %i = add %i0, 1
//!       %last = mul %i, %k          =>          branch %more, loop, done
//!       branch %more, loop, done          done: %last = mul %i, %k
//! done: return %last                            return %last
//! ```
//!
//! An SSA register's operands cannot change between its last definition and a use, so the
//! instruction gives the same value on the exit edge that leads to that use.

use smallvec::SmallVec;

use super::has_copyable_registers;
use crate::cfg::{EditCursor, ExitEdits, Flow, LoopForm, LoopId, can_redirect};
use crate::dataflow::{Chains, User, ValueId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashMap, InstId, Reg};

pub(crate) const PASS: Pass = Pass::new("sink", "moves to the exits what only code after the loop uses", run)
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

/// The most copies of one instruction.
const MAX_COPIES: usize = 4;
/// How far up the dominator tree the exit that leads to a use is looked for.
const MAX_DISTANCE: usize = 64;

/// How many inputs of a merge are searched for a value.
const MAX_INPUTS: usize = 256;
/// With so many values that a loop only hands on to its exits, `licm` would spill them to free their registers.
const MANY_PASSING: usize = 4;

type Edge = (BlockId, BlockId);
type Edges = SmallVec<[Edge; 1]>;

/// An instruction that sets `reg` and is to leave the loop `id`.
#[derive(Clone, Copy)]
struct Sunk {
    inst: InstId,
    reg: Reg,
    id: LoopId,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    // The passes that follow need this form, and can then use the same chains.
    let (flow, chains, globals) = (cx.loops_in_form(func, LoopForm::Preheader), cx.chains(func), cx.globals);
    let mut sinking = Sinking { flow: &flow, chains: &chains, exits: HashMap::default() };
    let sunk = sinking.choose(func, cx);
    if sunk.is_empty() || !cx.allow("sweeps") {
        return Changed::Nothing;
    }
    cx.count("sunk", sunk.len() as u64);

    let (mut edits, mut on_exits) = (EditCursor::default(), ExitEdits::default());
    // What stands for an SSA register beyond each exit.
    let mut copies: HashMap<(Reg, Edge), ExprId> = HashMap::default();
    for &Sunk { inst, reg, id } in sunk.iter().rev() {
        let (header, why) = (flow.loops.header(id), "only code after the loop uses it");
        cx.remark(func, || Remark::done("sunk", why).in_loop(func, header).about(func, globals, inst));
        for &edge in &sinking.exits[&inst] {
            let copy = func.new_inst(func[inst].clone());
            func.substitute_in(copy, |operand| copies.get(&(operand, edge)).copied());
            if chains.is_ssa(reg) {
                let fresh = func.new_reg_like(reg);
                func[copy].map_dest_regs(|_| fresh);
                copies.insert((reg, edge), func.reg(fresh));
            }
            on_exits.push(edge, copy);
        }
        for user in chains.defs(inst).flat_map(|value| chains.users(value)) {
            if let &User::Inst(user) = user
                && chains.block_of(user).is_some_and(|block| !flow.loops.contains(id, block))
                && let Some(&copy) = sinking.exit_to(user, id).and_then(|edge| copies.get(&(reg, edge)))
            {
                edits.substitute(func, user, |operand| (operand == reg).then_some(copy));
            }
        }
        edits.remove(inst);
    }
    edits.apply(func);
    if on_exits.apply(func, &flow.cfg) { Changed::ControlFlow } else { Changed::Instructions }
}

struct Sinking<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// The exits to which each chosen instruction goes.
    exits: HashMap<InstId, Edges>,
}

impl Sinking<'_> {
    /// The instructions that would run less often on exits, each before those whose results it reads.
    fn choose(&mut self, func: &Function, cx: &mut Context<'_>) -> Vec<Sunk> {
        let (flow, chains, mut sunk) = (self.flow, self.chains, Vec::new());
        for &block in flow.loops.order().iter().rev() {
            let Some(id) = flow.loops.loop_of(block) else { continue };
            for &inst in func[block].insts.iter().rev() {
                let Some((reg, src)) = func[inst].as_plain_set() else { continue };
                let Some(exits) = self.exits_needing(inst, reg, block, id) else { continue };
                // Other lanes of the register may be set later in the loop.
                let is_whole = func[reg].mode().lanes() == 1 || chains.is_ssa(reg);
                let can_set = is_whole && !func[reg].is_hard() && has_copyable_registers(func, cx.target, &func[inst]);
                let is_repeatable = !func.has_load(src) && !func.has_freeze(src) && chains.is_ssa_tree(func, src);
                if !can_set || !is_repeatable || !exits.iter().all(|&(from, _)| can_redirect(func, from)) {
                    continue;
                }
                let frequencies = cx.frequencies(func);
                let taken = |&(from, to): &Edge| frequencies.block(from) * frequencies.probability(flow, from, to);
                if exits.iter().map(taken).sum::<f64>() < frequencies.block(block) && (exits.len() == 1 || !cx.for_size)
                {
                    self.exits.insert(inst, exits);
                    sunk.push(Sunk { inst, reg, id });
                }
            }
        }
        let copied = |&Sunk { inst, reg, .. }: &Sunk| {
            func[inst].as_set().and_then(|(_, src)| func.as_reg(src)).filter(|_| !chains.is_ssa(reg))
        };
        let passes_by = |each: &Sunk| {
            let source = copied(each).and_then(|source| chains.ssa_value(source));
            func.selected && source.is_some_and(|source| !chains.is_defined_in(flow, source, each.id))
        };
        let mut passing: HashMap<LoopId, usize> = HashMap::default();
        sunk.iter().filter(|each| passes_by(each)).for_each(|each| *passing.entry(each.id).or_default() += 1);
        // A copy into a merge costs nothing, so it leaves only to let its source go, or if it would mislead `licm`.
        sunk.retain(|each| match copied(each) {
            Some(_) if passes_by(each) => passing[&each.id] >= MANY_PASSING,
            Some(source) => chains.def_inst(source).is_some_and(|def| self.exits.contains_key(&def)),
            None => true,
        });
        sunk
    }

    /// The exits on which an instruction's value is needed, if there are a few and it is needed nowhere else.
    fn exits_needing(&self, inst: InstId, reg: Reg, block: BlockId, id: LoopId) -> Option<Edges> {
        let (chains, loops) = (self.chains, &self.flow.loops);
        let mut exits = Edges::new();
        for value in chains.defs(inst) {
            for &user in chains.users(value) {
                let mut add = |edge: Edge| exits.extend((!exits.contains(&edge)).then_some(edge));
                match user {
                    // The register is set for the sake of one edge, which leaves the loop from this block.
                    User::Merge(merge) if chains.users(value).len() == 1 => {
                        add(self.exit_to_merge(value, merge, block, id)?);
                    }
                    User::Merge(_) => return None,
                    User::Inst(_) if !chains.is_ssa(reg) => return None,
                    User::Inst(user) => match chains.block_of(user).and_then(|block| loops.loop_of(block)) {
                        Some(own) if own == id => self.exits.get(&user)?.iter().copied().for_each(add),
                        Some(inner) if loops.encloses(id, inner) => return None,
                        _ => add(self.exit_to(user, id)?),
                    },
                }
                if exits.len() > MAX_COPIES {
                    return None;
                }
            }
        }
        (!exits.is_empty()).then_some(exits)
    }

    /// The exit from `block` by which a value gets to a merge, at once or through blocks with no other way in.
    fn exit_to_merge(&self, value: ValueId, merge: ValueId, block: BlockId, id: LoopId) -> Option<Edge> {
        let (chains, Flow { cfg, loops, .. }) = (self.chains, self.flow);
        let mut to = chains[merge].block;
        let mut from = cfg.preds(to)[cfg.pred_index(to, block).or_else(|| self.input_index(value, merge))?];
        if chains.merge_inputs(merge)[cfg.pred_index(to, from)?] != value {
            return None;
        }
        for _ in 0..MAX_DISTANCE {
            if from == block {
                return (!loops.contains(id, to)).then_some((from, to));
            }
            let &[above] = cfg.preds(from) else { return None };
            (from, to) = (above, from);
        }
        None
    }

    fn input_index(&self, value: ValueId, merge: ValueId) -> Option<usize> {
        self.chains.merge_inputs(merge).iter().take(MAX_INPUTS).position(|&input| input == value)
    }

    /// The exit through which control last left the loop when it is at an instruction outside it.
    fn exit_to(&self, user: InstId, id: LoopId) -> Option<Edge> {
        let Flow { cfg, doms, loops } = self.flow;
        let mut above = std::iter::successors(self.chains.block_of(user), |&block| doms.idom(block)).take(MAX_DISTANCE);
        let to = above.find(|&block| doms.idom(block).is_some_and(|parent| loops.contains(id, parent)))?;
        if let [from] = *cfg.preds(to) { Some((from, to)) } else { None }
    }
}
