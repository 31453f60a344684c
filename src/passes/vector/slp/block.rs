//! One block as the pass sees it: the instruction behind each value, its accesses, and what code costs there.
//! An instruction is named by its *position*, its index in the block.

use super::address::Place;
use super::order::{Touch, is_barrier};
use super::seeds::is_element;
use crate::analysis::induction::{Induction, Reading};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::Alias;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::passes::vector::lower::Priced;
use crate::passes::vector::price;
use crate::rtl::{Access, BlockId, Expr, ExprId, Function, Globals, HashMap, InstId, Op};
use crate::target::{Cost, Target};

/// The most instructions that an access moves past, or that are searched for a store. It keeps time linear.
pub(super) const WINDOW: usize = 400;
/// The most other blocks that are searched for recent stores.
const MOST_NEIGHBOURS: usize = 8;

/// Moves into and out of lanes share one unit, lengthen the chain, and often need a register copied first.
const LANE_MOVE_WEIGHT: f64 = 2.0;

/// A scalar load that may become a lane of a vector load.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) position: usize,
    pub(super) value: ExprId,
    pub(super) access: Access,
    pub(super) place: Place,
    /// The bytes by which its address moves on each trip of the loop around it, if that is known.
    pub(super) step: Option<i64>,
}

pub(super) struct Block<'a> {
    pub(super) target: &'a Target,
    pub(super) globals: &'a Globals,
    pub(super) chains: &'a Chains,
    pub(super) alias: Alias<'a>,
    pub(super) around: Option<LoopId>,
    pub(super) for_size: bool,
    flow: &'a Flow,
    id: BlockId,
    pub(super) insts: Vec<InstId>,
    pub(super) is_barrier: Vec<bool>,
    /// The accesses at each position.
    pub(super) touches: Vec<Vec<Touch>>,
    /// The stores of other blocks that may run shortly before this one.
    pub(super) stores_nearby: Vec<Place>,
    load_of: HashMap<ExprId, Load>,
    /// The first load from each place.
    load_from: HashMap<Place, Load>,
    /// How often invariant code runs once it is hoisted, for each time that the block runs.
    invariant_share: f64,
}

