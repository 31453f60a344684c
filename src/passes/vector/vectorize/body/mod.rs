//! Turns the blocks of an innermost loop into one [`Graph`]: branches become masks, and phis blends.
//!
//! ```text
//!        branch (lt %x, 0), neg, join        %m = lt %x, 0
//! neg:   %y = sub 0, %x                 =>   %y = blend %m, (sub 0, %x), %x
//!        store [%p], %y                      store [%p], %y  under %m
//! join:  ...
//! ```

mod segment;

use super::Obstacle;
use super::graph::{Graph, Kind, NodeId};
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::{Induction, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::dataflow::ValueId;
use crate::rtl::{
    Access, BlockId, Cond, Dest, Expr, ExprId, Flags, Function, HashMap, InstId, InstKind, Mode, Op, Reg,
};

/// A bit is kept for each of these.
const MOST_BLOCKS: usize = u32::BITS as usize;
const MOST_CARRIED: usize = 16;
/// The walks over the graph recurse, and an instruction may be a large tree.
const MOST_NODES: usize = 1000;
/// Each case is a comparison.
const MOST_CASES: usize = 8;

/// One load or store, at the same index as its reference in the loop's dependences.
pub(super) struct BodyAccess {
    /// What is loaded or stored.
    pub(super) value: NodeId,
    /// Absent if the address is affine.
    pub(super) address: Option<NodeId>,
    /// The lanes that make it, unless all do.
    pub(super) mask: Option<NodeId>,
    pub(super) paths: Paths,
}

/// The ways through a trip that pass one block.
#[derive(Clone, Copy)]
pub(super) struct Paths {
    /// Their share, if every branch went each way equally often. Equal shares mean equal paths, for a
    /// block and one that dominates it.
    pub(super) share: f64,
    /// A bit for the block itself, and for each that can come before it.
    own: u32,
    earlier: u32,
}

impl Paths {
    pub(super) fn excludes(self, other: Paths) -> bool {
        self.own & other.earlier == 0 && other.own & self.earlier == 0
    }
}

pub(super) fn is_same_share(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() < 1e-12
}

/// A value that one trip hands to the next, and that is no counter.
pub(super) struct CarriedValue {
    pub(super) node: NodeId,
    /// The leaf that the first trip gets.
    pub(super) first: ExprId,
    pub(super) next: NodeId,
}

#[derive(Default)]
pub(super) struct LoopBody {
    pub(super) graph: Graph,
    pub(super) counters: Vec<Recurrence>,
    pub(super) carried: Vec<CarriedValue>,
    /// In a segment of an outer loop, the registers that other segments set for it.
    pub(super) inputs: Vec<Reg>,
    pub(super) accesses: Vec<BodyAccess>,
    /// The mask of each way out of the loop, with the block that it leaves.
    pub(super) exits: Vec<(BlockId, NodeId)>,
    /// The node of each register that the loop sets once.
    pub(super) of_reg: HashMap<Reg, NodeId>,
}

struct Flattener<'a, 'b> {
    func: &'a Function,
    induction: &'a mut Induction<'b>,
    dependences: &'a Dependences<'b>,
    id: LoopId,
    /// The header, or the first block of a segment.
    entry: BlockId,
    body: LoopBody,
    of_value: HashMap<ValueId, NodeId>,
    /// The registers that vary from lane to lane, and that a segment does not compute.
    from_outside: HashMap<Reg, NodeId>,
    paths: HashMap<BlockId, Paths>,
    /// The mask of each edge, in the lanes that reach its start.
    conditions: HashMap<(BlockId, BlockId), NodeId>,
    /// The mask of a block, in the lanes that reach one that dominates it.
    masks: HashMap<(BlockId, BlockId), NodeId>,
    /// Whether lanes go on after one has left the loop, and so may compare poison.
    has_early_exit: bool,
}

impl LoopBody {
    /// The loop has one latch, no inner cycle and no barrier.
    pub(super) fn new<'b>(
        func: &Function,
        induction: &mut Induction<'b>,
        dependences: &Dependences<'b>,
    ) -> Result<LoopBody, Obstacle> {
        let (flow, id) = (induction.flow, dependences.id);
        let blocks = flow.loops.blocks(id);
        if blocks.len() > MOST_BLOCKS {
            return Err(Obstacle::TOO_LARGE);
        }
        let has_early_exit = induction.trips(func, id).only_exit().is_none_or(|exit| exit.exact.is_none());
        let mut this = Flattener::new(func, induction, dependences, blocks[0], has_early_exit);
        let nexts = this.header_values()?;
        for (place, &block) in blocks.iter().enumerate() {
            this.enter(block, place)?;
            for &inst in &func[block].insts {
                this.body.graph.origin = func[inst].origin;
                this.instruction(block, inst).map_err(|obstacle| obstacle.about(inst))?;
                if this.body.graph.ids().len() > MOST_NODES {
                    return Err(Obstacle::TOO_LARGE);
                }
            }
        }
        for (index, next) in nexts.into_iter().enumerate() {
            this.body.carried[index].next = this.value(next).map_err(|_| Obstacle::ODD_REGISTER)?;
        }
        Ok(this.body)
    }
}

