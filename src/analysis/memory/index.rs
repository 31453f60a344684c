//! The accesses of [memory SSA](MemorySsa), sorted by what they touch, for questions about a whole loop.
//!
//! A loop is one range of positions, so one index answers for every loop. A query looks only at the
//! entries that its object and base leave possible, and gives up after a fixed number.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::ssa::MemoryAccess;
use super::{Alias, Location, MemorySsa, Overlap, reads_unnamed, writes_unnamed};
use crate::cfg::LoopId;
use crate::rtl::{ExprId, Function, HashMap, Id, Inst, InstId, Mem, Object};

/// Facts up to this long are searched without the lists.
const SHORT: usize = 32;
/// The most entries that one query looks at.
const BUDGET: u32 = 400;
/// The most enclosing loops that one query climbs.
const MOST_LEVELS: usize = 32;
/// Accesses to one base are listed by the granule of this many bytes in which they start.
pub(super) const GRANULE: i64 = 16;

/// Which instructions a query is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    Write,
    Read,
}

/// Why a location is not known to be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// This instruction may touch it.
    With(InstId),
    /// There were too many accesses to look at.
    TooMany,
}

impl Conflict {
    /// The code and the words for a remark.
    pub(crate) fn describe(self, func: &Function) -> (&'static str, &'static str) {
        match self {
            Conflict::With(inst) if func.store_of(&func[inst]).is_some() => ("may-alias", "a store may overwrite it"),
            Conflict::With(inst) if writes_unnamed(&func[inst]) => ("may-alias", "a call may overwrite it"),
            Conflict::With(_) => ("may-alias", "something else may read it"),
            Conflict::TooMany => ("too-many-accesses", "the loop has too many accesses to compare it with"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Object(Object),
    /// Accesses through a pointer that may lead to objects other than the one that they name.
    Pointer,
    /// Accesses that such a pointer may overlap.
    Exposed,
    Granule(ExprId, i64),
}

/// An entry of a list, with the next places in the list that have another base and other facts.
#[derive(Debug)]
struct Link {
    entry: u32,
    other_base: u32,
    other_facts: u32,
}

/// All writes, or all reads.
#[derive(Debug, Default)]
struct Side {
    accesses: Vec<(u32, InstId, Location)>,
    /// The size of the widest of those.
    widest: u32,
    /// Calls, opaque instructions and frame operations.
    unnamed: Vec<(u32, InstId)>,
    /// Whether a fill or a copy is among those.
    has_bulk: bool,
    lists: OnceLock<HashMap<Key, Vec<Link>>>,
}

impl Side {
    fn lists(&self, alias: &Alias<'_>) -> &HashMap<Key, Vec<Link>> {
        self.lists.get_or_init(|| {
            let mut lists: HashMap<Key, Vec<Link>> = HashMap::default();
            for (entry, (_, _, at)) in (0..).zip(&self.accesses) {
                let open = !alias.is_closed(&at.mem);
                let keys = [
                    Some(Key::Object(at.mem.object)),
                    (open && is_pointer(&at.mem)).then_some(Key::Pointer),
                    open.then_some(Key::Exposed),
                    at.base.map(|base| Key::Granule(base, at.offset.div_euclid(GRANULE))),
                ];
                for key in keys.into_iter().flatten() {
                    lists.entry(key).or_default().push(Link { entry, other_base: u32::MAX, other_facts: u32::MAX });
                }
            }
            for list in lists.values_mut() {
                for next in (1..list.len()).rev() {
                    let [this, that] = [next - 1, next].map(|place| &self.accesses[list[place].entry as usize].2);
                    let skip = |same: bool, further: u32| if same { further } else { next as u32 };
                    list[next - 1].other_base = skip(this.base == that.base, list[next].other_base);
                    list[next - 1].other_facts = skip(this.mem == that.mem, list[next].other_facts);
                }
            }
            lists
        })
    }

    fn unnamed_in(&self, positions: &Range<u32>) -> &[(u32, InstId)] {
        let place = |position: u32| self.unnamed.partition_point(|entry| entry.0 < position);
        &self.unnamed[place(positions.start)..place(positions.end.max(positions.start))]
    }

    fn accesses_in(&self, positions: &Range<u32>) -> Range<usize> {
        let place = |position: u32| self.accesses.partition_point(|entry| entry.0 < position);
        place(positions.start)..place(positions.end.max(positions.start))
    }
}

fn is_pointer(mem: &Mem) -> bool {
    matches!(mem.object, Object::Unknown | Object::Argument(_))
}

/// The part of a [`MemoryIndex`] that outlives a pass.
#[derive(Debug)]
pub(super) struct Sides {
    writes: Side,
    reads: Side,
    loops: Vec<Range<u32>>,
}

impl Sides {
    fn new(func: &Function, alias: &Alias<'_>, accesses: &[MemoryAccess]) -> Sides {
        let (mut writes, mut reads) = (Side::default(), Side::default());
        let Alias { chains, flow, .. } = alias;
        for &MemoryAccess { position, inst, .. } in accesses {
            func.for_each_access(&func[inst], |access| {
                let side = if access.is_store { &mut writes } else { &mut reads };
                side.accesses.push((position, inst, alias.locate(func, access)));
                side.widest = side.widest.max(access.mode.bytes());
            });
            if writes_unnamed(&func[inst]) {
                writes.unnamed.push((position, inst));
                writes.has_bulk |= func[inst].bulk_addresses().is_some();
            }
            if reads_unnamed(&func[inst]) {
                reads.unnamed.push((position, inst));
                reads.has_bulk |= func[inst].bulk_addresses().is_some();
            }
        }
        let loops = flow.loops.all().map(|id| {
            let blocks = flow.loops.blocks(id);
            // Terminators keep their places even while other instructions move.
            let after = |block| chains.position(func.terminator(block)) + 1;
            after(flow.loops.order()[flow.loops.place(blocks[0]) as usize - 1])..after(blocks[blocks.len() - 1])
        });
        Sides { writes, reads, loops: loops.collect() }
    }
}

/// The reads and writes of a function as they were when the index was first asked for.
pub(crate) struct MemoryIndex<'a> {
    pub(crate) alias: Alias<'a>,
    sides: Arc<Sides>,
}

impl<'a> MemorySsa<'a> {
    /// The index, built if need be.
    pub(crate) fn index(&self, func: &Function) -> MemoryIndex<'a> {
        let sides = self.tables.index.get_or_init(|| Arc::new(Sides::new(func, &self.alias, &self.tables.accesses)));
        MemoryIndex { alias: self.alias, sides: sides.clone() }
    }
}

impl<'a> MemoryIndex<'a> {
    fn side(&self, touch: Touch) -> &Side {
        if touch == Touch::Write { &self.sides.writes } else { &self.sides.reads }
    }

