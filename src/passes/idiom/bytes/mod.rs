//! Words that are put together from bytes, or taken apart into them, are loaded or stored whole.
//!
//! ```text
//! %hi = zext.i32 (load.i8 [%p])
//! %lo = zext.i32 (load.i8 [%p + 1])          =>     %x = zext.i32 (bswap (load.i16 [%p]))
//! %x = or (shl %hi, 8), %lo
//! store.i8 [%q], (trunc %y)                         store.i16 [%q], (trunc %y)
//! store.i8 [%q + 1], (trunc (lshr %y, 8))
//! ```
//!
//! [`loads`] does the first, and also finds a byte swap that is spelt with shifts. [`stores`] does the second.

mod loads;
mod stores;

use crate::analysis::memory::known_align;
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::Chains;
use crate::passes::machine::select::misaligned::reads_two_words;
use crate::passes::vector::slp::address::Place;
use crate::passes::vector::vectorize::in_common;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, ExprId, Function, Inst, InstId, Mem, Mode, Op};

pub(crate) const PASS: Pass =
    Pass::new("merge-bytes", "loads and stores whole words in place of their bytes, in either order", run)
        .in_family("idiom");

struct Merger<'a, 'c> {
    func: &'a mut Function,
    cx: &'a mut Context<'c>,
    flow: &'a Flow,
    chains: &'a Chains,
    edits: EditCursor,
}

/// One of the narrow accesses.
#[derive(Clone, Copy)]
struct Piece {
    inst: InstId,
    access: Access,
    place: Place,
}

/// The access that stands for some pieces.
struct Whole {
    mode: Mode,
    /// Its first byte is so far from the start of this piece.
    lowest: Piece,
    skipped: i64,
    is_swapped: bool,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let shifts_bytes = |(_, inst): (_, InstId)| {
        let Some((_, src)) = func[inst].as_set() else { return false };
        matches!(func[src].op, Op::Shl | Op::LShr | Op::AShr) && whole_bytes(func, func[src].operand(1)).is_some()
    };
    if func.selected || !func.all_insts().any(shifts_bytes) {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut merger = Merger { func, cx, flow: &flow, chains: &chains, edits: EditCursor::default() };
    // Loads go first, as memory SSA knows only the stores that there were.
    merger.merge_loads();
    merger.merge_stores();
    let edits = merger.edits;
    cx.finish(func, edits)
}

/// A count of bits as bytes, if it is a constant that makes one to seven of them.
fn whole_bytes(func: &Function, bits: ExprId) -> Option<usize> {
    func.as_int(bits).filter(|bits| bits % 8 == 0 && (8..64).contains(bits)).map(|bits| bits as usize / 8)
}

impl Merger<'_, '_> {
    fn piece(&mut self, inst: InstId, access: Access) -> Option<Piece> {
        let is_plain = access.mode.is_int() && !self.func[access.mem].volatile && !self.func[access.mem].speculative;
        if !is_plain || self.func[inst].precise || !self.func[self.func[inst].clobbers].is_empty() {
            return None;
        }
        Some(Piece { inst, access, place: Place::of(self.func, self.chains, access)? })
    }

    /// The address and the facts of the whole access, unless the machine would make it badly.
    fn access_for(&mut self, whole: &Whole, pieces: &[Piece], at: InstId) -> Option<(ExprId, Mem)> {
        let (func, target, globals) = (&mut *self.func, self.cx.target, self.cx.globals);
        let Access { address, mem, .. } = whole.lowest.access;
        let align = known_align(func, globals, self.chains, address, mem);
        let align = 1 << (i64::from(align) | whole.skipped).trailing_zeros();
        let is_allowed = align >= whole.mode.bytes()
            || if globals[func.symbol].attributes.strict_align {
                !whole.lowest.access.is_store && reads_two_words(self.cx, whole.mode, align)
            } else {
                whole.mode.bytes() <= target.limits().misaligned_size
            };
        let refusal = if !target.holds(whole.mode) {
            return None;
        } else if whole.is_swapped && !target.has_op(Op::Bswap, whole.mode) {
            ("no-byte-swap", "it is part of a word whose bytes the machine cannot swap")
        } else if !is_allowed {
            ("misaligned", "it is part of a word that may be misaligned")
        } else {
            let (base, offset) = func.split_offset(address);
            let shared = pieces.iter().fold(func[mem], |shared, piece| in_common(shared, func[piece.access.mem]));
            return Some((func.with_offset(base, offset.wrapping_add(whole.skipped)), Mem { align, ..shared }));
        };
        self.cx.remark(func, || Remark::declined(refusal.0, refusal.1).about(func, globals, at));
        None
    }

    /// A new register that is set to a tree just before `anchor`.
    fn compute(&mut self, anchor: InstId, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        self.edits.insert_before(self.func, anchor, Inst::set(reg, tree));
        self.func.reg(reg)
    }

    /// The bytes of a register from `first` on, as a value of `mode`, in their order or the reverse.
    fn bytes_of(&mut self, anchor: InstId, mut value: ExprId, first: usize, mode: Mode, is_swapped: bool) -> ExprId {
        if first > 0 {
            let shifted = self.func.binary_int(Op::LShr, value, 8 * first as i64);
            value = self.compute(anchor, shifted);
        }
        if self.func[value].mode != mode {
            let narrowed = self.func.convert(Op::Trunc, mode, value);
            value = self.compute(anchor, narrowed);
        }
        if is_swapped {
            let swapped = self.func.unary(Op::Bswap, value);
            value = self.compute(anchor, swapped);
        }
        value
    }

    fn remark_done(&mut self, inst: InstId, code: &'static str, what: &str, mode: Mode, is_swapped: bool) {
        let (func, globals) = (&*self.func, self.cx.globals);
        let swap = if is_swapped { " and a byte swap" } else { "" };
        self.cx.remark(func, || {
            Remark::done(code, format!("its {} bytes take {what}{swap}", mode.bytes())).about(func, globals, inst)
        });
    }
}
