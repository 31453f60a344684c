//! Turns a short `memcpy`, `memmove` or `memset` into loads and stores, once inlining has made its length a constant.
//!
//! ```text
//! call @memcpy(#word, %p, 6)     =>     %a = load.i32 [%p]
//!                                       %b = load.i16 [%p + 4]
//!                                       store.i32 [#word], %a
//!                                       store.i16 [#word + 4], %b
//! ```
//!
//! A call counts as the library's only if it has no result, and its effects say that it returns and touches nothing but
//! its arguments' objects.

use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{ClobberSet, ExprId, Function, Inst, InstId, InstKind, Mem, Mode, Op, pieces};

pub(crate) const PASS: Pass = Pass::new("short-copies", "turns short copies and fills into loads and stores", run);

/// A call of the library costs about as much as this many loads and stores.
const MOST_PIECES: u64 = 12;

#[derive(Clone, Copy)]
enum Source {
    Memory(ExprId),
    Byte(u8),
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let found: Vec<_> = func.all_insts().filter_map(|(_, id)| Some((id, short_copy(func, cx, id)?))).collect();
    let (mut edits, globals) = (EditCursor::default(), cx.globals);
    for (id, (to, source, length)) in found {
        if cx.allow("calls") {
            cx.remark(func, || Remark::done("expanded", "it became loads and stores").about(func, globals, id));
            expand(func, &mut edits, id, to, source, pieces(length, cx.target.pointer_mode()).collect());
        }
    }
    cx.finish(func, edits)
}

/// The destination, source and length of a call that is worth expanding.
fn short_copy(func: &Function, cx: &Context<'_>, id: InstId) -> Option<(ExprId, Source, u64)> {
    let Inst { kind: InstKind::Call(call), clobbers: ClobberSet::EMPTY, precise: false, .. } = &func[id] else {
        return None;
    };
    let [to, from, length] = <[_; 3]>::try_from(&call.arguments[..]).ok()?.map(|argument| argument.value);
    let pointer = cx.target.pointer_mode();
    // Nothing is known of the alignment, so a strict machine moves single bytes.
    let piece_size = if cx.globals[func.symbol].attributes.strict_align { 1 } else { pointer.bytes().into() };
    let length = u64::try_from(func.as_int(length)?).ok().filter(|&length| length <= MOST_PIECES * piece_size)?;
    let is_address = |tree: ExprId| func[tree].is_leaf() && func[tree].mode == pointer;
    let source = match cx.globals[func.direct_callee(&func[id])?].name() {
        "memcpy" | "memmove" if is_address(from) => Source::Memory(from),
        "memset" => Source::Byte(func.as_int(from)? as u8),
        _ => return None,
    };
    let is_plain = call.results.is_empty()
        && call.safepoint.is_none()
        && call.effects.only_arguments
        && call.effects.falls_through();
    (is_plain && is_address(to)).then_some((to, source, length))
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
