//! Regroups integer expressions so that the operands that a loop does not change meet first, where
//! `licm` can hoist them.
//!
//! ```text
//! loop: %t = add %i, %a        =>   loop: %t = add %a, %b      ; now invariant
//!       %u = add %t, %b                   %u = add %t, %i
//! ```
//!
//! The *rank* of a value is the depth of the innermost loop in which it varies. An expression is
//! rebuilt only if that leaves fewer instructions at its own rank. The new ones wrap freely, so
//! narrow arithmetic whose promise not to wrap may still be needed is left alone.

use smallvec::SmallVec;

use crate::analysis::invariance::Invariance;
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::{Chains, User};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Expr, ExprId, Flags, Function, IdMap, Inst, InstId, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("reassociate", "regroups expressions to expose invariant parts", run).for_loops();

/// The most instructions that one expression takes in.
const MAX_STEPS: usize = 12;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains, globals) = (cx.flow(func), cx.chains(func), cx.globals);
    let is_pure = |inst: &Inst| inst.as_plain_set().is_some_and(|(_, src)| func.is_speculatable(src));
    let ranks = Ranks { flow: &flow, chains: &chains, invariance: Invariance::new(func, &flow, &chains, is_pure) };
    let (mut edits, mut is_absorbed) = (EditCursor::default(), IdMap::filled(func.inst_bound(), false));
    // Going backwards meets the root of an expression before its parts.
    for &block in flow.loops.order().iter().rev() {
        let Some(id) = flow.loops.loop_of(block) else { continue };
        for index in (0..func[block].insts.len()).rev() {
            let inst = func[block].insts[index];
            let (false, Some((reg, src))) = (is_absorbed[inst], func[inst].as_set()) else { continue };
            let Some((found, rank)) = ranks.terms(func, block, inst, src) else { continue };
            let (mode, pointer) = (func[src].mode, cx.target.pointer_mode());
            let is_address = mode == pointer && ranks.is_only_an_address(func, inst, reg);
            let saved = found.absorbed.len().saturating_sub(instructions_needed(&found, rank, is_address));
            let loses_flags = mode != pointer && !func[src].flags.is_empty() && ranks.may_need_flags(func, inst);
            if saved == 0 || loses_flags || !cx.allow("regrouped") {
                continue;
            }
            cx.remark(func, || {
                let remark = Remark::done("regrouped", "its invariant operands now meet first");
                remark.figure("saved", saved as u32).in_loop(func, flow.loops.header(id)).about(func, globals, inst)
            });
            let mut emitter = Emitter { func, edits: &mut edits, root: inst, mode };
            let Some(regrouped) = emitter.rebuild(&found, rank, is_address) else { continue };
            edits.set(func, inst, reg, regrouped);
            for &unused in &found.absorbed[1..] {
                is_absorbed[unused] = true;
                edits.remove(unused);
            }
        }
    }
    cx.finish(func, edits)
}

/// A leaf, perhaps extended, times a constant.
#[derive(Clone, Copy)]
struct Term {
    leaf: ExprId,
    extension: Option<Op>,
    factor: i64,
    rank: u32,
}

/// The terms of one associative operation.
struct Terms {
    op: Op,
    terms: SmallVec<[Term; 6]>,
    /// Of a sum.
    constant: i64,
    /// The instructions that become unused, the root included.
    absorbed: SmallVec<[InstId; 6]>,
}

struct Ranks<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    invariance: Invariance<'a>,
}

/// The root of an expression.
#[derive(Clone, Copy)]
struct Root {
    block: BlockId,
    rank: u32,
}

