//! Decides which cells to promote, through which loop, and whether their stores can leave too.

use crate::analysis::Frequencies;
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::{Conflict, Location, MemoryIndex, Overlap, Touch};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::{Flow, LoopId, can_redirect};
use crate::dataflow::Chains;
use crate::passes::{Context, InstSite, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashMap, HashSet, IdMap, InstId, InstKind, Mem, Mode, Object, Op};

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
pub(super) struct Promotion {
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

/// A store to an invariant address, from which a promotion may grow.
struct Seed {
    innermost: LoopId,
    store: InstId,
    cell: Location,
    base: ExprId,
    mode: Mode,
}

/// A code, words and a culprit for a remark.
type Refusal = (&'static str, &'static str, Option<InstId>);

const NO_REGISTER: Refusal = ("pressure", "busier cells have taken the registers", None);

struct Planner<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    memory: MemoryIndex<'a>,
    frequencies: &'a Frequencies,
    must_execute: MustExecute,
    most_exits: usize,
    /// A cell is tested for a change as an integer, so it may be no wider than this.
    widest_int: Mode,
    exits: IdMap<LoopId, Option<Vec<Edge>>>,
    /// Stores that a promotion already covers.
    claimed: IdMap<InstId, bool>,
}

/// The facts that hold of two accesses to the same bytes alike.
fn shared(a: Mem, b: Mem) -> Mem {
    let same_object = a.object == b.object;
    Mem {
        speculative: false,
        poll: None,
        align: a.align.min(b.align),
        volatile: a.volatile || b.volatile,
        read_only: false,
        private: a.private && b.private && same_object,
        object: if same_object { a.object } else { Object::Unknown },
        type_tag: if a.type_tag == b.type_tag { a.type_tag } else { None },
        group: if a.group == b.group { a.group } else { None },
    }
}