/// Control flow.
impl<'a, 'b> Flattener<'a, 'b> {
    fn new(
        func: &'a Function,
        induction: &'a mut Induction<'b>,
        dependences: &'a Dependences<'b>,
        entry: BlockId,
        has_early_exit: bool,
    ) -> Self {
        let (id, (body, of_value, from_outside, paths, conditions, masks)) = (dependences.id, Default::default());
        Flattener {
            func,
            induction,
            dependences,
            id,
            entry,
            body,
            of_value,
            from_outside,
            paths,
            conditions,
            masks,
            has_early_exit,
        }
    }

    /// The predecessors that a trip can come from, each with its place among all.
    fn ways_in(&self, block: BlockId) -> Vec<(usize, BlockId)> {
        let preds = self.induction.flow.cfg.preds(block).iter().copied().enumerate();
        preds.filter(|&(_, pred)| self.conditions.contains_key(&(pred, block))).collect()
    }

    /// The nearest block that every way to this one passes.
    fn fork(&self, block: BlockId) -> BlockId {
        let doms = &self.induction.flow.doms;
        self.ways_in(block)
            .into_iter()
            .map(|(_, pred)| pred)
            .reduce(|a, b| doms.common_dominator(a, b))
            .unwrap_or(block)
    }

    /// Gives each phi of the header a node, and returns what comes round the loop for each carried one.
    fn header_values(&mut self) -> Result<Vec<ValueId>, Obstacle> {
        let (func, chains, header) = (self.func, self.induction.chains, self.entry);
        let mut nexts = Vec::new();
        for reg in self.induction.header_registers(func, self.id) {
            let (Some(phi), mode) = (chains.merge_behind(func, reg), func[reg].mode()) else { continue };
            let [(first, _), _] = self.induction.merged_leaves(func, self.id, reg).ok_or(Obstacle::ODD_REGISTER)?;
            check_mode(mode)?;
            let node = if let Some(counter) = self.induction.counter(func, self.id, reg, Reading::Wrapping) {
                let range = self.induction.facts.at(func, func.reg(reg), header).read(true);
                self.body.counters.push(counter);
                self.body.graph.node(Kind::Counter(self.body.counters.len() - 1), mode, &[], range)
            } else if nexts.len() < MOST_CARRIED {
                let node = self.body.graph.any(Kind::Carried(nexts.len()), mode, &[]);
                self.body.carried.push(CarriedValue { node, first, next: node });
                nexts.push(chains.merge_inputs(phi)[1]);
                node
            } else {
                return Err(Obstacle::TOO_LARGE);
            };
            self.of_value.insert(phi, node);
        }
        if chains.merges(header).iter().all(|phi| self.of_value.contains_key(phi)) {
            Ok(nexts)
        } else {
            Err(Obstacle::ODD_REGISTER)
        }
    }

    fn enter(&mut self, block: BlockId, place: usize) -> Result<(), Obstacle> {
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        let mut paths = Paths { share: 1.0, own: 1 << place, earlier: 1 << place };
        if place == 0 {
            self.paths.insert(block, paths);
            return Ok(());
        }
        paths.share = 0.0;
        let ways_in = self.ways_in(block);
        for &(_, pred) in &ways_in {
            let stays = |&&to: &&BlockId| flow.loops.contains(self.id, to) && self.conditions.contains_key(&(pred, to));
            let ways = flow.cfg.succs(pred).iter().filter(stays).count();
            paths.share += self.paths[&pred].share / ways as f64;
            paths.earlier |= self.paths[&pred].earlier;
        }
        self.paths.insert(block, paths);
        let fork = self.fork(block);
        for &phi in chains.merges(block) {
            let (mode, inputs) = (self.func[chains[phi].reg].mode(), chains.merge_inputs(phi));
            let mut merged = self.value(inputs[ways_in[0].0])?;
            for &(place, pred) in &ways_in[1..] {
                let (mask, value) = (self.edge_mask(fork, pred, block), self.value(inputs[place])?);
                merged = self.body.graph.blend(mode, mask, value, merged);
            }
            self.of_value.insert(phi, merged);
        }
        Ok(())
    }