impl Ranks<'_> {
    /// The rank of a leaf that this block reads.
    fn rank(&self, func: &Function, leaf: ExprId, block: BlockId) -> u32 {
        let Some(reg) = func.as_reg(leaf) else { return 0 };
        let varies_in = match self.chains.ssa_value(reg) {
            Some(value) => self.invariance.varies_around(value, block),
            None => self.flow.loops.loop_of(block),
        };
        varies_in.map_or(0, |id| self.flow.loops.depth(id))
    }

    /// The terms of the expression that ends in this instruction, in order of rank, and its own rank.
    /// Nothing if no operand could be taken apart.
    fn terms(&self, func: &Function, block: BlockId, inst: InstId, src: ExprId) -> Option<(Terms, u32)> {
        let op = match func[src].op {
            Op::Add | Op::Sub | Op::Shl => Op::Add,
            Op::Mul if func.as_int(func[src].operand(1)).is_some() => Op::Add,
            op @ (Op::Mul | Op::And | Op::Or | Op::Xor | Op::SMin | Op::SMax | Op::UMin | Op::UMax) => op,
            _ => return None,
        };
        let rank = func[src].operands().iter().map(|&operand| self.rank(func, operand, block)).max()?;
        let mut found = Terms { op, terms: SmallVec::new(), constant: 0, absorbed: SmallVec::new() };
        let whole = Term { leaf: src, extension: None, factor: 1, rank };
        if rank == 0
            || !self.take_apart(func, Root { block, rank }, inst, whole, &mut found)
            || found.absorbed.len() < 2
        {
            return None;
        }
        found.constant = func[src].mode.wrap(found.constant);
        found.terms.sort_by_key(|term| (term.rank, term.factor < 0));
        Some((found, rank))
    }

    /// The operation of an instruction, if its operands are leaves that keep their values.
    fn operation(&self, func: &Function, inst: InstId) -> Option<Expr> {
        let (_, src) = func[inst].as_plain_set()?;
        let is_flat = func[src].operands().iter().all(|&operand| func[operand].is_leaf());
        (func[src].mode.is_int() && !func[src].is_leaf() && is_flat && self.chains.is_ssa_tree(func, src))
            .then_some(func[src])
    }

    /// Adds a term, taken apart if that brings out something of lower rank. Returns whether it did,
    /// or the term is of lower rank itself.
    fn gather(&self, func: &Function, root: Root, term: Term, into: &mut Terms) -> bool {
        if into.op == Op::Add
            && let Some(value) = func.as_int(term.leaf)
        {
            let value =
                if term.extension == Some(Op::ZExt) { func[term.leaf].mode.unsigned(value) as i64 } else { value };
            into.constant = into.constant.wrapping_add(value.wrapping_mul(term.factor));
            return true;
        }
        let rank = self.rank(func, term.leaf, root.block);
        let (chains, before) = (self.chains, (into.terms.len(), into.constant, into.absorbed.len()));
        if rank == root.rank
            && into.absorbed.len() < MAX_STEPS
            && let Some(reg) = func.as_reg(term.leaf)
            && let Some((value, inst)) = chains.ssa_value(reg).zip(chains.def_inst(reg))
            && chains.users(value).len() == 1
            && self.flow.loops.loop_of(chains[value].block) == self.flow.loops.loop_of(root.block)
            && self.take_apart(func, root, inst, term, into)
        {
            return true;
        }
        into.terms.truncate(before.0);
        into.constant = before.1;
        into.absorbed.truncate(before.2);
        into.terms.push(Term { rank, ..term });
        rank < root.rank
    }

    /// Adds the operands of the instruction that computes a term.
    fn take_apart(&self, func: &Function, root: Root, inst: InstId, term: Term, into: &mut Terms) -> bool {
        let Some(expr) = self.operation(func, inst) else { return false };
        let (op, outer) = (expr.op, into.op);
        // An extension distributes only over arithmetic that does not wrap.
        let is_exact = match term.extension {
            None => true,
            Some(extension) => expr.flags.contains(if extension == Op::SExt { Flags::NSW } else { Flags::NUW }),
        };
        into.absorbed.push(inst);
        let mut part = |index: usize, factor: i64, extension: Option<Op>| {
            let (leaf, factor) = (expr.operand(index), term.factor.wrapping_mul(factor));
            self.gather(func, root, Term { leaf, factor, extension, rank: 0 }, into)
        };
        let constant = expr.operands().get(1).and_then(|&operand| func.as_int(operand));
        match (op, constant) {
            _ if outer != Op::Add => op == outer && part(0, 1, None) | part(1, 1, None),
            (Op::Add, _) if is_exact => part(0, 1, term.extension) | part(1, 1, term.extension),
            (Op::Or, _) if expr.flags.contains(Flags::DISJOINT) => {
                part(0, 1, term.extension) | part(1, 1, term.extension)
            }
            (Op::Sub, _) if is_exact => part(0, 1, term.extension) | part(1, -1, term.extension),
            (Op::Mul, Some(factor)) if is_exact && (factor > 0 || term.extension != Some(Op::ZExt)) => {
                part(0, factor, term.extension)
            }
            (Op::Shl, Some(count)) if is_exact && (0..i64::from(expr.mode.bits()) - 1).contains(&count) => {
                part(0, 1 << count, term.extension)
            }
            (Op::SExt, _) if term.extension.is_none() => part(0, 1, Some(Op::SExt)),
            (Op::ZExt, _) if term.extension.is_none() => {
                part(0, 1, Some(if expr.flags.contains(Flags::NNEG) { Op::SExt } else { Op::ZExt }))
            }
            _ => false,
        }
    }

    /// Whether every use of the instruction's result is as an address, which a constant can join.
    fn is_only_an_address(&self, func: &Function, inst: InstId, reg: Reg) -> bool {
        self.users(inst).all(|user| {
            let User::Inst(user) = user else { return false };
            let (mut reads, mut as_address) = (0, 0);
            func.for_each_use(&func[user], |read, _| reads += u32::from(read == reg));
            func.for_each_access(&func[user], |access| {
                as_address += u32::from(func.split_offset(access.address).0 == func.reg(reg))
            });
            reads == as_address
        })
    }

    /// Whether a user may be a counter, an exit test or an index, whose analysis needs the flags.
    fn may_need_flags(&self, func: &Function, inst: InstId) -> bool {
        self.users(inst).any(|user| {
            let User::Inst(user) = user else { return true };
            func[user].any_tree(|tree| match func[tree].op {
                Op::SExt | Op::ZExt | Op::Cmp(_) => true,
                Op::Reg(_) => func[user].as_set().is_some(),
                _ => !func[tree].flags.is_empty(),
            })
        })
    }

    fn users(&self, inst: InstId) -> impl Iterator<Item = User> {
        self.chains.defs(inst).flat_map(|value| self.chains.users(value)).copied()
    }
}

