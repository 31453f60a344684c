//! The memory that a loop's accesses cover over all of its trips, gathered into spans that a test
//! before the loop can tell apart.

use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atom, AtomId, ExitCount, Form, Induction, Reading, Recurrence};
use crate::analysis::memory::{Alias, Location};
use crate::cfg::LoopId;
use crate::dataflow::{User, ValueId};
use crate::rtl::{Access, BlockId, ExprId, Function, HashMap, InstId, LaneMask, MemId, Mode, Op, Reg};

/// Constant offsets and table indexes stay below this, so that their sums cannot overflow.
const NEAR: i64 = 1 << 20;

/// One load or store of the loop.
pub(super) struct Touch {
    pub(super) inst: InstId,
    pub(super) access: Access,
    pub(super) location: Location,
    pub(super) span: usize,
    /// The first byte that it can touch on the first trip, from its span's base.
    pub(super) offset: i64,
    /// How many bytes from there.
    pub(super) extent: i64,
    pub(super) every_trip: bool,
}

/// Accesses a constant apart.
pub(super) struct Span {
    /// Without its constant. `None` if nothing is known about the addresses.
    pub(super) base: Option<Recurrence>,
    /// Whether its addresses also depend on a bounded index that is no counter.
    pub(super) is_table: bool,
    pub(super) first: i64,
    pub(super) end: i64,
    /// Whether the first trip is certain to touch it, so that its base is not poison.
    pub(super) is_certain: bool,
    /// A bit for each [repeated load](repeats_behind) that its addresses stem from.
    repeats: u64,
}

impl Span {
    /// Whether each of its accesses touches the same bytes on every trip.
    pub(super) fn is_cell(&self) -> bool {
        !self.is_table && self.base.as_ref().is_some_and(|base| base.step.is_zero())
    }
}

pub(super) struct Footprint {
    pub(super) id: LoopId,
    pub(super) touches: Vec<Touch>,
    pub(super) spans: Vec<Span>,
    /// The loop's first exit, if its count is exact and cheap. No more trips than that can run.
    pub(super) exit: Option<(Form, ExitCount)>,
    pub(super) relays: Vec<Relay>,
    /// Whether the tests may read from a cell a value that the loop itself would never have used.
    pub(super) reads_stale: bool,
}

/// A register that brings a cell's value round the loop, as inversion leaves one for a bound that the
/// body reads too. It is taken for the cell, which holds if it starts out equal and the cell stays.
#[derive(Clone, Copy)]
pub(super) struct Relay {
    /// The copy in the header that reads the merge.
    pub(super) copy: InstId,
    /// The leaf that the first trip gets.
    pub(super) first: ExprId,
    /// The load that later trips get, by its place among the accesses.
    pub(super) touch: usize,
}

