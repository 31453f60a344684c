//! Moves an instruction of a loop down past a branch, when only one way of that needs its value.
//!
//! It goes only through blocks that have one way in, so it never runs more often, and nothing but those
//! blocks can change what it reads. One backward sweep places each instruction after its readers.

use crate::cfg::Flow;
use crate::passes::scalar::dce::moves_frame;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Function, IdLists, IdMap, Inst, InstId, InstKind, Reg};

pub(crate) const PASS: Pass = Pass::new("delay", "moves work past a branch when only one way needs it", run)
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

/// The most blocks that are searched between an instruction and its readers.
const FARTHEST: usize = 8;

/// What the sweep has met of one register.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// A block that dominates its readers.
    readers: Option<BlockId>,
    is_written: bool,
    is_delayed: bool,
}

struct Sweep<'a> {
    func: &'a Function,
    flow: &'a Flow,
    regs: IdMap<Reg, Seen>,
    /// Whether something that a load may not pass has been met in each block.
    has_effect: IdMap<BlockId, bool>,
}

impl Sweep<'_> {
    /// The last block to which an instruction of `home` can go.
    fn destination(&self, inst: &Inst, home: BlockId) -> Option<BlockId> {
        let (func, Flow { cfg, doms, loops }) = (self.func, self.flow);
        let (dest, src) = inst.as_plain_set()?;
        let readers = self.regs[dest].readers.filter(|&readers| readers != home && doms.dominates(home, readers))?;
        let is_unchanged = func.scalar_regs(src)?.iter().all(|&reg| !self.regs[reg].is_written && reg != dest);
        if !is_unchanged || self.regs[dest].is_written || func.as_reg(src).is_some() || func.has_volatile(src) {
            return None;
        }
        let (mut block, mut best) = (readers, None);
        for _ in 0..FARTHEST {
            let above = doms.idom(block)?;
            let can_pass = cfg.preds(block).len() == 1
                && func[block].label.is_none()
                && !(func.has_load(src) && (self.has_effect[above] || loops.loop_of(block) != loops.loop_of(home)));
            best = if can_pass { best.or(Some(block)) } else { None };
            if above == home {
                return best;
            }
            block = above;
        }
        None
    }

    fn note_read(&mut self, reg: Reg, block: BlockId) {
        let doms = &self.flow.doms;
        let readers = self.regs[reg].readers.map_or(block, |others| {
            let mut above = std::iter::successors(Some(block), |&block| doms.idom(block)).take(FARTHEST);
            if doms.dominates(others, block) {
                others
            } else {
                above.find(|&above| doms.dominates(above, others)).unwrap_or(self.func.entry())
            }
        });
        self.regs[reg].readers = Some(readers);
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if func.has_lane_regs() || func.has_hard_regs() {
        return Changed::Nothing;
    }
    let flow = cx.flow(func);
    let regs = IdMap::filled(func.reg_bound(), Seen::default());
    let mut sweep = Sweep { func, flow: &flow, regs, has_effect: IdMap::filled(func.block_bound(), false) };
    let mut moves: Vec<(BlockId, InstId)> = Vec::new();
    // An earlier mention of a delayed register means that the function is not in split form.
    let mut is_split = true;
    for &block in flow.loops.order().iter().rev() {
        let may_move = flow.loops.loop_of(block).is_some() && flow.cfg.succs(block).len() > 1;
        for &id in func[block].insts.iter().rev() {
            let inst = &func[id];
            let destination = may_move.then(|| sweep.destination(inst, block)).flatten();
            let destination = destination.filter(|_| !moves_frame(func, cx.target, inst) && cx.allow("instructions"));
            moves.extend(destination.map(|to| (to, id)));
            func.for_each_write(inst, |reg, _| {
                let seen = &mut sweep.regs[reg];
                is_split &= !seen.is_delayed;
                (seen.is_written, seen.is_delayed) = (true, destination.is_some());
            });
            func.for_each_use(inst, |reg, _| {
                is_split &= !sweep.regs[reg].is_delayed;
                sweep.note_read(reg, destination.unwrap_or(block));
            });
            if !matches!(inst.kind, InstKind::Branch { .. } | InstKind::Jump(_)) && func.has_effect(inst) {
                sweep.has_effect[block] = true;
            }
        }
    }
    if moves.is_empty() || !is_split {
        return Changed::Nothing;
    }

    let mut is_moved = IdMap::filled(func.inst_bound(), false);
    moves.iter().for_each(|&(_, id)| is_moved[id] = true);
    let arrivals = IdLists::group(func.block_bound(), moves.iter().rev().copied());
    for &block in flow.loops.order() {
        func[block].insts.retain(|&id| !is_moved[id]);
        func[block].insts.splice(..0, arrivals[block].iter().copied());
    }
    Changed::Instructions
}
