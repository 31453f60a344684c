//! Memory: which accesses may touch the same bytes ([`Alias`]), what may have written a location
//! ([`MemorySsa`]), what calls may touch, and which loads are safe to run early.
//! `docs/passes/memory.md` lists the rules.

mod alignment;
mod effects;
mod index;
mod pointers;
mod regions;
mod scopes;
mod speculate;
mod ssa;
mod types;

pub(crate) use alignment::known_align;
pub use effects::infer_effects;
pub(crate) use effects::infer_effects_and_regions;
pub(crate) use index::{Conflict, MemoryIndex, Touch};
pub(crate) use pointers::{Pointers, Root, RootAccess};
pub(crate) use scopes::separate_in_loop;
pub(crate) use speculate::Speculation;
pub(crate) use ssa::{MemorySsa, MemoryTables, Point};

use crate::analysis::invariance::is_set_outside;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::rtl::{
    Access, Call, ExprId, FrameOp, Function, Globals, Inst, InstKind, Mem, Mode, Object, Op, PassingKind,
};

/// How many definitions are followed from an address to its base.
pub(crate) const MAX_STEPS: usize = 8;

/// How two accesses relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// They share no byte.
    No,
    May,
    /// They are the same bytes.
    Exact,
}

/// An access, with its address taken apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    /// A tree of SSA registers that the address is a constant away from, if there is one.
    pub(crate) base: Option<ExprId>,
    pub(crate) offset: i64,
    pub(crate) size: u32,
    /// The operand's facts, and those that the base adds.
    pub(crate) mem: Mem,
}

impl Location {
    /// Whether this is certain to include every byte of `other`.
    fn covers(&self, other: &Location) -> bool {
        let room = i64::from(self.size) - i64::from(other.size);
        self.base.is_some() && self.base == other.base && (0..=room).contains(&other.offset.wrapping_sub(self.offset))
    }

    /// For moving the access past a later store. That may give the bytes a new type, so type tags
    /// show only that a store cannot feed a load.
    pub(crate) fn untyped(self) -> Location {
        Location { mem: Mem { type_tag: None, ..self.mem }, ..self }
    }
}

/// Answers questions about one function. It costs nothing to make, and holds as long as the
/// definitions of SSA registers keep their values.
#[derive(Clone, Copy)]
pub(crate) struct Alias<'a> {
    globals: &'a Globals,
    flow: &'a Flow,
    chains: &'a Chains,
    use_types: bool,
}