    /// The lanes that reach `block`, of those that reach `from`, which dominates it.
    fn block_mask(&mut self, from: BlockId, block: BlockId) -> NodeId {
        let fork = self.fork(block);
        if block == from {
            return self.body.graph.constant(-1);
        } else if is_same_share(self.paths[&block].share, self.paths[&fork].share) {
            return self.block_mask(from, fork);
        } else if let Some(&known) = self.masks.get(&(from, block)) {
            return known;
        }
        let mut mask = self.body.graph.constant(0);
        for (_, pred) in self.ways_in(block) {
            let edge = self.edge_mask(from, pred, block);
            mask = self.body.graph.combine(Op::Or, mask, edge);
        }
        self.masks.insert((from, block), mask);
        mask
    }

    /// A blend, and no `and`: where the edge's start is not reached, its condition may be poison.
    fn edge_mask(&mut self, from: BlockId, start: BlockId, end: BlockId) -> NodeId {
        let (reached, none) = (self.block_mask(from, start), self.body.graph.constant(0));
        self.body.graph.blend(Mode::I32, reached, self.conditions[&(start, end)], none)
    }

    fn mask_unless_all(&mut self, block: BlockId) -> Option<NodeId> {
        let mask = self.block_mask(self.entry, block);
        self.body.graph.as_constant(mask).is_none_or(|bits| bits == 0).then_some(mask)
    }

    fn terminator(&mut self, block: BlockId, inst: InstId) -> Result<(), Obstacle> {
        let (func, flow) = (self.func, self.induction.flow);
        let mut edges: Vec<(BlockId, NodeId)> = Vec::new();
        match &func[inst].kind {
            &InstKind::Jump(to) => edges.push((to, self.body.graph.constant(-1))),
            &InstKind::Branch { condition, targets, .. } => {
                let (value, zero) = (self.tree(block, inst, condition)?, self.body.graph.constant(0));
                let is_zero = self.compare(Cond::Eq, Flags::NONE, func[condition].mode, [value, zero]);
                edges.extend([(targets[0], self.body.graph.not(is_zero)), (targets[1], is_zero)]);
            }
            InstKind::Switch(switch) if switch.cases.len() <= MOST_CASES => {
                let (value, mut any) = (self.tree(block, inst, switch.value)?, self.body.graph.constant(0));
                for &(case, to) in &switch.cases {
                    let case = self.body.graph.constant(case.into());
                    let is_equal = self.compare(Cond::Eq, Flags::NONE, func[switch.value].mode, [value, case]);
                    any = self.body.graph.combine(Op::Or, any, is_equal);
                    edges.push((to, is_equal));
                }
                edges.push((switch.default, self.body.graph.not(any)));
            }
            _ => return Err(Obstacle::new("many-ways", "it chooses among too many ways to follow them all")),
        }
        for &to in flow.cfg.succs(block) {
            let none = self.body.graph.constant(0);
            let ways = edges.iter().filter(|edge| edge.0 == to);
            let condition = ways.fold(none, |all, edge| self.body.graph.combine(Op::Or, all, edge.1));
            self.conditions.insert((block, to), condition);
            if !flow.loops.contains(self.id, to) {
                let leaving = self.edge_mask(self.entry, block, to);
                self.body.exits.push((block, leaving));
            }
        }
        Ok(())
    }
}

fn check_mode(mode: Mode) -> Result<(), Obstacle> {
    let is_scalar = mode.is_int() || mode.is_float();
    if is_scalar {
        Ok(())
    } else {
        Err(Obstacle::new("not-scalar", "it works on condition flags or on vectors already"))
    }
}

/// Values.
impl Flattener<'_, '_> {
    fn instruction(&mut self, block: BlockId, inst: InstId) -> Result<(), Obstacle> {
        let (func, chains) = (self.func, self.induction.chains);
        match func[inst].kind {
            _ if !func[func[inst].clobbers].is_empty() => Err(Obstacle::ODD_REGISTER),
            _ if func[inst].is_terminator() => self.terminator(block, inst),
            InstKind::Set { dest: Dest::Reg(reg), src } if !func[reg].is_hard() => {
                let node = self.tree(block, inst, src)?;
                self.of_value.extend(chains.defs(inst).map(|value| (value, node)));
                self.body.of_reg.insert(reg, node);
                Ok(())
            }
            InstKind::Set { dest: Dest::Mem { address, mem }, src } => {
                let value = self.tree(block, inst, src)?;
                self.access(block, inst, Access { address, mem, mode: func[src].mode, is_store: true }, Some(value))?;
                Ok(())
            }
            InstKind::Call(_) | InstKind::Opaque(_) => Err(Obstacle::CALL),
            _ => Err(Obstacle::ODD_REGISTER),
        }
    }

