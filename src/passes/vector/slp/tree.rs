//! The vector code for one seed. Each pack becomes a node: a load (`loads.rs`), an operation on other packs
//! (`operations.rs`), or else a *gather*, which makes the vector out of scalars or of vectors that are at hand.

use super::block::Block;
use super::loads::{vector_address, vector_mem};
use super::order::Order;
use super::seeds::{Reduction, Store, reducer};
use crate::passes::vector::lower::{Priced, SimdBuilder};
use crate::rtl::{Expr, ExprId, Function, HashMap, HashSet, Inst, Mode, Op};

/// The most packs that are looked into for one seed. It bounds the time, and the depth of the recursion.
const MOST_PACKS: usize = 160;
/// The same once the block's effort is spent.
const FEWEST_PACKS: usize = 6;

/// A vector, and the code that makes it from the vectors of its operands.
pub(super) struct Node {
    pub(super) value: ExprId,
    /// Indices of earlier nodes.
    pub(super) operands: Vec<usize>,
    pub(super) code: Vec<Priced>,
    /// The code goes before the instruction at this position.
    pub(super) position: usize,
    pub(super) price: f64,
    /// The scalar in each lane, if the node does their work and does not merely move them.
    pub(super) lanes: Vec<ExprId>,
    /// The positions of the scalar instructions whose work it does.
    pub(super) replaces: Vec<usize>,
    pub(super) is_load: bool,
}

/// A lane of a vector that holds some scalar, from a position on.
#[derive(Clone, Copy)]
pub(super) struct Home {
    pub(super) vector: ExprId,
    pub(super) lane: u32,
    pub(super) position: usize,
}

/// Nodes in the order of their code. The last stands for the seed.
pub(super) struct Tree {
    pub(super) nodes: Vec<Node>,
    /// The positions of the seed's instructions, which go whatever reads them.
    pub(super) roots: Vec<usize>,
}

/// A pack as a vector.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub(super) node: usize,
    /// The price of the nodes that were made for it, less that of the scalar code that they replace.
    pub(super) net_price: f64,
}

pub(super) struct Grower<'a> {
    pub(super) builder: SimdBuilder<'a>,
    pub(super) block: &'a Block<'a>,
    pub(super) order: &'a Order<'a>,
    pub(super) seed: &'a [Store],
    /// Where the seed's vector code goes.
    pub(super) position: usize,
    /// The vectors of the trees before this one.
    earlier: &'a HashMap<ExprId, Home>,
    /// The node and lane that hold a scalar.
    held: HashMap<ExprId, (usize, u32)>,
    nodes: Vec<Node>,
    known: HashMap<Vec<ExprId>, Option<usize>>,
    /// The scalars of the operations whose operands are being packed.
    pub(super) enclosing: HashSet<ExprId>,
    packs_seen: usize,
    /// How many more lanes the seeds of the block may look into freely.
    effort_left: &'a mut usize,
}

impl<'a> Grower<'a> {
    pub(super) fn new(
        func: &'a mut Function,
        (block, order): (&'a Block<'a>, &'a Order<'a>),
        earlier: &'a HashMap<ExprId, Home>,
        position: usize,
        effort_left: &'a mut usize,
    ) -> Self {
        Grower {
            builder: SimdBuilder::new(func, block.target, block.globals),
            block,
            order,
            seed: &[],
            position,
            earlier,
            held: HashMap::default(),
            nodes: Vec::new(),
            known: HashMap::default(),
            enclosing: HashSet::default(),
            packs_seen: 0,
            effort_left,
        }
    }

    /// The tree that does these stores as one.
    pub(super) fn store(mut self, seed: &'a [Store]) -> Option<Tree> {
        self.seed = seed;
        let values: Vec<ExprId> = seed.iter().map(|store| store.value).collect();
        let stored = self.pack(&values)?;
        let (func, value) = (&mut *self.builder.func, self.nodes[stored.node].value);
        let last = seed.iter().find(|store| store.position == self.position)?;
        let address = vector_address(func, last.access, last.place, seed[0].place);
        let mem = vector_mem(func, seed.iter().map(|store| store.access));
        self.builder.store(address, mem, value);
        self.add(value, &[stored], &[]);
        self.finish(seed.iter().map(|store| store.position).collect())
    }

    /// The tree that combines `packs` lane by lane, reduces that, and takes in the `rest` of the terms.
    pub(super) fn reduce(mut self, reduction: &Reduction, packs: &[&[ExprId]], rest: &[ExprId]) -> Option<Tree> {
        let operands: Vec<Packed> = packs.iter().map(|pack| self.pack(pack)).collect::<Option<_>>()?;
        let mut vector = self.value(operands[0]);
        for &operand in &operands[1..] {
            vector = self.builder.try_op(reduction.op, self.builder.mode_of(vector), &[vector, self.value(operand)])?;
        }
        let mut total = self.builder.try_op(reducer(reduction.op)?, reduction.mode, &[vector])?;
        for &term in rest {
            total = self.builder.binary(reduction.op, total, term);
        }
        let (dest, _) = self.builder.func[self.block.insts[reduction.root]].as_set()?;
        self.builder.copy(dest, total);
        self.add(total, &operands, &[]);
        self.finish(reduction.steps.iter().copied().chain([reduction.root]).collect())
    }

