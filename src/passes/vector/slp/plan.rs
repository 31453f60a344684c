//! Which trees of a block are worth having, and what becomes of the scalar code.
//!
//! A tree gains the price of the scalar instructions that lose their last reader, less its own. Trees may
//! share scalars, so that none pays alone though all do together. If a tree fails only for that reason, a
//! second, *optimistic* plan takes each tree as if all its scalars died. The better plan in total wins.

use std::collections::BTreeMap;

use super::block::Block;
use super::order::Order;
use super::seeds::{FEWEST_TERMS, Reduction, Store};
use super::tree::{Grower, Home, Tree};
use crate::cfg::EditCursor;
use crate::dataflow::User;
use crate::passes::claim::{Reordering, Turn};
use crate::passes::vector::lower::{Priced, SimdBuilder};
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashMap, Inst, InstId, Mode, Op};

/// A smaller gain, in slots, is within the error of the prices.
const LEAST_GAIN: f64 = 1.25;
/// So is a gain of less than this share of a tree's own price.
const LEAST_GAIN_SHARE: f64 = 0.2;

/// Fewer bytes than this are cleared as well by an integer.
const LEAST_CLEARED: u32 = 16;

/// How many lanes a plan may look into for each instruction of the block. A run that pays takes a few. One that
/// does not is tried at every width from every store, and each try may go as deep as the block.
const EFFORT_PER_INSTRUCTION: usize = 16;

/// The price of the scalar code that a tree must replace to be worth having.
fn break_even(tree: &Tree) -> f64 {
    tree.price() + LEAST_GAIN.max(LEAST_GAIN_SHARE * tree.price())
}

/// What became of a seed.
#[derive(Clone, Copy)]
enum Outcome {
    Packed {
        lanes: usize,
        scalar: f64,
        vector: f64,
    },
    NoGain {
        lanes: usize,
        scalar: f64,
        vector: f64,
    },
    /// A store cannot move past the instruction at this position.
    Blocked(usize),
    NoInstructions,
}

#[derive(Default)]
pub(super) struct Plan {
    /// New instructions, each with the position that it goes before.
    code: Vec<(usize, Inst)>,
    removed: Vec<usize>,
    /// The position of each scalar access that a vector makes, and when that does.
    moves: Vec<(usize, Turn)>,
    /// Each with the position of the seed.
    outcomes: Vec<(usize, Outcome)>,
    gain: f64,
}

