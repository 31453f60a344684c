//! Finds two instructions of a block that one pattern does together: neighbouring loads or stores,
//! an access with the step of its pointer, arithmetic with the branch on its overflow, and the two halves of a product.
//!
//! This waits for the backend because RTL has no instruction with two stores, and because a pair
//! could not be moved by `licm`.

use super::Unit;
use super::values::Values;
use crate::dataflow::ValueId;
use crate::rtl::{Access, BlockId, ExprId, Function, IdMap, InstId, InstKind, Op, SlotId};

/// How many instructions apart the two halves of a pair may be.
const WINDOW: usize = 24;

/// What becomes of an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Alone,
    /// These two, in the order of their pattern, stand in its place.
    Hosts([InstId; 2]),
    /// It is part of a pair that stands elsewhere.
    Joined,
}

#[derive(Default)]
pub(super) struct Pairs(IdMap<InstId, Fate>);

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Value(ValueId),
    Slot(SlotId),
}

/// A plain access at a constant distance from a value or a slot.
#[derive(Clone, Copy)]
struct Located {
    access: Access,
    base: Base,
    offset: i64,
}

struct Finder<'a> {
    unit: &'a Unit<'a>,
    func: &'a Function,
    values: &'a Values<'a>,
    pairs: Pairs,
}

impl Pairs {
    pub(super) fn find(unit: &Unit<'_>, func: &Function, values: &Values<'_>) -> Pairs {
        let mut finder = Finder { unit, func, values, pairs: Pairs::default() };
        if unit.target.grammar.has_pairs() {
            let pairs_transfers = unit.target.grammar.has_paired_transfers();
            for &block in values.flow.loops.order() {
                finder.pair_overflow(block);
                finder.pair_products(&func[block].insts);
                if !pairs_transfers {
                    continue;
                }
                (0..func[block].insts.len()).for_each(|place| finder.pair_neighbours(&func[block].insts[place..]));
                (0..func[block].insts.len()).for_each(|place| finder.pair_step(block, place));
            }
        }
        finder.pairs
    }

    #[inline]
    pub(super) fn fate(&self, id: InstId) -> Fate {
        self.0[id]
    }
}