/// Writes flat instructions before one that it will replace.
struct Emitter<'a> {
    func: &'a mut Function,
    edits: &'a mut EditCursor,
    root: InstId,
    mode: Mode,
}

impl Emitter<'_> {
    fn leaf(&mut self, tree: ExprId) -> ExprId {
        if self.func[tree].is_leaf() {
            return tree;
        }
        let reg = self.func.new_reg(self.mode);
        self.edits.insert_before(self.func, self.root, Inst::set(reg, tree));
        self.func.reg(reg)
    }

    /// The term times `factor`, as a tree of one operation at most.
    fn scaled(&mut self, term: Term, factor: i64) -> ExprId {
        let value = term.extension.map_or(term.leaf, |op| self.func.convert(op, self.mode, term.leaf));
        let factor = self.mode.wrap(factor);
        if factor == 1 {
            return value;
        }
        let value = self.leaf(value);
        match factor {
            -1 => self.func.unary(Op::Neg, value),
            _ if factor.count_ones() == 1 => self.func.binary_int(Op::Shl, value, factor.trailing_zeros().into()),
            _ => self.func.binary_int(Op::Mul, value, factor),
        }
    }

    fn combine(&mut self, op: Op, so_far: Option<ExprId>, term: Term) -> ExprId {
        let Some(so_far) = so_far else { return self.scaled(term, term.factor) };
        let (op, factor) = if term.factor < 0 { (Op::Sub, term.factor.wrapping_neg()) } else { (op, term.factor) };
        let (left, right) = (self.leaf(so_far), self.scaled(term, factor));
        let right = self.leaf(right);
        let is_constant = self.func.as_int(left).is_some() && op.is_commutative();
        if is_constant { self.func.binary(op, right, left) } else { self.func.binary(op, left, right) }
    }

    fn offset(&mut self, so_far: ExprId, constant: i64) -> ExprId {
        if constant == 0 {
            return so_far;
        }
        let leaf = self.leaf(so_far);
        self.func.with_offset(leaf, constant)
    }

    /// Combines the terms, lowest rank first. The constant joins the invariant ones, or comes last.
    fn rebuild(&mut self, found: &Terms, rank: u32, constant_last: bool) -> Option<ExprId> {
        let (mut so_far, mut constant) = (None, found.constant);
        for &term in &found.terms {
            if term.rank == rank
                && !constant_last
                && let Some(invariant) = so_far
            {
                so_far = Some(self.offset(invariant, std::mem::take(&mut constant)));
            }
            so_far = Some(self.combine(found.op, so_far, term));
        }
        Some(self.offset(so_far?, constant))
    }
}

/// How many instructions of the root's own rank the rebuilt expression has.
fn instructions_needed(found: &Terms, rank: u32, constant_is_free: bool) -> usize {
    let own = found.terms.iter().filter(|term| term.rank == rank);
    let each: usize =
        own.map(|term| 1 + usize::from(term.extension.is_some()) + usize::from(!matches!(term.factor, 1 | -1))).sum();
    match found.terms[0] {
        first if first.rank < rank => each,
        first => each - 1 + usize::from(first.factor == -1) + usize::from(found.constant != 0 && !constant_is_free),
    }
}
