//! Whether memory can be read where the program might not have read it.

use super::index::GRANULE;
use super::{Alias, Location, MemoryIndex, Overlap};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::LoopId;
use crate::rtl::{ExprId, Function, InstId, Linkage, Mem, Op, SymbolKind, TypeTag};

/// How many granules past a struct's member are searched for an access to a later one.
const MEMBER_REACH: i64 = 6;

/// The proof that a load cannot fail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Speculation {
    /// What is certain to divide the address. The operand's own claim may hold only under its guard.
    pub(crate) align: u32,
    /// Whether the struct that the operand's type tag names is certain to be there.
    shows_struct: bool,
}

impl Speculation {
    /// What holds of the loads of both proofs.
    pub(crate) fn and(self, other: Option<Speculation>) -> Speculation {
        let other = other.unwrap_or(self);
        Speculation { align: self.align.min(other.align), shows_struct: self.shows_struct && other.shows_struct }
    }

    /// What a load may still claim once it runs without its guard. It keeps its own type, which only
    /// decides whether its value is of any use; a struct would vouch for other loads.
    pub(crate) fn limit(self, mem: Mem) -> Mem {
        let lone = |tag: TypeTag| if self.shows_struct { tag } else { TypeTag { base: tag.access, offset: 0, ..tag } };
        Mem { align: mem.align.min(self.align), type_tag: mem.type_tag.map(lone), ..mem }
    }
}

/// The alignment of an address `offset` bytes from one that `align` divides.
fn aligned(align: u32, offset: i64) -> Speculation {
    Speculation { align: 1 << align.trailing_zeros().min(offset.trailing_zeros()).min(31), shows_struct: false }
}

/// If the type tags make both accesses members of one struct, how far `other` is beyond `at`.
fn member_gap(at: &Location, other: &Location) -> Option<i64> {
    let (own, others) = at.mem.type_tag.zip(other.mem.type_tag)?;
    let gap = others.offset.wrapping_sub(own.offset) as i64;
    (own.base == others.base && gap == other.offset.wrapping_sub(at.offset)).then_some(gap)
}

impl Alias<'_> {
    /// How many bytes can always be read at a base, and its alignment.
    fn extent(&self, func: &Function, base: ExprId) -> Option<(u64, u32)> {
        match func[base].op {
            Op::Slot(slot) => Some((func[slot].size, func[slot].align)),
            Op::Symbol(symbol) => match &self.globals[symbol].kind {
                SymbolKind::Data(data) if self.globals[symbol].linkage != Linkage::Weak => {
                    Some((data.size, data.align))
                }
                _ => None,
            },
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

    /// The proof that a location can be read on entry to a loop: its object's size, an access that
    /// dominates the loop, or one in the loop that must execute.
    pub(crate) fn speculatable_before(
        &self,
        func: &Function,
        at: &Location,
        id: LoopId,
        must_execute: &MustExecute,
    ) -> Option<Speculation> {
        let inside = self.positions(id);
        let witness = |&&(position, inst, ref other): &&(u32, InstId, Location)| {
            let slack = i64::from(other.size) - i64::from(at.size);
            let distance = at.offset.wrapping_sub(other.offset);
            // A struct's object holds the members before one that it has, though perhaps no later ones.
            let is_earlier_member = member_gap(at, other).is_some_and(|gap| gap >= at.size.into());
            ((0..=slack).contains(&distance) || is_earlier_member)
                && !other.mem.volatile
                && if inside.contains(&position) {
                    !func[inst].precise && must_execute.holds_for(self.alias.flow, self.alias.chains, inst, id)
                } else {
                    self.leads_to(position, inst, at, id)
                }
        };
        self.alias.always_readable(func, at).or_else(|| {
            let reach = if at.mem.type_tag.is_some_and(|tag| tag.base != tag.access) { MEMBER_REACH } else { 1 };
            let starts = (0..reach).map(|step| Location { offset: at.offset.wrapping_add(step * GRANULE), ..*at });
            let mut nearby =
                starts.flat_map(|start| self.near(&start, inside.start).chain(self.near(&start, inside.end)));
            let (_, _, other) = nearby.find(witness)?;
            let proof = aligned(other.mem.align, at.offset.wrapping_sub(other.offset));
            Some(Speculation { shows_struct: member_gap(at, other).is_some(), ..proof })
        })
    }
}
