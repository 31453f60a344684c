//! Answers `__builtin_object_size` once inlining is over, which is how `_FORTIFY_SOURCE` learns the size of a buffer.
//!
//! ```text
//! %p = add #buffer, 2                                       ; the slot has 16 bytes
//! %room = opaque loophoist.object_size(%p, -1)      =>      %room = 14
//! call @__memcpy_chk(%p, %from, 8, %room)                   call @memcpy(%p, %from, 8)
//! ```
//!
//! The second input is the answer for a pointer whose object is not known.

use crate::cfg::EditCursor;
use crate::passes::{Changed, Context};
use crate::rtl::{BulkOp, Call, Dest, Effects, ExprId, Function, Globals, Inst, InstId, InstKind, Op, Opaque, Reg};

/// The result, the pointer and the default of a query.
fn query(inst: &Inst) -> Option<(Reg, ExprId, ExprId)> {
    let InstKind::Opaque(opaque) = &inst.kind else { return None };
    match (&opaque.outputs[..], &opaque.inputs[..]) {
        (&[Dest::Reg(size)], &[pointer, default]) if opaque.name == Opaque::OBJECT_SIZE => {
            Some((size, pointer, default))
        }
        _ => None,
    }
}

pub(crate) fn has_query(func: &Function) -> bool {
    func.all_insts().any(|(_, id)| query(&func[id]).is_some())
}

pub(crate) fn answer(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let alias = cx.alias(&flow, &chains);
    let bytes_left = |pointer| {
        let (base, offset) = alias.split(func, pointer);
        let size = match func[base?].op {
            Op::Slot(slot) => func[slot].size,
            Op::Symbol(symbol) => cx.globals[symbol].final_data()?.size,
            _ => return None,
        };
        Some(u64::try_from(offset).map_or(0, |offset| size.saturating_sub(offset)))
    };
    let queries = func.all_insts().filter_map(|(_, id)| Some((id, query(&func[id])?)));
    let answers: Vec<_> =
        queries.map(|(id, (size, pointer, default))| (id, size, bytes_left(pointer), default)).collect();
    let mut edits = EditCursor::default();
    for (id, size, known, default) in answers {
        let value = known.map_or(default, |bytes| func.int(func[size].mode(), bytes as i64));
        edits.set(func, id, size, value);
    }
    cx.finish(func, edits)
}

/// Calls the plain function in place of a checking one whose check cannot fail, so that short copies are expanded.
pub(crate) fn drop_passing_checks(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let found: Vec<_> =
        func.all_insts().filter_map(|(_, id)| Some((id, passing_check(func, cx.globals, id)?))).collect();
    let mut edits = EditCursor::default();
    for (id, op) in found {
        let (InstKind::Call(checking), Some(plain)) = (func[id].kind.clone(), cx.globals.find(op.library_name()))
        else {
            continue;
        };
        if plain == func.symbol {
            continue;
        }
        let arguments: Vec<ExprId> = checking.arguments[..3].iter().map(|argument| argument.value).collect();
        let reads_memory = op != BulkOp::Fill;
        let effects =
            Effects { reads_memory, writes_memory: true, only_arguments: true, may_fail: true, ..Effects::NONE };
        let callee = func.symbol_address(cx.target.pointer_mode(), plain);
        edits.replace(func, id, InstKind::Call(Box::new(Call::new(callee, &arguments, &[], effects))));
        for &result in &checking.results {
            edits.insert_after(func, id, Inst::set(result, arguments[0]));
        }
    }
    cx.finish(func, edits)
}

fn passing_check(func: &Function, globals: &Globals, id: InstId) -> Option<BulkOp> {
    let name = globals[func.direct_callee(&func[id])?].name().strip_prefix("__")?.strip_suffix("_chk")?;
    let op = BulkOp::ALL.into_iter().find(|op| op.library_name() == name)?;
    let InstKind::Call(call) = &func[id].kind else { return None };
    let [to, _, length, room] = <[_; 4]>::try_from(&call.arguments[..]).ok()?.map(|argument| argument.value);
    let room = func.as_int(room)?;
    let passes = room == -1 || func.as_int(length).is_some_and(|length| (0..=room).contains(&length));
    let returns_address = call.results.iter().all(|&result| func[result].mode() == func[to].mode) && func[to].is_leaf();
    let is_plain = !func[id].is_terminator() && !call.effects.may_throw && !globals[func.symbol].attributes.no_builtins;
    (passes && returns_address && is_plain).then_some(op)
}