    /// The [positions](crate::dataflow::Chains::position) of a loop's instructions.
    pub(crate) fn positions(&self, id: LoopId) -> Range<u32> {
        self.sides.loops[id.index()].clone()
    }

    /// The stores or the loads at these positions, each with its position.
    pub(crate) fn accesses(&self, touch: Touch, positions: &Range<u32>) -> &[(u32, InstId, Location)] {
        &self.side(touch).accesses[self.side(touch).accesses_in(positions)]
    }

    /// Something in the loop that may write a location whose address does not change in the loop.
    pub(crate) fn writer_in(&self, func: &Function, at: &Location, id: LoopId) -> Option<Conflict> {
        self.find(func, Touch::Write, at, &self.positions(id), Some(id), |_| true)
    }

    /// Something in the loop that may write memory that a call reads.
    pub(crate) fn feeder_in(&self, func: &Function, call: &Inst, id: LoopId) -> Option<Conflict> {
        let positions = self.positions(id);
        let (unnamed, stores) = (self.sides.writes.unnamed_in(&positions), self.accesses(Touch::Write, &positions));
        if unnamed.len() + stores.len() > BUDGET as usize {
            return Some(Conflict::TooMany);
        }
        let other_call = unnamed.iter().map(|entry| entry.1).find(|&inst| self.alias.may_feed(func, &func[inst], call));
        let store = || stores.iter().find(|store| self.alias.reaches(func, call, Touch::Read, &store.2));
        other_call.or_else(|| store().map(|store| store.1)).map(Conflict::With)
    }

    /// Something at these positions that may end the life of the location's object.
    pub(crate) fn releaser(&self, at: &Location, positions: &Range<u32>) -> Option<InstId> {
        match at.mem.object {
            Object::Symbol(_) | Object::Slot(_) => None,
            _ => self.sides.writes.unnamed_in(positions).first().map(|entry| entry.1),
        }
    }

    /// The positions of all that may run between the instruction at `from`, which dominates the
    /// loop, and the loop's entry. `None` if irreducible cycles or a very deep nest leave that unknown.
    pub(crate) fn between(&self, from: u32, id: LoopId) -> Option<Range<u32>> {
        let loops = &self.alias.flow.loops;
        let mut end = self.positions(id).start;
        for (level, outer) in loops.ancestors(loops.parent(id)).enumerate() {
            if self.positions(outer).start <= from {
                break;
            } else if level == MOST_LEVELS {
                return None;
            }
            end = self.positions(outer).end;
        }
        (!loops.has_irreducible()).then_some(from..end)
    }

