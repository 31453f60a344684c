//! From selected RTL to [`Code`]: blocks and edges. [`super::operands`] does the patterns.

mod calls;

use regalloc2::{Block, Operand, OperandConstraint, OperandKind, OperandPos, PRegSet, VReg};
use smallvec::SmallVec;

use super::code::{Code, CodeBlock, Exit, Kind, MachineInst, since};
use super::exceptions::{Handlers, LANDING};
use super::float_steps::FloatStep;
use super::instrument::THREAD_GUARD;
use super::pairs::{Fate, Pairs};
use super::prepare::Prepared;
use super::registers::class_of;
use super::simd::crossed_by_wide_values;
use super::values::Values;
use super::{Refusal, Unit};
use crate::analysis::Frequencies;
use crate::dataflow::{Def, ValueId};
use crate::rtl::{BlockId, Builtin, ExprId, FrameOp, Function, HashMap, HashSet, Id, IdMap, InstId, InstKind, Mode};
use crate::target::Action;

/// A block that runs less often than this, for each trip of its loop, is cold.
const COLD_SHARE: f64 = 0.02;
/// A constant sinks to an edge that takes less than this share of the runs of its block: clearly under half.
const DEFER_SHARE: f64 = 0.45;

/// A block of the function, or a new one on an edge of it.
#[derive(Clone, Copy)]
enum Site {
    Block(BlockId),
    Edge(BlockId, BlockId),
}

/// Where a site goes, from the block at some place in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Before,
    At,
    After,
}

pub(super) struct Lowering<'a> {
    pub(super) unit: &'a Unit<'a>,
    prepared: &'a Prepared<'a>,
    pub(super) handlers: &'a Handlers,
    /// For each handler, the values in which its call leaves the exception and the selector.
    pub(super) arrivals: HashMap<usize, [VReg; 2]>,
    pub(super) func: &'a Function,
    pub(super) values: &'a Values<'a>,
    frequencies: &'a Frequencies,
    pub(super) code: Code,
    /// The block being lowered.
    pub(super) block: BlockId,
    /// The instruction being lowered.
    source: Option<InstId>,
    /// The instructions across which a call would have to keep more than a word of a register.
    crossed_by_wide_values: HashSet<InstId>,
    /// Whether the one being lowered is among them.
    is_crossed: bool,
    /// For each value, the merge whose register it took over through tied operands.
    pub(super) origins: IdMap<ValueId, Option<ValueId>>,
    numbers: IdMap<BlockId, u32>,
    edge_numbers: HashMap<(BlockId, BlockId), u32>,
    /// The constants that are made on the edges that need them, and not where the RTL has them.
    deferred: IdMap<ValueId, Option<ExprId>>,
    pairs: Pairs,
    /// Whether the convention's register for the address of a callee is not reserved.
    has_callee_register: bool,
    /// Whether a call that ends the function may be a jump. Nothing in the frame can be in use during it.
    allows_tail_calls: bool,
}

pub(super) fn lower(
    unit: &Unit<'_>,
    prepared: &Prepared<'_>,
    handlers: &Handlers,
    values: &Values<'_>,
    frequencies: &Frequencies,
) -> Result<Code, Refusal> {
    let func = &*prepared.func;
    let modes: Vec<Mode> = values.chains.values().map(|value| func[values.chains[value].reg].mode()).collect();
    let grows_stack = |(_, id): (_, InstId)| matches!(func[id].kind, InstKind::Frame(_));
    let attributes = &unit.globals[func.symbol].attributes;
    let is_callee_register = |name: &String| unit.registers.named(unit.target, name) == Some(unit.registers.callee);
    let has_callee_register = !attributes.reserved_registers.iter().any(is_callee_register);
    // A callee must find the stack aligned, and a function that aligns it may not have been called so.
    let may_jump = !attributes.no_tail_calls && attributes.align_stack.is_none() && has_callee_register;
    let mut this = Lowering {
        unit,
        prepared,
        handlers,
        arrivals: HashMap::default(),
        func,
        values,
        frequencies,
        block: func.entry(),
        source: None,
        crossed_by_wide_values: if func.has_simd() {
            crossed_by_wide_values(func, values.flow)
        } else {
            HashSet::default()
        },
        is_crossed: false,
        origins: IdMap::filled(modes.len(), None),
        code: Code::new(func, modes),
        numbers: IdMap::filled(func.block_bound(), 0),
        edge_numbers: HashMap::default(),
        deferred: IdMap::default(),
        pairs: Pairs::find(unit, func, values),
        has_callee_register,
        allows_tail_calls: may_jump
            && [prepared.incoming, prepared.outgoing, prepared.canary] == [None; 3]
            && func.used_slots().is_empty()
            && !super::queries::exposes_frame(func)
            && !values.chains.calls_returns_twice()
            && !func.all_insts().any(grows_stack),
    };
    let sites = this.order_sites()?;
    this.defer_constants();
    sites.into_iter().try_for_each(|site| this.site(site))?;
    this.list_predecessors();
    Ok(this.code)
}

