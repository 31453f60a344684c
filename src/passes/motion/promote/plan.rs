//! Decides which cells to promote, through which loop, and whether their stores can leave too.

use crate::analysis::Frequencies;
use crate::analysis::memory::{Conflict, Location, MemoryIndex, Overlap, Touch};
use crate::analysis::must_execute::Certainty;
use crate::cfg::{Flow, LoopId, can_redirect};
use crate::dataflow::Chains;
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashSet, IdMap, InstId, InstKind, LaneMask, Mem, Mode, Object, Op};

/// How many loops out from a store are tried.
const MAX_LEVELS: usize = 6;
/// How many of a loop's cells are tried, the busiest first.
const MAX_CELLS: u32 = 100;
/// A loop with more exits keeps its stores.
const MAX_EXITS: usize = 24;
/// How many registers of a class are left for the loop's other values.
const OTHER_REGISTERS: u32 = 5;

type Edge = (BlockId, BlockId);

/// How to promote one cell.
pub(super) struct Plan {
    pub(super) id: LoopId,
    pub(super) preheader: BlockId,
    pub(super) cell: Location,
    pub(super) base: ExprId,
    pub(super) mode: Mode,
    /// What holds of the accesses that are added outside the loop.
    pub(super) outside: Mem,
    pub(super) loads: Vec<InstId>,
    pub(super) stores: Vec<InstId>,
    /// Whether the cell's value on entry is needed.
    pub(super) loads_first: bool,
    /// Where to store it; `None` if the stores stay in the loop.
    pub(super) exits: Option<Vec<Edge>>,
    /// Whether an exit stores it only if it differs from its value on entry.
    pub(super) if_changed: bool,
    /// Accesses saved, for one call of the function.
    gain: f64,
}

/// A code, words and a culprit for a remark.
type Refusal = (&'static str, &'static str, Option<InstId>);

const NO_REGISTER: Refusal = ("pressure", "busier cells have taken the registers", None);

pub(super) struct Planner<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    memory: MemoryIndex<'a>,
    frequencies: Frequencies,
    certainty: Certainty,
    most_exits: usize,
    exits: IdMap<LoopId, Option<Vec<Edge>>>,
    /// Stores that a plan already covers.
    claimed: IdMap<InstId, bool>,
}

/// The facts that hold of two accesses to the same bytes alike.
fn shared(a: Mem, b: Mem) -> Mem {
    let same_object = a.object == b.object;
    Mem {
        align: a.align.min(b.align),
        volatile: a.volatile || b.volatile,
        read_only: false,
        private: a.private && b.private && same_object,
        object: if same_object { a.object } else { Object::Unknown },
        type_tag: a.type_tag.filter(|_| a.type_tag == b.type_tag),
        group: a.group.filter(|_| a.group == b.group),
    }
}

/// The base of a location, if it is computed outside the loop.
fn fixed_base(func: &Function, flow: &Flow, chains: &Chains, at: &Location, id: LoopId) -> Option<ExprId> {
    let mut varies = false;
    func.for_each_read(at.base?, LaneMask::ALL, &mut |reg, _| {
        varies |= chains.stable_value(reg).is_none_or(|value| chains.is_defined_in(flow, value, id));
    });
    at.base.filter(|_| !varies)
}