impl Plan {
    pub(super) fn new(func: &mut Function, block: &Block<'_>, runs: &[Vec<Store>], reductions: &[Reduction]) -> Plan {
        let mut make = |is_optimistic: bool| {
            let mut planner = Planner::new(func, block, is_optimistic);
            runs.iter().for_each(|run| planner.pack_run(func, run));
            reductions.iter().for_each(|reduction| planner.pack_reduction(func, reduction));
            planner.extract(func);
            (planner.plan, planner.has_near_miss)
        };
        let (cautious, has_near_miss) = make(false);
        if !has_near_miss {
            return cautious;
        }
        let (optimistic, _) = make(true);
        if optimistic.gain >= cautious.gain + LEAST_GAIN { optimistic } else { cautious }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    pub(super) fn gain(&self) -> f64 {
        self.gain
    }

    pub(super) fn report(&self, func: &Function, cx: &mut Context<'_>, block: &Block<'_>) {
        let priced = |remark: Remark, lanes: usize, scalar: f64, vector: f64| {
            remark.figure("lanes", lanes as u32).figure("scalar", scalar).figure("vector", vector)
        };
        for &(position, outcome) in &self.outcomes {
            let remark = || match outcome {
                Outcome::Packed { lanes, scalar, vector } => {
                    let message = format!("this and the code like it run in {lanes} lanes of a vector");
                    priced(Remark::done("packed", message), lanes, scalar, vector)
                }
                Outcome::NoGain { lanes, scalar, vector } => {
                    priced(Remark::declined("no-gain", "vector code would gain too little"), lanes, scalar, vector)
                }
                Outcome::Blocked(culprit) => {
                    let message = "adjacent stores cannot be brought together past what lies between them";
                    Remark::declined("in-the-way", message).blaming(func, block.globals, block.insts[culprit])
                }
                Outcome::NoInstructions => {
                    Remark::declined("no-instructions", "the machine cannot put these values in a vector")
                }
            };
            cx.remark(func, || remark().about(func, block.globals, block.insts[position]));
        }
    }

    /// The order of the accesses in the block that the plan would leave.
    pub(super) fn claim(&self, func: &Function, id: BlockId) -> Reordering {
        let (insts, mut claim) = (&func[id].insts, Reordering { blocks: vec![id], ..Reordering::new(Vec::new(), 1) });
        let mut stays = vec![true; insts.len()];
        self.removed.iter().for_each(|&position| stays[position] = false);
        for position in (0..insts.len()).filter(|&position| stays[position]) {
            claim.add(func, insts[position], Turn::at(position, Turn::LAST_RANK));
        }
        self.moves.iter().for_each(|&(position, turn)| claim.add(func, insts[position], turn));
        claim
    }

    pub(super) fn apply(self, func: &mut Function, block: &Block<'_>, edits: &mut EditCursor) {
        for (position, inst) in self.code {
            edits.insert_before(func, block.insts[position], inst);
        }
        self.removed.into_iter().for_each(|position| edits.remove(block.insts[position]));
    }
}

/// What would follow from putting new code in place of some instructions.
struct Exchange {
    /// By how much the number of reads changes, for the result of each position.
    reads: BTreeMap<usize, isize>,
    dying: Vec<usize>,
    /// The price of `dying`.
    saved: f64,
}

/// A tree with its prices.
struct Offer {
    tree: Tree,
    exchange: Exchange,
    /// The price of the scalar code that it is credited with.
    scalar: f64,
}

impl Offer {
    fn gain(&self) -> f64 {
        self.scalar - self.tree.price()
    }

    fn pays(&self) -> bool {
        self.scalar >= break_even(&self.tree)
    }

    fn declined(&self, lanes: usize) -> Outcome {
        Outcome::NoGain { lanes, scalar: self.scalar, vector: self.tree.price() }
    }
}

/// What is known of the instruction at one position while a plan grows.
#[derive(Clone, Copy, Default)]
struct Scalar {
    reads: usize,
    /// Whether some tree does its work too.
    is_packed: bool,
    is_read_by_new_code: bool,
    is_removed: bool,
}

struct Planner<'a> {
    block: &'a Block<'a>,
    order: Order<'a>,
    homes: HashMap<ExprId, Home>,
    scalars: Vec<Scalar>,
    plan: Plan,
    is_optimistic: bool,
    /// Whether optimism would have taken a tree that was declined.
    has_near_miss: bool,
    /// In lanes. Once it is spent, trees are shallow, and seeds start only at multiples of their width.
    effort_left: usize,
}

impl<'a> Planner<'a> {
    fn new(func: &Function, block: &'a Block<'a>, is_optimistic: bool) -> Self {
        let scalar = |&inst: &InstId| {
            let value = func[inst].as_set().and_then(|(dest, _)| block.chains.ssa_value(dest));
            Scalar { reads: value.map_or(0, |value| block.chains.users(value).len()), ..Scalar::default() }
        };
        let scalars = block.insts.iter().map(scalar).collect();
        let (order, homes, plan) = (Order::new(block), HashMap::default(), Plan::default());
        let effort_left = EFFORT_PER_INSTRUCTION * block.insts.len();
        Planner { block, order, homes, scalars, plan, is_optimistic, has_near_miss: false, effort_left }
    }

    /// The numbers of such elements, up to `most`, that fill a vector, from the greatest down.
    fn widths(&self, element: Mode, most: usize) -> Vec<usize> {
        let modes = Mode::SIMD.iter().rev().filter(|&&mode| mode.element() == element && self.block.target.holds(mode));
        modes.map(|mode| mode.count() as usize).filter(|&count| count <= most).collect()
    }

