//! What the loops of the optimised code cost, and which of the input's loops each cost belongs to.

use super::heat::Weights;
use super::lineage::Lineage;
use crate::analysis::moves::{Move, MoveKind, MovedValue};
use crate::analysis::{Frequencies, Pressure};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Liveness;
use crate::rtl::{BlockId, Function, Globals, HashMap, IdMap, IndexMap, InstId, Reg};
use crate::target::{Cost, Target};

#[derive(Clone)]
pub(super) struct Measures {
    /// Of one trip of the input's loop, without inner loops, by the estimated frequencies.
    pub cost: f64,
    /// The cost per call of the function.
    pub load: f64,
    /// The trips per call of the function.
    pub trips: f64,
    pub registers: Vec<ClassNeed>,
}

#[derive(Clone)]
pub(super) struct ClassNeed {
    pub class: String,
    pub needed: u32,
    pub available: u32,
}

/// A function with what is needed to price it.
#[derive(Clone, Copy)]
pub(super) struct Priced<'a> {
    pub func: &'a Function,
    pub flow: &'a Flow,
    pub frequencies: &'a Frequencies,
    pub globals: &'a Globals,
    pub target: &'a Target,
}

/// The cost of the allocator's moves.
pub(super) const MOVE_COST: f64 = Cost::SIMPLE.speed as f64;

impl Priced<'_> {
    fn inst_cost(&self, inst: InstId) -> f64 {
        self.target.inst_cost(self.func, self.globals, &self.func[inst]).speed.into()
    }

    /// Of these blocks, in one call.
    pub fn load(&self, blocks: impl Iterator<Item = BlockId>) -> f64 {
        let cost = |block: BlockId| self.func[block].insts.iter().map(|&inst| self.inst_cost(inst)).sum::<f64>();
        blocks.map(|block| self.frequencies.block(block) * cost(block)).sum()
    }

    /// For each loop.
    pub fn measures(&self) -> Vec<Measures> {
        let Priced { func, flow, target, .. } = *self;
        if flow.loops.is_empty() {
            return Vec::new();
        }
        let pressure = Pressure::new(func, flow, &Liveness::new(func, flow), target);
        let measures = flow.loops.all().map(|id| {
            let (load, trips) = (self.load(flow.loops.own_blocks(id)), self.frequencies.block(flow.loops.header(id)));
            let registers = target.classes().iter().zip(pressure.of(id)).map(|(class, pressure)| ClassNeed {
                class: class.name.clone(),
                needed: pressure.needed(),
                available: class.allocatable,
            });
            Measures { cost: load / trips.max(f64::MIN_POSITIVE), load, trips, registers: registers.collect() }
        });
        measures.collect()
    }

    /// Shares out the cost of a run of the optimised function. With an allocation, its moves stand for the copies.
    pub fn spent(&self, lineage: &Lineage, weights: Weights<'_>, moves: Option<&[Move]>) -> Spent {
        let Priced { func, flow, .. } = *self;
        let mut is_left: IdMap<LoopId, bool> = IdMap::default();
        flow.loops.all().filter_map(|id| lineage.original(flow.loops.header(id))).for_each(|id| is_left[id] = true);
        let mut spent = Spent::default();
        let around = |id: Option<LoopId>| {
            let header =
                flow.loops.ancestors(id).map(|id| flow.loops.header(id)).find(|&at| lineage.original(at).is_some());
            (
                header.and_then(|header| lineage.original(header)),
                header.is_some_and(|header| func[header].hints.secondary),
            )
        };
        for &block in flow.loops.order() {
            let (owner, is_secondary) = around(flow.loops.loop_of(block));
            for &inst in &func[block].insts {
                if moves.is_some() && func[inst].as_plain_set().is_some_and(|(_, src)| func.as_reg(src).is_some()) {
                    continue;
                }
                // A loop that was unrolled in full, or became a cycle with several ways in, still has its instructions.
                let is_inside = |&home: &LoopId| owner.is_none_or(|owner| lineage.flow.loops.encloses(owner, home));
                let home = lineage.home(func[inst].origin).filter(|&home| !is_left[home]).filter(is_inside);
                spent.add(home.or(owner), is_secondary, weights.of(block, None) * self.inst_cost(inst));
            }
        }
        for each in moves.unwrap_or_default() {
            let (owner, is_secondary) = around(self.loop_of(each));
            spent.add(owner, is_secondary, weights.of(each.block, each.edge_to) * MOVE_COST);
        }
        spent
    }

    /// The innermost loop that holds a move: for one on an edge, both its ends.
    pub fn loop_of(&self, each: &Move) -> Option<LoopId> {
        let loops = &self.flow.loops;
        loops.ancestors(loops.loop_of(each.block)).find(|&id| each.edge_to.is_none_or(|to| loops.contains(id, to)))
    }
}

/// The cost of a run in one function.
#[derive(Default)]
pub(super) struct Spent {
    /// By the input's loop: all of it, and the part in remainders and fallbacks.
    pub loops: IdMap<LoopId, [f64; 2]>,
    pub outside: f64,
}

impl Spent {
    fn add(&mut self, owner: Option<LoopId>, is_secondary: bool, cost: f64) {
        let Some(id) = owner else { return self.outside += cost };
        self.loops[id][0] += cost;
        self.loops[id][1] += if is_secondary { cost } else { 0.0 };
    }
}

/// The name of a register, unless it is one of those that LLVM makes up for the pieces of a struct.
pub(super) fn variable_name(func: &Function, reg: Reg) -> Option<&str> {
    func[reg].name().filter(|name| !name.starts_with('.'))
}

/// The allocator's moves in one trip of a loop as it is compiled.
#[derive(Default)]
pub(super) struct Traffic {
    /// By kind.
    pub totals: [f64; 3],
    /// The same for each value that goes to or from the stack, the most frequent first.
    pub values: Vec<(MovedValue, [f64; 3])>,
}

impl Traffic {
    /// Of moves that run in so many trips.
    pub fn new<'m>(
        func: &Function,
        moves: impl Iterator<Item = &'m Move>,
        weights: Weights<'_>,
        trips: f64,
    ) -> Traffic {
        let (mut totals, mut values) = ([0.0; 3], IndexMap::<MovedValue, [f64; 3]>::default());
        let mut by_name: HashMap<&str, Reg> = HashMap::default();
        for each in moves {
            let per_trip = weights.of(each.block, each.edge_to) / trips.max(f64::MIN_POSITIVE);
            totals[each.kind as usize] += per_trip;
            if each.kind != MoveKind::Copy && per_trip > 0.0 {
                // A variable of the source has become many registers.
                let value = each.value.map(|(reg, made_by)| match variable_name(func, reg) {
                    Some(name) => (*by_name.entry(name).or_insert(reg), None),
                    None => (reg, made_by),
                });
                values.entry(value).or_default()[each.kind as usize] += per_trip;
            }
        }
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(|a, b| b.1.iter().sum::<f64>().total_cmp(&a.1.iter().sum()));
        Traffic { totals, values }
    }

    pub fn cost(&self) -> f64 {
        self.totals.iter().sum::<f64>() * MOVE_COST
    }
}
