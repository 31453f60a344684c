//! Shortens the chain that a polynomial hash carries from trip to trip.
//!
//! ```text
//! loop:  %p = mul %h, 31           loop:  %r = add %x, %salt
//!        %s = add %p, %x      =>          %r = sub %r, %h
//!        %h = add %s, %salt               %p = shl %h, 5
//!                                         %h = add %p, %r
//! ```
//!
//! The other terms are summed while the product is made, and a factor next to a power of two becomes a shift.
//! Each trip then waits two cycles for the last instead of five. That may cost an instruction, so only loops that
//! are small enough to wait are changed.

use crate::analysis::induction::Emitter;
use crate::analysis::size::block_size;
use crate::cfg::{EditCursor, LoopForm};
use crate::dataflow::Chains;
use crate::passes::vector::price::{SLOTS_PER_CYCLE, latency};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{ExprId, Function, InstId, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("shorten", "regroups a hash so that each trip waits less for the last", run).for_loops();

const MOST_TERMS: usize = 8;
/// Smaller factors fit an addressing mode on some machines, and are quick as they are.
const LEAST_SHIFT: u32 = 4;

/// `next = hash × factor + terms`, where `hash` is a phi and `next` what comes round to it.
struct Hash {
    root: InstId,
    next: Reg,
    product: ExprId,
    factor: i64,
    terms: Vec<ExprId>,
    /// The additions between the product and `next`.
    depth: u32,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let multiplies = |(_, id): (_, InstId)| func[id].as_set().is_some_and(|(_, src)| func[src].op == Op::Mul);
    if cx.for_size || !func.all_insts().any(multiplies) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops, globals) = (cx.chains(func), &flow.loops, cx.globals);
    let (induction, mut edits) = (cx.induction(func, &flow, &chains), EditCursor::default());
    for id in loops.all().filter(|&id| loops.is_innermost(id)) {
        if func[loops.header(id)].hints.secondary {
            continue;
        }
        let size: usize = loops.blocks(id).iter().map(|&block| block_size(func, block)).sum();
        for phi in induction.header_registers(func, id) {
            let next = induction.merged_leaves(func, id, phi).map(|[_, (next, _)]| next);
            let Some(hash) = next.and_then(|next| Hash::find(func, &chains, phi, next)) else { continue };
            let multiplication = latency(cx.target.op_cost(Op::Mul, func[phi].mode()));
            let shift = hash.shift().filter(|_| multiplication > 1.0);
            let is_waiting = size as f64 / SLOTS_PER_CYCLE < multiplication + f64::from(hash.depth);
            if is_waiting && (shift.is_some() || hash.depth > 1) && cx.allow("chains") {
                let remark = || Remark::done("shortened", "each trip now waits less for the last");
                cx.remark(func, || remark().in_loop(func, loops.header(id)).about(func, globals, hash.root));
                hash.rewrite(func, &mut edits, phi, shift);
            }
        }
    }
    drop(induction);
    cx.finish(func, edits)
}

impl Hash {
    fn find(func: &Function, chains: &Chains, phi: Reg, next: ExprId) -> Option<Hash> {
        let next = func.as_reg(next)?;
        let root = chains.def_inst(next)?;
        // The operation behind a leaf that only this sum reads.
        let own = |leaf: ExprId| {
            let reg = func.as_reg(leaf)?;
            let (inst, value) = (chains.def_inst(reg)?, chains.ssa_value(reg)?);
            let (_, src) = func[inst].as_plain_set()?;
            let is_flat =
                func[src].operands().iter().all(|&each| func[each].is_leaf()) && chains.is_ssa_tree(func, src);
            let is_private =
                reg == next || (chains.users(value).len() == 1 && chains.block_of(inst) == chains.block_of(root));
            (is_flat && is_private).then(|| func[src])
        };
        let (mut pending, mut terms, mut found) = (vec![(func.reg(next), 0)], Vec::new(), None);
        while let Some((leaf, depth)) = pending.pop() {
            match own(leaf) {
                _ if terms.len() + pending.len() == MOST_TERMS => return None,
                Some(sum) if sum.op == Op::Add => pending.extend(sum.operands().iter().map(|&each| (each, depth + 1))),
                Some(product) if product.op == Op::Mul && product.operand(0) == func.reg(phi) && found.is_none() => {
                    found = Some((leaf, func.as_int(product.operand(1))?, depth));
                }
                _ => terms.push(leaf),
            }
        }
        let (product, factor, depth) = found.filter(|_| !terms.is_empty())?;
        Some(Hash { root, next, product, factor, terms, depth })
    }

    /// The count, and what is then done with the hash itself, if the factor is next to a power of two.
    fn shift(&self) -> Option<(u32, Op)> {
        [(-1, Op::Add), (1, Op::Sub)].into_iter().find_map(|(by, op)| {
            let power = u64::try_from(self.factor.checked_add(by)?).ok().filter(|power| power.is_power_of_two())?;
            (power.ilog2() >= LEAST_SHIFT).then_some((power.ilog2(), op))
        })
    }

    /// The new additions promise nothing about wrapping. The old ones are left for `trim`.
    fn rewrite(&self, func: &mut Function, edits: &mut EditCursor, phi: Reg, shift: Option<(u32, Op)>) {
        let (mut emitter, hash) = (Emitter::new(func[self.root].origin), func.reg(phi));
        let mut rest =
            self.terms[1..].iter().fold(self.terms[0], |sum, &term| emitter.binary(func, Op::Add, sum, term));
        let mut product = self.product;
        if let Some((count, op)) = shift {
            rest = emitter.binary(func, op, rest, hash);
            let shifted = func.binary_int(Op::Shl, hash, count.into());
            product = emitter.leaf(func, shifted);
        }
        for inst in emitter.code {
            edits.insert_before(func, self.root, inst);
        }
        let sum = func.binary(Op::Add, product, rest);
        edits.set(func, self.root, self.next, sum);
    }
}
