//! Common subexpressions over the dominator tree, repeated loads, and loads after stores.
//!
//! A repeated computation becomes a copy, and its readers read the first. No edge changes.

use crate::analysis::memory::Alias;
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{
    Access, BlockId, Dest, Expr, ExprId, Flags, Function, IdMap, InstId, InstKind, LaneMask, MemId, Mode, Op, Reg,
};
use crate::target::{Cost, Target};

pub(crate) const PASS: Pass =
    Pass::new("cse", "reuses values that were computed, loaded or stored before", run).assuming_single_return();

/// The most blocks and writes examined between two accesses.
const SEARCH_LIMIT: usize = 96;

/// A leaf that holds the value of an expression, or the bytes at an address, from `inst` on.
#[derive(Clone, Copy)]
struct Available {
    value: ExprId,
    inst: InstId,
    block: BlockId,
    /// For a load that was itself reused, its facts. They may be all that showed the value to last,
    /// and a load that runs without its guard may have wrong ones.
    relied_on: Option<MemId>,
    /// The entry for the same key that this one hides.
    hidden: u32,
}

/// Entries by key. Blocks come in the dominator tree's preorder, so an entry that does not dominate
/// the current block never will again.
struct Table {
    /// Entries count from 1.
    latest: IdMap<ExprId, u32>,
    entries: Vec<Available>,
}

impl Table {
    fn new(func: &Function) -> Table {
        Table {
            latest: IdMap::filled(func.expr_bound() + func.inst_count() / 4, 0),
            entries: Vec::with_capacity(func.inst_count()),
        }
    }

    fn find(&mut self, flow: &Flow, key: ExprId, block: BlockId) -> Option<Available> {
        loop {
            let entry = self.entries[self.latest[key].checked_sub(1)? as usize];
            if flow.doms.dominates(entry.block, block) {
                return Some(entry);
            }
            self.latest[key] = entry.hidden;
        }
    }

    fn add(&mut self, key: ExprId, value: ExprId, inst: InstId, block: BlockId, relied_on: Option<MemId>) {
        let hidden = std::mem::replace(&mut self.latest[key], self.entries.len() as u32 + 1);
        self.entries.push(Available { value, inst, block, relied_on, hidden });
    }
}

/// What comes before a place in the loop forest's order.
#[derive(Clone, Copy, Default)]
struct Passed {
    calls: u32,
    finished_loops: u32,
    writes: u32,
}

struct Eliminator<'a> {
    target: &'a Target,
    flow: &'a Flow,
    chains: &'a Chains,
    alias: Alias<'a>,
    values: Table,
    memory: Table,
    replacement: IdMap<Reg, Option<ExprId>>,
    /// By position, with one more at the end.
    passed: Vec<Passed>,
    /// Every instruction that may write memory, by position.
    writes: Vec<InstId>,
    searched: Vec<BlockId>,
    edits: EditCursor,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut pass = Eliminator {
        target: cx.target,
        flow: &flow,
        chains: &chains,
        alias: cx.alias(&flow, &chains),
        values: Table::new(func),
        memory: Table::new(func),
        replacement: IdMap::filled(func.reg_bound(), None),
        passed: Vec::with_capacity(func.inst_count() + 1),
        writes: Vec::new(),
        searched: Vec::new(),
        edits: EditCursor::default(),
    };
    pass.survey(func);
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

