//! Removes a load after a join, if each way into the join has loaded or stored the same bytes. No one access
//! dominates the load, so `cse` cannot.
//!
//! ```text
//!       %old = load [%p]                        %old = load [%p]
//!       branch %c, then, join                   %known = %old
//! then: store [%p], %new              =>        branch %c, then, join
//!       jump join                         then: store [%p], %new
//! join: %x = load [%p]                          %known = %new
//!                                               jump join
//!                                         join: %x = %known
//! ```
//!
//! An address that is a phi of the join is looked up as what each way brings. If just one way lacks the value, the load
//! moves there, so that no path makes more loads than it did.

use smallvec::SmallVec;

use super::split_slots::only_access;
use crate::analysis::memory::{MemorySsa, Point};
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, BlockId, ExprId, Function, HashMap, Inst, InstId, InstKind, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("join-loads", "reuses a value that each way into a join has loaded or stored", run)
        .in_family("cse")
        .assuming_single_return();

/// Each way may take a copy.
const MOST_WAYS: usize = 4;
/// How many blocks after its join a load may be.
const MOST_BLOCKS: usize = 3;
/// How many of the latest accesses to a cell are looked at.
const MOST_CANDIDATES: usize = 8;
/// A value from more instructions ago would hold a register for too long.
const LONGEST_LIFE: u32 = 100;

/// Some bytes, at a constant offset from a leaf that never changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    base: ExprId,
    offset: i64,
    mode: Mode,
}

/// An access after which a leaf holds what its cell does.
#[derive(Clone, Copy)]
struct Known {
    inst: InstId,
    block: BlockId,
    access: Access,
    value: ExprId,
}

/// One way into a join: the cell that the load would read there, and its value if that is known.
struct Way {
    pred: BlockId,
    cell: Cell,
    value: Option<ExprId>,
}

struct Finder<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    memory: MemorySsa<'a>,
    /// In the order of the instructions.
    known: HashMap<Cell, SmallVec<[Known; 2]>>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    // A collector would have to hear of each new register.
    if func.selected || !func.references.is_empty() || !flow.loops.order().iter().any(|&block| is_join(&flow, block)) {
        return Changed::Nothing;
    }
    let (chains, globals) = (cx.chains(func), cx.globals);
    let memory = cx.memory(func, &flow, &chains);
    let mut finder = Finder { flow: &flow, chains: &chains, memory, known: HashMap::default() };
    let mut plans = Vec::new();
    for inst in chains.insts() {
        let Some((access, block)) = only_access(func, inst).zip(chains.block_of(inst)) else { continue };
        let Some(cell) = finder.cell(func, access.address, 0, access.mode) else { continue };
        let value = match (func[inst].as_set(), func.store_of(&func[inst])) {
            (Some((dest, _)), _) => {
                if let Some(ways) = finder.ways(func, inst, block, access, cell)
                    && cx.target.can_copy(access.mode)
                    && cx.allow("loads")
                {
                    cx.remark(func, || remark(&ways).about(func, globals, inst));
                    plans.push((inst, dest, access, ways));
                }
                func.reg(dest)
            }
            (_, Some((_, stored))) => stored,
            _ => continue,
        };
        if chains.is_ssa_tree(func, value) {
            finder.known.entry(cell).or_default().push(Known { inst, block, access, value });
        }
    }
    let mut edits = EditCursor::default();
    for (inst, dest, access, ways) in plans {
        rewrite(func, &mut edits, (inst, dest, access), &ways);
    }
    cx.finish(func, edits)
}

fn remark(ways: &[Way]) -> Remark {
    if ways.iter().all(|way| way.value.is_some()) {
        Remark::done("known", "every way to it has its value")
    } else {
        Remark::done("moved", "it moves to the one way that lacks its value")
    }
}

fn rewrite(func: &mut Function, edits: &mut EditCursor, (inst, dest, load): (InstId, Reg, Access), ways: &[Way]) {
    let phi = func.new_reg(load.mode);
    for way in ways {
        let value = way.value.unwrap_or_else(|| {
            let (address, loaded) = (func.with_offset(way.cell.base, way.cell.offset), func.new_reg(load.mode));
            let tree = func.load(load.mode, address, func[load.mem]);
            edits.append(func, way.pred, Inst::set(loaded, tree).at(func[inst].origin));
            func.reg(loaded)
        });
        edits.append(func, way.pred, Inst::set(phi, value));
    }
    edits.set(func, inst, dest, func.reg(phi));
}