impl Finder<'_> {
    fn locate(&self, id: InstId) -> Option<Located> {
        let (func, mut last, mut count) = (self.func, None, 0);
        func.for_each_access(&func[id], |access| (last, count) = (Some(access), count + 1));
        let access = last?;
        if count > 1 || func[id].action().is_none() || func[access.mem].volatile || func[id].precise {
            return None;
        }
        let (base, offset) = func.split_offset(access.address);
        let base = match func[base].op {
            Op::Slot(slot) => Base::Slot(slot),
            _ => Base::Value(self.values.read(id, base)?),
        };
        Some(Located { access, base, offset })
    }

    /// Joins two instructions at `host`, if a pattern has them in this order.
    fn join(&mut self, pair: [InstId; 2], host: InstId) -> bool {
        let is_free = pair.iter().all(|&id| self.pairs.fate(id) == Fate::Alone && !self.values.needs_no_code(id));
        let joins =
            is_free && self.have_one_meaning(pair) && self.unit.target.has_pair(self.func, self.unit.globals, pair);
        if joins {
            pair.iter().for_each(|&id| self.pairs.0[id] = if id == host { Fate::Hosts(pair) } else { Fate::Joined });
        }
        joins
    }

    /// Whether each register that both instructions read has the same value at both.
    fn have_one_meaning(&self, [first, second]: [InstId; 2]) -> bool {
        let chains = self.values.chains;
        chains
            .uses(first)
            .iter()
            .all(|read| chains.value_read(second, read.reg).is_none_or(|value| value == read.value))
    }

    /// A later load moves up to the first instruction; the first moves down to a later store.
    fn pair_neighbours(&mut self, insts: &[InstId]) {
        let (Some(first), Fate::Alone) = (self.locate(insts[0]), self.pairs.fate(insts[0])) else { return };
        let size = i64::from(first.access.mode.bytes());
        // The offsets that the pair may touch, whichever side its other half is on.
        let reach = first.offset.saturating_sub(size)..first.offset.saturating_add(2 * size);
        let mut blocked = [false; 2];
        for &id in insts.iter().skip(1).take(WINDOW) {
            let other = self.locate(id).filter(|other| other.base == first.base);
            if let Some(other) = other.filter(|other| other.access.is_store == first.access.is_store) {
                let host = if first.access.is_store { id } else { insts[0] };
                let is_above = other.offset == first.offset.wrapping_add(size);
                let pair = if is_above { [insts[0], id] } else { [id, insts[0]] };
                if !blocked[usize::from(is_above)] && reach.contains(&other.offset) && self.join(pair, host) {
                    return;
                }
            }
            let inst = &self.func[id];
            let matters = self.func.has_effect(inst) || (first.access.is_store && self.reads_memory(id));
            if !matters {
                continue;
            }
            // A load that has moved up passed no store to its bytes, so its old place will do.
            let is_here = |other: &Located| match self.pairs.fate(id) {
                Fate::Alone => true,
                Fate::Joined => !other.access.is_store,
                Fate::Hosts(_) => false,
            };
            let Some(other) = other.filter(is_here) else { return };
            let touches = |offset: i64| {
                other.offset < offset.saturating_add(size)
                    && offset < other.offset.saturating_add(other.access.mode.bytes().into())
            };
            for (side, offset) in [reach.start, reach.end - size].into_iter().enumerate() {
                blocked[side] |= touches(if first.access.is_store { first.offset } else { offset });
            }
        }
    }

    fn reads_memory(&self, id: InstId) -> bool {
        let inst = &self.func[id];
        inst.effects().is_some() || inst.any_tree(|tree: ExprId| self.func.has_load(tree))
    }

    /// Joins arithmetic to the branch on its overflow, if no code between them reads its result.
    fn pair_overflow(&mut self, block: BlockId) {
        let (func, values, branch) = (self.func, self.values, self.func.terminator(block));
        let InstKind::Branch { condition, .. } = func[branch].kind else { return };
        let test = func[condition].operands().first().map(|&test| func[test].op);
        let Some((op, _)) = test.and_then(Op::tested_arithmetic) else { return };
        let mut read = Vec::new();
        for &id in func[block].insts.iter().rev().take(WINDOW).filter(|&&id| !values.needs_no_code(id)) {
            let is_unread = values.result(id).is_some_and(|result| !read.contains(&result));
            let is_alike = func[id].as_set().is_some_and(|(_, src)| func[src].op == op && !func.has_load(src));
            if is_unread && is_alike && self.join([branch, id], branch) {
                return;
            }
            read.extend(values.chains.uses(id).iter().map(|each| values.root(each.value)));
        }
    }

    /// Joins each high half of a product to the low half, at the earlier of the two.
    fn pair_products(&mut self, insts: &[InstId]) {
        let func = self.func;
        let is = |id: InstId, ops: &[Op]| {
            func[id].as_plain_set().is_some_and(|(_, src)| ops.contains(&func[src].op) && !func.has_load(src))
        };
        for (place, &high) in insts.iter().enumerate().filter(|&(_, &id)| is(id, &[Op::UMulHigh, Op::SMulHigh])) {
            let near = place.saturating_sub(WINDOW)..insts.len().min(place + WINDOW);
            for other in near.filter(|&other| is(insts[other], &[Op::Mul])) {
                if self.join([insts[other], high], insts[other.min(place)]) {
                    break;
                }
            }
        }
    }

    /// Joins `next = pointer + step` to the access before it that is the last other reader of `pointer`.
    fn pair_step(&mut self, block: BlockId, place: usize) {
        let (func, values, insts) = (self.func, self.values, &self.func[block].insts);
        let step = insts[place];
        let Some((_, sum)) = func[step].as_set().filter(|&(_, src)| func[src].op == Op::Add) else { return };
        let Some(pointer) = values.read(step, func.split_offset(sum).0) else { return };
        let reads =
            |id: InstId| values.chains.uses(id).iter().filter(|read| values.root(read.value) == pointer).count();
        if values.outlives(pointer, step, block) {
            return;
        }
        let before = insts[..place].iter().rev().take(4 * WINDOW);
        if let Some(&access) = before.into_iter().find(|&&id| reads(id) > 0 && !values.is_copy(id))
            && reads(access) == 1
            && self.locate(access).is_some_and(|located| located.base == Base::Value(pointer))
        {
            self.join([access, step], access);
        }
    }
}