impl<'a> Planner<'a> {
    /// The plans for a function. No two share an access.
    pub(super) fn plans(func: &'a Function, cx: &mut Context<'_>, flow: &'a Flow, chains: &'a Chains) -> Vec<Plan> {
        let (alias, loops, globals) = (cx.alias(flow, chains), &flow.loops, cx.globals);
        let mut seeds = Vec::new();
        let mut seen = HashSet::default();
        for (id, &block) in loops.order().iter().filter_map(|block| Some((loops.loop_of(*block)?, block))) {
            for &inst in &func[block].insts {
                let Some((store, _)) = func.store_of(&func[inst]) else { continue };
                let at = alias.locate(func, store);
                if fixed_base(func, flow, chains, &at, id).is_some()
                    && seen.insert((id, at.base, at.offset, store.mode))
                {
                    seeds.push((id, inst, at, store.mode));
                }
            }
        }
        if seeds.is_empty() {
            return Vec::new();
        }
        let mut planner = Planner {
            func,
            flow,
            chains,
            memory: MemoryIndex::new(func, alias),
            frequencies: Frequencies::new(func, flow),
            certainty: Certainty::new(func, flow),
            most_exits: if cx.for_size { 1 } else { MAX_EXITS },
            exits: IdMap::default(),
            claimed: IdMap::default(),
        };
        let decline = |cx: &mut Context<'_>, id: LoopId, inst: InstId, (code, why, culprit): Refusal| {
            cx.remark(func, || {
                let remark = Remark::declined(code, why).in_loop(func, loops.header(id)).about(func, globals, inst);
                culprit.into_iter().fold(remark, |remark, culprit| remark.blaming(func, globals, culprit))
            });
        };
        let rank =
            |seed: &(LoopId, InstId, Location, Mode)| (loops.depth(seed.0), planner.frequency(&[seed.1]).to_bits());
        seeds.sort_by_cached_key(|seed| std::cmp::Reverse(rank(seed)));
        let mut tried: IdMap<LoopId, u32> = IdMap::default();
        let mut plans: Vec<Plan> = Vec::new();
        for (innermost, inst, at, mode) in seeds {
            tried[innermost] += 1;
            if tried[innermost] > MAX_CELLS {
                decline(cx, innermost, inst, NO_REGISTER);
                continue;
            }
            let mut best: Option<Plan> = None;
            for id in loops.ancestors(Some(innermost)).take(if planner.claimed[inst] { 0 } else { MAX_LEVELS }) {
                let Some(base) = fixed_base(func, flow, chains, &at, id) else { break };
                match planner.plan(id, at, base, mode, &mut |refusal| decline(cx, id, inst, refusal)) {
                    Ok(plan) if best.as_ref().is_none_or(|best| plan.gain > best.gain) => best = Some(plan),
                    Ok(_) => {}
                    Err(refusal) => decline(cx, id, inst, refusal),
                }
            }
            best.iter().flat_map(|plan| &plan.stores).for_each(|&store| planner.claimed[store] = true);
            plans.extend(best);
        }