impl<'a> Alias<'a> {
    /// `use_types` says whether type tags count.
    pub(crate) fn new(globals: &'a Globals, flow: &'a Flow, chains: &'a Chains, use_types: bool) -> Alias<'a> {
        Alias { globals, flow, chains, use_types }
    }

    /// Splits an address into a base and a constant, looking through SSA registers.
    pub(crate) fn split(&self, func: &Function, address: ExprId) -> (Option<ExprId>, i64) {
        let (mut base, mut offset) = (address, 0i64);
        for _ in 0..MAX_STEPS {
            let (rest, constant) = func.split_offset(base);
            offset = offset.wrapping_add(constant);
            let defined = func.as_reg(rest).and_then(|reg| self.chains.def_inst(reg)).is_some_and(|d| func.has_inst(d));
            let source = if defined { self.chains.expand(func, rest) } else { rest };
            let next = if func[source].is_leaf() || func.split_offset(source).0 != source { source } else { rest };
            if std::mem::replace(&mut base, next) == next {
                break;
            }
        }
        let is_fixed = func.is_speculatable(base) && self.chains.is_ssa_tree(func, base);
        (is_fixed.then_some(base), func[address].mode.wrap(offset))
    }

    /// The object that a base is the start of.
    fn object_at(&self, func: &Function, base: Option<ExprId>) -> Object {
        match base.map(|base| func[base].op) {
            Some(Op::Symbol(symbol)) => self.globals.object_of(symbol),
            Some(Op::Slot(slot)) => Object::Slot(slot),
            _ => Object::Unknown,
        }
    }

    /// The object that a value points into, if it is used as a pointer.
    pub(crate) fn object_of(&self, func: &Function, pointer: ExprId) -> Object {
        let base = self.split(func, pointer).0;
        match base.and_then(|base| func.as_reg(base)) {
            Some(reg) if self.chains.def_inst(reg).is_none() => {
                let index = func.signature.params.iter().position(|param| param.reg == reg);
                index.map_or(Object::Unknown, |index| Object::Argument(index as u32))
            }
            _ => self.object_at(func, base),
        }
    }

    /// Prepares an access for the other queries.
    pub(crate) fn locate(&self, func: &Function, access: Access) -> Location {
        let (base, offset) = self.split(func, access.address);
        let mut mem = func[access.mem];
        if mem.object == Object::Unknown {
            mem.object = self.object_at(func, base);
        }
        if let Object::Symbol(symbol) = mem.object {
            mem.read_only |= self.globals[symbol].final_data().is_some_and(|data| data.constant);
        }
        if !self.use_types {
            mem.type_tag = None;
        }
        Location { base, offset, size: access.mode.bytes(), mem }
    }

    /// How two accesses relate when each SSA register has the same value at both, as on a path
    /// from one access to another that it dominates. With a loop, both must be made in one
    /// execution of it, and the groups of its run-time tests count.
    pub(crate) fn overlap(&self, func: &Function, a: &Location, b: &Location, within: Option<LoopId>) -> Overlap {
        if a.base.is_some() && a.base == b.base {
            let distance = b.offset.wrapping_sub(a.offset);
            return match distance {
                0 if a.size == b.size => Overlap::Exact,
                _ if distance >= a.size.into() || distance <= -i64::from(b.size) => Overlap::No,
                _ => Overlap::May,
            };
        }
        if self.facts_allow_overlap(func, &a.mem, &b.mem, within) { Overlap::May } else { Overlap::No }
    }

    /// Whether two accesses may overlap on any two trips of one execution of a loop.
    pub(crate) fn may_overlap_in(&self, func: &Function, a: &Location, b: &Location, id: LoopId) -> bool {
        if a.base == b.base && a.base.is_some_and(|base| !is_set_outside(func, self.flow, self.chains, base, id)) {
            self.facts_allow_overlap(func, &a.mem, &b.mem, Some(id))
        } else {
            self.overlap(func, a, b, Some(id)) != Overlap::No
        }
    }

    /// Whether accesses with these facts may overlap, whatever their addresses, if one is a write.
    fn facts_allow_overlap(&self, func: &Function, a: &Mem, b: &Mem, within: Option<LoopId>) -> bool {
        !a.read_only
            && !b.read_only
            && self.objects_may_meet(func, a, b)
            && !self.tested_apart(func, a, b, within)
            && a.type_tag.zip(b.type_tag).is_none_or(|(a, b)| types::may_alias(self.globals, a, b))
    }

    /// Whether only accesses that name this same object can touch it.
    fn is_closed(&self, mem: &Mem) -> bool {
        mem.private
            || matches!(mem.object, Object::Symbol(id) if self.globals[id].final_data().is_some_and(|d| d.unescaped))
    }

    fn objects_may_meet(&self, func: &Function, a: &Mem, b: &Mem) -> bool {
        let restricted = |index: u32| func.signature.params.get(index as usize).is_some_and(|param| param.no_alias);
        match (a.object, b.object) {
            (first, second) if first == second => true,
            _ if self.is_closed(a) || self.is_closed(b) => false,
            (Object::Unknown, _) | (_, Object::Unknown) => true,
            (Object::Argument(first), Object::Argument(second)) => !restricted(first) && !restricted(second),
            (Object::Argument(index), Object::Symbol(_)) | (Object::Symbol(_), Object::Argument(index)) => {
                !restricted(index)
            }
            _ => false,
        }
    }

    fn tested_apart(&self, func: &Function, a: &Mem, b: &Mem, within: Option<LoopId>) -> bool {
        let (Some(a), Some(b)) = (a.group, b.group) else { return false };
        let has = |groups: u32, index: u8| groups.checked_shr(index.into()).is_some_and(|bits| bits & 1 != 0);
        a.domain == b.domain
            && (has(a.apart_from, b.index) || has(b.apart_from, a.index))
            && self.domain_holds(func, a.domain, within)
    }

    /// Whether the groups of a domain hold during each execution of the loop.
    pub(crate) fn domain_holds(&self, func: &Function, domain: u32, within: Option<LoopId>) -> bool {
        let loops = &self.flow.loops;
        loops.ancestors(within).any(|id| func[loops.header(id)].hints.alias_domain == Some(domain))
    }

    /// Whether an instruction may change the bytes at a location. `within` is as for [`Alias::overlap`].
    pub(crate) fn may_write(&self, func: &Function, inst: &Inst, at: &Location, within: Option<LoopId>) -> bool {
        match func.store_of(inst) {
            Some((store, _)) => self.overlap(func, &self.locate(func, store), at, within) != Overlap::No,
            None => writes_unnamed(inst) && self.reaches(func, inst, Touch::Write, at),
        }
    }

    /// Whether an instruction may see the bytes at a location. What a caller sees after a return, or
    /// after a call that does not come back, is not counted.
    pub(crate) fn may_read(&self, func: &Function, inst: &Inst, at: &Location, within: Option<LoopId>) -> bool {
        let mut reads = reads_unnamed(inst) && self.reaches(func, inst, Touch::Read, at);
        let mut visit = |load| reads = reads || self.overlap(func, &self.locate(func, load), at, within) != Overlap::No;
        inst.for_each_tree(|tree| func.for_each_load(tree, &mut visit));
        reads
    }

    /// Whether an instruction may write something that a call reads.
    pub(crate) fn may_feed(&self, func: &Function, inst: &Inst, call: &Inst) -> bool {
        if let Some((store, _)) = func.store_of(inst) {
            return self.reaches(func, call, Touch::Read, &self.locate(func, store));
        }
        let is_written =
            |mem| self.reaches(func, inst, Touch::Write, &Location { base: None, offset: 0, size: 1, mem });
        writes_unnamed(inst) && self.regions_of(func, call, Touch::Read).is_none_or(|mut read| read.any(is_written))
    }

    /// Whether a call, an opaque instruction or a frame operation that reads or writes memory may do so at a location.
    fn reaches(&self, func: &Function, inst: &Inst, touch: Touch, at: &Location) -> bool {
        let may_overlap = |mem| self.facts_allow_overlap(func, &mem, &at.mem, None);
        self.effects_reach(func, inst, at)
            && self.regions_of(func, inst, touch).is_none_or(|mut all| all.any(may_overlap))
    }

    /// The same, by what the instruction itself states.
    fn effects_reach(&self, func: &Function, inst: &Inst, at: &Location) -> bool {
        let narrowest = if let InstKind::Call(call) = &inst.kind { func[call.callee].mode } else { Mode::I8 };
        let points_into = |pointer: ExprId| {
            // A constant can be an address, though not that of an object that is placed for the program.
            let is_anywhere = matches!(at.mem.object, Object::Unknown | Object::Argument(_));
            let could_be_pointer = func[pointer].mode.is_int()
                && func[pointer].mode >= narrowest
                && func.as_int(pointer).is_none_or(|address| address != 0 && is_anywhere);
            let object = self.object_of(func, pointer);
            could_be_pointer && self.objects_may_meet(func, &Mem { object, ..Mem::default() }, &at.mem)
        };
        match &inst.kind {
            _ if at.mem.read_only => false,
            InstKind::Frame(FrameOp::VaStart(list)) => points_into(*list),
            InstKind::Frame(_) => matches!(at.mem.object, Object::Unknown | Object::Allocation(_)),
            // A fill or a copy stands for the function's own accesses, so nothing is hidden from it.
            _ if let Some(addresses) = inst.bulk_addresses() => addresses.iter().any(|&address| {
                match (self.object_at(func, self.split(func, address).0), at.mem.object) {
                    (Object::Unknown, _) | (_, Object::Unknown | Object::Argument(_) | Object::Allocation(_)) => true,
                    (first, second) => first == second,
                }
            }),
            _ if at.mem.private => false,
            InstKind::Call(call) if call.effects.only_arguments => {
                call.arguments.iter().any(|argument| points_into(argument.value))
            }
            InstKind::Opaque(opaque) if opaque.effects.only_arguments => opaque.inputs.iter().copied().any(points_into),
            _ => true,
        }
    }
}

/// Whether an instruction may write memory other than by a store. Giving stack back counts.
fn writes_unnamed(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Frame(FrameOp::VaStart(_) | FrameOp::Restore(_) | FrameOp::Allocate { .. }))
        || inst.effects().is_some_and(|effects| effects.writes_memory)
}

/// Whether an instruction may read memory other than by a load.
pub(crate) fn reads_unnamed(inst: &Inst) -> bool {
    let copies = |call: &Call| {
        call.arguments.iter().any(|argument| matches!(argument.passing.kind, PassingKind::ByValue { .. }))
    };
    inst.effects().is_some_and(|effects| effects.reads_memory)
        || matches!(&inst.kind, InstKind::Call(call) if copies(call))
}