    /// Keeps the nodes that the last one needs. The others lost to a cheaper way.
    fn finish(self, roots: Vec<usize>) -> Option<Tree> {
        if self.builder.has_used_stack() {
            return None;
        }
        let mut is_needed = vec![false; self.nodes.len()];
        *is_needed.last_mut()? = true;
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[index] {
                node.operands.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let nodes = self.nodes.into_iter().zip(is_needed).filter_map(|(node, is_needed)| is_needed.then_some(node));
        Some(Tree { nodes: nodes.collect(), roots })
    }

    pub(super) fn value(&self, packed: Packed) -> ExprId {
        self.nodes[packed.node].value
    }

    /// The mode of a vector of `count` such elements, if the target's registers hold it.
    pub(super) fn vector_mode(&self, element: Mode, count: usize) -> Option<Mode> {
        element.times(count as u32).filter(|&mode| mode.is_simd() && self.block.target.holds(mode))
    }

    /// The cheapest way found to have these scalars in a vector. Asking again costs nothing.
    pub(super) fn pack(&mut self, lanes: &[ExprId]) -> Option<Packed> {
        if let Some(&known) = self.known.get(lanes) {
            return known.map(|node| Packed { node, net_price: 0.0 });
        }
        let mode = self.vector_mode(self.builder.mode_of(lanes[0]), lanes.len())?;
        let packed = self.pack_afresh(mode, lanes);
        self.known.insert(lanes.to_vec(), packed.map(|packed| packed.node));
        packed
    }

    fn pack_afresh(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        if let Some(constant) = self.constant(mode, lanes) {
            return Some(constant);
        }
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.splat(mode, lanes[0]);
        }
        if let Some(at_hand) = self.rearranged(mode, lanes) {
            return Some(at_hand);
        }
        if self.packs_seen >= if *self.effort_left > 0 { MOST_PACKS } else { FEWEST_PACKS } {
            return self.assembled(mode, lanes);
        }
        self.packs_seen += 1;
        *self.effort_left = self.effort_left.saturating_sub(lanes.len());
        let direct = self.load(mode, lanes).or_else(|| self.operation(mode, lanes));
        if direct.is_some_and(|direct| direct.net_price <= 0.0) {
            return direct;
        }
        let ways = [direct, self.assembled(mode, lanes), self.in_halves(mode, lanes)];
        ways.into_iter().flatten().min_by(|a, b| a.net_price.total_cmp(&b.net_price))
    }

    /// Makes a node of the code built since the last one. `gathered` are the scalars that it is made from.
    pub(super) fn add(&mut self, value: ExprId, operands: &[Packed], gathered: &[ExprId]) -> Packed {
        let (code, func) = (self.builder.take_code(), &*self.builder.func);
        let share = if gathered.is_empty() { 1.0 } else { self.block.share(func, gathered) };
        let price = share * self.block.price(func, &code);
        let net_price = price + operands.iter().map(|operand| operand.net_price).sum::<f64>();
        let (operands, position) = (operands.iter().map(|operand| operand.node).collect(), self.position);
        let (lanes, replaces) = (Vec::new(), Vec::new());
        self.nodes.push(Node { value, operands, code, position, price, lanes, replaces, is_load: false });
        Packed { node: self.nodes.len() - 1, net_price }
    }