    /// Packs what it can of a run of stores, from its start, each time as many as pay.
    fn pack_run(&mut self, func: &mut Function, run: &[Store]) {
        let (mut rest, mut first_refusal, outcomes_before) = (run, None, self.plan.outcomes.len());
        while rest.len() >= 2 {
            let mut taken = 1;
            for width in self.widths(run[0].access.mode, rest.len()) {
                if self.effort_left == 0 && !(run.len() - rest.len()).is_multiple_of(width) {
                    continue;
                }
                match self.pack_stores(func, &rest[..width]) {
                    Ok(()) => {
                        taken = width;
                        break;
                    }
                    Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
                }
            }
            rest = &rest[taken..];
        }
        if self.plan.outcomes.len() == outcomes_before {
            self.plan.outcomes.push((run[0].position, first_refusal.unwrap_or(Outcome::NoInstructions)));
        }
    }

    fn pack_stores(&mut self, func: &mut Function, seed: &[Store]) -> Result<(), Outcome> {
        let offer = self.offer_for_stores(func, seed)?;
        // A vector of zeros takes no time to make, and each scalar store would spell its own.
        let clears = seed.len() as u32 * seed[0].access.mode.bytes() >= LEAST_CLEARED
            && seed.iter().all(|store| func.as_int(store.value) == Some(0));
        if !offer.pays() && !clears {
            return Err(offer.declined(seed.len()));
        }
        // Where a tree has to gather or permute, two trees of half the width may not.
        let moves_lanes = offer.tree.nodes.iter().rev().skip(1).any(|node| node.lanes.is_empty() && node.price > 0.0);
        if moves_lanes && seed.len() > 2 {
            let halves = seed.chunks(seed.len() / 2).filter_map(|half| self.offer_for_stores(func, half).ok());
            let gain_of_halves: f64 = halves.filter(Offer::pays).map(|half| half.gain()).sum();
            if gain_of_halves > offer.gain() {
                return Err(offer.declined(seed.len()));
            }
        }
        self.order.sink(seed, last_position(seed));
        self.accept(func, offer, seed[0].position, seed.len());
        Ok(())
    }

    fn offer_for_stores(&mut self, func: &mut Function, seed: &[Store]) -> Result<Offer, Outcome> {
        let position = last_position(seed);
        if let Some(culprit) = seed.iter().find_map(|store| self.order.obstacle(func, seed, store.position, position)) {
            return Err(Outcome::Blocked(culprit));
        }
        let tree =
            Grower::new(func, (self.block, &self.order), &self.homes, position, &mut self.effort_left).store(seed);
        tree.and_then(|tree| self.offer(func, tree)).ok_or(Outcome::NoInstructions)
    }

    /// Packs the terms that come from the commonest operation, at the width that gains most.
    fn pack_reduction(&mut self, func: &mut Function, reduction: &Reduction) {
        // A tree of stores may have done part of it in lanes.
        if reduction.steps.iter().chain([&reduction.root]).any(|&position| self.scalars[position].is_packed) {
            return;
        }
        let (like, others) = self.like_terms(func, reduction);
        let mut offers = Vec::new();
        for width in self.widths(reduction.mode, like.len()).into_iter().filter(|&width| width >= FEWEST_TERMS) {
            let packs: Vec<&[ExprId]> = like.chunks_exact(width).collect();
            let rest = [&like[packs.len() * width..], &others].concat();
            let grower =
                Grower::new(func, (self.block, &self.order), &self.homes, reduction.root, &mut self.effort_left);
            if let Some(offer) = grower.reduce(reduction, &packs, &rest).and_then(|tree| self.offer(func, tree)) {
                offers.push((offer, width));
            }
        }
        match offers.into_iter().max_by(|a, b| a.0.gain().total_cmp(&b.0.gain())) {
            Some((offer, width)) if offer.pays() => self.accept(func, offer, reduction.root, width),
            Some((offer, width)) => self.plan.outcomes.push((reduction.root, offer.declined(width))),
            None => {}
        }
    }

