//! Loads and stores that are their own checks: a `precise` access traps if it is outside every object. One that
//! is known to be inside becomes an ordinary access, which other passes may move, merge and run in vectors.
//!
//! ```text
//!       %first = load [%object] precise               %first = load [%object] precise
//! loop: %field = load [%object] precise    =>   loop: %field = load [%object]
//! ```

use crate::analysis::induction::{Atom, Induction, Reading};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::{Alias, Location};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::LoopId;
use crate::passes::{Changed, Context, Remark};
use crate::rtl::{Access, BlockId, Function, Inst, InstId, InstKind};

/// The one access of a `precise` instruction, if nothing else in it can fail.
fn only_access(func: &Function, inst: &Inst) -> Option<Access> {
    if !inst.precise
        || !matches!(inst.kind, InstKind::Set { .. })
        || inst.any_tree(|tree| func.has_unsafe_division(tree))
    {
        return None;
    }
    let mut accesses = Vec::new();
    func.for_each_access(inst, |access| accesses.push(access));
    let [access] = accesses[..] else { return None };
    (!func[access.mem].volatile && !access.mode.is_simd()).then_some(access)
}

pub(super) fn clear_safe_accesses(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, globals) = (cx.flow(func), cx.globals);
    let all = flow.loops.order().iter().flat_map(|&block| func[block].insts.iter().map(move |&inst| (block, inst)));
    let accesses: Vec<_> =
        all.filter_map(|(block, inst)| Some((block, inst, only_access(func, &func[inst])?))).collect();
    if accesses.is_empty() {
        return Changed::Nothing;
    }
    let (chains, must_execute) = (cx.chains(func), MustExecute::new(func, &flow));
    let (index, mut induction) = (cx.memory(func, &flow, &chains).index(func), cx.induction(func, &flow, &chains));
    let mut safe: Vec<InstId> = Vec::new();
    for (block, inst, access) in accesses {
        let (at, around) = (index.alias.locate(func, access), flow.loops.loop_of(block));
        let was_made_before = |id: LoopId| {
            let is_fixed = at.base.is_some_and(|base| is_set_outside(func, &flow, &chains, base, id));
            is_fixed
                && index.releaser(&at, &index.positions(id)).is_none()
                && if access.is_store {
                    index.is_written_before(func, &at, id)
                } else {
                    index.speculatable_before(func, &at, id, &must_execute).is_some()
                }
        };
        let is_safe =
            around.is_some_and(was_made_before) || is_in_known_object(func, index.alias, &mut induction, access, block);
        let remark = if is_safe && cx.allow("accesses") {
            safe.push(inst);
            Remark::done("proved", "it cannot trap, and is now an ordinary access")
        } else if around.is_some() {
            Remark::declined("may-trap", "nothing shows that its address is in an object")
        } else {
            continue;
        };
        let in_loop = |remark: Remark, id: LoopId| remark.in_loop(func, flow.loops.header(id));
        cx.remark(func, || around.into_iter().fold(remark.about(func, globals, inst), in_loop));
    }
    for &inst in &safe {
        func[inst].precise = false;
    }
    Changed::Instructions.when(!safe.is_empty())
}

/// Whether the address is an object of known size plus an offset whose whole range is inside it.
fn is_in_known_object(
    func: &Function,
    alias: Alias<'_>,
    induction: &mut Induction<'_>,
    access: Access,
    block: BlockId,
) -> bool {
    let Some(address) = induction.form(func, access.address, block, Reading::Wrapping) else { return false };
    address.terms.iter().any(|&(atom, scale)| {
        let (&Atom::Leaf { leaf, .. }, 1) = (induction.atoms.get(atom), scale) else { return false };
        let start = alias.locate(func, Access { address: leaf, ..access });
        // Bytes that can be read need not be open to writes, unless they are the module's own.
        let may_be_made = !access.is_store || !func.has_register(leaf) && !start.mem.read_only;
        let offsets = induction.interval(func, &address.minus(&atom.into()), block);
        let is_inside = |offset: i128| {
            let offset = i64::try_from(offset).ok().and_then(|offset| offset.checked_add(start.offset));
            offset.is_some_and(|offset| alias.always_readable(func, &Location { offset, ..start }).is_some())
        };
        may_be_made && is_inside(offsets.least) && is_inside(offsets.most)
    })
}

/// Whether a first trip in front of the loop would show that some `precise` access cannot trap later.
pub(super) fn needs_first_trip(func: &Function, cx: &mut Context<'_>, id: LoopId) -> bool {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let Some(latch) = flow.loops.latch(&flow.cfg, id) else { return false };
    let on_every_trip = flow.loops.blocks(id).iter().filter(|&&block| flow.doms.dominates(block, latch));
    on_every_trip.flat_map(|&block| &func[block].insts).filter_map(|&inst| only_access(func, &func[inst])).any(
        |access| {
            let index = cx.memory(func, &flow, &chains).index(func);
            let at = index.alias.locate(func, access);
            at.base.is_some_and(|base| is_set_outside(func, &flow, &chains, base, id))
                && index.releaser(&at, &index.positions(id)).is_none()
        },
    )
}
