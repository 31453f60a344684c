//! Infers what the functions of a module do, callees first, and writes it on the calls to them.

use super::{reads_unnamed, regions};
use crate::analysis::call_graph::CallGraph;
use crate::cfg::{EditCursor, Flow};
use crate::rtl::{Effects, Function, Globals, IdMap, Inst, InstId, InstKind, Lifetime, Mem, Module, Object, SymbolId};

/// Narrows the effects of every direct call to a function that the module defines and that no other
/// definition can replace. Functions in a cycle of calls keep what their calls already say.
pub fn infer_effects(module: &mut Module) {
    infer_effects_and_regions(module, &CallGraph::new(module));
    module.globals.regions = IdMap::default();
}

/// The same, and leaves the [regions](super::regions) of those functions with the module's globals.
pub(crate) fn infer_effects_and_regions(Module { globals, functions }: &mut Module, graph: &CallGraph) {
    let mut known: IdMap<SymbolId, Option<Effects>> = IdMap::default();
    globals.regions = IdMap::default();
    for &place in graph.callees_first() {
        let func = &mut functions[place];
        let effects = narrow_calls(func, globals, &known);
        if !globals[func.symbol].is_replaceable() && graph.mentions(place) > 0 {
            known[func.symbol] = Some(effects);
            globals.regions[func.symbol] = regions::infer(func, globals);
        }
    }
}

/// Narrows the calls in a function, and returns the function's own effects.
fn narrow_calls(func: &mut Function, globals: &Globals, known: &IdMap<SymbolId, Option<Effects>>) -> Effects {
    let mut own = Effects { only_arguments: true, ..Effects::NONE };
    let mut edits = EditCursor::default();
    for place in 0..func.layout().len() {
        let block = func.layout()[place];
        for position in 0..func[block].insts.len() {
            let id = func[block].insts[position];
            // A call that must be a jump keeps the effects that hold it in its place.
            let inferred = if func[id].must_tail() {
                None
            } else {
                func.direct_callee(&func[id]).and_then(|callee| known[callee])
            };
            if let (Some(inferred), InstKind::Call(call)) = (inferred, &mut func[id].kind) {
                call.effects = narrowed(call.effects, inferred);
                let cannot_throw = !call.effects.may_throw;
                if let Some(handler) = call.handler.take_if(|_| cannot_throw) {
                    handler.without_exception(func).into_iter().for_each(|set| _ = edits.insert_after(func, id, set));
                }
            }
            if func[id].roots().is_some() && func[id].effects().is_some_and(|effects| !effects.may_collect()) {
                unmark_safepoint(func, &mut edits, id);
            }
            add_instruction(&mut own, func, globals, id);
        }
    }
    edits.apply(func);
    if own.always_returns && func.layout().len() > 1 {
        // A loop that must progress and has no effect ends, or else it is an error.
        let loops = Flow::new(func).loops;
        let ends = |id| !own.writes_memory && func[loops.header(id)].hints.must_progress;
        own.always_returns = !loops.has_irreducible() && loops.all().all(ends);
        own.may_fail |= !loops.is_empty();
    }
    let returns = |&block: &_| matches!(func[func.terminator(block)].kind, InstKind::Return(_));
    own.never_returns = !own.always_returns && !func.layout().iter().any(returns);
    own
}

/// Makes an ordinary call of one whose callee cannot collect. Its roots stay where they are.
fn unmark_safepoint(func: &mut Function, edits: &mut EditCursor, id: InstId) {
    let InstKind::Call(call) = &mut func[id].kind else { return };
    for root in call.safepoint.take().into_iter().flatten() {
        let held = func.new_reg_like(root.after);
        edits.insert_before(func, id, Inst::set(held, root.before));
        edits.insert_after(func, id, Inst::set(root.after, func.reg(held)));
    }
}

fn add_instruction(own: &mut Effects, func: &Function, globals: &Globals, id: InstId) {
    let inst = &func[id];
    if Lifetime::marked_by(inst).is_some() {
        return;
    }
    func.for_each_access(inst, |access| {
        let Mem { object, volatile, .. } = func[access.mem];
        let is_constant = matches!(object, Object::Symbol(id) if globals[id].final_data().is_some_and(|d| d.constant));
        own.may_fail = true;
        if volatile || !is_constant && !matches!(object, Object::Slot(_)) {
            own.reads_memory |= !access.is_store;
            own.writes_memory |= access.is_store || volatile;
            own.only_arguments &= !volatile && matches!(object, Object::Argument(_));
        }
    });
    if let Some(effects) = inst.effects() {
        own.reads_memory |= reads_unnamed(inst);
        own.writes_memory |= effects.writes_memory;
        own.only_arguments &= !reads_unnamed(inst) && !effects.writes_memory;
        own.always_returns &= effects.always_returns && !effects.never_returns;
        own.may_throw |= effects.may_throw;
        own.convergent |= effects.convergent;
        own.may_fail |= effects.may_fail;
        own.hint |= effects.hint;
    }
    if inst.precise || matches!(inst.kind, InstKind::Frame(_)) {
        *own = Effects { convergent: own.convergent, ..Effects::UNKNOWN };
    }
    // A branch on poison is an error too, and an argument may be poison.
    let decides = inst.is_terminator() && !matches!(inst.kind, InstKind::Jump(_) | InstKind::Return(_));
    own.may_fail |= decides || inst.any_tree(|tree| func.has_unsafe_division(tree));
}

/// What a call does if both descriptions of it are true.
fn narrowed(stated: Effects, inferred: Effects) -> Effects {
    Effects {
        reads_memory: stated.reads_memory && inferred.reads_memory,
        writes_memory: stated.writes_memory && inferred.writes_memory,
        only_arguments: stated.only_arguments
            || inferred.only_arguments && (inferred.reads_memory || inferred.writes_memory),
        always_returns: stated.always_returns || inferred.always_returns,
        never_returns: stated.never_returns || inferred.never_returns,
        may_throw: stated.may_throw && inferred.may_throw,
        returns_twice: stated.returns_twice,
        convergent: stated.convergent || inferred.convergent,
        may_fail: stated.may_fail && inferred.may_fail,
        hint: stated.hint || inferred.hint,
    }
}
