//! Whether a load is speculatable: safe to run where the program might not have run it.
//!
//! The proofs are an object's known size, and other accesses to the same bytes or to both sides of them.
//! A type tag is none: it names a whole struct, of which only the one member need exist.

use super::index::GRANULE;
use super::{Alias, Location, MemoryIndex, Overlap};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::LoopId;
use crate::rtl::{ExprId, Function, InstId, Mem, Object, Op};

/// How many granules on each side of a location are searched for accesses that enclose it. That is far
/// less than a page, so no page that the program has made unreadable can lie between them.
const REACH: i64 = 4;

/// The proof that a load cannot fail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Speculation {
    /// What is certain to divide the address. The operand's own claim may hold only under its guard.
    pub(crate) align: u32,
}

impl Speculation {
    /// What holds of the loads of both proofs.
    pub(crate) fn and(self, other: Option<Speculation>) -> Speculation {
        Speculation { align: self.align.min(other.unwrap_or(self).align) }
    }

    /// What a load may still claim once it runs without its guard. It keeps its type tag, which only
    /// decides whether its value is of any use.
    pub(crate) fn limit(self, mem: Mem) -> Mem {
        Mem { align: mem.align.min(self.align), ..mem }
    }
}

/// The alignment of an address `offset` bytes from one that `align` divides.
fn aligned(align: u32, offset: i64) -> Speculation {
    Speculation { align: 1 << align.trailing_zeros().min(offset.trailing_zeros()).min(31) }
}

impl Alias<'_> {
    /// How many bytes can always be read at a base, and its alignment.
    fn extent(&self, func: &Function, base: ExprId) -> Option<(u64, u32)> {
        match func[base].op {
            Op::Slot(slot) => Some((func[slot].size, func[slot].align)),
            Op::Symbol(symbol) => self.globals[symbol].final_data().map(|data| (data.size, data.align)),
            Op::Reg(reg) if self.chains.def_inst(reg).is_none() => {
                func.signature.params.iter().find(|param| param.reg == reg).map(|param| (param.dereferenceable, 1))
            }
            _ => None,
        }
    }

    /// The proof that the location lies in an object of known size, anywhere in the function.
    pub(crate) fn always_readable(&self, func: &Function, at: &Location) -> Option<Speculation> {
        let (size, align) = self.extent(func, at.base?)?;
        let end = u64::try_from(at.offset).ok()?.checked_add(at.size.into())?;
        (end <= size).then(|| aligned(align, at.offset))
    }
}

impl MemoryIndex<'_> {
    /// Whether the access at a position always runs before the loop, with no call in between that
    /// could free the location.
    fn leads_to(&self, position: u32, inst: InstId, at: &Location, id: LoopId) -> bool {
        let Alias { flow, chains, .. } = self.alias;
        chains.block_of(inst).is_some_and(|block| flow.doms.dominates(block, flow.loops.header(id)))
            && self.between(position, id).is_some_and(|range| self.releaser(at, &range).is_none())
    }

    /// Whether a store of the same type to the location always comes shortly before the loop.
    pub(crate) fn is_written_before(&self, func: &Function, at: &Location, id: LoopId) -> bool {
        let inside = self.positions(id);
        // Any call could release a lock, whatever the object.
        let anywhere = Location { mem: Mem::default(), ..*at };
        self.releaser(&anywhere, &inside).is_none()
            && self.near(at, inside.start).any(|&(position, inst, _)| {
                let stored = func.store_of(&func[inst]).map(|(store, _)| self.alias.locate(func, store));
                stored.is_some_and(|stored| {
                    self.alias.overlap(func, &stored, at, None) == Overlap::Exact
                        && stored.mem.type_tag == at.mem.type_tag
                }) && self.leads_to(position, inst, &anywhere, id)
            })
    }

    /// The proof that a location can be read on entry to a loop: its object's size, or accesses that
    /// dominate the loop or must execute in it.
    pub(crate) fn speculatable_before(
        &self,
        func: &Function,
        at: &Location,
        id: LoopId,
        must_execute: &MustExecute,
    ) -> Option<Speculation> {
        let inside = self.positions(id);
        // A precise access may fail without that being an error, so it proves nothing in advance.
        let always_runs = |position: u32, inst: InstId| match inside.contains(&position) {
            true => !func[inst].precise && must_execute.holds_for(self.alias.flow, self.alias.chains, inst, id),
            false => self.leads_to(position, inst, at, id),
        };
        // An access that always runs, and that starts so many granules away.
        let witness = |granules: i64, suits: &dyn Fn(&Location) -> bool| {
            let start = Location { offset: at.offset.wrapping_add(granules * GRANULE), ..*at };
            let mut nearby = self.near(&start, inside.start).chain(self.near(&start, inside.end));
            nearby.find(|(position, inst, other)| suits(other) && !other.mem.volatile && always_runs(*position, *inst))
        };
        let distance = |other: &Location| at.offset.wrapping_sub(other.offset);
        let starts_before = |other: &Location| distance(other) >= 0;
        let ends_after = |other: &Location| distance(other) <= i64::from(other.size) - i64::from(at.size);
        let enclosing = || {
            // An object has no holes, so what lies between two accesses to it is there too.
            let Object::Argument(_) = at.mem.object else { return None };
            let in_object = |other: &Location| other.mem.object == at.mem.object;
            (0..=REACH).find_map(|step| witness(step, &|other| ends_after(other) && in_object(other)))?;
            (0..=REACH).find_map(|step| witness(-step, &|other| starts_before(other) && in_object(other)))
        };
        self.alias.always_readable(func, at).or_else(|| {
            let (_, _, other) = witness(0, &|other| starts_before(other) && ends_after(other)).or_else(enclosing)?;
            Some(aligned(other.mem.align, distance(other)))
        })
    }
}
