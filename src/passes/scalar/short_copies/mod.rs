//! Turns a short `memcpy`, `memmove` or `memset` into loads and stores, once inlining has made its length a constant.
//!
//! ```text
//! call @memcpy(#word, %p, 6)     =>     %a = load.i32 [%p]
//!                                       %b = load.i16 [%p + 4]
//!                                       store.i32 [#word], %a
//!                                       store.i16 [#word + 4], %b
//! ```
//!
//! A call counts as the library's only if its effects say that it returns and touches nothing but
//! its arguments' objects. The pass also expands [`comparisons`], and merges [`piecewise`] copies.

mod comparisons;
mod piecewise;

use self::comparisons::Comparison;
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Call, ClobberSet, ExprId, Function, Inst, InstId, InstKind, Mem, Mode, Op, Symbol, pieces};

pub(crate) const PASS: Pass =
    Pass::new("short-copies", "turns short copies, fills and comparisons into loads and stores", run);

/// A call of the library costs about as much as this many loads and stores.
const MOST_PIECES: u64 = 12;

#[derive(Clone, Copy)]
enum Source {
    Memory(ExprId),
    Byte(u8),
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (mut calls, mut comparisons, mut may_have_pieces) = (Vec::new(), Vec::new(), false);
    for (_, id) in func.all_insts() {
        calls.extend(short_copy(func, cx, id).map(|copy| (id, copy)));
        comparisons.extend(Comparison::new(func, cx, id));
        may_have_pieces = may_have_pieces || piecewise::may_start(func, cx, id);
    }
    let (mut edits, globals) = (EditCursor::default(), cx.globals);
    if may_have_pieces || !comparisons.is_empty() {
        let chains = cx.chains(func);
        comparisons.retain(|comparison| comparison.is_for_equality(func, &chains));
        let copies = if may_have_pieces { piecewise::find(func, cx, &chains) } else { Vec::new() };
        // One may be right only because another is made, so they count as one transformation.
        if !copies.is_empty() && cx.allow("pieces") {
            for copy in copies {
                let remark = || Remark::done("merged", "the pieces of its slot are copied at once");
                cx.remark(func, || remark().about(func, globals, copy.last_store()));
                copy.merge(func, &mut edits);
            }
        }
    }
    for comparison in comparisons {
        if cx.allow("comparisons") {
            cx.remark(func, || Remark::done("compared", "it became loads").about(func, globals, comparison.call));
            comparison.expand(func, &mut edits);
        }
    }
    for (id, (to, source, length)) in calls {
        if cx.allow("calls") {
            cx.remark(func, || Remark::done("expanded", "it became loads and stores").about(func, globals, id));
            expand(func, &mut edits, id, to, source, pieces(length, cx.target.pointer_mode()).collect());
        }
    }
    cx.finish(func, edits)
}

/// A direct call with three arguments that behaves as the library's would: it, its callee and those.
fn plain_call<'a>(func: &'a Function, cx: &Context<'a>, id: InstId) -> Option<(&'a Call, &'a Symbol, [ExprId; 3])> {
    let Inst { kind: InstKind::Call(call), clobbers: ClobberSet::EMPTY, precise: false, .. } = &func[id] else {
        return None;
    };
    let arguments = <[_; 3]>::try_from(&call.arguments[..]).ok()?.map(|argument| argument.value);
    let is_plain = call.safepoint.is_none() && call.effects.only_arguments && call.effects.falls_through();
    is_plain.then_some((call, &cx.globals[func.direct_callee(&func[id])?], arguments))
}

fn is_address(func: &Function, cx: &Context<'_>, tree: ExprId) -> bool {
    func[tree].is_leaf() && func[tree].mode == cx.target.pointer_mode()
}

/// The destination, source and length of a call that is worth expanding.
fn short_copy(func: &Function, cx: &Context<'_>, id: InstId) -> Option<(ExprId, Source, u64)> {
    let (call, callee, [to, from, length]) = plain_call(func, cx, id)?;
    let pointer = cx.target.pointer_mode();
    // Nothing is known of the alignment, so a strict machine moves single bytes.
    let piece_size = if cx.globals[func.symbol].attributes.strict_align { 1 } else { pointer.bytes().into() };
    let length = u64::try_from(func.as_int(length)?).ok().filter(|&length| length <= MOST_PIECES * piece_size)?;
    let source = match callee.name() {
        "memcpy" | "memmove" if is_address(func, cx, from) => Source::Memory(from),
        "memset" => Source::Byte(func.as_int(from)? as u8),
        _ => return None,
    };
    (call.results.is_empty() && is_address(func, cx, to)).then_some((to, source, length))
}

/// All loads come before the first store, as the two sides may overlap.
fn expand(func: &mut Function, edits: &mut EditCursor, call: InstId, to: ExprId, from: Source, all: Vec<(u64, Mode)>) {
    let mut stores = Vec::new();
    for (offset, mode) in all {
        let value = match from {
            Source::Byte(byte) => func.int(mode, i64::from_le_bytes([byte; 8])),
            Source::Memory(base) => {
                let (address, piece) = (func.with_offset(base, offset as i64), func.new_reg(mode));
                let load = func.load(mode, address, facts_of(func, base).at_offset(offset));
                edits.insert_before(func, call, Inst::set(piece, load));
                func.reg(piece)
            }
        };
        let mem = func.intern_mem(facts_of(func, to).at_offset(offset));
        stores.push(Inst::store(func.with_offset(to, offset as i64), mem, value));
    }
    stores.into_iter().for_each(|store| _ = edits.insert_before(func, call, store));
    edits.remove(call);
}

fn facts_of(func: &Function, address: ExprId) -> Mem {
    match func[address].op {
        Op::Slot(slot) => Mem { align: func[slot].align, ..Mem::default() },
        _ => Mem::default(),
    }
}
