//! Common subexpressions over the dominator tree, repeated loads, loads after stores, and repeated
//! calls that have no effect.
//!
//! ```text
//! %x = add %a, %b              %x = add %a, %b
//! store [%p], %x               store [%p], %x
//! %y = add %b, %a       =>     %y = %x
//! %z = load [%p]               %z = %x
//! return mul %y, %z            return mul %x, %x
//! ```
//!
//! A repeat becomes a copy, which nothing reads and `dce` then removes. No edge changes.

use crate::analysis::memory::{MemorySsa, reads_unnamed};
use crate::analysis::value_numbers::{Number, ValueNumbers};
use crate::cfg::{EditCursor, Flow, LoopForest};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{
    Access, Argument, BlockId, ClobberSet, Dest, ExprId, Flags, Function, HashMap, Id, IdMap, Inst, InstId, InstKind,
    LaneMask, MemId, Mode, Op, Reg,
};
use crate::target::{Cost, Target};

pub(crate) const PASS: Pass =
    Pass::new("cse", "reuses values that were computed, loaded or stored before", run).assuming_single_return();

/// A leaf that holds the value of an expression, or the bytes at an address, from `inst` on.
#[derive(Clone, Copy)]
struct Available {
    value: ExprId,
    inst: InstId,
    block: BlockId,
    /// For a load, its facts: its value is only as right as they are.
    relied_on: Option<MemId>,
    /// The entry for the same key that this one hides.
    hidden: u32,
}

/// Entries by key. Blocks come in the dominator tree's preorder, so an entry that does not dominate
/// the current block never will again.
struct Table<Key> {
    /// Entries count from 1.
    latest: IdMap<Key, u32>,
    entries: Vec<Available>,
}

impl<Key: Id> Table<Key> {
    fn new(func: &Function) -> Table<Key> {
        Table { latest: IdMap::filled(func.expr_bound(), 0), entries: Vec::with_capacity(func.inst_count()) }
    }

    fn find(&mut self, flow: &Flow, key: Key, block: BlockId) -> Option<Available> {
        loop {
            let entry = self.entries[self.latest[key].checked_sub(1)? as usize];
            if flow.doms.dominates(entry.block, block) {
                return Some(entry);
            }
            self.latest[key] = entry.hidden;
        }
    }

    fn add(&mut self, key: Key, value: ExprId, inst: InstId, block: BlockId, relied_on: Option<MemId>) {
        let hidden = std::mem::replace(&mut self.latest[key], self.entries.len() as u32 + 1);
        self.entries.push(Available { value, inst, block, relied_on, hidden });
    }
}

/// What comes before a place in the loop forest's order.
#[derive(Clone, Copy, Default)]
struct Passed {
    calls: u32,
    finished_loops: u32,
}

struct Eliminator<'a> {
    target: &'a Target,
    flow: &'a Flow,
    chains: &'a Chains,
    memory: MemorySsa<'a>,
    numbers: ValueNumbers,
    values: Table<Number>,
    /// What was last loaded from or stored to each address.
    contents: Table<ExprId>,
    /// The latest call of each address with each list of arguments, its block and its result.
    calls: HashMap<(ExprId, Vec<Argument>), (InstId, BlockId, Reg)>,
    replacement: IdMap<Reg, Option<ExprId>>,
    /// By position.
    passed: Vec<Passed>,
    edits: EditCursor,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut pass = Eliminator {
        target: cx.target,
        flow: &flow,
        chains: &chains,
        memory: cx.memory(func, &flow, &chains),
        numbers: ValueNumbers::with_capacity(func.inst_count() / 2),
        values: Table::new(func),
        contents: Table::new(func),
        calls: HashMap::default(),
        replacement: IdMap::filled(func.reg_bound(), None),
        passed: survey(func, &flow.loops),
        edits: EditCursor::default(),
    };
    for &block in flow.doms.preorder() {
        for place in 0..func[block].insts.len() {
            let inst = func[block].insts[place];
            if chains.uses(inst).iter().any(|read| pass.replacement[read.reg].is_some()) {
                pass.edits.substitute(func, inst, |reg| pass.replacement[reg]);
            }
            pass.visit(func, cx, inst, block);
        }
    }
    cx.finish(func, pass.edits)
}

