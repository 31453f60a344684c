//! The blocks of a function, each paired with the constants that the web's registers hold on entry to it.
//! A block that is entered with none is the original, and any other pair is a copy.

use smallvec::SmallVec;

use super::web::Web;
use crate::analysis::Frequencies;
use crate::analysis::size::{block_size, inst_size};
use crate::cfg::{Flow, LoopId, can_clone, can_redirect, clone_blocks};
use crate::dataflow::Liveness;
use crate::passes::loops::body::Refusal;
use crate::passes::scalar::constant::{decided_target, value_of_tree};
use crate::rtl::{BlockId, Function, HashMap, HashSet, IdMap, IndexMap, InstId, InstKind, LoopHints, Reg, UnrollHint};

/// Registers with their bits, by rising register.
type Known = SmallVec<[(Reg, u64); 2]>;

/// A value that steps through more states than a switch has cases is a counter.
const STATES_PER_CASE: usize = 2;

pub(super) struct Paths {
    /// Each pair that can be reached, with where its edges lead: for each old target, the place of a pair.
    nodes: IndexMap<(BlockId, Known), Vec<(BlockId, usize)>>,
    /// The pairs whose constants decide their terminator.
    decided: HashSet<usize>,
    switch_block: BlockId,
}

/// What following the edges needs.
struct Walk<'a> {
    func: &'a Function,
    web: &'a Web,
    flow: &'a Flow,
    liveness: Liveness,
    /// Whether a block leads to the switch, and may be copied.
    is_on_way: IdMap<BlockId, bool>,
    switch: InstId,
}

impl Paths {
    /// Fails if the copies alone would take more than `room` instructions beyond the function's own.
    pub(super) fn new(func: &Function, web: &Web, switch: InstId, room: usize) -> Result<Paths, Refusal> {
        let flow = Flow::new(func);
        let switch_block = flow.cfg.rpo().iter().copied().find(|&block| func.terminator(block) == switch);
        let switch_block = switch_block.expect("the web was made for a switch that is reached");
        let liveness = Liveness::among(func, &flow, |reg| web.regs.contains(&reg));
        let is_on_way = blocks_on_way(func, &flow, switch_block);
        let walk = Walk { func, web, flow: &flow, liveness, is_on_way, switch };

        let mut paths = Paths { nodes: IndexMap::default(), decided: HashSet::default(), switch_block };
        paths.nodes.insert((func.entry(), Known::new()), Vec::new());
        let most_states = STATES_PER_CASE * (flow.cfg.succs(switch_block).len() + 1);
        let (mut room, mut states, mut done) = (room + func.inst_count(), 0, 0);
        while let Some(((block, known), _)) = paths.nodes.get_index(done) {
            let (block, known) = (*block, known.clone());
            if !known.is_empty() {
                let size = block_size(func, block) - inst_size(func, &func[func.terminator(block)]) + 1;
                room = room.checked_sub(size).ok_or(Refusal::NO_BUDGET)?;
                states += usize::from(block == switch_block);
            }
            if states > most_states {
                return Err(Refusal::new("too-many-states", "its value goes through too many constants"));
            }
            let (edges, is_decided) = walk.edges(block, known);
            let place_of = |(target, known): (BlockId, Known)| {
                let entry = paths.nodes.entry((target, known));
                let place = entry.index();
                entry.or_default();
                (target, place)
            };
            let edges = edges.into_iter().map(place_of).collect();
            paths.nodes[done] = edges;
            if is_decided {
                paths.decided.insert(done);
            }
            done += 1;
        }
        Ok(paths)
    }

    /// How many copies of the switch become jumps.
    pub(super) fn threaded(&self) -> usize {
        let is_switch =
            |&&place: &&usize| self.nodes.get_index(place).is_some_and(|node| node.0.0 == self.switch_block);
        self.decided.iter().filter(is_switch).count()
    }

    /// By how many instructions the function grows. An original that nothing enters any more is saved.
    pub(super) fn growth(&self, func: &Function) -> usize {
        let size = |(place, (block, _)): (usize, &(BlockId, Known))| {
            let branch = inst_size(func, &func[func.terminator(*block)]);
            block_size(func, *block) - if self.decided.contains(&place) { branch } else { 0 }
        };
        let before: usize = func.layout().iter().map(|&block| block_size(func, block)).sum();
        self.nodes.keys().enumerate().map(size).sum::<usize>().saturating_sub(before)
    }

    pub(super) fn carry_out(&self, func: &mut Function) {
        keep_odds(func, self.switch_block);
        let mut copy = |(block, known): &(BlockId, Known)| match known.is_empty() {
            true => *block,
            false => clone_blocks(func, &[*block], Some(*block)).of(*block),
        };
        let blocks: Vec<BlockId> = self.nodes.keys().map(&mut copy).collect();
        for (place, ((original, _), edges)) in self.nodes.iter().enumerate() {
            let (block, last) = (blocks[place], func.terminator(blocks[place]));
            if self.decided.contains(&place) {
                func[last].kind = InstKind::Jump(blocks[edges[0].1]);
            } else {
                let targets: HashMap<BlockId, BlockId> = edges.iter().map(|&(old, new)| (old, blocks[new])).collect();
                // A copy of a block that leads to itself already leads to the copy.
                func[last].map_targets(|old| targets[if old == block { original } else { &old }]);
            }
        }
        // The cycles are others now, so what was promised of a loop that has a copy in it no longer holds. A state
        // that stays as it is becomes a short loop, which would not repay unrolling.
        let hints = LoopHints { unroll: UnrollHint::Disable, ..LoopHints::default() };
        for (((original, _), edges), &copy) in self.nodes.iter().zip(&blocks).filter(|(node, _)| !node.0.1.is_empty()) {
            (func[*original].hints, func[copy].hints) = (hints, hints);
            edges.iter().for_each(|&(target, _)| func[target].hints.must_progress = false);
        }
    }
}