    /// As [`Grower::add`] for what `build` builds. If it fails, no code stays.
    pub(super) fn try_add(
        &mut self,
        operands: &[Packed],
        gathered: &[ExprId],
        build: impl FnOnce(&mut SimdBuilder<'a>) -> Option<ExprId>,
    ) -> Option<Packed> {
        let Some(value) = build(&mut self.builder) else {
            self.builder.take_code();
            return None;
        };
        Some(self.add(value, operands, gathered))
    }

    /// Says that a node does the work of the instructions behind `scalars`.
    pub(super) fn replacing(&mut self, packed: Packed, scalars: &[ExprId]) -> Packed {
        let func = &*self.builder.func;
        let mut positions: Vec<usize> = scalars.iter().filter_map(|&each| self.block.position_of(func, each)).collect();
        positions.sort_unstable();
        positions.dedup();
        let saved: f64 = positions.iter().map(|&position| self.block.scalar_price(func, position)).sum();
        self.nodes[packed.node].replaces = positions;
        Packed { net_price: packed.net_price - saved, ..packed }
    }

    /// Says that a node computes `lanes`, for other packs to take them from.
    pub(super) fn holding(&mut self, packed: Packed, lanes: &[ExprId]) -> &mut Node {
        self.held.extend(lanes.iter().zip(0..).map(|(&scalar, lane)| (scalar, (packed.node, lane))));
        let node = &mut self.nodes[packed.node];
        node.lanes = lanes.to_vec();
        node
    }

    /// The vector and lane that hold a scalar already, and the node if it is of this tree.
    fn home(&self, scalar: ExprId) -> Option<(ExprId, u32, Option<Packed>)> {
        match (self.earlier.get(&scalar), self.held.get(&scalar)) {
            (_, Some(&(node, lane))) => Some((self.nodes[node].value, lane, Some(Packed { node, net_price: 0.0 }))),
            (Some(home), _) if home.position <= self.position => Some((home.vector, home.lane, None)),
            _ => None,
        }
    }

    /// The lanes out of one vector that is at hand.
    pub(super) fn rearranged(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        let (vector, first, source) = self.home(lanes[0])?;
        let index = |&lane: &ExprId| self.home(lane).filter(|home| home.0 == vector).map(|home| u64::from(home.1));
        let indices: Vec<u64> = lanes.iter().map(index).collect::<Option<_>>()?;
        let (from, count) = (self.builder.mode_of(vector), mode.count());
        let is_slice = indices.iter().copied().eq(u64::from(first)..u64::from(first + count));
        self.try_add(source.as_slice(), &[], |builder| {
            if is_slice && first == 0 {
                builder.try_op(Op::Low, mode, &[vector])
            } else if is_slice && first == count && from.count() == 2 * count {
                builder.try_op(Op::High, mode, &[vector])
            } else if from == mode {
                let indices = builder.func.elements(mode.as_integers(), &indices);
                builder.try_op(Op::Permute, mode, &[vector, indices])
            } else {
                None
            }
        })
    }

    /// A constant stays an operand, and the node has the price of loading it.
    fn constant(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        let func = &mut *self.builder.func;
        let bits = |&lane: &ExprId| match func[lane].op {
            Op::Int(value) => Some(value as u64),
            Op::Float(bits) => Some(bits),
            _ => None,
        };
        let bits: Vec<u64> = lanes.iter().map(bits).collect::<Option<_>>()?;
        let constant = func.elements(mode, &bits);
        let load = self.try_add(&[], lanes, |builder| builder.try_load(constant))?;
        let node = &mut self.nodes[load.node];
        node.value = constant;
        node.code.clear();
        if self.block.for_size && bits.iter().any(|&each| each != 0) {
            node.price += Block::price_of_bytes(mode.bytes());
        }
        Some(Packed { net_price: node.price, ..load })
    }

    /// One scalar in every lane. If the target can splat an element, and the scalar is loaded with its
    /// neighbours, one load serves them all.
    fn splat(&mut self, mode: Mode, scalar: ExprId) -> Option<Packed> {
        let [sample, _] = self.builder.samples(mode);
        let splat_of_element = |func: &mut Function, vector: ExprId, lane: u32| {
            let index = func.int(Mode::I32, lane.into());
            let element = func.intern(Expr::new(Op::Element, mode.element(), &[vector, index]));
            func.convert(Op::Splat, mode, element)
        };
        let probe = splat_of_element(self.builder.func, sample, 1);
        if self.builder.trial(|builder| builder.try_load(probe)).is_some() {
            let loaded = if self.home(scalar).is_none() { self.load_around(mode, &[scalar]) } else { None };
            if let Some((vector, lane, source)) = self.home(scalar) {
                let tree = splat_of_element(self.builder.func, vector, lane);
                if let Some(splat) = self.try_add(loaded.or(source).as_slice(), &[], |builder| builder.try_load(tree)) {
                    return Some(splat);
                }
            }
        }
        self.try_add(&[], &[scalar], |builder| builder.try_op(Op::Splat, mode, &[scalar]))
    }

    fn in_halves(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        let (low, high) = lanes.split_at(lanes.len() / 2);
        let halves = [self.pack(low)?, self.pack(high)?];
        let values = halves.map(|half| self.value(half));
        self.try_add(&halves, lanes, |builder| builder.try_op(Op::Concat, mode, &values))
    }

    fn assembled(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        // Without an insertion the builder would go through the stack.
        let ([sample, _], last) =
            (self.builder.samples(mode), self.builder.func.int(Mode::I32, lanes.len() as i64 - 1));
        self.builder.trial(|builder| builder.try_op(Op::Insert, mode, &[sample, lanes[0], last]))?;
        self.try_add(&[], lanes, |builder| Some(builder.assemble(mode, lanes)))
    }
}

impl Tree {
    pub(super) fn price(&self) -> f64 {
        self.nodes.iter().map(|node| node.price).sum()
    }

    pub(super) fn code(&self) -> impl Iterator<Item = &Inst> {
        self.nodes.iter().flat_map(|node| &node.code).map(|each| &each.inst)
    }
}