impl<'a> Block<'a> {
    pub(super) fn new<'c: 'a, 'i: 'a>(
        func: &mut Function,
        cx: &mut Context<'c>,
        induction: &mut Induction<'i>,
        id: BlockId,
    ) -> Block<'a> {
        let (flow, chains) = (induction.flow, induction.chains);
        let (around, insts) = (flow.loops.loop_of(id), func[id].insts.clone());
        let trips = around.map_or(1.0, |around| cx.frequencies(func).trips(around));
        let mut block = Block {
            target: cx.target,
            globals: cx.globals,
            chains,
            alias: cx.alias(flow, chains),
            around,
            for_size: cx.for_size,
            flow,
            id,
            is_barrier: insts.iter().map(|&inst| is_barrier(func, &func[inst])).collect(),
            insts,
            touches: Vec::new(),
            stores_nearby: Vec::new(),
            load_of: HashMap::default(),
            load_from: HashMap::default(),
            invariant_share: 1.0 / trips.max(1.0),
        };
        for position in 0..block.insts.len() {
            block.add_accesses(func, induction, position);
        }
        block.find_stores_nearby(func);
        block
    }

    fn add_accesses(&mut self, func: &mut Function, induction: &mut Induction<'_>, position: usize) {
        let mut accesses = Vec::new();
        func.for_each_access(&func[self.insts[position]], |access| accesses.push(access));
        let touches: Vec<Touch> = accesses.iter().map(|&access| Touch::new(func, self, access, position)).collect();
        if let Some((dest, src)) = func[self.insts[position]].as_plain_set()
            && let (&[access], &[Touch { place: Some(place), .. }]) = (&accesses[..], &touches[..])
            && matches!(func[src].op, Op::Load(_))
            && is_element(access.mode)
            && self.chains.is_ssa(dest)
            && !self.is_barrier[position]
            && !func[access.mem].speculative
        {
            let recurrence = |around| induction.recurrence(func, around, access.address, self.id, Reading::Wrapping);
            let step = self.around.and_then(recurrence).and_then(|address| address.step.as_constant());
            let load = Load { position, value: func.reg(dest), access, place, step };
            self.load_of.insert(load.value, load);
            self.load_from.entry(place).or_insert(load);
        }
        self.touches.push(touches);
    }

    fn find_stores_nearby(&mut self, func: &mut Function) {
        let in_loop = self.around.map_or(&[][..], |around| self.flow.loops.blocks(around));
        let blocks =
            if (1..=MOST_NEIGHBOURS).contains(&in_loop.len()) { in_loop } else { self.flow.cfg.preds(self.id) };
        let others = blocks.iter().filter(|&&other| other != self.id).take(MOST_NEIGHBOURS);
        let insts = others.flat_map(|&other| func[other].insts.iter().rev().take(WINDOW));
        let stores: Vec<Access> = insts.filter_map(|&inst| Some(func.store_of(&func[inst])?.0)).collect();
        self.stores_nearby = stores.into_iter().filter_map(|store| Place::of(func, self.chains, store)).collect();
    }

    pub(super) fn position(&self, inst: InstId) -> Option<usize> {
        let is_here = self.chains.block_of(inst) == Some(self.id);
        is_here.then(|| (self.chains.position(inst) - self.chains.position(self.insts[0])) as usize)
    }

    /// Where the block sets an SSA register.
    pub(super) fn position_of(&self, func: &Function, value: ExprId) -> Option<usize> {
        self.position(self.chains.def_inst(func.as_reg(value)?)?)
    }

    /// The operation of this block that gives a value, if it would give the same anywhere later in the block.
    pub(super) fn operation(&self, func: &Function, value: ExprId) -> Option<Expr> {
        let source = if func[value].is_leaf() {
            func[self.insts[self.position_of(func, value)?]].as_plain_set()?.1
        } else {
            value
        };
        let is_movable = func.is_total(source) && self.chains.is_ssa_tree(func, source);
        (is_movable && !func[source].is_leaf()).then(|| func[source])
    }

    pub(super) fn load_of(&self, value: ExprId) -> Option<Load> {
        self.load_of.get(&value).copied()
    }

    pub(super) fn load_from(&self, place: Place) -> Option<Load> {
        self.load_from.get(&place).copied()
    }

    /// The share of its price that code pays which reads only these values. `licm` hoists it if they are invariant.
    pub(super) fn share(&self, func: &Function, values: &[ExprId]) -> f64 {
        let is_invariant =
            |around| values.iter().all(|&value| is_set_outside(func, self.flow, self.chains, value, around));
        if !self.for_size && self.around.is_some_and(is_invariant) { self.invariant_share } else { 1.0 }
    }

    /// A size, in a unit that is about as large as a slot.
    pub(super) fn price_of_bytes(bytes: u32) -> f64 {
        f64::from(bytes) / f64::from(Cost::SIMPLE.size)
    }

    /// In slots, or by size if code must not grow.
    pub(super) fn price(&self, func: &Function, code: &[Priced]) -> f64 {
        let price = |Priced { inst, cost }: &Priced| match inst.as_set().map(|(_, src)| func[src].op) {
            _ if self.for_size => Block::price_of_bytes(cost.size),
            Some(Op::Insert | Op::Element | Op::Concat) => LANE_MOVE_WEIGHT * price::slots(func, inst, *cost),
            _ => price::slots(func, inst, *cost),
        };
        code.iter().map(price).sum()
    }

    /// What the scalar instruction at a position costs.
    pub(super) fn scalar_price(&self, func: &Function, position: usize) -> f64 {
        let inst = &func[self.insts[position]];
        let mut cost = self.target.inst_cost(func, self.globals, inst);
        // A constant that the instruction cannot hold is shared, or leaves the loop, so it does not count.
        match inst.as_set().map(|(_, src)| func[src]) {
            Some(expr) if matches!(expr.op, Op::SExt | Op::ZExt) && self.load_of(expr.operand(0)).is_some() => {
                return 0.0;
            }
            Some(expr)
                if expr.operands().iter().any(|&operand| !func.has_register(operand)) && expr.op != Op::Select =>
            {
                let bare = self.target.op_cost(expr.op, expr.mode);
                cost = Cost { speed: cost.speed.min(bare.speed), size: cost.size.min(bare.size) };
            }
            None if !self.for_size => cost = Cost::SIMPLE,
            _ => {}
        }
        self.price(func, &[Priced { inst: inst.clone(), cost }])
    }
}
