//! Bases and bounds that the loop loads from memory.
//!
//! ```text
//! loop:  %row = load.i64 [%image]
//!        store.i8 [%row + %i], 0          ; might overwrite [%image]
//! ```
//!
//! The store is affine only if the load is invariant, and the load is invariant only if the store misses
//! it. So the load is *assumed* to be invariant, and the tests make it before the loop. Whatever leans on
//! that value must also show that no store reaches its cell, which makes the assumption true, trip by trip.

use crate::analysis::dependence::{Dependences, Reference};
use crate::analysis::induction::{Atom, Form, Induction, Reading};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::Alias;
use crate::cfg::LoopId;
use crate::dataflow::{User, ValueId};
use crate::passes::loops::guard::Predicates;
use crate::rtl::{Cond, ExprId, Function, HashMap, InstId, LaneMask, MemId, Mode, Op, Reg};

/// A phi of two loads of one cell, one before the loop and one in it. Moving the exit test to the bottom
/// makes one of a bound that the body reads too. It equals the cell if it starts out equal and no store
/// reaches the cell.
#[derive(Clone, Copy)]
pub(super) struct LoadPhi {
    /// The copy in the header that reads the merge.
    pub(super) copy: InstId,
    /// The leaf that the first trip gets.
    pub(super) first: ExprId,
    /// The load that later trips get, by its place among the references.
    pub(super) reference: usize,
}

impl LoadPhi {
    /// Requires the phi to start with what its cell holds. `cse` usually proves that.
    pub(super) fn require_current(&self, func: &mut Function, predicates: &mut Predicates, load: &Reference) {
        let held = func.load(load.access.mode, load.access.address, func[load.access.mem]);
        let held = predicates.emitter.leaf(func, held);
        let difference = predicates.emitter.binary(func, Op::Xor, held, self.first);
        let zero = func.int(load.access.mode, 0);
        predicates.require(func, Cond::Eq, difference, zero);
    }
}

/// A register that is assumed to hold what a load would give before the loop.
struct Assumed {
    /// The load, by its place among the references.
    reference: usize,
    definition: InstId,
    address: Form,
}

/// A loop's dependences, with its loads assumed to be invariant where they might be.
pub(super) struct Footprint<'a> {
    pub(super) dependences: Dependences<'a>,
    pub(super) load_phis: Vec<LoadPhi>,
    /// Whether the tests may read from a cell a value that the loop itself would never have used.
    pub(super) reads_stale: bool,
    /// For each span, a bit for each [repeated load](repeated_loads) that its addresses stem from.
    repeats: Vec<u64>,
}

impl<'a> Footprint<'a> {
    /// Surveys a loop that has no inner loop, no barrier, and at most 64 references.
    pub(super) fn new(
        func: &Function,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
        references: Vec<Reference>,
        may_test: bool,
    ) -> Footprint<'a> {
        let (flow, chains) = (induction.flow, induction.chains);
        let loads: Vec<_> = references.iter().map(|each| assumable_load(func, alias, id, &references, each)).collect();
        // The loads that are certain to run and need nothing of the loop. They are safe before it.
        let is_safe = |&index: &usize| {
            references[index].must_execute
                && !func.has_load(references[index].access.address)
                && loads[index].is_some_and(|load| is_set_outside(func, flow, chains, load, id))
        };
        let safe: Vec<usize> = (0..references.len()).filter(is_safe).collect();

        let phis = if may_test { induction.header_registers(func, id) } else { Vec::new() };
        let load_phis: Vec<_> =
            phis.into_iter().filter_map(|phi| as_load_phi(func, induction, id, phi, &references, &safe)).collect();
        let mut assumed = Vec::new();
        for phi in &load_phis {
            let load = &references[phi.reference];
            induction.assume_fixed(phi.copy, load.inst);
            let address = induction.form(func, load.access.address, load.block, Reading::Wrapping);
            assumed.extend(address.map(|address| Assumed { reference: phi.reference, definition: phi.copy, address }));
        }
        let (mut reads_stale, mut follows_store) = (!load_phis.is_empty(), false);
        for (index, reference) in references.iter().enumerate() {
            follows_store |= reference.access.is_store;
            if loads[index].is_some()
                && (reference.must_execute || safe.iter().any(|&other| loads[other] == loads[index]))
                && let Some(address) = induction.form(func, reference.access.address, reference.block, Reading::Wrapping)
                && induction.is_fixed(&address, id)
                // An earlier store of the first trip might be what makes a loaded pointer valid.
                && (!follows_store || cells_in(induction, &address).is_empty())
            {
                induction.assume_fixed(reference.inst, reference.inst);
                reads_stale |= follows_store;
                assumed.push(Assumed { reference: index, definition: reference.inst, address });
            }
        }