impl Footprint {
    /// Surveys a loop that has no inner loop and nothing that can stop a trip but its exits.
    pub(super) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        alias: Alias<'_>,
        id: LoopId,
        latch: BlockId,
        may_test: bool,
    ) -> Footprint {
        let (flow, chains) = (induction.flow, induction.chains);
        let ends: Vec<_> = flow.loops.exits(&flow.cfg, id).map(|exit| exit.0).chain([latch]).collect();
        let is_certain = |block| ends.iter().all(|&end| flow.doms.dominates(block, end));
        let mut found = Vec::new();
        for &block in flow.loops.blocks(id) {
            for &inst in &func[block].insts {
                func.for_each_access(&func[inst], |access| {
                    found.push((block, inst, access, alias.locate(func, access)))
                });
            }
        }

        // Bases and bounds are often loaded from cells that the loop's stores might overwrite. They
        // are read before the loop, and the test then shows that no store can reach them.
        let lone_load = |&(_, inst, access, at): &(BlockId, InstId, Access, Location)| {
            let (_, src) = func[inst].as_set()?;
            let is_written = found.iter().any(|other| {
                other.2.is_store && other.3.base == at.base && alias.may_overlap_in(func, &at, &other.3, id)
            });
            (matches!(func[src].op, Op::Load(_)) && func[src].operand(0) == access.address && !is_written)
                .then_some(src)
        };
        let loads: Vec<_> = found.iter().map(lone_load).collect();
        // The loads that are certain to run, from addresses that need nothing of the loop.
        let is_plain = |&index: &usize| {
            let is_outside = |reg| chains.stable_value(reg).is_some_and(|value| !chains.is_defined_in(flow, value, id));
            let regs =
                loads[index].filter(|_| !func.has_load(found[index].2.address)).and_then(|load| func.scalar_regs(load));
            is_certain(found[index].0) && regs.is_some_and(|regs| regs.iter().copied().all(is_outside))
        };
        let plain: Vec<_> = (0..found.len()).filter(is_plain).map(|index| (index, found[index].1)).collect();
        let relays = if may_test { find_relays(func, induction, id, &plain) } else { Vec::new() };
        let mut reads_stale = !relays.is_empty();
        let (mut stored, mut assumed) = (false, Vec::new());
        for relay in &relays {
            let (block, load, access, _) = found[relay.touch];
            induction.assume_fixed(relay.copy, load);
            let address = induction.form(func, access.address, block, Reading::Wrapping);
            assumed.extend(address.map(|address| (relay.touch, relay.copy, address)));
        }
        for (index, &(block, inst, access, _)) in found.iter().enumerate() {
            stored |= access.is_store;
            if loads[index].is_some()
                && (is_certain(block) || plain.iter().any(|other| loads[other.0] == loads[index]))
                && let Some(address) = induction.form(func, access.address, block, Reading::Wrapping)
                && induction.is_fixed(&address, id)
                // An earlier store of the first trip might be what makes a loaded pointer valid.
                && (!stored || cells_in(induction, &address).is_empty())
            {
                induction.assume_fixed(inst, inst);
                reads_stale |= stored;
                assumed.push((index, inst, address));
            }
        }

        let exit = induction.trips(func, id).exits.into_iter().find(|exit| is_certain(exit.block));
        let exit =
            exit.and_then(|exit| Some((exit.exact.clone().filter(|exact| !induction.is_expensive(exact))?, exit)));
        let repeats = repeats_behind(func, induction, id, &assumed);
        let in_count = exit.as_ref().map_or(0, |exit| repeats(func.terminator(exit.1.block), None));
        let mut footprint = Footprint { id, touches: Vec::new(), spans: Vec::new(), exit, relays, reads_stale };
        for (block, inst, access, location) in found {
            let (base, reach) = footprint.describe(func, induction, access, block).unzip();
            let reach = reach.unwrap_or(Interval::point(0));
            let (offset, extent) =
                (reach.least as i64, (reach.most - reach.least) as i64 + i64::from(access.mode.bytes()));
            let is_table = reach.least != reach.most;
            let spans = &mut footprint.spans;
            let span =
                spans.iter().position(|span| span.base == base && span.is_table == is_table).unwrap_or_else(|| {
                    spans.push(Span { base, is_table, first: offset, end: offset, is_certain: false, repeats: 0 });
                    spans.len() - 1
                });
            spans[span].first = spans[span].first.min(offset);
            spans[span].end = spans[span].end.max(offset + extent);
            spans[span].is_certain |= is_certain(block);
            spans[span].repeats |=
                repeats(inst, Some(access.address)) | if spans[span].is_cell() { 0 } else { in_count };
            let every_trip = flow.doms.dominates(block, latch);
            footprint.touches.push(Touch { inst, access, location, span, offset, extent, every_trip });
        }
        footprint
    }

    /// An address as a recurrence without a constant, and the offsets that may be added to it.
    fn describe(
        &self,
        func: &Function,
        induction: &mut Induction<'_>,
        access: Access,
        block: BlockId,
    ) -> Option<(Recurrence, Interval)> {
        let form = induction.form(func, access.address, block, Reading::Wrapping)?;
        let (mut base, rest) = induction.partly_over_loop(func, self.id, &form, Some(func[access.address].mode));
        let reach = induction.interval(func, &rest.offset(base.start.constant), block);
        base.start = base.start.symbolic();
        let is_bounded = base.step.is_zero() || self.exit.is_some();
        let is_gentle = base.step.as_constant().is_none_or(|step| step.unsigned_abs() < NEAR as u64);
        (is_bounded && is_gentle && reach.is_within(Interval::new((-NEAR).into(), NEAR.into())))
            .then_some((base, reach))
    }

    /// The accesses that are read early in order to work out where a span lies.
    pub(super) fn cells_behind(&self, induction: &Induction<'_>, span: usize) -> Vec<usize> {
        let Some(base) = &self.spans[span].base else { return Vec::new() };
        let count = self.exit.as_ref().map(|exit| &exit.0).filter(|_| !base.step.is_zero());
        let cells: Vec<_> =
            [&base.start, &base.step].into_iter().chain(count).flat_map(|form| cells_in(induction, form)).collect();
        let is_read = |touch: &Touch| {
            let address = self.spans[touch.span].base.as_ref().map(|base| base.start.offset(touch.offset));
            let same = |cell: &Form| {
                address.as_ref().is_none_or(|address| cell.wrapped(Mode::I32) == address.wrapped(Mode::I32))
            };
            !touch.access.is_store && cells.iter().any(|cell| cell.1 == touch.access.mem && same(&cell.0))
        };
        (0..self.touches.len())
            .filter(|&index| self.spans[span].repeats >> index & 1 != 0 || is_read(&self.touches[index]))
            .collect()
    }

    /// Whether a cell seems to lie in the row that a span sweeps, so that a test would fail: it is some
    /// elements ahead of the start, by a number that has no part in the trip count.
    pub(super) fn seems_swept(&self, induction: &Induction<'_>, cell: &Span, row: &Span) -> bool {
        let (Some(at), Some(sweep), Some((count, _))) = (&cell.base, &row.base, &self.exit) else { return false };
        let gap = at.start.minus(&sweep.start);
        matches!(gap.terms[..], [(index, scale)] if cell.is_cell()
            && sweep.step.as_constant() == Some(scale)
            && matches!(induction.atoms.get(index), Atom::Leaf { .. })
            && count.as_constant().is_none()
            && !atoms_in(induction, count).contains(&index))
    }

    /// Whether two accesses fall on different parts of elements of one size, as two fields of the
    /// structs of one array do, whichever elements those are.
    pub(super) fn interleave(&self, func: &Function, induction: &Induction<'_>, a: &Touch, b: &Touch) -> bool {
        let (Some(first), Some(second)) = (&self.spans[a.span].base, &self.spans[b.span].base) else { return false };
        let (Some(first_step), Some(second_step)) = (first.step.as_constant(), second.step.as_constant()) else {
            return false;
        };
        let gap = first.start.minus(&second.start);
        let numbers = gap.terms.iter().map(|term| term.1).chain([first_step, second_step]);
        let mut period = numbers.fold(0, |common, number| gcd(common, number.unsigned_abs()));
        let limit = 1i128 << (func[a.access.address].mode.bits() - 3);
        let travel = self
            .exit
            .as_ref()
            .map_or(0, |exit| i128::from(exit.1.max) * i128::from(first_step.abs().max(second_step.abs())));
        let header = induction.flow.loops.header(self.id);
        if travel > limit || !induction.interval(func, &gap, header).is_within(Interval::new(-limit, limit)) {
            // Only a power of two survives wrapping.
            period &= period.wrapping_neg();
        }
        let Ok(period @ 1..NEAR) = i64::try_from(period) else { return false };
        let ahead = (b.offset - a.offset).rem_euclid(period);
        ahead >= a.extent && period - ahead >= b.extent
    }
}