/// Blocks and edges.
impl Lowering<'_> {
    /// Numbers the blocks, with a new one on each critical edge, to take its moves. One on a back edge goes
    /// at the end of its loop, after those of inner loops, and any other just before its target.
    fn order_sites(&mut self) -> Result<Vec<Site>, Refusal> {
        let (func, loops, cfg) = (self.func, &self.values.flow.loops, &self.values.flow.cfg);
        let mut sites = Vec::new();
        let mut indirect_jumps = 0;
        for &from in loops.order() {
            sites.push(((loops.place(from), Side::At, 0), Site::Block(from)));
            let terminator = &func[func.terminator(from)].kind;
            indirect_jumps += u32::from(matches!(terminator, InstKind::IndirectJump { .. }));
            let needs_block = |&&to: &&BlockId| cfg.preds(to).len() > 1 && !matches!(terminator, InstKind::Jump(_));
            for &to in cfg.succs(from).iter().filter(needs_block) {
                let key = match loops.headed_by(to).filter(|&id| loops.contains(id, from)) {
                    Some(id) => {
                        (loops.place(to) + loops.blocks(id).len() as u32 - 1, Side::After, u32::MAX - loops.depth(id))
                    }
                    None if loops.place(to) <= loops.place(from) => (loops.place(from), Side::After, 0),
                    None => (loops.place(to), Side::Before, 0),
                };
                sites.push((key, Site::Edge(from, to)));
            }
        }
        if indirect_jumps > 1 {
            return Err("it has several indirect jumps; run `select` on it".into());
        }
        sites.sort_by_key(|site| site.0);
        for (number, site) in sites.iter().enumerate() {
            match site.1 {
                Site::Block(block) => self.numbers[block] = number as u32,
                Site::Edge(from, to) => _ = self.edge_numbers.insert((from, to), number as u32),
            }
        }
        Ok(sites.into_iter().map(|site| site.1).collect())
    }

    /// A constant that only a merge reads is set before a branch, on behalf of one of its edges.
    fn defer_constants(&mut self) {
        let (func, values, flow) = (self.func, self.values, self.values.flow);
        for &block in flow.loops.order() {
            for &merge in values.chains.merges(block) {
                for (&input, &pred) in values.chains.merge_inputs(merge).iter().zip(flow.cfg.preds(block)) {
                    let root = values.root(input);
                    if let Def::Inst(id) = values.chains[root].def
                        && let Some((_, src)) = func[id].as_set()
                        && func[src].is_leaf()
                        && values.result(id) == Some(root)
                        && values.read_count(root) == 1
                        && flow.cfg.succs(pred).len() <= 2
                        && self.edge_frequency(pred, block)
                            < DEFER_SHARE * self.frequencies.block(values.chains[root].block)
                    {
                        self.deferred[root] = Some(src);
                    }
                }
            }
        }
    }

    fn edge_frequency(&self, from: BlockId, to: BlockId) -> f64 {
        let succs = self.values.flow.cfg.succs(from).len();
        let chance =
            if succs > 2 { 1.0 / succs as f64 } else { self.frequencies.probability(self.values.flow, from, to) };
        self.frequencies.block(from) * chance
    }

    fn successor(&self, from: BlockId, to: BlockId) -> Block {
        Block::new(self.edge_numbers.get(&(from, to)).copied().unwrap_or(self.numbers[to]) as usize)
    }

    fn site(&mut self, site: Site) -> Result<(), Refusal> {
        let (func, loops, start) = (self.func, &self.values.flow.loops, self.code.insts.len());
        let (home, frequency, label) = match site {
            Site::Block(block) => (block, self.frequencies.block(block), func[block].label),
            Site::Edge(from, to) => {
                let outer = if loops.block_depth(from) < loops.block_depth(to) { from } else { to };
                (outer, self.edge_frequency(from, to), None)
            }
        };
        let around = loops.loop_of(home);
        let trips = around.map_or(1.0, |id| self.frequencies.block(loops.header(id)));
        self.code.blocks.push(CodeBlock {
            frequency,
            label,
            source: Some(if let Site::Edge(from, to) = site { (from, Some(to)) } else { (home, None) }),
            is_cold: frequency < COLD_SHARE * trips && frequency < 1.0,
            loop_depth: loops.block_depth(home),
            in_innermost_loop: around.is_some_and(|id| loops.is_innermost(id)),
            ..CodeBlock::default()
        });
        match site {
            Site::Block(block) => self.body(block)?,
            Site::Edge(from, to) => {
                self.source = Some(func.terminator(from));
                self.jump(from, to)?;
            }
        }
        self.current().insts = since(start, &self.code.insts);
        let terminator = self.code.insts.len() - 1;
        self.code.insts[terminator].is_branch = self.current().exit != Exit::Leave;
        Ok(())
    }

    fn current(&mut self) -> &mut CodeBlock {
        let last = self.code.blocks.len() - 1;
        &mut self.code.blocks[last]
    }

    fn list_predecessors(&mut self) {
        let code = &mut self.code;
        let mut edges: Vec<(Block, Block)> = Vec::with_capacity(2 * code.blocks.len());
        for (from, block) in code.blocks.iter().enumerate() {
            edges.extend(super::code::part(&code.blocks_listed, &block.succs).iter().map(|&to| (to, Block::new(from))));
        }
        edges.sort_unstable();
        for into_one in edges.chunk_by(|a, b| a.0 == b.0) {
            let start = code.blocks_listed.len();
            code.blocks_listed.extend(into_one.iter().map(|edge| edge.1));
            code.blocks[into_one[0].0.index()].preds = since(start, &code.blocks_listed);
        }
        // An indirect jump lands on its edge's block, so the label belongs there.
        let indirect = self
            .edge_numbers
            .iter()
            .filter(|(edge, _)| matches!(self.func[self.func.terminator(edge.0)].kind, InstKind::IndirectJump { .. }));
        for (&(_, to), &edge) in indirect {
            code.blocks[edge as usize].label = code.blocks[self.numbers[to] as usize].label.take();
        }
    }

    fn jump(&mut self, from: BlockId, to: BlockId) -> Result<(), Refusal> {
        let (chains, start) = (self.values.chains, self.code.vregs_listed.len());
        let index = self.values.flow.cfg.pred_index(to, from).unwrap_or(0);
        for &merge in chains.merges(to) {
            let root = self.values.root(chains.merge_inputs(merge)[index]);
            let vreg = match self.deferred[root] {
                Some(constant) => self.constant(constant)?,
                None => self.vreg(root),
            };
            self.code.vregs_listed.push(vreg);
        }
        self.current().passed = since(start, &self.code.vregs_listed);
        self.code.blocks_listed.push(Block::new(self.numbers[to] as usize));
        let only = since(self.code.blocks_listed.len() - 1, &self.code.blocks_listed);
        (self.current().targets, self.current().succs) = (only.clone(), only);
        self.push(Kind::Jump, self.code.operands.len(), PRegSet::empty());
        Ok(())
    }

    fn branch(&mut self, id: InstId, exit: Exit) -> Result<(), Refusal> {
        let (block, flow, start) = (self.block, self.values.flow, self.code.blocks_listed.len());
        let mut targets: SmallVec<[BlockId; 2]> = SmallVec::new();
        self.func[id].for_each_target(|target| targets.push(target));
        for &to in targets.iter().chain(flow.cfg.succs(block)) {
            self.code.blocks_listed.push(self.successor(block, to));
        }
        let (middle, end) = ((start + targets.len()) as u32, self.code.blocks_listed.len() as u32);
        let taken = targets.first().map_or(0.0, |&first| self.frequencies.probability(flow, block, first));
        let current = self.current();
        (current.targets, current.succs, current.exit, current.taken) =
            (start as u32..middle, middle..end, exit, taken);
        if matches!(exit, Exit::Unwind { .. }) {
            self.simple(Kind::Jump, &[]);
            return Ok(());
        }
        match self.pairs.fate(id) {
            Fate::Hosts(pair) => self.pattern(&pair),
            _ => self.pattern(&[id]),
        }
    }
}

