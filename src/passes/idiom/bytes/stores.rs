//! Finds the stores of a block that put neighbouring bytes of one register side by side, and makes the last
//! of them store them all.

use super::{Merger, Piece, Whole, whole_bytes};
use crate::analysis::dependence::is_barrier;
use crate::rtl::{BlockId, ExprId, Inst, InstKind, Mode, Op};

/// How many operations are looked through from a stored value to its register.
const DEEPEST_SOURCE: usize = 6;
/// The most instructions that a store is moved past.
const FARTHEST_MOVE: usize = 128;

/// A store of the bytes of `source` from `first` on.
#[derive(Clone, Copy)]
struct Part {
    piece: Piece,
    /// Its place in the block.
    position: usize,
    source: ExprId,
    first: i64,
}

impl Merger<'_, '_> {
    pub(super) fn merge_stores(&mut self) {
        for &block in self.flow.cfg.rpo() {
            let mut parts: Vec<Part> =
                (0..self.func[block].insts.len()).filter_map(|position| self.part(block, position)).collect();
            parts.sort_by_key(|part| (part.source, part.piece.place.base(), part.piece.place.offset));
            let mut rest = &parts[..];
            while rest.len() > 1 {
                let merged =
                    [Mode::I64, Mode::I32, Mode::I16].into_iter().find_map(|mode| self.merge(block, rest, mode));
                rest = &rest[merged.unwrap_or(1)..];
            }
        }
    }

    fn part(&mut self, block: BlockId, position: usize) -> Option<Part> {
        let (func, inst) = (&*self.func, self.func[block].insts[position]);
        let (store, mut source) = func.store_of(&func[inst])?;
        let is_narrow = store.mode < Mode::I64 && matches!(func[inst].kind, InstKind::Set { .. });
        if !is_narrow || !self.chains.is_ssa(func.as_reg(source)?) {
            return None;
        }
        let (size, mut first) = (i64::from(store.mode.bytes()), 0);
        for _ in 0..DEEPEST_SOURCE {
            let expr = &func[self.chains.expand(func, source)];
            let skipped = match expr.op {
                Op::Trunc | Op::ZExt | Op::SExt => 0,
                Op::LShr | Op::AShr if let Some(bytes) = whole_bytes(func, expr.operand(1)) => bytes as i64,
                Op::And
                    if func.as_int(expr.operand(1)).is_some_and(|mask| store.mode.wrap(mask >> (8 * first)) == -1) =>
                {
                    0
                }
                _ => break,
            };
            let operand = expr.operand(0);
            if func.as_reg(operand).is_none() || first + skipped + size > func[operand].mode.bytes().into() {
                break;
            }
            (source, first) = (operand, first + skipped);
        }
        if func[source].mode <= store.mode {
            return None;
        }
        Some(Part { piece: self.piece(inst, store)?, position, source, first })
    }

    /// Merges the first few of these parts into one store of `mode`, if it can, and says how many they were.
    fn merge(&mut self, block: BlockId, parts: &[Part], mode: Mode) -> Option<usize> {
        let (lowest, mut covered) = (parts[0], 0);
        let count = 1 + parts
            .iter()
            .map_while(|part| {
                let place = part.piece.place;
                let is_next = part.source == lowest.source
                    && place.shares_base(lowest.piece.place)
                    && place.offset == lowest.piece.place.offset.wrapping_add(covered);
                covered += i64::from(part.piece.access.mode.bytes());
                is_next.then_some(covered)
            })
            .take(mode.bytes() as usize)
            .position(|covered| covered == i64::from(mode.bytes()))?;
        let parts = &parts[..count];
        let distance = |part: &Part| part.piece.place.offset.wrapping_sub(lowest.piece.place.offset);
        let is_swapped = !parts.iter().all(|part| part.first == lowest.first + distance(part));
        let is_mirrored =
            |part: &Part| part.piece.access.mode == Mode::I8 && part.first == lowest.first - distance(part);
        let last = *parts.iter().max_by_key(|part| part.position)?;
        if count == 1 || is_swapped && !parts.iter().all(is_mirrored) || !self.can_sink(block, parts, last.position) {
            return None;
        }

        let (pieces, anchor) = (parts.iter().map(|part| part.piece).collect::<Vec<_>>(), last.piece.inst);
        let whole = Whole { mode, lowest: lowest.piece, skipped: 0, is_swapped };
        let (address, mem) = self.access_for(&whole, &pieces, anchor)?;
        if !self.cx.allow("stores") {
            return None;
        }
        self.remark_done(anchor, "merged-stores", "one store", mode, is_swapped);
        let first = parts.iter().map(|part| part.first).min()?;
        let value = self.bytes_of(anchor, lowest.source, first as usize, mode, is_swapped);
        let store = Inst::store(address, self.func.intern_mem(mem), value);
        // The pieces stay in view until the edits are applied, so that later questions see them.
        self.edits.insert_before(self.func, anchor, store);
        pieces.iter().for_each(|piece| self.edits.remove(piece.inst));
        Some(count)
    }

    /// Whether nothing can tell if these stores wait until the position `last`.
    fn can_sink(&self, block: BlockId, parts: &[Part], last: usize) -> bool {
        let (func, alias) = (&*self.func, self.cx.alias(self.flow, self.chains));
        parts.iter().all(|part| {
            let at = alias.locate(func, part.piece.access).untyped();
            let passed = &func[block].insts[part.position..last];
            let is_own = |inst| parts.iter().any(|part| part.piece.inst == inst);
            passed.len() <= FARTHEST_MOVE
                && passed.iter().filter(|&&inst| !is_own(inst)).map(|&inst| &func[inst]).all(|inst| {
                    !is_barrier(func, inst)
                        && !alias.may_read(func, inst, &at, None)
                        && !alias.may_write(func, inst, &at, None)
                })
        })
    }
}
