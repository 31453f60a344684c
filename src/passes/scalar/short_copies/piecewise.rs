//! A scalar in a slot that is copied in piece by piece is copied at once, so that the slot can become one register.
//!
//! ```text
//! %a = load.i16 [%p]
//! store.i16 [#bits], %a                    %both = load.i32 [%p]
//! %b = load.i16 [%p + 2]           =>      store.i32 [#bits], %both
//! store.i16 [#bits + 2], %b
//! %x = load.f32 [#bits]                    %x = load.f32 [#bits]
//! ```
//!
//! One piece that is poison spoils the whole, so every other access to the slot must be to the whole of it.

use crate::analysis::memory::{Pointers, Root};
use crate::cfg::EditCursor;
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::passes::scalar::split_slots::only_access;
use crate::passes::vector::vectorize::in_common;
use crate::rtl::{Access, Function, HashMap, HashSet, IdMap, Inst, InstId, Mode, Op, SlotId};

/// A load, and the store that is its only reader.
#[derive(Clone, Copy)]
struct Piece {
    load: InstId,
    store: InstId,
    from: Access,
    to: Access,
}

/// Pieces that fill a slot from its start to its end, with no other access between them.
pub(super) struct Piecewise {
    slot: SlotId,
    mode: Mode,
    pieces: Vec<Piece>,
}

/// The slot that a store writes a part of, the part's offset, and the integer that would fill the slot.
fn part_of_scalar(func: &Function, cx: &Context<'_>, store: Access) -> Option<(SlotId, i64, Mode)> {
    let (base, offset) = func.split_offset(store.address);
    let Op::Slot(slot) = func[base].op else { return None };
    let mode = Mode::int_with_bits(u32::try_from(func[slot].size).ok()?.checked_mul(8)?)?;
    (store.is_store && store.mode.bytes() < mode.bytes() && cx.target.holds(mode)).then_some((slot, offset, mode))
}

/// Whether an instruction could be the store of a first piece. This needs no analysis.
pub(super) fn may_start(func: &Function, cx: &Context<'_>, id: InstId) -> bool {
    let store = func.store_of(&func[id]).filter(|&(_, value)| func.as_reg(value).is_some());
    store.and_then(|(store, _)| part_of_scalar(func, cx, store)).is_some_and(|(_, offset, _)| offset == 0)
}

/// Those that may be merged, if all are.
pub(super) fn find(func: &Function, cx: &mut Context<'_>, chains: &Chains) -> Vec<Piecewise> {
    let mut found = all_copies(func, cx, chains);
    if found.is_empty() {
        return found;
    }
    let pointers = Pointers::new(func, &cx.flow(func), chains);
    let mut fills: HashMap<InstId, SlotId> = HashMap::default();
    for copy in &found {
        fills.extend(copy.pieces.iter().flat_map(|piece| [(piece.load, copy.slot), (piece.store, copy.slot)]));
    }
    // A slot whose own copies stay in pieces reads its sources in pieces.
    let mut sources: IdMap<SlotId, Vec<SlotId>> = IdMap::default();
    let (mut is_private, mut in_pieces) = (HashSet::default(), Vec::new());
    for each in &pointers.accesses {
        let Root::Slot(slot) = each.root else { continue };
        is_private.insert(slot);
        match fills.get(&each.inst) {
            Some(_) if each.access.is_store => {}
            Some(&filled) if filled != slot && func[filled].size == func[slot].size => sources[filled].push(slot),
            _ if u64::from(each.access.mode.bytes()) == func[slot].size && !each.access.mode.is_simd() => {}
            _ => in_pieces.push(slot),
        }
    }
    in_pieces.extend(found.iter().map(|copy| copy.slot).filter(|slot| !is_private.contains(slot)));
    let mut refused = HashSet::default();
    while let Some(slot) = in_pieces.pop() {
        refused.insert(slot);
        in_pieces.append(&mut sources[slot]);
    }
    found.retain(|copy| !refused.contains(&copy.slot));
    found
}

fn all_copies(func: &Function, cx: &Context<'_>, chains: &Chains) -> Vec<Piecewise> {
    let mut found = Vec::new();
    for &block in func.layout() {
        let is_pure = |id: InstId| func[id].as_plain_set().is_some_and(|(_, src)| func.is_total(src));
        let rest: Vec<InstId> = func[block].insts.iter().copied().filter(|&id| !is_pure(id)).collect();
        found.extend((0..rest.len()).filter_map(|start| Piecewise::at_start_of(func, cx, chains, &rest[start..])));
    }
    found
}

impl Piece {
    fn new(func: &Function, chains: &Chains, load: InstId, store: InstId) -> Option<Piece> {
        let ((loaded, _), (_, stored)) = (func[load].as_set()?, func.store_of(&func[store])?);
        let (from, to) = (only_access(func, load)?, only_access(func, store)?);
        let is_copy = func.as_reg(stored) == Some(loaded) && chains.users(chains.ssa_value(loaded)?).len() == 1;
        (is_copy && chains.is_ssa_tree(func, from.address)).then_some(Piece { load, store, from, to })
    }
}

impl Piecewise {
    fn at_start_of(func: &Function, cx: &Context<'_>, chains: &Chains, insts: &[InstId]) -> Option<Piecewise> {
        let mut rest = insts.as_chunks().0.iter().map(|&[load, store]| Piece::new(func, chains, load, store));
        let first = rest.next()??;
        let (slot, 0, mode) = part_of_scalar(func, cx, first.to)? else { return None };
        let (base, start) = func.split_offset(first.from.address);
        let (mut pieces, mut filled) = (vec![first], i64::from(first.to.mode.bytes()));
        while filled < i64::from(mode.bytes()) {
            let piece = rest.next()??;
            if part_of_scalar(func, cx, piece.to)? != (slot, filled, mode)
                || func.split_offset(piece.from.address) != (base, start.wrapping_add(filled))
            {
                return None;
            }
            filled += i64::from(piece.to.mode.bytes());
            pieces.push(piece);
        }
        (filled == i64::from(mode.bytes())).then_some(Piecewise { slot, mode, pieces })
    }

    pub(super) fn last_store(&self) -> InstId {
        self.pieces[self.pieces.len() - 1].store
    }

    pub(super) fn merge(&self, func: &mut Function, edits: &mut EditCursor) {
        let first = self.pieces[0];
        let [from, to] = [|piece: &Piece| piece.from.mem, |piece: &Piece| piece.to.mem]
            .map(|mem_of| self.pieces.iter().map(|piece| func[mem_of(piece)]).reduce(in_common).unwrap_or_default());
        let (whole, load) = (func.new_reg(self.mode), func.load(self.mode, first.from.address, from));
        let store = Inst::store(first.to.address, func.intern_mem(to), func.reg(whole));
        edits.insert_before(func, self.last_store(), Inst::set(whole, load));
        edits.insert_before(func, self.last_store(), store);
        self.pieces.iter().flat_map(|piece| [piece.load, piece.store]).for_each(|inst| edits.remove(inst));
    }
}