    /// The terms of the commonest kind, in the order of the block, and the others.
    fn like_terms(&self, func: &Function, reduction: &Reduction) -> (Vec<ExprId>, Vec<ExprId>) {
        let kind = |term: ExprId| match self.block.load_of(term) {
            Some(_) => Some("load"),
            None => self.block.operation(func, term).map(|expr| expr.op.name()),
        };
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        reduction.terms.iter().filter_map(|&term| kind(term)).for_each(|kind| *counts.entry(kind).or_default() += 1);
        let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(kind, _)| kind);
        let (mut like, others): (Vec<ExprId>, Vec<ExprId>) =
            reduction.terms.iter().partition(|&&term| commonest.is_some() && kind(term) == commonest);
        like.sort_by_key(|&term| self.block.position_of(func, term));
        (like, others)
    }

    /// `None` if the tree needs a scalar that an earlier tree has done away with.
    fn offer(&mut self, func: &Function, tree: Tree) -> Option<Offer> {
        if tree.code().flat_map(|inst| self.sources(func, inst)).any(|source| self.scalars[source].is_removed) {
            return None;
        }
        let mut replaced: Vec<usize> = tree.nodes.iter().flat_map(|node| &node.replaces).copied().collect();
        replaced.sort_unstable();
        replaced.dedup();
        let exchange = self.exchange(func, tree.code(), &tree.roots, &replaced);
        let is_new = |position: &&usize| !self.scalars[**position].is_packed;
        let price = |&position: &usize| self.block.scalar_price(func, position);
        let at_best: f64 = replaced.iter().filter(is_new).chain(&tree.roots).map(price).sum();
        let least = break_even(&tree);
        self.has_near_miss |= exchange.saved < least && at_best >= least;
        let scalar = if self.is_optimistic { at_best.max(exchange.saved) } else { exchange.saved };
        Some(Offer { tree, exchange, scalar })
    }

    /// The positions whose results an instruction reads, once for each read.
    fn sources(&self, func: &Function, inst: &Inst) -> Vec<usize> {
        let mut sources = Vec::new();
        func.for_each_use(inst, |reg, _| sources.extend(self.block.position_of(func, func.reg(reg))));
        sources
    }

    /// What dies if `code` takes the place of `roots`. Only packed instructions do, and those in `replaced`,
    /// which is sorted: the addresses that go with them were part of the accesses anyway.
    fn exchange<'c>(
        &self,
        func: &Function,
        code: impl Iterator<Item = &'c Inst>,
        roots: &[usize],
        replaced: &[usize],
    ) -> Exchange {
        let mut reads: BTreeMap<usize, isize> = BTreeMap::new();
        for source in code.flat_map(|inst| self.sources(func, inst)) {
            *reads.entry(source).or_default() += 1;
        }
        let (mut dying, mut pending) = (Vec::new(), roots.to_vec());
        let mut roots = roots.to_vec();
        roots.sort_unstable();
        while let Some(position) = pending.pop() {
            dying.push(position);
            for source in self.sources(func, &func[self.block.insts[position]]) {
                let (change, scalar) = (reads.entry(source).or_default(), self.scalars[source]);
                *change -= 1;
                let is_packed = scalar.is_packed || replaced.binary_search(&source).is_ok();
                let is_gone = scalar.is_removed || roots.binary_search(&source).is_ok();
                if is_packed && !is_gone && scalar.reads.checked_add_signed(*change) == Some(0) {
                    pending.push(source);
                }
            }
        }
        let saved = dying.iter().map(|&position| self.block.scalar_price(func, position)).sum();
        Exchange { reads, dying, saved }
    }

    fn commit(&mut self, exchange: Exchange, price: f64) {
        for (position, change) in exchange.reads {
            self.scalars[position].reads = self.scalars[position].reads.saturating_add_signed(change);
        }
        exchange.dying.iter().for_each(|&position| self.scalars[position].is_removed = true);
        self.plan.removed.extend(exchange.dying);
        self.plan.gain += exchange.saved - price;
    }

    fn accept(&mut self, func: &Function, offer: Offer, seed_position: usize, lanes: usize) {
        let Offer { tree, exchange, scalar } = offer;
        self.plan.outcomes.push((seed_position, Outcome::Packed { lanes, scalar, vector: tree.price() }));
        self.commit(exchange, tree.price());
        let seed = tree.nodes.len() - 1;
        for (index, node) in tree.nodes.into_iter().enumerate() {
            let (vector, position) = (node.value, node.position);
            let (turn, roots) =
                (Turn::at(position, self.plan.code.len() as u32), if index == seed { &tree.roots[..] } else { &[] });
            self.plan.moves.extend(node.replaces.iter().chain(roots).map(|&scalar| (scalar, turn)));
            for (&scalar, lane) in node.lanes.iter().zip(0..) {
                self.homes.insert(scalar, Home { vector, lane, position });
            }
            node.replaces.iter().for_each(|&replaced| self.scalars[replaced].is_packed = true);
            if node.is_load {
                self.order.add_load(&node.replaces, position);
            }
            for Priced { inst, .. } in node.code {
                for source in self.sources(func, &inst) {
                    self.scalars[source].is_read_by_new_code = true;
                }
                // The code keeps the origin of a scalar whose work it does.
                let origin = func[self.block.insts[node.replaces.first().copied().unwrap_or(position)]].origin;
                self.plan.code.push((position, inst.at(origin)));
            }
        }
    }

    /// Takes the packed scalars that still have readers out of their vectors, where that is cheaper than
    /// computing them as well. Readers come first, since their operands may die with them.
    fn extract(&mut self, func: &mut Function) {
        let block = self.block;
        for position in (0..block.insts.len()).rev() {
            let Scalar { is_packed, is_removed, is_read_by_new_code, .. } = self.scalars[position];
            let Some((dest, src)) = func[block.insts[position]].as_set() else { continue };
            let Some(&home) = self.homes.get(&func.reg(dest)) else { continue };
            if !is_packed || is_removed || is_read_by_new_code || func.has_load(src) {
                continue;
            }
            let users = block.chains.ssa_value(dest).map_or(&[][..], |value| block.chains.users(value));
            if !users.iter().all(|&user| self.can_wait(func, user, home.position)) {
                continue;
            }
            let mut builder = SimdBuilder::new(func, block.target, block.globals);
            let (mode, index) = (builder.mode_of(src), builder.func.int(Mode::I32, home.lane.into()));
            let Some(element) = builder.try_op(Op::Element, mode, &[home.vector, index]) else { continue };
            builder.copy(dest, element);
            let code = builder.take_code();
            let (price, exchange) = (block.price(func, &code), self.exchange(func, [].into_iter(), &[position], &[]));
            // Lanes may share an operand, which dies only with the last of them, so a tie goes to the vector.
            if price <= exchange.saved {
                self.commit(exchange, price);
                self.plan.code.extend(code.into_iter().map(|each| (home.position, each.inst)));
            }
        }
    }

    /// Whether a reader can do with a value that is ready only at `position`, and some cycles later than it was.
    fn can_wait(&self, func: &Function, user: User, position: usize) -> bool {
        let User::Inst(inst) = user else { return true };
        // A value that goes round a loop would pay for the way into the vector and out of it on each trip.
        let sets_phi = func[inst].as_set().is_some_and(|(dest, _)| !self.block.chains.is_ssa(dest));
        if sets_phi && self.block.around.is_some() {
            return false;
        }
        self.block.position(inst).is_none_or(|own| own > position || self.scalars[own].is_removed)
    }
}

fn last_position(seed: &[Store]) -> usize {
    seed.iter().map(|store| store.position).max().unwrap_or(0)
}
