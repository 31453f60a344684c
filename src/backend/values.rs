//! The function's values as the allocator sees them: in SSA form, with copies coalesced, and also the
//! conversions that need no instruction. A value's *root* is the one whose virtual register it shares.

use crate::cfg::Flow;
use crate::dataflow::{Chains, Def, ValueId};
use crate::rtl::{BlockId, ExprId, Extension, Function, Id, IdMap, InstId, Mode, Op};
use crate::target::Target;

/// The width of a register whose upper bits are unknown.
const FULL: u8 = 64;
/// If the widths of merges have not settled after this many sweeps, they count as unknown.
const MOST_SWEEPS: usize = 5;

pub(super) struct Values<'a> {
    target: &'a Target,
    func: &'a Function,
    pub(super) flow: &'a Flow,
    pub(super) chains: &'a Chains,
    /// The value in whose register each one is: itself, unless it is a copy.
    roots: Vec<ValueId>,
    /// For each root, how often it is read, and the position of the last read.
    reads: Vec<(u32, u32)>,
    /// For each root, the merge that it leads to, if there is a clear one.
    goals: Vec<Option<ValueId>>,
}

impl<'a> Values<'a> {
    pub(super) fn new(target: &'a Target, func: &'a Function, flow: &'a Flow, chains: &'a Chains) -> Self {
        let count = chains.values().len();
        let (roots, reads, goals) = (chains.values().collect(), vec![(0, 0); count], vec![None; count]);
        let mut values = Values { target, func, flow, chains, roots, reads, goals };
        let widths = values.find_widths();
        chains.insts().for_each(|id| values.fold_copy(id, &widths));
        values.count_reads();
        values
    }

    /// The value in whose register this one is.
    #[inline]
    pub(super) fn root(&self, value: ValueId) -> ValueId {
        self.roots[value.index()]
    }

    /// The root of what an instruction reads from a tree, if that is a register.
    #[inline]
    pub(super) fn read(&self, id: InstId, tree: ExprId) -> Option<ValueId> {
        Some(self.root(self.chains.value_read(id, self.func.as_reg(tree)?)?))
    }

    /// The value that an instruction sets last.
    #[inline]
    pub(super) fn result(&self, id: InstId) -> Option<ValueId> {
        if self.func[id].as_set().is_some() { self.chains.defs(id).next_back() } else { None }
    }

    /// All the values that an instruction sets, without those that it only clobbers.
    pub(super) fn outputs(&self, id: InstId) -> impl Iterator<Item = ValueId> + use<'a> {
        self.chains.defs(id).skip(self.func[self.func[id].clobbers].len())
    }

    /// Whether an instruction only gives another name to a value.
    #[inline]
    pub(super) fn is_copy(&self, id: InstId) -> bool {
        self.result(id).is_some_and(|value| self.root(value) != value)
    }

    /// Whether an instruction is a copy, or only makes a value that nothing reads.
    #[inline]
    pub(super) fn needs_no_code(&self, id: InstId) -> bool {
        let is_unread = |value| self.read_count(value) == 0 && !self.func.has_effect(&self.func[id]);
        self.result(id).is_some_and(|value| self.root(value) != value || is_unread(value))
    }

    pub(super) fn read_count(&self, root: ValueId) -> u32 {
        self.reads[root.index()].0
    }

    pub(super) fn goal(&self, root: ValueId) -> Option<ValueId> {
        self.goals[root.index()]
    }

    /// Whether a root is likely to be wanted after an instruction of this block. It is only a guide.
    #[inline]
    pub(super) fn outlives(&self, root: ValueId, id: InstId, block: BlockId) -> bool {
        self.reads[root.index()].1 > self.chains.position(id)
            || self.flow.loops.loop_of(block).is_some_and(|around| !self.chains.is_defined_in(self.flow, root, around))
    }

    fn fold_copy(&mut self, id: InstId, widths: &IdMap<ValueId, u8>) {
        let func = self.func;
        let (Some((_, src)), Some(result)) = (func[id].as_set(), self.result(id)) else { return };
        let expr = &func[src];
        let source = match expr.op {
            Op::Reg(_) => self.read(id, src),
            Op::Freeze | Op::Bitcast | Op::Low if expr.mode.is_simd() => {
                let is_free = self.target.converts_in_place(expr.op, expr.mode, func[expr.operand(0)].mode);
                if is_free { self.read(id, expr.operand(0)) } else { None }
            }
            _ if expr.mode.is_simd() => None,
            Op::Freeze | Op::Trunc | Op::ZExt | Op::SExt => self.read(id, expr.operand(0)).filter(|&root| {
                let from = func[expr.operand(0)].mode;
                let width = u32::from(widths[root]);
                self.target.converts_in_place(expr.op, expr.mode, from)
                    || match expr.op {
                        Op::ZExt => width <= from.bits(),
                        Op::SExt => width < from.bits(),
                        _ => width < expr.mode.bits() || self.is_signed_word(root),
                    }
            }),
            _ => None,
        };
        self.roots[result.index()] = source.unwrap_or(result);
    }

    /// Whether a root is sign-extended from 32 bits or fewer, on a target that keeps `i32` so.
    fn is_signed_word(&self, root: ValueId) -> bool {
        let value = self.chains[root];
        let is_extension = |id: InstId| self.func[id].as_set().is_some_and(|(_, src)| self.func[src].op == Op::SExt);
        self.target.upper_bits == Extension::Sign
            && (self.func[value.reg].mode() == Mode::I32 || matches!(value.def, Def::Inst(id) if is_extension(id)))
    }

    fn count_reads(&mut self) {
        let (chains, flow) = (self.chains, self.flow);
        for &block in flow.loops.order().iter().rev() {
            for &merge in chains.merges(block) {
                for (&input, &pred) in chains.merge_inputs(merge).iter().zip(flow.cfg.preds(block)) {
                    let root = self.root(input);
                    self.note_read(root, chains.position(self.func.terminator(pred)) + 1);
                    if flow.loops.loop_of(chains[root].block) == flow.loops.loop_of(block) {
                        self.goals[root.index()] = Some(merge);
                    }
                }
            }
        }
        for id in chains.insts().rev() {
            if self.needs_no_code(id) {
                continue;
            }
            // A merge inside a loop is on the way to the one that its own value leads to.
            let goal = self.result(id).and_then(|result| self.goal(result));
            for read in chains.uses(id) {
                let root = self.root(read.value);
                self.note_read(root, chains.position(id));
                self.goals[root.index()] = self.goals[root.index()].or(goal);
            }
        }
    }

    fn note_read(&mut self, root: ValueId, position: u32) {
        let (count, last) = &mut self.reads[root.index()];
        (*count, *last) = (*count + 1, position.max(*last));
    }
}

