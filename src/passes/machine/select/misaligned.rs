//! In a `strict_align` function, splits each access that may be misaligned into pieces that are not.
//!
//! ```text
//! %x = load.i32 [%p] {align 2}   =>   %x = or (zext (load.i16 [%p])), (shl (zext (load.i16 [%p + 2])), 16)
//! ```
//!
//! It takes one operation in each instruction, and leaves trees for [`super::legalise`] to take apart again.

use crate::passes::Context;
use crate::rtl::{Dest, ExprId, Flags, Function, Globals, Inst, InstId, InstKind, Mem, MemId, Mode, Op};

/// Returns whether anything changed.
pub(super) fn split(func: &mut Function, cx: &Context<'_>) -> bool {
    if !cx.globals[func.symbol].attributes.strict_align {
        return false;
    }
    let mut changed = false;
    for place in 0..func.layout().len() {
        let block = func.layout()[place];
        let mut insts = Vec::with_capacity(func[block].insts.len());
        for id in std::mem::take(&mut func[block].insts) {
            changed |= split_access(func, cx.globals, id, &mut insts);
            insts.push(id);
        }
        func[block].insts = insts;
    }
    changed
}

/// A store becomes the last of its pieces, and the others go into `before`.
fn split_access(func: &mut Function, globals: &Globals, id: InstId, before: &mut Vec<InstId>) -> bool {
    let InstKind::Set { dest, src } = func[id].kind else { return false };
    let (address, mem) = match (dest, func[src].op) {
        (Dest::Mem { address, mem }, _) => (address, mem),
        (_, Op::Load(mem)) => (func[src].operand(0), mem),
        _ => return false,
    };
    let (mode, align) = (func[src].mode, known_align(func, globals, address, mem));
    let Some(whole) = Mode::int_with_bits(mode.bits()) else { return false };
    let Some(piece) = Mode::INTEGERS.iter().copied().find(|&piece| piece < whole && piece.bytes() == align) else {
        return false;
    };
    // A type tag describes the whole scalar.
    let mem = Mem { align, type_tag: None, ..func[mem] };
    let (base, start) = func.split_offset(address);
    let place = |offset: i64| (func.with_offset(base, start.wrapping_add(offset)), 8 * offset);
    // The address of each piece, and the position of its lowest bit in the value.
    let pieces: Vec<(ExprId, i64)> = (0..mode.bytes().into()).step_by(align as usize).map(place).collect();

    if matches!(dest, Dest::Mem { .. }) {
        let (bits, mem) = (as_mode(func, src, whole), func.intern_mem(mem));
        for (index, &(address, shift)) in pieces.iter().enumerate() {
            let shifted = if shift == 0 { bits } else { func.binary_int(Op::LShr, bits, shift) };
            let store = Inst::store(address, mem, func.convert(Op::Trunc, piece, shifted));
            if index + 1 == pieces.len() {
                func[id].kind = store.kind;
            } else {
                before.push(func.new_inst(Inst { precise: func[id].precise, ..store.at(func[id].origin) }));
            }
        }
    } else {
        let mut bits = None;
        for (address, shift) in pieces {
            let loaded = func.load(piece, address, mem);
            let extended = func.convert(Op::ZExt, whole, loaded);
            bits = Some(match bits {
                None => extended,
                Some(lower) => {
                    let shifted = func.binary_int(Op::Shl, extended, shift);
                    func.flagged(Op::Or, Flags::DISJOINT, lower, shifted)
                }
            });
        }
        func[id].kind = InstKind::Set { dest, src: as_mode(func, bits.unwrap_or(src), mode) };
    }
    true
}

/// What the access says of its address, or what its place in a slot or a datum shows.
fn known_align(func: &Function, globals: &Globals, address: ExprId, mem: MemId) -> u32 {
    let (base, offset) = func.split_offset(address);
    let base_align = match func[base].op {
        Op::Slot(slot) => func[slot].align,
        Op::Symbol(symbol) => globals[symbol].final_data().map_or(1, |data| data.align),
        _ => 1,
    };
    func[mem].align.max(1 << (offset | i64::from(base_align)).trailing_zeros())
}

fn as_mode(func: &mut Function, value: ExprId, mode: Mode) -> ExprId {
    if func[value].mode == mode { value } else { func.convert(Op::Bitcast, mode, value) }
}