        let dependences = Dependences::of_references(func, induction, alias, id, references);
        induction.drop_assumptions();
        let repeats = repeats_by_span(func, induction, &dependences, &assumed);
        Footprint { dependences, load_phis, reads_stale, repeats }
    }

    /// The loads that were assumed to be invariant in order to work out where a span lies.
    pub(super) fn loads_behind(&self, induction: &Induction<'_>, span: usize) -> Vec<usize> {
        let Dependences { references, bound, .. } = &self.dependences;
        let Some(base) = self.dependences.bounded_base(span) else { return Vec::new() };
        let mut cells = [cells_in(induction, &base.start), cells_in(induction, &base.step)].concat();
        if let (Some(bound), false) = (bound, base.step.is_zero()) {
            cells.extend(cells_in(induction, &bound.back_edges));
        }
        let may_read = |load: &Reference, (address, mem): &(Form, MemId)| {
            // Forms of narrow pointers agree only in their low bits.
            let start = self.dependences.bounded_base(load.span).map(|base| base.start.offset(load.offset));
            *mem == load.access.mem && start.is_none_or(|start| start.wrapped(Mode::I32) == address.wrapped(Mode::I32))
        };
        let is_behind = |&index: &usize| {
            let load = &references[index];
            self.repeats[span] >> index & 1 != 0
                || !load.access.is_store && cells.iter().any(|cell| may_read(load, cell))
        };
        (0..references.len()).filter(is_behind).collect()
    }
}

/// The load that is the whole of a reference's instruction, unless the loop plainly overwrites its cell.
fn assumable_load(
    func: &Function,
    alias: Alias<'_>,
    id: LoopId,
    all: &[Reference],
    load: &Reference,
) -> Option<ExprId> {
    let (_, src) = func[load.inst].as_set()?;
    let is_whole = matches!(func[src].op, Op::Load(_)) && func[src].operand(0) == load.access.address;
    if func.has_volatile(src) {
        return None;
    }
    let overwrites = |store: &Reference| {
        store.access.is_store
            && store.location.base == load.location.base
            && alias.may_overlap_in(func, &load.location, &store.location, id)
    };
    (is_whole && !all.iter().any(overwrites)).then_some(src)
}

fn as_load_phi(
    func: &Function,
    induction: &Induction<'_>,
    id: LoopId,
    phi: Reg,
    references: &[Reference],
    safe: &[usize],
) -> Option<LoadPhi> {
    let chains = induction.chains;
    let [(first, entering), (next, _)] = induction.merged_leaves(func, id, phi)?;
    let (before, inside) = (chains.def_inst(func.as_reg(first)?)?, chains.def_inst(func.as_reg(next)?)?);
    let reference = safe.iter().copied().find(|&index| references[index].inst == inside)?;
    let is_same_cell = func[before].as_set()?.1 == func[inside].as_set()?.1;
    // It will serve every trip, so it must not be poison. What a branch has compared is not.
    let is_compared = || induction.facts.guards_at(entering).any(|fact| fact.left == first || fact.right == first);
    (is_same_cell && is_compared()).then_some(LoadPhi { copy: chains.def_inst(phi)?, first, reference })
}

/// Two assumed loads of one cell have one form, so they can cancel and leave no trace in it. This gives,
/// for each value of the loop, a bit for each such load that it is computed from.
fn repeated_loads(induction: &Induction<'_>, id: LoopId, assumed: &[Assumed]) -> HashMap<ValueId, u64> {
    let (flow, chains) = (induction.flow, induction.chains);
    let mut sets: HashMap<ValueId, u64> = HashMap::default();
    let is_repeated = |load: &&Assumed| assumed.iter().filter(|other| other.address == load.address).count() > 1;
    for load in assumed.iter().filter(is_repeated) {
        let mut pending: Vec<ValueId> = chains.defs(load.definition).collect();
        while let Some(value) = pending.pop() {
            let set = sets.entry(value).or_default();
            if !chains.is_defined_in(flow, value, id) || *set >> load.reference & 1 != 0 {
                continue;
            }
            *set |= 1 << load.reference;
            for &user in chains.users(value) {
                match user {
                    User::Inst(user) => pending.extend(chains.defs(user)),
                    User::Merge(merge) => pending.push(merge),
                }
            }
        }
    }
    sets
}

fn repeats_by_span(
    func: &Function,
    induction: &Induction<'_>,
    dependences: &Dependences<'_>,
    assumed: &[Assumed],
) -> Vec<u64> {
    let (chains, by_value) = (induction.chains, repeated_loads(induction, dependences.id, assumed));
    let behind = |value: ValueId| by_value.get(&value).copied().unwrap_or(0);
    let exit_reads = dependences.bound.iter().flat_map(|bound| chains.uses(func.terminator(bound.exit.block)));
    let in_count = exit_reads.fold(0, |set, read| set | behind(read.value));
    let mut sets: Vec<u64> = dependences.spans.iter().map(|span| if span.is_cell() { 0 } else { in_count }).collect();
    for reference in &dependences.references {
        func.for_each_read(reference.access.address, LaneMask::ALL, &mut |reg, _| {
            sets[reference.span] |= chains.value_read(reference.inst, reg).map_or(0, behind);
        });
    }
    sets
}

/// The address and description of each cell that a form reads.
fn cells_in(induction: &Induction<'_>, form: &Form) -> Vec<(Form, MemId)> {
    let as_cell = |atom| match induction.atoms.get(atom) {
        Atom::Cell { address, mem, .. } => Some((address.clone(), *mem)),
        _ => None,
    };
    induction.atoms.within(form).into_iter().filter_map(as_cell).collect()
}