/// How many low bits of each value's whole register may be set. This rests on three promises of a
/// target file: loads of narrow integers and `zext` clear the rest of the register, a constant that
/// is not negative fills it, and `upper_bits` holds.
impl Values<'_> {
    fn find_widths(&self) -> IdMap<ValueId, u8> {
        let (func, chains) = (self.func, self.chains);
        let converts = |id: InstId| {
            func[id].as_set().is_some_and(|(_, src)| {
                matches!(func[src].op, Op::ZExt | Op::SExt | Op::Trunc) && func.as_reg(func[src].operand(0)).is_some()
            })
        };
        let mut widths = IdMap::filled(0, FULL);
        if !chains.insts().any(converts) {
            return widths;
        }
        // Values start out as narrow as can be, and only grow.
        for value in chains.values().rev() {
            let is_computed = match chains[value].def {
                Def::Inst(id) => self.result(id) == Some(value),
                def => def == Def::Merge,
            };
            widths[value] = if is_computed { 0 } else { FULL };
        }
        for sweep in 0..=MOST_SWEEPS {
            let mut grew = false;
            for &block in self.flow.loops.order() {
                for &merge in chains.merges(block) {
                    let widest = chains.merge_inputs(merge).iter().map(|&input| widths[input]).max().unwrap_or(FULL);
                    let width = if sweep == MOST_SWEEPS { FULL } else { widest };
                    grew |= std::mem::replace(&mut widths[merge], width) != width;
                }
                for &id in &func[block].insts {
                    if let (Some((_, src)), Some(result)) = (func[id].as_set(), self.result(id)) {
                        widths[result] = self.width_of(id, src, &widths);
                    }
                }
            }
            if !grew && sweep > 0 {
                break;
            }
        }
        widths
    }

    fn width_of(&self, id: InstId, tree: ExprId, widths: &IdMap<ValueId, u8>) -> u8 {
        let expr = &self.func[tree];
        let bits = expr.mode.bits() as u8;
        let computed = if expr.mode == Mode::I32 && self.target.upper_bits == Extension::Zero { bits } else { FULL };
        // An operand that is folded into the pattern has no register, so only its mode bounds it.
        let operand = |index: usize| {
            let tree = expr.operand(index);
            let is_exact = self.func[tree].is_leaf() || matches!(self.func[tree].op, Op::ZExt | Op::Cmp(_));
            if is_exact { self.width_of(id, tree, widths) } else { FULL }
        };
        let from = || self.func[expr.operand(0)].mode.bits() as u8;
        match expr.op {
            Op::Reg(reg) => self.chains.value_read(id, reg).map_or(FULL, |value| widths[value]),
            _ if !expr.mode.is_int() => FULL,
            Op::Int(value) if value >= 0 => FULL - value.leading_zeros() as u8,
            Op::Cmp(_) => 1,
            Op::ZExt => operand(0).min(from()),
            Op::SExt if operand(0) < from() => operand(0),
            Op::Freeze | Op::Trunc | Op::SExt if self.func.as_reg(expr.operand(0)).is_none() && expr.op != Op::SExt => {
                FULL
            }
            Op::Freeze | Op::Trunc | Op::SExt
                if self.target.converts_in_place(expr.op, expr.mode, self.func[expr.operand(0)].mode) =>
            {
                operand(0)
            }
            Op::Trunc if operand(0) < bits => operand(0),
            Op::Trunc | Op::Int(_) if computed == FULL => FULL,
            Op::Load(_) if expr.mode < Mode::I32 => bits,
            _ if expr.mode < Mode::I32 => FULL,
            Op::And => operand(0).min(operand(1)).min(computed),
            Op::Or | Op::Xor => operand(0).max(operand(1)).min(computed),
            Op::Select => operand(1).max(operand(2)).min(computed),
            Op::LShr => match self.func.as_int(expr.operand(1)) {
                Some(count @ 1..) if count < bits.into() => operand(0).min(bits).saturating_sub(count as u8),
                _ => computed,
            },
            _ => computed,
        }
    }
}