/// Values that go round a cycle are for `promote` and `carry`.
fn is_join(Flow { cfg, loops, .. }: &Flow, block: BlockId) -> bool {
    let preds = cfg.preds(block);
    (2..=MOST_WAYS).contains(&preds.len()) && preds.iter().all(|&pred| loops.place(pred) < loops.place(block))
}

impl Finder<'_> {
    /// The cell so many bytes past an address. A base that is itself a sum with a constant is seen through.
    fn cell(&self, func: &Function, address: ExprId, further: i64, mode: Mode) -> Option<Cell> {
        let (mut base, mut offset) = func.split_offset(address);
        if !func[base].is_leaf() || !self.chains.is_ssa_tree(func, base) {
            return None;
        }
        let (inner, more) = func.split_offset(self.chains.expand(func, base));
        if more != 0 && func[inner].is_leaf() {
            (base, offset) = (inner, offset.wrapping_add(more));
        }
        Some(Cell { base, offset: func[base].mode.wrap(offset.wrapping_add(further)), mode })
    }

    /// The join from which the only way to a block leads, in the same loop.
    fn join_before(&self, block: BlockId) -> Option<BlockId> {
        let Flow { cfg, loops, .. } = self.flow;
        let only_pred = |&block: &BlockId| if let &[pred] = cfg.preds(block) { Some(pred) } else { None };
        let chain = std::iter::successors(Some(block), only_pred).take(MOST_BLOCKS);
        chain.take_while(|&each| loops.loop_of(each) == loops.loop_of(block)).find(|&each| is_join(self.flow, each))
    }

    /// The ways into the join before a load, if enough of them have its value.
    fn ways(&self, func: &Function, inst: InstId, block: BlockId, load: Access, cell: Cell) -> Option<Vec<Way>> {
        let join = self.join_before(block)?;
        let mut ways: Vec<Way> = Vec::new();
        for (index, &pred) in self.flow.cfg.preds(join).iter().enumerate() {
            let cell = self.as_brought(func, cell, join, index)?;
            let value = self.value_at_end(func, cell, pred, load, block);
            let is_first_to_lack = || ways.iter().all(|way| way.value.is_some());
            if value.is_none() && !(is_first_to_lack() && self.is_certain_after(func, pred, inst)) {
                return None;
            }
            ways.push(Way { pred, cell, value });
        }
        let at = self.memory.alias.locate(func, load);
        (!self.memory.is_written_from(func, &at, Point::Start(join), Point::At(inst), block)).then_some(ways)
    }

    /// What a cell is called on one way into a join. There is no name for it if its base is computed after the join.
    fn as_brought(&self, func: &Function, cell: Cell, join: BlockId, way: usize) -> Option<Cell> {
        let Op::Reg(base) = func[cell.base].op else { return Some(cell) };
        let home = self.chains[self.chains.ssa_value(base)?].block;
        if !self.flow.doms.dominates(join, home) {
            return Some(cell);
        }
        let merge = self.chains.merge_behind(func, base).filter(|_| home == join)?;
        let brought = self.chains.leaf_behind(func, self.chains.merge_inputs(merge)[way])?;
        self.cell(func, brought, cell.offset, cell.mode)
    }

    /// What `load`, which is in `block`, would give for a cell at the end of `pred`.
    fn value_at_end(&self, func: &Function, cell: Cell, pred: BlockId, load: Access, block: BlockId) -> Option<ExprId> {
        let mut latest = self.known.get(&cell)?.iter().rev().take(MOST_CANDIDATES);
        let known = latest.find(|known| self.flow.doms.dominates(known.block, pred))?;
        let life = self.chains.position(func.terminator(pred)) - self.chains.position(known.inst);
        if life > LONGEST_LIFE || !(known.access.is_store || func[known.access.mem].may_stand_for(func[load.mem])) {
            return None;
        }
        let at = self.memory.alias.locate(func, Access { address: known.access.address, ..load });
        (!self.memory.is_written_from(func, &at, Point::At(known.inst), Point::End(pred), block)).then_some(known.value)
    }

    /// Whether a load is made whenever a block ends, with only plain computations and stores between.
    fn is_certain_after(&self, func: &Function, pred: BlockId, load: InstId) -> bool {
        let InstKind::Jump(next) = func[func.terminator(pred)].kind else { return false };
        let is_plain = |id: InstId| {
            let is_volatile = func.store_of(&func[id]).is_some_and(|(store, _)| func[store.mem].volatile)
                || func[id].any_tree(|tree| func.has_volatile(tree));
            matches!(func[id].kind, InstKind::Set { .. }) && !func[id].precise && !is_volatile
        };
        func[next].insts.iter().take(LONGEST_LIFE as usize).take_while(|&&id| is_plain(id)).any(|&id| id == load)
    }
}