        // The best cells get the registers. Each holds one in its loop and all inside that.
        plans.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut held: IdMap<LoopId, Vec<usize>> = IdMap::default();
        plans.retain(|plan| {
            let Some(class) = cx.target.class_of(plan.mode) else { return false };
            let room = cx.target.classes()[class].allocatable.saturating_sub(OTHER_REGISTERS).max(2) as usize;
            let count = |id: LoopId| held[id].iter().filter(|&&other| other == class).count();
            let fits = loops.nest(plan.id).all(|id| count(id) < room);
            if fits {
                loops.nest(plan.id).for_each(|id| held[id].push(class));
            } else {
                decline(cx, plan.id, plan.stores[0], NO_REGISTER);
            }
            fits
        });
        plans
    }

    /// The instructions in the loop that touch exactly the cell, and the first that touches it in
    /// another way. The cell keeps only the facts that all of them share.
    fn members(&self, touch: Touch, cell: &mut Location, mode: Mode, id: LoopId) -> (Vec<InstId>, Option<Conflict>) {
        let (func, mut members, mut mem) = (self.func, Vec::new(), cell.mem);
        let mut other = None;
        let conflict =
            self.memory.find(func, touch, cell, &self.memory.positions(id), Some(id), |(inst, at, overlap)| {
                let mut is_plain = !func[inst].precise && !matches!(func[inst].kind, InstKind::Parallel(_));
                func.for_each_access(&func[inst], |access| {
                    is_plain &= access.mode == mode || access.mode.bytes() != at.size
                });
                if overlap == Overlap::Exact && is_plain {
                    members.push(inst);
                    mem = shared(mem, at.mem);
                    return false;
                }
                other.get_or_insert(Conflict::With(inst));
                // Other readers do not end the search for the cell's own loads.
                touch == Touch::Write
            });
        cell.mem = mem;
        members.sort_by_key(|&inst| self.chains.position(inst));
        members.dedup();
        (members, other.or(conflict))
    }

    fn frequency(&self, insts: &[InstId]) -> f64 {
        insts.iter().filter_map(|&inst| self.chains.block_of(inst)).map(|block| self.frequencies.block(block)).sum()
    }

    fn plan(
        &mut self,
        id: LoopId,
        mut cell: Location,
        base: ExprId,
        mode: Mode,
        stores_stay: &mut impl FnMut(Refusal),
    ) -> Result<Plan, Refusal> {
        let (func, flow, chains) = (self.func, self.flow, self.chains);
        let blame = |conflict: Conflict| {
            let (code, why) = conflict.describe(func);
            (code, why, if let Conflict::With(inst) = conflict { Some(inst) } else { None })
        };
        let preheader =
            flow.loops.preheader(func, &flow.cfg, id).ok_or(("no-preheader", "the loop has no preheader", None))?;
        // Each round that finds a member with other facts weakens them, so this ends.
        let (stores, loads, reader) = loop {
            let before = cell.mem;
            let (stores, writer) = self.members(Touch::Write, &mut cell, mode, id);
            writer.map_or(Ok(()), |writer| Err(blame(writer)))?;
            let (loads, reader) = self.members(Touch::Read, &mut cell, mode, id);
            if cell.mem == before {
                break (stores, loads, reader);
            }
        };
        let positions = self.memory.positions(id);
        let releaser =
            self.memory.releaser(&cell, &positions).filter(|_| matches!(cell.mem.object, Object::Allocation(_)));
        if cell.mem.volatile {
            return Err(("volatile", "the access is volatile", None));
        } else if let Some(call) = releaser {
            return Err(("may-alias", "a call may free it", Some(call)));
        } else if stores.is_empty() || stores.iter().any(|&store| self.claimed[store]) {
            return Err(("inner", "it is already kept in a register through an inner loop", None));
        }

        let entries = self.frequencies.block(preheader);
        let is_certain = |inst| self.certainty.is_certain(flow, chains, inst, id);
        let readable = self.memory.readable_before(func, &cell, id, is_certain);
        let is_set_before = |inst: InstId| stores.iter().any(|&store| chains.precedes(flow, store, inst));
        let mut loads_first = !loads.iter().all(|&load| is_set_before(load));
        if loads_first && readable.is_none() {
            return Err(("may-fail", "reading it before the loop might fail", None));
        }
        let mut if_changed = false;
        let exits = reader.map_or_else(|| self.storable_exits(id, &cell), |reader| Err(blame(reader)));
        let exits = exits.and_then(|exits| self.retyper(id, &cell, &stores, &exits).map(blame).map_or(Ok(exits), Err));
        let exits = match exits {
            Ok(exits) if exits.iter().all(|edge| is_set_before(func.terminator(edge.0))) => Ok(exits),
            Ok(exits) if readable.is_some() && self.may_rewrite(id, &cell, &stores) => {
                loads_first = true;
                Ok(exits)
            }
            Ok(exits)
                if loads_first
                    && self.most_exits > 1
                    && stores.iter().all(|&store| self.accumulates(store, &loads)) =>
            {
                if_changed = true;
                Ok(exits)
            }
            Ok(_) => Err((
                "conditional",
                "the loop may end without writing it, and another thread might see a new store",
                None,
            )),
            Err(refusal) => Err(refusal),
        };
        let exits = exits.map_err(&mut *stores_stay).ok();
        let stores_saved =
            if exits.is_some() { self.frequency(&stores) - entries * if if_changed { 2.0 } else { 1.0 } } else { 0.0 };
        let gain = self.frequency(&loads) - if loads_first { entries } else { 0.0 } + stores_saved;
        if gain <= entries / 2.0 {
            return Err(("no-gain", "it would save too few accesses", None));
        }
        let group =
            cell.mem.group.filter(|group| self.memory.alias.domain_holds(func, group.domain, flow.loops.parent(id)));
        let outside = Mem { group, ..readable.map_or(cell.mem, |proof| proof.limit(cell.mem)) };
        Ok(Plan { id, preheader, cell, base, mode, outside, loads, stores, loads_first, exits, if_changed, gain })
    }

    /// Whether a store's value is a few operations away from one of the cell's loads. A cell that was
    /// poison then stays poison, so it is safe to skip a store of bits that seem unchanged.
    fn accumulates(&self, store: InstId, loads: &[InstId]) -> bool {
        fn stems_from(planner: &Planner<'_>, tree: ExprId, loads: &[InstId], steps: u32) -> bool {
            let func = planner.func;
            let Some(definition) = func.as_reg(tree).and_then(|reg| planner.chains.def_inst(reg)) else { return false };
            match func[definition].as_set().map(|(_, src)| &func[src]) {
                Some(expr) if matches!(expr.op, Op::Load(_)) => {
                    func.is_total(expr.operand(0)) && loads.contains(&definition)
                }
                Some(expr) if steps > 0 && !matches!(expr.op, Op::Select | Op::Freeze) => {
                    expr.operands().iter().any(|&operand| stems_from(planner, operand, loads, steps - 1))
                }
                _ => false,
            }
        }
        let value = self.func.store_of(&self.func[store]).filter(|store| store.0.mode.lanes() == 1);
        value.is_some_and(|(_, value)| stems_from(self, value, loads, 3))
    }

    /// The loop's exits, if they are the only ways for anything to see the cell again.
    fn storable_exits(&mut self, id: LoopId, cell: &Location) -> Result<Vec<Edge>, Refusal> {
        let dies_with_frame = cell.mem.private && matches!(cell.mem.object, Object::Slot(_));
        if let Some(stop) = self.certainty.stop_in(id).filter(|_| !dies_with_frame) {
            return Err(("may-not-return", "the loop may be left in the middle of a trip", Some(stop)));
        }
        let Flow { cfg, loops, .. } = self.flow;
        let exits = self.exits[id].get_or_insert_with(|| loops.exits(cfg, id).take(self.most_exits + 1).collect());
        if exits.len() > self.most_exits || !exits.iter().all(|edge| can_redirect(self.func, edge.0)) {
            return Err(("exits", "the loop has too many exits, or one with no place for a store", None));
        }
        Ok(exits.clone())
    }

    /// A store of another type that may have the last word on the cell's bytes, so that a store on an
    /// exit would undo it. A declared object keeps its type.
    fn retyper(&self, id: LoopId, cell: &Location, stores: &[InstId], exits: &[Edge]) -> Option<Conflict> {
        let (func, flow, chains) = (self.func, self.flow, self.chains);
        if cell.mem.type_tag.is_none() || matches!(cell.mem.object, Object::Symbol(_) | Object::Slot(_)) {
            return None;
        }
        let mut positions = self.memory.positions(id);
        let ends_each_trip = |&&store: &&InstId| {
            !flow.loops.holds_irreducible(id)
                && exits.iter().all(|edge| chains.precedes(flow, store, func.terminator(edge.0)))
        };
        // Whatever comes before such a store is followed by it on every way out.
        positions.start = stores.iter().rfind(ends_each_trip).map_or(positions.start, |&store| chains.position(store));
        self.memory.find(func, Touch::Write, &cell.untyped(), &positions, Some(id), |other| !stores.contains(&other.0))
    }

    /// Whether storing the cell's own value back is harmless on a path that did not write it: it was
    /// just written anyway, or nobody else can see it.
    fn may_rewrite(&self, id: LoopId, cell: &Location, stores: &[InstId]) -> bool {
        let is_own = |inst: InstId| stores.contains(&inst);
        // An access that never runs promises nothing about types or groups.
        let bare = Location { mem: Mem { type_tag: None, group: None, ..cell.mem }, ..*cell };
        let positions = self.memory.positions(id);
        let is_alone =
            || self.memory.find(self.func, Touch::Write, &bare, &positions, None, |other| !is_own(other.0)).is_none();
        let is_hidden = cell.mem.private && matches!(cell.mem.object, Object::Slot(_));
        (is_hidden || cell.mem.group.is_none() && self.memory.is_written_before(self.func, cell, id)) && is_alone()
    }
}