/// The relays of the `loads`, each of which is given with its place among the accesses.
fn find_relays(func: &Function, induction: &Induction<'_>, id: LoopId, loads: &[(usize, InstId)]) -> Vec<Relay> {
    let chains = induction.chains;
    let relay = |reg: Reg| {
        let [(first, entering), (later, _)] = induction.merged_leaves(func, id, reg)?;
        let [earlier, load] = [first, later].map(|leaf| chains.def_inst(func.as_reg(leaf)?));
        let &(touch, load) = loads.iter().find(|each| Some(each.1) == load)?;
        let is_same_cell = func[earlier?].as_set()?.1 == func[load].as_set()?.1;
        // It will serve every trip, so it must not be poison. What a branch has compared is not.
        let is_compared = || induction.ranges.guards_at(entering).any(|fact| fact.left == first || fact.right == first);
        (is_same_cell && is_compared()).then_some(Relay { copy: chains.def_inst(reg)?, first, touch })
    };
    induction.header_registers(func, id).into_iter().filter_map(relay).collect()
}

/// Two loads of one assumed cell have one form, so they can cancel and leave no trace in it. This
/// gives the set of such loads, by their places among the accesses, from which an instruction's
/// operands, or just those in one tree, are computed.
fn repeats_behind<'a>(
    func: &'a Function,
    induction: &Induction<'a>,
    id: LoopId,
    assumed: &[(usize, InstId, Form)],
) -> impl Fn(InstId, Option<ExprId>) -> u64 + use<'a> {
    let (flow, chains) = (induction.flow, induction.chains);
    let mut sets: HashMap<ValueId, u64> = HashMap::default();
    let is_repeated = |load: &&(usize, InstId, Form)| assumed.iter().filter(|other| other.2 == load.2).count() > 1;
    for &(index, load, _) in assumed.iter().filter(is_repeated) {
        let mut pending: Vec<ValueId> = chains.defs(load).collect();
        while let Some(value) = pending.pop() {
            let set = sets.entry(value).or_default();
            if !chains.is_defined_in(flow, value, id) || *set >> index & 1 != 0 {
                continue;
            }
            *set |= 1 << index;
            for &user in chains.users(value) {
                match user {
                    User::Inst(user) => pending.extend(chains.defs(user)),
                    User::Merge(merge) => pending.push(merge),
                }
            }
        }
    }
    move |inst, tree| {
        let mut all = 0;
        for read in chains.uses(inst).iter().filter(|_| !sets.is_empty()) {
            let mut counts = tree.is_none();
            tree.inspect(|&tree| func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| counts |= reg == read.reg));
            all |= sets.get(&read.value).copied().filter(|_| counts).unwrap_or(0);
        }
        all
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The address and description of each cell that a form reads.
fn cells_in(induction: &Induction<'_>, form: &Form) -> Vec<(Form, MemId)> {
    let cell = |atom| match induction.atoms.get(atom) {
        Atom::Cell { address, mem, .. } => Some((address.clone(), *mem)),
        _ => None,
    };
    atoms_in(induction, form).into_iter().filter_map(cell).collect()
}

/// The atoms of a form, and those inside them.
fn atoms_in(induction: &Induction<'_>, form: &Form) -> Vec<AtomId> {
    let mut atoms: Vec<_> = form.terms.iter().map(|term| term.0).collect();
    let mut opened = 0;
    while let Some(&atom) = atoms.get(opened) {
        opened += 1;
        let inner = match induction.atoms.get(atom) {
            Atom::Leaf { .. } => &[],
            Atom::Product(factors) => {
                atoms.extend(factors);
                &[][..]
            }
            Atom::Extended { form, .. } | Atom::Quotient { form, .. } | Atom::Cell { address: form, .. } => {
                std::slice::from_ref(form)
            }
            Atom::Extreme { forms, .. } => &forms[..],
        };
        atoms.extend(inner.iter().flat_map(|form| &form.terms).map(|term| term.0));
    }
    atoms
}