/// Instructions.
impl Lowering<'_> {
    #[inline]
    pub(super) fn vreg(&self, root: ValueId) -> VReg {
        VReg::new(root.index(), class_of(self.code.modes[root.index()]))
    }

    pub(super) fn new_vreg(&mut self, mode: Mode) -> VReg {
        self.code.modes.push(mode);
        VReg::new(self.code.modes.len() - 1, class_of(mode))
    }

    /// Adds an instruction whose operands are the last ones, from `first_operand` on.
    pub(super) fn push(&mut self, kind: Kind, first_operand: usize, clobbered: PRegSet) {
        let sets = &mut self.code.clobber_sets;
        let clobbers = sets.iter().position(|&set| set == clobbered).unwrap_or_else(|| {
            sets.push(clobbered);
            sets.len() - 1
        }) as u32;
        let operands = since(first_operand, &self.code.operands);
        self.code.insts.push(MachineInst { kind, operands, clobbers, is_branch: false, source: self.source });
    }

    pub(super) fn simple(&mut self, kind: Kind, operands: &[Operand]) {
        self.code.operands.extend(operands);
        self.push(kind, self.code.operands.len() - operands.len(), PRegSet::empty());
    }

    /// Defines a value that no instruction sets.
    fn undefined(&mut self, value: ValueId) {
        if self.values.read_count(value) > 0 {
            let anywhere = Operand::new(self.vreg(value), OperandConstraint::Any, OperandKind::Def, OperandPos::Late);
            self.simple(Kind::Define, &[anywhere]);
        }
    }

    fn entry(&mut self) {
        let chains = self.values.chains;
        let on_entry = chains.values().rev().take_while(|&value| !matches!(chains[value].def, Def::Inst(_)));
        let (mut params, mut unset) = (Vec::new(), Vec::new());
        for value in on_entry.filter(|&value| chains[value].def == Def::Entry && self.values.read_count(value) > 0) {
            match self.prepared.params.iter().find(|param| param.0 == chains[value].reg) {
                Some(&(_, register)) => params.push(Operand::reg_fixed_def(self.vreg(value), register)),
                None => unset.push(value),
            }
        }
        self.simple(Kind::Define, &params);
        unset.into_iter().for_each(|value| self.undefined(value));
    }

    fn body(&mut self, block: BlockId) -> Result<(), Refusal> {
        let (func, chains, start) = (self.func, self.values.chains, self.code.vregs_listed.len());
        self.block = block;
        for &merge in chains.merges(block) {
            self.code.vregs_listed.push(self.vreg(merge));
            self.origins[merge] = Some(merge);
        }
        self.current().params = since(start, &self.code.vregs_listed);
        if block == func.entry() {
            self.entry();
        }
        for (place, &id) in func[block].insts.iter().enumerate() {
            self.source = Some(id);
            self.is_crossed = self.crossed_by_wide_values.contains(&id);
            chains.defs(id).take(func[func[id].clobbers].len()).for_each(|value| self.undefined(value));
            match &func[id].kind {
                InstKind::Call(call)
                    if call.must_tail || self.is_tail_call(id, call, &func[block].insts[place + 1..]) =>
                {
                    self.current().exit = Exit::Leave;
                    return self.call(id, call, true);
                }
                InstKind::Opaque(opaque) if self.jumps_to_library(opaque, &func[block].insts[place + 1..]) => {
                    return self.library_tail_call(id);
                }
                _ => self.instruction(id)?,
            }
        }
        Ok(())
    }

    fn instruction(&mut self, id: InstId) -> Result<(), Refusal> {
        let (func, values) = (self.func, self.values);
        match &func[id].kind {
            InstKind::Set { .. } if values.needs_no_code(id) => {}
            InstKind::Set { .. } if values.result(id).is_some_and(|value| self.deferred[value].is_some()) => {}
            InstKind::Set { .. } => match self.pairs.fate(id) {
                Fate::Alone => self.pattern(&[id])?,
                Fate::Hosts(pair) => self.pattern(&pair)?,
                Fate::Joined => {}
            },
            InstKind::Call(call) => self.call(id, call, false)?,
            InstKind::Opaque(opaque) if opaque.name == LANDING => self.landing(id),
            InstKind::Opaque(opaque) if opaque.assembly.is_some() => self.inline_assembly(id, opaque)?,
            InstKind::Opaque(opaque) if opaque.name == THREAD_GUARD => self.thread_guard(id),
            InstKind::Opaque(opaque) if let Some(step) = FloatStep::named(&opaque.name) => self.float_step(id, step)?,
            InstKind::Opaque(opaque) if let Some(builtin) = Builtin::named(&opaque.name) => {
                self.builtin(id, builtin, opaque)?;
            }
            InstKind::Opaque(opaque) => self.opaque(id, opaque)?,
            InstKind::Frame(FrameOp::Allocate { size, align, .. }) => {
                let operands =
                    [Operand::reg_def_at_start(self.only_output(id)), Operand::reg_use(self.leaf(id, *size)?)];
                self.simple(Kind::Allocate { align: *align }, &operands);
            }
            InstKind::Frame(FrameOp::Save(_)) => {
                self.simple(Kind::SaveStack, &[Operand::reg_def(self.only_output(id))])
            }
            InstKind::Frame(FrameOp::Restore(mark)) => {
                let mark = self.leaf(id, *mark)?;
                self.simple(Kind::RestoreStack, &[Operand::reg_use(mark)]);
            }
            InstKind::Frame(FrameOp::VaStart(_)) => {}
            InstKind::Jump(to) => self.jump(self.block, *to)?,
            InstKind::Branch { .. } if let Some(handler) = self.handlers.number(id) => {
                self.branch(id, Exit::Unwind { handler })?
            }
            InstKind::Branch { .. } => self.branch(id, Exit::Branch)?,
            InstKind::Table { .. } => self.branch(id, Exit::Table)?,
            InstKind::IndirectJump { targets, .. } if !targets.is_empty() => self.branch(id, Exit::Indirect)?,
            InstKind::Return(results) => {
                let vregs = results.iter().map(|&result| self.leaf(id, result)).collect::<Result<Vec<_>, _>>()?;
                let operands = self.in_result_registers(&vregs, Operand::reg_fixed_use)?;
                self.current().exit = Exit::Leave;
                self.simple(Kind::Return, &operands);
            }
            InstKind::Unreachable | InstKind::IndirectJump { .. } => {
                self.current().exit = Exit::Leave;
                self.simple(Kind::Trap, &[]);
            }
            InstKind::Parallel(_) | InstKind::Switch(_) => return Err(self.no_instruction(id)),
        }
        Ok(())
    }

    pub(super) fn only_output(&self, id: InstId) -> VReg {
        self.vreg(self.values.outputs(id).next().expect("this instruction sets a register"))
    }

    pub(super) fn no_instruction(&self, id: InstId) -> Refusal {
        let advice = if self.func.selected { "" } else { "; run `select` on it" };
        format!("`{}` is no instruction of {}{advice}", self.func.show(self.unit.globals, id), self.unit.target.name())
    }

    /// A virtual register with the value of a leaf.
    pub(super) fn leaf(&mut self, id: InstId, tree: ExprId) -> Result<VReg, Refusal> {
        let expr = &self.func[tree];
        if !expr.is_leaf() || !(expr.mode.is_int() || expr.mode.is_float() || expr.mode.is_simd()) {
            return Err(self.no_instruction(id));
        }
        match self.values.read(id, tree) {
            Some(root) => Ok(self.vreg(root)),
            None => self.constant(tree),
        }
    }

    fn constant(&mut self, tree: ExprId) -> Result<VReg, Refusal> {
        let vreg = self.new_vreg(self.func[tree].mode);
        if !self.matched(&[Action::Value(tree)], &[], &[(vreg, self.func[tree].mode)]) {
            return Err(format!("no pattern makes `{}`", self.func.show(self.unit.globals, tree)));
        }
        Ok(vreg)
    }
}
