//! Moves an instruction of a loop down past a branch, when only one way of that needs its value.
//!
//! ```text
//! loop: %x = mul %a, %i                   loop: branch %c, then, next
//!       branch %c, then, next       =>    then: %x = mul %a, %i
//! then: store [%p], %x                          store [%p], %x
//! ```
//!
//! It goes only through blocks that have one way in, so it never runs more often, and nothing but those
//! blocks can change what it reads. One backward sweep places each instruction after its readers.

use super::has_copyable_registers;
use crate::cfg::Flow;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ExprId, Function, IdLists, IdMap, Inst, InstId, InstKind, Reg};
use crate::target::Target;

pub(crate) const PASS: Pass = Pass::new("delay", "moves work past a branch when only one way needs it", run)
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

/// The most blocks that are searched between an instruction and its readers.
const FARTHEST: usize = 8;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    // The sweep follows neither lanes nor clobbers.
    if func.has_lane_regs() || func.has_hard_regs() {
        return Changed::Nothing;
    }
    let flow = cx.flow(func);
    let regs = IdMap::filled(func.reg_bound(), Seen::default());
    let has_effect = IdMap::filled(func.block_bound(), false);
    let Some(mut moves) = (Sweep { func, target: cx.target, flow: &flow, regs, has_effect }).moves() else {
        return Changed::Nothing;
    };
    moves.retain(|_| cx.allow("instructions"));
    if moves.is_empty() {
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

/// What the sweep has met of one register, later in the function.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// A block that dominates its readers.
    readers: Option<BlockId>,
    is_written: bool,
    is_delayed: bool,
}

struct Sweep<'a> {
    func: &'a Function,
    target: &'a Target,
    flow: &'a Flow,
    regs: IdMap<Reg, Seen>,
    /// Whether something that a load may not pass has been met in each block.
    has_effect: IdMap<BlockId, bool>,
}

impl Sweep<'_> {
    /// Each instruction that can move, with its new block, readers first. Nothing if a delayed register
    /// turns out to be mentioned before its definition, which cannot happen in split form.
    fn moves(mut self) -> Option<Vec<(BlockId, InstId)>> {
        let (func, flow, mut moves, mut is_split) = (self.func, self.flow, Vec::new(), true);
        for &block in flow.loops.order().iter().rev() {
            // Arithmetic stays with the branch on its overflow, as one instruction may do both.
            let tests_overflow =
                |tree: ExprId| func[tree].operands().iter().any(|&part| func[part].op.tests_overflow());
            let may_move = flow.loops.loop_of(block).is_some()
                && flow.cfg.succs(block).len() > 1
                && !func[func.terminator(block)].any_tree(tests_overflow);
            for &id in func[block].insts.iter().rev() {
                let inst = &func[id];
                let destination = if may_move { self.destination(inst, block) } else { None };
                moves.extend(destination.map(|to| (to, id)));
                func.for_each_write(inst, |reg, _| {
                    let seen = &mut self.regs[reg];
                    is_split &= !seen.is_delayed;
                    (seen.is_written, seen.is_delayed) = (true, destination.is_some());
                });
                func.for_each_use(inst, |reg, _| {
                    is_split &= !self.regs[reg].is_delayed;
                    self.note_read(reg, destination.unwrap_or(block));
                });
                if !matches!(inst.kind, InstKind::Branch { .. } | InstKind::Jump(_)) && func.has_effect(inst) {
                    self.has_effect[block] = true;
                }
            }
        }
        is_split.then_some(moves)
    }

    /// The last block to which an instruction of `home` can go.
    fn destination(&self, inst: &Inst, home: BlockId) -> Option<BlockId> {
        let (func, Flow { cfg, doms, loops }) = (self.func, self.flow);
        let (dest, src) = inst.as_plain_set()?;
        let readers = self.regs[dest].readers.filter(|&readers| readers != home && doms.dominates(home, readers))?;
        let is_unchanged = func.scalar_regs(src)?.iter().all(|&reg| !self.regs[reg].is_written && reg != dest);
        let is_movable = !func.has_volatile(src) && has_copyable_registers(func, self.target, inst);
        // A copy costs nothing where it is.
        if !is_unchanged || !is_movable || self.regs[dest].is_written || func.as_reg(src).is_some() {
            return None;
        }
        // Walk up from the readers. A block that cannot be entered rules out those below it too.
        let (mut block, mut best) = (readers, None);
        for _ in 0..FARTHEST {
            let above = doms.idom(block)?;
            let has_one_way_in = cfg.preds(block).len() == 1 && func[block].label.is_none();
            // The alias facts of a load may hold only in its loop.
            let stops_loads = self.has_effect[above] || loops.loop_of(block) != loops.loop_of(home);
            best = if has_one_way_in && !(stops_loads && func.has_load(src)) { best.or(Some(block)) } else { None };
            if above == home {
                return best;
            }
            block = above;
        }
        None
    }

    fn note_read(&mut self, reg: Reg, block: BlockId) {
        let doms = &self.flow.doms;
        let readers = match self.regs[reg].readers {
            None => block,
            Some(others) if doms.dominates(others, block) => others,
            Some(others) => {
                let mut above = std::iter::successors(Some(block), |&block| doms.idom(block)).take(FARTHEST);
                above.find(|&above| doms.dominates(above, others)).unwrap_or(self.func.entry())
            }
        };
        self.regs[reg].readers = Some(readers);
    }
}
