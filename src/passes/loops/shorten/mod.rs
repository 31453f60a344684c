//! Shortens the chain that a polynomial hash carries from trip to trip.
//!
//! ```text
//! loop:  %p = mul %h, 1000          loop:  %s = mul %x, 1000
//!        %s = add %p, %x                   %r = add %s, %y
//!        %q = mul %s, 1000    =>           %p = mul %h, 1000000
//!        %h = add %q, %y                   %h = add %p, %r
//! ```
//!
//! The terms are hashed apart from the carried value, which then takes one product and one sum however often the loop
//! was unrolled. A lone factor next to a power of two becomes a shift. That may cost an instruction, so only loops that
//! are small enough to wait are changed. A [`recurrence`] has only constants for terms, and is always shortened.

mod recurrence;

use self::recurrence::Recurrence;
use crate::analysis::induction::{Emitter, Induction};
use crate::analysis::size::block_size;
use crate::cfg::{EditCursor, LoopForm, LoopId};
use crate::dataflow::Chains;
use crate::passes::vector::price::{SLOTS_PER_CYCLE, latency};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{ExprId, Function, InstId, Op, Reg};
use crate::target::Target;

pub(crate) const PASS: Pass =
    Pass::new("shorten", "regroups a hash so that each trip waits less for the last", run).for_loops();

/// The most operations that are looked at between a phi and its next value.
const MOST_VISITS: usize = 64;
/// Smaller factors fit an addressing mode on some machines, and are quick as they are.
const LEAST_SHIFT: u32 = 4;

#[derive(Clone, Copy)]
enum Step {
    Times(i64),
    Plus(ExprId),
}

/// A phi whose next value is made of it by sums, and products with constants, that nothing else reads.
struct Hash {
    phi: Reg,
    root: InstId,
    next: Reg,
    /// From the phi on.
    steps: Vec<Step>,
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
        for (phi, next) in carried_integers(func, &induction, id) {
            if let Some(recurrence) = Recurrence::new(func, &chains, phi, next)
                && let Some(root) = recurrence.root()
            {
                if cx.allow("chains") {
                    let remark =
                        || Remark::done("composed", "the steps of its recurrence no longer wait for each other");
                    cx.remark(func, || remark().in_loop(func, loops.header(id)).about(func, globals, root));
                    recurrence.rewrite(func, &mut edits);
                }
                continue;
            }
            let Some(hash) = Hash::new(func, &chains, phi, next) else { continue };
            let shift = hash.shift().filter(|_| hash.product_cycles(func, cx.target) > 1.0);
            let is_waiting = size as f64 / SLOTS_PER_CYCLE < hash.cycles(func, cx.target);
            if is_waiting && (shift.is_some() || hash.steps.len() > 2) && cx.allow("chains") {
                let remark = || Remark::done("shortened", "each trip now waits less for the last");
                cx.remark(func, || remark().in_loop(func, loops.header(id)).about(func, globals, hash.root));
                hash.rewrite(func, &mut edits, shift);
            }
        }
    }
    drop(induction);
    cx.finish(func, edits)
}

/// The cycles that each trip of a loop waits for a hash. Unrolled, it waits about as long for each round.
pub(super) fn hash_cycles(func: &Function, target: &Target, induction: &Induction<'_>, id: LoopId) -> f64 {
    let hash_of = |(phi, next)| Hash::new(func, induction.chains, phi, next);
    let hashes = carried_integers(func, induction, id).into_iter().filter_map(hash_of);
    hashes.map(|hash| hash.cycles(func, target)).fold(0.0, f64::max)
}

/// Each with the register of its next value.
fn carried_integers(func: &Function, induction: &Induction<'_>, id: LoopId) -> Vec<(Reg, Reg)> {
    let of_phi = |phi: Reg| {
        // After a prologue the first value is a merge itself, and no leaf.
        let &[_, next] = induction.chains.merge_inputs(induction.chains.merge_behind(func, phi)?) else { return None };
        let next = induction.chains.leaf_behind(func, next)?;
        Some((phi, func.as_reg(next).filter(|&next| func[next].mode().is_int())?))
    };
    induction.header_registers(func, id).into_iter().filter_map(of_phi).collect()
}