    /// The first instruction found at these positions that may touch the location and that `counts`.
    /// The location's base must have one value throughout them. `counts` sees a load's or store's
    /// location and how it overlaps; it is not asked about calls.
    pub(crate) fn find(
        &self,
        func: &Function,
        touch: Touch,
        at: &Location,
        positions: &Range<u32>,
        within: Option<LoopId>,
        mut counts: impl FnMut((InstId, &Location, Overlap)) -> bool,
    ) -> Option<Conflict> {
        let (alias, side) = (&self.alias, self.side(touch));
        if at.mem.read_only {
            return None;
        }
        let mut budget = BUDGET;
        if !at.mem.private || side.has_bulk || matches!(at.mem.object, Object::Allocation(_) | Object::Slot(_)) {
            let unnamed = side.unnamed_in(positions);
            let mut looked_at = unnamed.iter().take(BUDGET as usize);
            if let Some(&(_, inst)) = looked_at.find(|entry| alias.reaches(func, &func[entry.1], touch, at)) {
                return Some(Conflict::With(inst));
            } else if unnamed.len() > BUDGET as usize {
                return Some(Conflict::TooMany);
            }
        }
        let mut conflict = |(_, inst, other): &(u32, InstId, Location)| {
            let overlap = alias.overlap(func, at, other, within);
            (overlap != Overlap::No && counts((*inst, other, overlap))).then_some(Conflict::With(*inst))
        };
        let entries = side.accesses_in(positions);
        if entries.len() <= SHORT {
            return side.accesses[entries].iter().find_map(conflict);
        }
        let open = !alias.is_closed(&at.mem);
        let granule = |step| Some(Key::Granule(at.base?, at.offset.wrapping_add(step * GRANULE).div_euclid(GRANULE)));
        let keys = match is_pointer(&at.mem) && open {
            true => [Key::Exposed, Key::Object(at.mem.object)].map(Some),
            false => [Some(Key::Object(at.mem.object)), open.then_some(Key::Pointer)],
        };
        // Two accesses that overlap start less than the size of the wider one apart.
        let reach = i64::from(side.widest.max(at.size).div_ceil(GRANULE as u32));
        for key in (-reach..=reach).map(granule).chain(keys).flatten() {
            let Some(list) = side.lists(alias).get(&key) else { continue };
            let mut place = list.partition_point(|link| (link.entry as usize) < entries.start);
            while let Some(link) = list.get(place).filter(|link| (link.entry as usize) < entries.end) {
                let entry = &side.accesses[link.entry as usize];
                let by_address = matches!(key, Key::Granule(..));
                budget = match budget.checked_sub(1) {
                    Some(left) => left,
                    None => return Some(Conflict::TooMany),
                };
                if !by_address && at.base.is_some() && entry.2.base == at.base {
                    place = link.other_base as usize;
                } else if !by_address && !alias.facts_allow_overlap(func, &at.mem, &entry.2.mem, within) {
                    place = link.other_facts as usize;
                } else if let Some(found) = conflict(entry) {
                    return Some(found);
                } else {
                    place += 1;
                }
            }
        }
        None
    }

    /// The last few accesses before position `end` that have the location's base and start near it.
    pub(super) fn near(&self, at: &Location, end: u32) -> impl Iterator<Item = &(u32, InstId, Location)> + use<'_, 'a> {
        let key = at.base.map(|base| Key::Granule(base, at.offset.div_euclid(GRANULE)));
        [&self.sides.reads, &self.sides.writes].into_iter().flat_map(move |side| {
            let list = key.and_then(|key| side.lists(&self.alias).get(&key)).map_or(&[][..], Vec::as_slice);
            let before = list.partition_point(|link| side.accesses[link.entry as usize].0 < end);
            list[..before].iter().rev().take(SHORT).map(|link| &side.accesses[link.entry as usize])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::memory::MemoryTables;
    use crate::cfg::Flow;
    use crate::dataflow::Chains;

    #[test]
    fn a_wide_access_meets_a_store_several_granules_on() {
        // Enough stores for the query to go by granule.
        let stores: String = (0..=SHORT).map(|step| format!("store.i8 [%p + {}], 0\n", 63 + 100 * step)).collect();
        let text = format!("rtl 1\nfunction @f(%p:i64) {{\njump head\nhead:\n{stores}jump head\n}}");
        let module = crate::rtl::parse(&text).unwrap();
        let (func, flow) = (&module.functions[0], Flow::new(&module.functions[0]));
        let chains = Chains::new(func, &flow);
        let alias = Alias::new(&module.globals, &flow, &chains, true);
        let index = MemorySsa::new(alias, Arc::new(MemoryTables::new(func, &flow, &chains))).index(func);
        let base = Some(func.reg(func.signature.params[0].reg));
        let is_written = |size| {
            let at = Location { base, offset: 0, size, mem: Mem::default() };
            index.writer_in(func, &at, flow.loops.all().next().unwrap()).is_some()
        };
        assert_eq!([is_written(63), is_written(64)], [false, true]);
    }
}