/// A branch between two states will come to leave a loop, which would make it look unlikely. So the branches
/// in the loop of the switch get the odds that they have now as weights.
fn keep_odds(func: &mut Function, switch_block: BlockId) {
    const WHOLE: f64 = 1024.0;
    let flow = Flow::new(func);
    let Some(id) = flow.loops.loop_of(switch_block) else { return };
    let frequencies = Frequencies::new(func, &flow);
    for block in flow.loops.own_blocks(id) {
        let last = func.terminator(block);
        if let (InstKind::Branch { weights: weights @ None, .. }, &[first, second]) =
            (&mut func[last].kind, frequencies.probabilities(block))
        {
            *weights = Some([first, second].map(|chance| (WHOLE * chance).ceil() as u32));
        }
    }
}

/// The blocks from which the switch can be reached, as far as they can be copied. A loop that does not hold
/// the switch is not worth a copy for each state.
fn blocks_on_way(func: &Function, flow: &Flow, switch_block: BlockId) -> IdMap<BlockId, bool> {
    let mut is_on_way = IdMap::filled(func.block_bound(), false);
    let mut pending = vec![switch_block];
    while let Some(block) = pending.pop() {
        let is_other = |id: LoopId| !flow.loops.contains(id, switch_block);
        // Its preheader stays too, so that it cannot come to head a larger cycle.
        let enters_other = |&next: &BlockId| flow.loops.headed_by(next).is_some_and(is_other);
        let is_in_other_loop =
            flow.loops.loop_of(block).is_some_and(is_other) || flow.cfg.succs(block).iter().any(enters_other);
        let is_convergent = |&inst: &InstId| func[inst].effects().is_some_and(|effects| effects.convergent);
        if is_on_way[block] || is_in_other_loop || can_clone(func, &[block]).is_err() {
            continue;
        } else if func[block].hints.alias_domain.is_none() && !func[block].insts.iter().any(is_convergent) {
            is_on_way[block] = true;
            pending.extend(flow.cfg.preds(block));
        }
    }
    is_on_way
}

impl Walk<'_> {
    /// Runs a block on what is known, and gives each block that it may lead to with what is known there. Also
    /// says whether the constants have decided its terminator.
    fn edges(&self, block: BlockId, mut known: Known) -> (Vec<(BlockId, Known)>, bool) {
        let func = self.func;
        for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
            let set = inst.as_set().filter(|&(dest, src)| self.web.regs.contains(&dest) && func.is_speculatable(src));
            let value =
                set.and_then(|(dest, src)| Some((dest, value_of_tree(func, src, &|reg| bits_of(&known, reg))?)));
            func.for_each_write(inst, |written, _| known.retain(|entry| entry.0 != written));
            known.extend(value);
        }
        let last = &func[func.terminator(block)];
        let is_plain = !last.precise && func[last.clobbers].is_empty() && !known.is_empty();
        let decided = if is_plain { decided_target(func, &last.kind, &|reg| bits_of(&known, reg)) } else { None };
        let shown = if decided.is_none() { self.cases_alone(block) } else { HashMap::default() };
        let targets = decided.as_ref().map_or(self.flow.cfg.succs(block), std::slice::from_ref);
        let edge = |&target: &BlockId| {
            let mut known = known.clone();
            known.extend(shown.get(&target).copied().flatten());
            known.retain(|entry| self.liveness.is_live_in(self.flow, target, entry.0));
            if !self.is_on_way[target] || !can_redirect(func, block) {
                known.clear();
            }
            known.sort_unstable();
            (target, known)
        };
        (targets.iter().map(edge).collect(), decided.is_some())
    }

    /// If the block ends in the switch, what each edge that only one case takes shows of its value.
    fn cases_alone(&self, block: BlockId) -> HashMap<BlockId, Option<(Reg, u64)>> {
        let (func, mut shown) = (self.func, HashMap::default());
        if let (InstKind::Switch(switch), true) = (&func[self.switch].kind, func.terminator(block) == self.switch)
            && let Some(reg) = func.as_reg(switch.value)
        {
            shown.insert(switch.default, None);
            for &(value, target) in &switch.cases {
                shown
                    .entry(target)
                    .and_modify(|fact| *fact = None)
                    .or_insert(Some((reg, func[reg].mode().unsigned(value))));
            }
        }
        shown
    }
}

fn bits_of(known: &Known, reg: Reg) -> Option<u64> {
    known.iter().find(|entry| entry.0 == reg).map(|entry| entry.1)
}