impl Hash {
    fn new(func: &Function, chains: &Chains, phi: Reg, next: Reg) -> Option<Hash> {
        let mut hash = Hash { phi, root: chains.def_inst(next)?, next, steps: Vec::new() };
        let is_linear = hash.trace(func, chains, func.reg(next), &mut 0);
        let has_product = hash.steps.iter().any(|step| matches!(step, Step::Times(_)));
        let has_sum = hash.steps.iter().any(|step| matches!(step, Step::Plus(_)));
        (is_linear && has_product && has_sum).then_some(hash)
    }

    /// Lists the steps from the phi to a leaf, if there are such.
    fn trace(&mut self, func: &Function, chains: &Chains, leaf: ExprId, visits: &mut usize) -> bool {
        let Some(reg) = func.as_reg(leaf) else { return false };
        if reg == self.phi {
            return true;
        }
        let (Some(inst), Some(value)) = (chains.def_inst(reg), chains.ssa_value(reg)) else { return false };
        let Some((_, src)) = func[inst].as_plain_set() else { return false };
        let is_private =
            reg == self.next || (chains.users(value).len() == 1 && chains.block_of(inst) == chains.block_of(self.root));
        let is_flat = func[src].operands().iter().all(|&each| func[each].is_leaf()) && chains.is_ssa_tree(func, src);
        *visits += 1;
        if !is_private || !is_flat || *visits > MOST_VISITS {
            return false;
        }
        let ways = match (func[src].op, func[src].operands()) {
            (Op::Add, &[left, right]) => [Some((left, Step::Plus(right))), Some((right, Step::Plus(left)))],
            (Op::Mul, &[left, right]) => [func.as_int(right).map(|factor| (left, Step::Times(factor))), None],
            _ => return false,
        };
        let found = ways.into_iter().flatten().find(|&(from, _)| self.trace(func, chains, from, visits));
        self.steps.extend(found.map(|(_, step)| step));
        found.is_some()
    }

    fn factor(&self) -> i64 {
        self.steps
            .iter()
            .fold(1, |all, step| if let Step::Times(factor) = *step { all.wrapping_mul(factor) } else { all })
    }

    fn product_cycles(&self, func: &Function, target: &Target) -> f64 {
        latency(target.op_cost(Op::Mul, func[self.phi].mode()))
    }

    fn cycles(&self, func: &Function, target: &Target) -> f64 {
        let cycles = |step: &Step| if let Step::Times(_) = step { self.product_cycles(func, target) } else { 1.0 };
        self.steps.iter().map(cycles).sum()
    }

    /// The count, and what is then done with the hash itself, if the factor is next to a power of two.
    fn shift(&self) -> Option<(u32, Op)> {
        [(-1, Op::Add), (1, Op::Sub)].into_iter().find_map(|(by, op)| {
            let power = u64::try_from(self.factor().checked_add(by)?).ok().filter(|power| power.is_power_of_two())?;
            (power.ilog2() >= LEAST_SHIFT).then_some((power.ilog2(), op))
        })
    }

    /// The new operations promise nothing about wrapping. The old ones are left for `trim`.
    fn rewrite(&self, func: &mut Function, edits: &mut EditCursor, shift: Option<(u32, Op)>) {
        let (mut emitter, hash, mode) =
            (Emitter::new(func[self.root].origin), func.reg(self.phi), func[self.phi].mode());
        let mut terms = None;
        for &step in &self.steps {
            terms = match (terms, step) {
                (None, Step::Times(_)) => None,
                (None, Step::Plus(term)) => Some(term),
                (Some(so_far), Step::Times(factor)) => Some(emitter.scaled(func, so_far, factor)),
                (Some(so_far), Step::Plus(term)) => Some(emitter.binary(func, Op::Add, so_far, term)),
            };
        }
        let mut rest = terms.expect("a hash has a sum");
        let product = match shift.filter(|&(count, _)| count < mode.bits()) {
            Some((count, op)) => {
                rest = emitter.binary(func, op, rest, hash);
                emitter.binary_int(func, Op::Shl, hash, count.into())
            }
            None => emitter.scaled(func, hash, self.factor()),
        };
        for inst in emitter.code {
            edits.insert_before(func, self.root, inst);
        }
        let sum = func.binary(Op::Add, product, rest);
        edits.set(func, self.root, self.next, sum);
    }
}