/// The promotions for a function. No two share an access.
pub(super) fn promotions(func: &Function, cx: &mut Context<'_>, flow: &Flow, chains: &Chains) -> Vec<Promotion> {
    let (alias, loops) = (cx.alias(flow, chains), &flow.loops);
    let (mut seeds, mut seen) = (Vec::new(), HashSet::default());
    for &block in loops.order() {
        let Some(innermost) = loops.loop_of(block) else { continue };
        for &store in &func[block].insts {
            let Some((access, _)) = func.store_of(&func[store]) else { continue };
            let (cell, mode) = (alias.locate(func, access), access.mode);
            if let Some(base) = cell.base
                && is_set_outside(func, flow, chains, base, innermost)
                && seen.insert((innermost, base, cell.offset, mode))
            {
                seeds.push(Seed { innermost, store, cell, base, mode });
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
        memory: cx.memory(func, flow, chains).index(func),
        frequencies: &cx.frequencies(func),
        must_execute: MustExecute::new(func, flow),
        widest_int: cx.target.widest_int(),
        most_exits: if cx.for_size { 1 } else { MAX_EXITS },
        exits: IdMap::default(),
        claimed: IdMap::default(),
    };
    let heat = |seed: &Seed| (loops.depth(seed.innermost), planner.frequency(&[seed.store]).to_bits());
    seeds.sort_by_cached_key(|seed| std::cmp::Reverse(heat(seed)));
    let (mut tried, mut promotions) = (IdMap::<LoopId, u32>::default(), Vec::new());
    for seed in &seeds {
        tried[seed.innermost] += 1;
        if tried[seed.innermost] > MAX_CELLS {
            planner.decline(cx, seed.innermost, seed.store, NO_REGISTER);
        } else if !planner.claimed[seed.store] {
            promotions.extend(planner.through_best_loop(cx, seed));
        }
    }
    planner.share_registers(cx, promotions)
}

impl Planner<'_> {
    fn decline(&self, cx: &mut Context<'_>, id: LoopId, store: InstId, (code, why, culprit): Refusal) {
        let (func, globals, header) = (self.func, cx.globals, self.flow.loops.header(id));
        cx.remark(func, || Remark {
            culprit: culprit.map(|culprit| InstSite::new(func, globals, culprit)),
            ..Remark::declined(code, why).in_loop(func, header).about(func, globals, store)
        });
    }

    /// Of the loops around a store, promotes through the one that saves most accesses.
    fn through_best_loop(&mut self, cx: &mut Context<'_>, seed: &Seed) -> Option<Promotion> {
        let (func, flow, chains) = (self.func, self.flow, self.chains);
        let mut best: Option<Promotion> = None;
        let loops = flow.loops.ancestors(Some(seed.innermost)).take(MAX_LEVELS);
        for id in loops.take_while(|&id| is_set_outside(func, flow, chains, seed.base, id)) {
            match self.through_loop(cx, seed, id) {
                Ok(promotion) if best.as_ref().is_none_or(|best| promotion.gain > best.gain) => best = Some(promotion),
                Ok(_) => {}
                Err(refusal) => self.decline(cx, id, seed.store, refusal),
            }
        }
        best.inspect(|best| best.stores.iter().for_each(|&store| self.claimed[store] = true))
    }

    /// Keeps the best promotions that have a register. Each holds one in its loop and all inside that.
    fn share_registers(&self, cx: &mut Context<'_>, mut promotions: Vec<Promotion>) -> Vec<Promotion> {
        promotions.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut held: HashMap<(LoopId, usize), u32> = HashMap::default();
        promotions.retain(|promotion| {
            let Some(class) = cx.target.class_of(promotion.mode) else { return false };
            let available = cx.target.classes()[class].allocatable.saturating_sub(OTHER_REGISTERS).max(2);
            let nest = self.flow.loops.nest(promotion.id);
            let fits = nest.clone().all(|id| held.get(&(id, class)).is_none_or(|&count| count < available));
            if fits {
                nest.for_each(|id| *held.entry((id, class)).or_default() += 1);
            } else {
                self.decline(cx, promotion.id, promotion.stores[0], NO_REGISTER);
            }
            fits
        });
        promotions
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

    fn blame(&self, conflict: Conflict) -> Refusal {
        let (code, why) = conflict.describe(self.func);
        (code, why, if let Conflict::With(inst) = conflict { Some(inst) } else { None })
    }

    /// How to promote a cell through one loop.
    fn through_loop(&mut self, cx: &mut Context<'_>, seed: &Seed, id: LoopId) -> Result<Promotion, Refusal> {
        let (func, flow, &Seed { mut cell, base, mode, .. }) = (self.func, self.flow, seed);
        let preheader =
            flow.loops.preheader(func, &flow.cfg, id).ok_or(("no-preheader", "the loop has no preheader", None))?;
        // Each round that finds a member with other facts weakens them, so this ends.
        let (stores, loads, other_reader) = loop {
            let before = cell.mem;
            let (stores, other_writer) = self.members(Touch::Write, &mut cell, mode, id);
            if let Some(writer) = other_writer {
                return Err(self.blame(writer));
            }
            let (loads, other_reader) = self.members(Touch::Read, &mut cell, mode, id);
            if cell.mem == before {
                break (stores, loads, other_reader);
            }
        };
        if cell.mem.volatile {
            return Err(("volatile", "the access is volatile", None));
        } else if let Object::Allocation(_) = cell.mem.object
            && let Some(call) = self.memory.releaser(&cell, &self.memory.positions(id))
        {
            return Err(("may-alias", "a call may free it", Some(call)));
        } else if stores.is_empty() || stores.iter().any(|&store| self.claimed[store]) {
            return Err(("inner", "it is already kept in a register through an inner loop", None));
        }
        let speculation = self.memory.speculatable_before(func, &cell, id, &self.must_execute);
        let loads_first = !loads.iter().all(|&load| self.follows_any(load, &stores));
        if loads_first && speculation.is_none() {
            return Err(("may-fail", "reading it before the loop might fail", None));
        }

        let mut outside = speculation.map_or(cell.mem, |proof| proof.limit(cell.mem));
        outside.group =
            outside.group.filter(|group| self.memory.alias.domain_holds(func, group.domain, flow.loops.parent(id)));
        let (exits, if_changed, gain) = (None, false, 0.0);
        let mut promotion =
            Promotion { id, preheader, cell, base, mode, outside, loads, stores, loads_first, exits, if_changed, gain };
        let stores_stay = match other_reader {
            Some(reader) => Some(self.blame(reader)),
            None => self.sink_stores(&mut promotion, speculation.is_some()).err(),
        };
        if let Some(why) = stores_stay {
            self.decline(cx, id, seed.store, why);
        }
        promotion.gain = self.accesses_saved(&promotion);
        if promotion.gain <= self.frequencies.block(preheader) / 2.0 {
            return Err(("no-gain", "it would save too few accesses", None));
        }
        Ok(promotion)
    }

    /// Whether one of the stores always runs before the instruction.
    fn follows_any(&self, inst: InstId, stores: &[InstId]) -> bool {
        stores.iter().any(|&store| self.chains.precedes(self.flow, store, inst))
    }

    /// Has a promotion store on the exits instead of in the loop, if no one could tell the difference.
    fn sink_stores(&mut self, promotion: &mut Promotion, is_speculatable: bool) -> Result<(), Refusal> {
        let Promotion { id, ref cell, ref loads, ref stores, .. } = *promotion;
        let exits = self.storable_exits(id, cell)?;
        if let Some(store) = self.retyping_store(id, cell, stores, &exits) {
            return Err(self.blame(store));
        }
        let may_end_unwritten = !exits.iter().all(|&(from, _)| self.follows_any(self.func.terminator(from), stores));
        if may_end_unwritten {
            let accumulates = || stores.iter().all(|&store| self.accumulates(store, loads));
            let can_compare = promotion.mode.is_int() || promotion.mode.bits() <= self.widest_int.bits();
            if is_speculatable && self.may_rewrite(id, cell, stores) {
                promotion.loads_first = true;
            } else if promotion.loads_first && self.most_exits > 1 && can_compare && accumulates() {
                promotion.if_changed = true;
            } else {
                let why = "the loop may end without writing it, and another thread might see a new store";
                return Err(("conditional", why, None));
            }
        }
        promotion.exits = Some(exits);
        Ok(())
    }

    fn accesses_saved(&self, promotion: &Promotion) -> f64 {
        let entries = self.frequencies.block(promotion.preheader);
        let loads_saved = self.frequency(&promotion.loads) - if promotion.loads_first { entries } else { 0.0 };
        // The test for a change costs about as much as the store.
        let stores_added = if promotion.if_changed { 2.0 * entries } else { entries };
        loads_saved + if promotion.exits.is_some() { self.frequency(&promotion.stores) - stores_added } else { 0.0 }
    }

    /// Whether a store's value is a few operations away from one of the cell's loads. A cell that was
    /// poison then stays poison, so it is safe to skip a store of bits that seem unchanged.
    fn accumulates(&self, store: InstId, loads: &[InstId]) -> bool {
        fn stems_from(planner: &Planner<'_>, tree: ExprId, loads: &[InstId], steps: u32) -> bool {
            let func = planner.func;
            let Some(definition) = func.as_reg(tree).and_then(|reg| planner.chains.def_inst(reg)) else { return false };
            match func[definition].as_set().map(|(_, src)| &func[src]) {
                Some(expr) if matches!(expr.op, Op::Load(_)) => {
                    func.is_speculatable(expr.operand(0)) && loads.contains(&definition)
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
        if !dies_with_frame && let Some(stop) = self.must_execute.stop_in(id) {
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
    fn retyping_store(&self, id: LoopId, cell: &Location, stores: &[InstId], exits: &[Edge]) -> Option<Conflict> {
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