impl Eliminator<'_> {
    fn survey(&mut self, func: &Function) {
        let loops = &self.flow.loops;
        let mut passed = Passed::default();
        let mut previous = None;
        for &block in loops.order() {
            passed.finished_loops += u32::from(previous.is_some_and(|id| !loops.contains(id, block)));
            previous = loops.loop_of(block);
            for &id in &func[block].insts {
                self.passed.push(passed);
                let inst = &func[id];
                passed.calls += u32::from(matches!(inst.kind, InstKind::Call(_)));
                if !inst.is_terminator() && inst.as_set().is_none() {
                    self.writes.push(id);
                    passed.writes += 1;
                }
            }
        }
        self.passed.push(passed);
    }

    fn passed_at(&self, inst: InstId) -> Passed {
        self.passed[self.chains.position(inst) as usize]
    }

    /// Reuses or records what an instruction computes.
    fn visit(&mut self, func: &mut Function, cx: &mut Context<'_>, inst: InstId, block: BlockId) {
        let is_fixed = |tree: ExprId| !func.has_load(tree) && self.chains.is_stable_tree(func, tree);
        if let InstKind::Set { dest: Dest::Mem { address, mem }, src } = func[inst].kind {
            if func[src].is_leaf() && is_fixed(src) && is_fixed(address) && !func[mem].volatile {
                self.memory.add(address, src, inst, block, None);
            }
            return;
        }
        let Some((dest, src)) = func[inst].as_plain_set() else { return };
        let expr = func[src];
        // A copy that a pass before has left behind.
        if expr.is_leaf() && self.chains.is_stable(dest) && is_fixed(src) && expr.mode != Mode::Flags {
            let is_spare = !func.selected && expr.mode.lanes() == 1 && cx.allow("copies");
            self.replacement[dest] = is_spare.then_some(src);
            return;
        }
        if expr.is_leaf() || !expr.operands().iter().all(|&operand| is_fixed(operand)) || func.has_volatile(src) {
            return;
        }
        if !self.target.can_copy(expr.mode) {
            return;
        }

        let is_load = matches!(expr.op, Op::Load(_));
        let key = if is_load { expr.operand(0) } else { key_of(func, src) };
        let reused = match expr.op {
            Op::Load(mem) => {
                let load = Access { address: key, mem, mode: expr.mode, is_store: false };
                self.loaded_value(func, load, inst, block).filter(|_| cx.allow("loads"))
            }
            _ => self
                .values
                .find(self.flow, key, block)
                .filter(|first| !self.is_cheaper_again(func, src, first, inst, block) && cx.allow("expressions"))
                .map(|first| share_flags(func, &mut self.edits, first, expr.flags)),
        };
        if let Some(value) = reused {
            self.edits.set(func, inst, dest, value);
        }
        if self.chains.is_stable(dest) {
            let leaf = reused.filter(|&value| func[value].is_leaf());
            self.replacement[dest] = leaf;
            if let Op::Load(mem) = expr.op {
                // A nearer entry keeps later searches short.
                self.memory.add(key, leaf.unwrap_or(func.reg(dest)), inst, block, reused.and(Some(mem)));
            } else if reused.is_none() {
                self.values.add(key, func.reg(dest), inst, block, None);
            }
        }
    }

    /// Whether the value takes one simple instruction on at most one register, and keeping it would
    /// hold a register across a call or a loop.
    fn is_cheaper_again(&self, func: &Function, src: ExprId, first: &Available, inst: InstId, block: BlockId) -> bool {
        let (then, now) = (self.passed_at(first.inst), self.passed_at(inst));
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

    /// What a load gives, in terms of an earlier access to its address.
    fn loaded_value(&mut self, func: &mut Function, load: Access, inst: InstId, block: BlockId) -> Option<ExprId> {
        let claims = |mem: MemId| (func[mem].type_tag, func[mem].read_only);
        let is_alike = |earlier: &Available| earlier.relied_on.is_none_or(|mem| claims(mem) == claims(load.mem));
        let earlier = self.memory.find(self.flow, load.address, block).filter(is_alike)?;
        let held = func[earlier.value].mode;
        let conversion = match load.mode {
            mode if mode == held => None,
            // One poisoned byte spoils all of a wider load.
            mode if held.is_int() && mode < held && func.store_of(&func[earlier.inst]).is_some() => Some(Op::Trunc),
            mode if mode.bits() == held.bits() && mode.is_float() != held.is_float() => Some(Op::Bitcast),
            _ => return None,
        };
        self.is_undisturbed(func, load, &earlier, inst, block)
            .then(|| conversion.map_or(earlier.value, |op| func.convert(op, load.mode, earlier.value)))
    }

    /// Whether nothing on a path from an earlier access to a load may write what that reads.
    fn is_undisturbed(&mut self, func: &Function, load: Access, from: &Available, to: InstId, block: BlockId) -> bool {
        let at = self.alias.locate(func, load);
        if at.mem.read_only {
            return true;
        }
        let loops = &self.flow.loops;
        let within = loops.ancestors(loops.loop_of(from.block)).find(|&id| loops.contains(id, block));
        let mut searched = std::mem::take(&mut self.searched);
        let mut work = 0;
        let mut is_clear = |block: BlockId, last: InstId| {
            let first = if block == from.block { from.inst } else { func[block].insts[0] };
            let start = self.passed[self.chains.position(first) as usize + usize::from(block == from.block)].writes;
            let writes = &self.writes[start as usize..self.passed_at(last).writes as usize];
            work += 1 + writes.len();
            work <= SEARCH_LIMIT && !writes.iter().any(|&write| self.alias.may_write(func, &func[write], &at, within))
        };
        searched.clear();
        let mut clear = is_clear(block, to);
        let (mut next, mut done) = (Some(block), 0);
        while let Some(current) = next.filter(|_| clear) {
            for &pred in self.flow.cfg.preds(current).iter().take_while(|_| current != from.block) {
                if !searched.contains(&pred) {
                    searched.push(pred);
                    clear = is_clear(pred, func.terminator(pred));
                }
                if !clear {
                    break;
                }
            }
            next = searched.get(done).copied();
            done += 1;
        }
        self.searched = searched;
        clear
    }
}

/// The same tree for all that differ only in their flags, or in the order of operands that commute.
fn key_of(func: &mut Function, tree: ExprId) -> ExprId {
    let mut key = func[tree].with_flags(Flags::NONE);
    if let &[left, right] = key.operands()
        && func.has_register(right)
        && (left > right || !func.has_register(left))
    {
        match key.op {
            Op::Cmp(cond) => key = Expr::new(Op::Cmp(cond.swapped()), key.mode, &[right, left]),
            op if op.is_commutative() => key.operands_mut().swap(0, 1),
            _ => {}
        }
    }
    if key == func[tree] { tree } else { func.intern(key) }
}

/// Leaves the first computation only the promises that its repeat makes too, and gives its value.
fn share_flags(func: &mut Function, edits: &mut EditCursor, first: Available, flags: Flags) -> ExprId {
    if let Some((dest, src)) = func[first.inst].as_set().filter(|set| !flags.contains(func[set.1].flags)) {
        let src = func.intern(func[src].with_flags(func[src].flags & flags));
        edits.set(func, first.inst, dest, src);
    }
    first.value
}