/// What comes before each position.
fn survey(func: &Function, loops: &LoopForest) -> Vec<Passed> {
    let (mut all, mut passed) = (Vec::with_capacity(func.inst_count()), Passed::default());
    let mut previous = None;
    for &block in loops.order() {
        passed.finished_loops += u32::from(previous.is_some_and(|id| !loops.contains(id, block)));
        previous = loops.loop_of(block);
        for &id in &func[block].insts {
            all.push(passed);
            passed.calls += u32::from(func[id].makes_call());
        }
    }
    all
}

impl Eliminator<'_> {
    /// Reuses or records what an instruction computes.
    fn visit(&mut self, func: &mut Function, cx: &mut Context<'_>, inst: InstId, block: BlockId) {
        let is_fixed = |tree: ExprId| !func.has_load(tree) && self.chains.is_ssa_tree(func, tree);
        if let InstKind::Set { dest: Dest::Mem { address, mem }, src } = func[inst].kind {
            if func[src].is_leaf() && is_fixed(src) && is_fixed(address) && !func[mem].volatile {
                self.contents.add(address, src, inst, block, None);
            }
            return;
        }
        let Some((dest, src)) = func[inst].as_plain_set() else { return self.visit_call(func, cx, inst, block) };
        let expr = func[src];
        if expr.is_leaf() {
            // A copy that a pass before has left behind.
            let is_scalar = expr.mode.lanes() == 1 && expr.mode != Mode::Flags;
            if is_scalar && !func.selected && self.chains.is_ssa(dest) && is_fixed(src) && cx.allow("copies") {
                self.replacement[dest] = Some(src);
            }
            return;
        }
        let has_fixed_operands = expr.operands().iter().all(|&operand| is_fixed(operand));
        if !has_fixed_operands || func.has_volatile(src) || !self.target.can_copy(expr.mode) {
            return;
        }
        let reused = match expr.op {
            Op::Load(mem) => {
                let load = Access { address: expr.operand(0), mem, mode: expr.mode, is_store: false };
                self.visit_load(func, cx, (dest, load), inst, block)
            }
            _ => self.visit_operation(func, cx, (dest, src), inst, block),
        };
        if let Some(value) = reused {
            self.edits.set(func, inst, dest, value);
            if self.chains.is_ssa(dest) && func[value].is_leaf() {
                self.replacement[dest] = Some(value);
            }
        }
    }

    /// Reuses or records the result of a call that has no effect.
    fn visit_call(&mut self, func: &mut Function, cx: &mut Context<'_>, inst: InstId, block: BlockId) {
        let Inst { kind: InstKind::Call(call), clobbers: ClobberSet::EMPTY, precise: false, .. } = &func[inst] else {
            return;
        };
        let (&[dest], effects) = (&call.results[..], call.effects) else { return };
        let varies = |tree: ExprId| !func[tree].is_leaf() || !self.chains.is_ssa_tree(func, tree);
        if effects.is_observable()
            || effects.hint
            || call.safepoint.is_some()
            || func.selected
            || func[inst].any_tree(varies)
        {
            return;
        }
        let key = (call.callee, call.arguments.clone());
        if let Some(&(first, first_block, result)) = self.calls.get(&key)
            && self.flow.doms.dominates(first_block, block)
            && func[result].mode() == func[dest].mode()
            && !(reads_unnamed(&func[inst]) && self.memory.is_fed_between(func, first, inst))
            && cx.allow("calls")
        {
            self.edits.set(func, inst, dest, func.reg(result));
            if self.chains.is_ssa(dest) {
                self.replacement[dest] = Some(func.reg(result));
            }
        } else if self.chains.is_ssa(dest) {
            self.calls.insert(key, (inst, block, dest));
        }
    }

    /// The register of an equal operation, if that is worth reusing.
    fn visit_operation(
        &mut self,
        func: &mut Function,
        cx: &mut Context<'_>,
        (dest, src): (Reg, ExprId),
        inst: InstId,
        block: BlockId,
    ) -> Option<ExprId> {
        let number = self.numbers.of_tree(func, src, Flags::NONE, &|_, reg| Number::of_leaf(func.reg(reg)));
        if let Some(first) = self.values.find(self.flow, number, block)
            && !self.is_cheaper_again(func, src, &first, inst, block)
            && cx.allow("expressions")
        {
            self.share_flags(func, first.inst, func[src].flags);
            return Some(first.value);
        }
        if self.chains.is_ssa(dest) {
            self.values.add(number, func.reg(dest), inst, block, None);
        }
        None
    }

    /// Leaves the first computation only the promises that its repeat makes too.
    fn share_flags(&mut self, func: &mut Function, first: InstId, flags: Flags) {
        if let Some((dest, src)) = func[first].as_set()
            && !flags.contains(func[src].flags)
        {
            let src = func.intern(func[src].with_flags(func[src].flags & flags));
            self.edits.set(func, first, dest, src);
        }
    }

    /// Whether the value takes one simple instruction on at most one register, and keeping it would
    /// hold a register across a call or a loop.
    fn is_cheaper_again(&self, func: &Function, src: ExprId, first: &Available, inst: InstId, block: BlockId) -> bool {
        let [then, now] = [first.inst, inst].map(|inst| self.passed[self.chains.position(inst) as usize]);
        let loops = &self.flow.loops;
        let still_inside = loops.loop_of(first.block).is_none_or(|id| loops.contains(id, block));
        if then.calls == now.calls && (then.finished_loops == now.finished_loops || !still_inside) {
            return false;
        }
        let mut registers = 0;
        func.for_each_read(src, LaneMask::ALL, &mut |_, _| registers += 1);
        let expr = &func[src];
        registers <= 1 && expr.op != Op::Freeze && self.target.op_cost(expr.op, expr.mode).speed <= Cost::SIMPLE.speed
    }

    /// What a load gives, if an earlier access to its address shows that.
    fn visit_load(
        &mut self,
        func: &mut Function,
        cx: &mut Context<'_>,
        (dest, load): (Reg, Access),
        inst: InstId,
        block: BlockId,
    ) -> Option<ExprId> {
        let mut reused = None;
        if let Some(earlier) = self.contents.find(self.flow, load.address, block)
            && let Some(value) = as_loaded(func, &earlier, load)
            && !self.memory.is_written_between(func, &self.memory.alias.locate(func, load), earlier.inst, inst)
            && cx.allow("loads")
        {
            reused = Some(value);
        }
        if self.chains.is_ssa(dest) {
            // A nearer entry keeps later searches short.
            let leaf = reused.filter(|&value| func[value].is_leaf()).unwrap_or(func.reg(dest));
            self.contents.add(load.address, leaf, inst, block, Some(load.mem));
        }
        reused
    }
}

/// The value of an earlier access as a load of the same address would give it.
fn as_loaded(func: &mut Function, earlier: &Available, load: Access) -> Option<ExprId> {
    if earlier.relied_on.is_some_and(|mem| !func[mem].may_stand_for(func[load.mem])) {
        return None;
    }
    let (held, wanted) = (func[earlier.value].mode, load.mode);
    // One poisoned byte spoils all of a wider load, so only a stored value can be narrowed.
    let is_stored = func.store_of(&func[earlier.inst]).is_some();
    if wanted == held {
        Some(earlier.value)
    } else if is_stored && held.is_int() && wanted < held {
        Some(func.convert(Op::Trunc, wanted, earlier.value))
    } else if wanted.bits() == held.bits() && wanted.is_float() != held.is_float() && wanted.is_simd() == held.is_simd()
    {
        Some(func.convert(Op::Bitcast, wanted, earlier.value))
    } else {
        None
    }
}
