//! Predictive commoning: what this trip would load from `a[i - 1]`, the trip before has loaded from or
//! stored to `a[i]`, so a register carries it over.
//!
//! ```text
//! loop:  %x = load.i32 [%a + 4*%i - 4]     before:  %carried = load.i32 [%a - 4]
//!        %y = load.i32 [%a + 4*%i]         loop:    %x = %carried
//!        ...                                        %y = load.i32 [%a + 4*%i]
//!                                                   ...
//!                                                   %carried = %y
//! ```

use crate::analysis::dependence::{Dependences, Reference};
use crate::analysis::induction::{Atoms, Emitter, Form, Induction};
use crate::analysis::memory::Alias;
use crate::analysis::must_execute::MustExecute;
use crate::analysis::pressure::Pressure;
use crate::cfg::{EditCursor, LoopForm, LoopId};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, BlockId, ExprId, Function, Inst, InstId, Op};

pub(crate) const PASS: Pass = Pass::new("carry", "keeps what the next trip would load again in a register", run)
    .for_loops()
    .in_family("strength");

/// A load whose value the trip before has had.
struct Reuse {
    load: InstId,
    access: Access,
    /// Its address on the first trip.
    first_address: Form,
    /// The leaf that holds the value for the next trip.
    source: ExprId,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.for_size {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let innermost = loops.all().filter(|&id| loops.is_innermost(id) && !loops.holds_irreducible(id));
    let primary = innermost.filter(|&id| !func[loops.header(id)].hints.secondary);
    let mut found: Vec<_> = primary.map(|id| (id, find_reuses(func, &mut induction, alias, id))).collect();
    found.retain(|(_, reuses)| !reuses.is_empty());
    if found.is_empty() {
        return Changed::Nothing;
    }

    let must_execute = MustExecute::new(func, &flow);
    let pressure = Pressure::new(func, &flow, &cx.liveness(func), cx.target);
    let mut edits = EditCursor::default();
    for (id, reuses) in found {
        let (header, globals) = (loops.header(id), cx.globals);
        let (Some(preheader), Some(latch)) = (loops.preheader(func, &flow.cfg, id), loops.latch(&flow.cfg, id)) else {
            continue;
        };
        let mut needed: Vec<u32> = pressure.of(id).iter().map(|class| class.needed()).collect();
        let mut setup = Emitter::new(func[func.terminator(preheader)].origin);
        // The first value is loaded early, which is safe only if the first trip would load it.
        for reuse in reuses.iter().filter(|reuse| must_execute.holds_for(&flow, &chains, reuse.load, id)) {
            let Some(class) = cx.target.class_of(reuse.access.mode) else { continue };
            let about = |remark: Remark| remark.in_loop(func, header).about(func, globals, reuse.load);
            if needed[class] >= cx.target.classes()[class].allocatable {
                cx.remark(func, || about(Remark::declined("pressure", "no register is free to carry it")));
            } else if cx.allow("loads") {
                cx.remark(func, || about(Remark::done("carried", "the previous trip had this value")));
                needed[class] += 1;
                reuse.rewrite(func, &induction.atoms, &mut setup, &mut edits, [header, latch]);
            }
        }
        for inst in setup.code {
            edits.append(func, preheader, inst);
        }
    }
    cx.finish(func, edits)
}

impl Reuse {
    /// Replaces the load by a phi of its first value and the source.
    fn rewrite(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        setup: &mut Emitter,
        edits: &mut EditCursor,
        [header, latch]: [BlockId; 2],
    ) {
        let Access { address, mem, mode, .. } = self.access;
        let base = setup.form(func, atoms, &self.first_address.symbolic(), func[address].mode);
        let (address, mut mem) = (func.with_offset(base, self.first_address.constant), func[mem]);
        mem.group = None;
        let first = func.load(mode, address, mem);
        let first = setup.leaf(func, first);
        let (phi_reg, phi, origin) = (func.new_reg(mode), func.new_reg(mode), func[self.load].origin);
        setup.code.push(Inst::set(phi_reg, first).at(origin));
        edits.prepend(func, header, Inst::set(phi, func.reg(phi_reg)).at(origin));
        edits.append(func, latch, Inst::set(phi_reg, self.source).at(origin));
        edits.map_trees(func, self.load, |func, _| func.reg(phi));
    }
}

fn find_reuses<'a>(func: &Function, induction: &mut Induction<'a>, alias: Alias<'a>, id: LoopId) -> Vec<Reuse> {
    let (flow, chains) = (induction.flow, induction.chains);
    let may_write_anywhere = |inst: &Inst| {
        let is_mere_hint = inst.effects().is_some_and(|effects| effects.hint && !effects.is_observable());
        func.store_of(inst).is_none() && !inst.is_terminator() && func.has_effect(inst) && !is_mere_hint
    };
    if flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts).any(|&inst| may_write_anywhere(&func[inst])) {
        return Vec::new();
    }
    let Some(references) = Reference::all(func, flow, alias, id).filter(|references| references.len() > 1) else {
        return Vec::new();
    };
    let dependences = Dependences::of_references(func, induction, alias, id, references);
    let loads = dependences.references.iter().filter(|reference| !reference.access.is_store);
    loads.filter_map(|load| find_source(func, chains, &dependences, load)).collect()
}

/// The SSA leaf that holds what a reference loads or stores, if every trip makes it.
fn value_of(func: &Function, chains: &Chains, reference: &Reference) -> Option<ExprId> {
    let inst = &func[reference.inst];
    let leaf = if reference.access.is_store {
        func.store_of(inst)?.1
    } else {
        let is_one_load =
            |src: ExprId| matches!(func[src].op, Op::Load(_)) && func.is_speculatable(func[src].operand(0));
        func.reg(inst.as_plain_set().filter(|&(_, src)| is_one_load(src))?.0)
    };
    let is_usable = func[leaf].is_leaf() && chains.is_ssa_tree(func, leaf);
    (is_usable && reference.every_trip && !func[reference.access.mem].volatile).then_some(leaf)
}

/// Finds the reference that is one step ahead of a load, if no other store can come between them.
fn find_source(func: &Function, chains: &Chains, dependences: &Dependences<'_>, load: &Reference) -> Option<Reuse> {
    value_of(func, chains, load)?;
    let address = dependences.address(load)?;
    let step = address.step.as_constant().filter(|step| step.unsigned_abs() >= load.extent as u64)?;
    let is_source = |other: &&Reference| {
        dependences.gap(load, other) == Some(step)
            && other.access.mode == load.access.mode
            && (other.access.is_store || func[other.access.mem].may_stand_for(func[load.access.mem]))
            && value_of(func, chains, other).is_some()
    };
    // A store is better than a load, which it would make stale.
    let source = dependences.references.iter().filter(is_source).max_by_key(|other| other.access.is_store)?;
    let misses = |store: &Reference, other: &Reference| {
        dependences.gap(other, store).is_some_and(|gap| gap >= other.extent || gap <= -store.extent)
    };
    let is_harmless = |store: &Reference| match dependences.gap(load, store) {
        Some(_) => misses(store, load) && misses(store, source),
        None => !dependences.may_alias(func, store, load),
    };
    let mut stores =
        dependences.references.iter().filter(|other| other.access.is_store && !std::ptr::eq(*other, source));
    if !stores.all(is_harmless) {
        return None;
    }
    let source = value_of(func, chains, source)?;
    Some(Reuse { load: load.inst, access: load.access, first_address: address.start, source })
}