    /// Lists an access, and gives the node of its value.
    fn access(
        &mut self,
        block: BlockId,
        inst: InstId,
        access: Access,
        stored: Option<NodeId>,
    ) -> Result<NodeId, Obstacle> {
        let address = self.tree(block, inst, access.address)?;
        let index = self.body.accesses.len();
        let reference = self.dependences.references.get(index).filter(|reference| reference.access == access);
        let is_affine = self.dependences.address(reference.ok_or(Obstacle::TOO_LARGE)?).is_some();
        let address = (!is_affine).then_some(address);
        let mask = self.mask_unless_all(block);
        let value = stored.unwrap_or_else(|| self.body.graph.any(Kind::Load(index), access.mode, address.as_slice()));
        self.body.accesses.push(BodyAccess { value, address, mask, paths: self.paths[&block] });
        Ok(value)
    }

    fn value(&mut self, value: ValueId) -> Result<NodeId, Obstacle> {
        let reg = self.induction.chains[value].reg;
        match self.of_value.get(&value).or_else(|| self.from_outside.get(&reg)) {
            Some(&node) => Ok(node),
            None => self.invariant(self.func.reg(reg), value),
        }
    }

    /// A value from before the loop. Its register still has it there, as the header has no phi of it.
    fn invariant(&mut self, leaf: ExprId, value: ValueId) -> Result<NodeId, Obstacle> {
        let (mode, chains) = (self.func[leaf].mode, self.induction.chains);
        check_mode(mode)?;
        if mode.is_float() || !chains.is_ssa(chains[value].reg) {
            return Ok(self.body.graph.any(Kind::Invariant(leaf), mode, &[]));
        }
        let range = self.induction.facts.at(self.func, leaf, self.entry).read(true);
        Ok(self.body.graph.node(Kind::Invariant(leaf), mode, &[], range))
    }

    /// Where lanes go on after an exit, a mask must not be poison, whatever they find there.
    fn compare(&mut self, cond: Cond, flags: Flags, mode: Mode, operands: [NodeId; 2]) -> NodeId {
        let graph = &mut self.body.graph;
        if !self.has_early_exit {
            return graph.comparison(cond, flags, mode, operands);
        }
        let freeze = Expr::new(Op::Freeze, mode, &[]);
        let frozen = operands.map(|id| if graph[id].is_defined { id } else { graph.operation(&freeze, mode, &[id]) });
        graph.comparison(cond, Flags::NONE, mode, frozen)
    }

    fn tree(&mut self, block: BlockId, inst: InstId, tree: ExprId) -> Result<NodeId, Obstacle> {
        let (func, expr) = (self.func, self.func[tree]);
        check_mode(expr.mode)?;
        match expr.op {
            Op::Int(value) => return Ok(self.body.graph.constant(value.into())),
            Op::Reg(reg) => {
                return self.value(self.induction.chains.value_read(inst, reg).ok_or(Obstacle::ODD_REGISTER)?);
            }
            _ if expr.is_leaf() => return Ok(self.body.graph.any(Kind::Invariant(tree), expr.mode, &[])),
            Op::Load(mem) => {
                let load = Access { address: expr.operand(0), mem, mode: expr.mode, is_store: false };
                return self.access(block, inst, load, None);
            }
            op if op.tests_overflow() => {
                return Err(Obstacle::new("overflow", "it checks its arithmetic for overflow"));
            }
            _ => {}
        }
        let from = func[expr.operand(0)].mode;
        let mut operands = Vec::with_capacity(3);
        for &operand in expr.operands() {
            operands.push(self.tree(block, inst, operand)?);
        }
        if let Op::Cmp(cond) = expr.op {
            let mask = self.compare(cond, expr.flags, from, [operands[0], operands[1]]);
            return Ok(self.body.graph.truth(mask));
        }
        if expr.op == Op::Select && self.has_early_exit {
            let zero = self.body.graph.constant(0);
            let mask = self.compare(Cond::Ne, Flags::NONE, from, [operands[0], zero]);
            return Ok(self.body.graph.blend(expr.mode, mask, operands[1], operands[2]));
        }
        let may_fail =
            expr.op.is_division() && self.body.graph.as_constant(operands[1]).is_none_or(|by| by == 0 || by == -1);
        if may_fail && self.has_early_exit {
            return Err(Obstacle::new("division", "a division could fail in a trip that the loop never makes"));
        } else if may_fail && let Some(mask) = self.mask_unless_all(block) {
            let one = self.body.graph.constant(1);
            operands[1] = self.body.graph.blend(expr.mode, mask, operands[1], one);
        }
        Ok(self.body.graph.operation(&expr, from, &operands))
    }
}
