//! What an embedder's pass may ask about memory and about integers. The analyses behind it stay free to change.

use std::ops::RangeInclusive;

use crate::analysis::dependence::{self, Dependences, Reference};
use crate::analysis::facts::Interval;
use crate::analysis::memory::{self, Alias, Location};
use crate::cfg::LoopId;
use crate::passes::Context;
use crate::rtl::{Access, BlockId, Cond, ExprId, Function, Inst, InstId, InstKind};

/// How the bytes of two accesses relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// They share none.
    Disjoint,
    /// They are the same bytes.
    Same,
    /// They may share some.
    Possible,
}

/// Two accesses of a loop that may touch the same byte. At least one is a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    ends: [(InstId, Access); 2],
    trips: Option<RangeInclusive<i64>>,
}

impl Dependence {
    /// The one that comes first within a trip, with its instruction.
    pub fn earlier(&self) -> (InstId, Access) {
        self.ends[0]
    }

    /// The other. It is the same store, if that may write a byte on two trips.
    pub fn later(&self) -> (InstId, Access) {
        self.ends[1]
    }

    /// They meet only when the later runs this many trips after the earlier. A negative number means trips before.
    /// `None` if the distance is not known.
    pub fn trips(&self) -> Option<RangeInclusive<i64>> {
        self.trips.clone()
    }
}

/// Questions about memory and integers.
///
/// Every answer is safe to act on, and a later release may give a sharper one. They are sharpest in
/// [split form](crate::pipeline::Form::Split). They come from cached analyses, so after editing instructions call
/// [`Context::invalidate`] before asking again. Making a tree is no edit.
impl Context<'_> {
    /// How two accesses relate when no register is set again between them, as on the way from one to another that it
    /// dominates. If they are disjoint, they can change places.
    pub fn overlap(&mut self, func: &Function, a: Access, b: Access) -> Overlap {
        self.with_alias(func, |alias| {
            let [first, second] = [a, b].map(|access| alias.locate(func, access).untyped());
            // Promises such as `no_alias` and `read_only` say nothing of two loads.
            if !a.is_store && !b.is_store && (first.base.is_none() || first.base != second.base) {
                return Overlap::Possible;
            }
            match alias.overlap(func, &first, &second, None) {
                memory::Overlap::No => Overlap::Disjoint,
                memory::Overlap::Exact => Overlap::Same,
                memory::Overlap::May => Overlap::Possible,
            }
        })
    }

    /// Whether any instruction, a call too, may change the bytes of an access that comes after it, with no register
    /// set again between them. For a load, type tags count.
    pub fn may_write(&mut self, func: &Function, inst: InstId, access: Access) -> bool {
        self.with_alias(func, |alias| alias.may_write(func, &func[inst], &written(func, alias, access), None))
    }

    /// Whether any instruction may see what a store before it wrote, with no register set again between them. What a
    /// caller sees after a return or an exception is not counted.
    pub fn may_read(&mut self, func: &Function, inst: InstId, store: Access) -> bool {
        self.with_alias(func, |alias| {
            !store.is_store || alias.may_read(func, &func[inst], &alias.locate(func, store), None)
        })
    }

    /// Whether any trip of a loop may change the bytes that an access in it has on any trip. It looks at each
    /// instruction of the loop.
    pub fn may_write_in_loop(&mut self, func: &Function, id: LoopId, access: Access) -> bool {
        let flow = self.flow(func);
        self.with_alias(func, |alias| {
            let at = written(func, alias, access);
            let mut insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
            insts.any(|&inst| match func.store_of(&func[inst]) {
                Some((store, _)) => alias.may_overlap_in(func, &alias.locate(func, store), &at, id),
                None => alias.may_write(func, &func[inst], &at, Some(id)),
            })
        })
    }

    /// Every dependence through memory between the trips of an innermost loop, and within one. Volatile accesses and
    /// precise instructions must keep their order besides.
    ///
    /// `None` if the loop holds another cycle, has several back edges or too many accesses, or touches memory other
    /// than by loads and stores.
    pub fn dependences(&mut self, func: &Function, id: LoopId) -> Option<Vec<Dependence>> {
        let (flow, chains) = (self.flow(func), self.chains(func));
        let mut insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
        if !flow.loops.is_innermost(id) || flow.loops.holds_irreducible(id) || insts.any(|&it| is_unnamed(&func[it])) {
            return None;
        }
        let (alias, mut induction) = (self.alias(&flow, &chains), self.induction(func, &flow, &chains));
        let all = Dependences::of_references(func, &mut induction, alias, id, Reference::all(func, &flow, alias, id)?);
        let related = all.pairs().filter_map(|(earlier, later)| {
            let trips = match all.between(func, &induction, earlier, later) {
                dependence::Dependence::Independent => return None,
                dependence::Dependence::Known(distance) => Some(distance.trips),
                dependence::Dependence::Unknown => None,
            };
            let is_one_access = std::ptr::eq(earlier, later) && trips == Some(0..=0);
            (!is_one_access).then_some(Dependence { ends: [earlier, later].map(|it| (it.inst, it.access)), trips })
        });
        Some(related.collect())
    }

    /// Whether `left cond right` holds whenever `block` runs, or never does, by ranges, counters and the branches on
    /// the way. `None` if that is not known, or they are not integers of one mode.
    ///
    /// As for ranges, the registers must have their values by then, and poison may be taken for any value.
    pub fn decide(&mut self, func: &Function, cond: Cond, left: ExprId, right: ExprId, block: BlockId) -> Option<bool> {
        if !func[left].mode.is_int() || func[left].mode != func[right].mode {
            return None;
        }
        let (flow, chains) = (self.flow(func), self.chains(func));
        self.facts(func, &flow, &chains).compare(func, cond, left, right, block)
    }

    /// Bounds on a tree whenever `block` runs, read as signed. `None` if it is no integer.
    pub fn signed_range(&mut self, func: &Function, tree: ExprId, block: BlockId) -> Option<RangeInclusive<i64>> {
        let Interval { least, most } = self.interval(func, tree, block, true)?;
        Some(least as i64..=most as i64)
    }

    /// The same, read as unsigned.
    pub fn unsigned_range(&mut self, func: &Function, tree: ExprId, block: BlockId) -> Option<RangeInclusive<u64>> {
        let Interval { least, most } = self.interval(func, tree, block, false)?;
        Some(least as u64..=most as u64)
    }

    fn interval(&mut self, func: &Function, tree: ExprId, block: BlockId, signed: bool) -> Option<Interval> {
        let (flow, chains, mode) = (self.flow(func), self.chains(func), func[tree].mode);
        let facts = self.facts(func, &flow, &chains);
        mode.is_int().then(|| facts.at(func, tree, block).read(signed).meet(Interval::of(mode, signed)))
    }

    fn with_alias<T>(&mut self, func: &Function, ask: impl FnOnce(Alias<'_>) -> T) -> T {
        let (flow, chains) = (self.flow(func), self.chains(func));
        ask(self.alias(&flow, &chains))
    }
}

/// The place of an access, for asking what may have written it. Type tags show only that a store cannot feed a load.
fn written(func: &Function, alias: Alias<'_>, access: Access) -> Location {
    let at = alias.locate(func, access);
    if access.is_store { at.untyped() } else { at }
}

/// Whether it may touch memory that it gives no address for.
fn is_unnamed(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Frame(_))
        || inst.effects().is_some_and(|effects| effects.reads_memory || effects.writes_memory)
}
