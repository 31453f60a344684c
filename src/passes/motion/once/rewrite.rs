//! The three ways of making a part of a loop run once.

use super::Site;
use super::parts::Part;
use crate::analysis::induction::Emitter;
use crate::cfg::{redirect, split_block};
use crate::passes::loops::body::Body;
use crate::passes::loops::split::{trips_until, weighed_branch};
use crate::rtl::{BlockId, Cond, ExprId, Function, HashSet, Inst, InstId, Mode, Op, Reg};

/// A part in blocks of its own, whose results are kept in new registers.
///
/// ```text
/// before:  jump part
/// part:    ...
/// keep:    %kept = %result      ; it has no terminator yet
/// reuse:   %result = %kept
///          jump join
/// ```
struct Isolated {
    before: BlockId,
    part: BlockId,
    keep: BlockId,
    reuse: BlockId,
    kept: Vec<Reg>,
}

/// The site's block keeps the instructions before the part, so earlier sites in it stay valid.
/// With `at_start`, instructions gather at the start of their block, and otherwise they must be adjacent.
fn isolate(func: &mut Function, site: &Site, at_start: bool) -> Isolated {
    let before = site.block;
    let (part, blocks, join) = match &site.part {
        Part::Region { blocks, join, .. } => {
            (split_block(func, before, func[before].insts.len() - 1), &blocks[..], *join)
        }
        Part::Insts(insts) => {
            let members: HashSet<InstId> = insts.iter().copied().collect();
            let own = func[before].insts.iter().rposition(|inst| *inst == insts[0]).expect("it is in its block");
            let first = if at_start { 0 } else { own };
            func[before].insts[first..].sort_by_key(|inst| !members.contains(inst));
            let join = split_block(func, before, first + insts.len());
            (split_block(func, before, first), &[][..], join)
        }
    };
    let (keep, reuse, origin) = (func.new_block(), func.new_block(), func[site.subject].origin);
    for &block in blocks.iter().chain([&part]) {
        redirect(func, block, join, keep);
    }
    let accumulator = if let Part::Region { accumulator, .. } = &site.part { accumulator.as_ref() } else { None };
    if let Some(accumulator) = accumulator {
        accumulator.take_seed_out(func);
    }
    let kept: Vec<Reg> = site.results.iter().map(|&result| func.new_reg_like(result)).collect();
    for (&result, &kept) in site.results.iter().zip(&kept) {
        func.push(keep, Inst::set(kept, func.reg(result)).at(origin));
        let restore = match accumulator {
            Some(accumulator) => accumulator.put_seed_back(func, result, func.reg(kept)),
            None => Inst::set(result, func.reg(kept)),
        };
        func.push(reuse, restore.at(origin));
    }
    func.push(reuse, Inst::jump(join).at(origin));
    Isolated { before, part, keep, reuse, kept }
}

/// Moves the part in front of the loop. A copy of `search`, the blocks that a trip can get to without passing the
/// part, makes the trips that do not need it. The first trip that does is then begun again by the loop itself.
pub(super) fn move_before_loop(func: &mut Function, site: &Site, body: &Body, search: &[BlockId]) {
    let Isolated { before, part, keep, reuse, .. } = isolate(func, site, true);
    redirect(func, before, part, reuse);
    let (copy, rest) = trips_until(func, body, search, [reuse, part]);
    func[copy].hints.secondary = true;
    func.push(keep, Inst::jump(rest).at(body.origin(func)));
}

/// Makes the part run only the first time that a trip gets to it, which is once in `runs` times. Returns what must
/// run before the loop.
pub(super) fn skip_when_ready(func: &mut Function, site: &Site) -> Vec<Inst> {
    let Isolated { before, part, keep, reuse, kept } = isolate(func, site, false);
    let (is_ready, origin) = (func.named_reg(Mode::I32, "ready"), func[site.subject].origin);
    let [zero, one] = [0, 1].map(|value| func.int(Mode::I32, value));
    func.push(keep, Inst::set(is_ready, one).at(origin));
    func.push(keep, Inst::jump(reuse).at(origin));
    let (test, terminator) = (func.cmp(Cond::Ne, func.reg(is_ready), zero), func.terminator(before));
    func[terminator] = weighed_branch(test, [reuse, part], [site.runs.min(1e6) as u32, 1]).at(origin);
    // Unset registers would be live all the way from the function's entry.
    kept.into_iter()
        .chain([is_ready])
        .map(|reg| Inst::set(reg, func.constant(func[reg].mode(), 0)).at(origin))
        .collect()
}

/// Computes, with code that cannot fail, what a division of two leaves gives wherever it does not fail.
pub(super) fn safe_division(func: &mut Function, emitter: &mut Emitter, division: ExprId) -> ExprId {
    let (op, mode, dividend) = (func[division].op, func[division].mode, func[division].operand(0));
    let divisor = emitter.frozen(func, func[division].operand(1));
    if matches!(op, Op::UDiv | Op::URem) {
        let safe = emitter.binary_int(func, Op::UMax, divisor, 1);
        return emitter.binary(func, op, dividend, safe);
    }
    // 1 stands in for 0, and for -1, by which the least number cannot be divided.
    let (raised, one) = (emitter.offset(func, divisor, 1), func.int(mode, 1));
    let is_risky = func.cmp(Cond::Leu, raised, one);
    let safe = func.select(is_risky, one, divisor);
    let safe = emitter.leaf(func, safe);
    let result = emitter.binary(func, op, dividend, safe);
    if op == Op::SRem {
        return result;
    }
    let negated = emitter.scaled(func, dividend, -1);
    let quotient = func.select(is_risky, negated, result);
    emitter.leaf(func, quotient)
}
