//! A new loop, in front of a counted one, that makes its trips in groups. The client writes the body.
//!
//! ```text
//! let split = Split::new(func, induction, id, &trips)?;          // for every loop, before any is edited
//! split.wanted(tail)                                             // the registers that `finish` will ask for
//!
//! let mut groups = split.insert(func, atoms, 8, tail, predicates, expected_trips);
//! func.push_before_terminator(groups.preheader, ..);             // splats, first values of sums
//! let address = groups.counter(func, atoms, &recurrence, mode);  // its value on a group's first trip
//! func.push_before_terminator(groups.body, ..);                  // eight trips
//! func.push_before_terminator(groups.exit, ..);                  // sums across lanes, last lanes
//! groups.finish(func, atoms, |func, reg| ..);                    // what `reg` was on the last trip made
//! finish_copying(func, cx);                                      // once; `copy-prop` must follow
//! ```
//!
//! The new code need not be in split form: a sum may be set in the preheader and again in the body. Alias
//! groups hold only in the original loop, so new accesses must drop theirs. If the loop has other exits
//! than the counted one, the client must see that no trip of a group would have taken them.

use super::{TripCount, mark_remainder, weigh_exit, weighed_branch};
use crate::analysis::induction::{Atoms, Emitter, Induction, Reading, Recurrence, Trips};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, User};
use crate::passes::loops::body::{Body, Refusal};
use crate::passes::loops::guard::Predicates;
use crate::rtl::{BlockId, Cond, ExprId, Function, HashMap, IndexMap, Inst, LoopHints, Mode, Op, Reg};

/// The trips that groups of N leave to the original loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    /// From 0 to N - 1. With none the loop is skipped, so what is read after it must come from the groups.
    MayBeEmpty,
    /// From 1 to N, so that the loop always makes its last trip itself.
    AtLeastOne,
}

/// Where the value of a leaf on the last trip of the last group comes from.
enum LastValue {
    Invariant(ExprId),
    Affine(Recurrence),
    FromClient(Reg),
}

/// A counted loop whose trips can be split. It needs no analysis once made, other than the atoms.
pub(crate) struct Split {
    pub(crate) body: Body,
    pub(crate) count: TripCount,
    /// The registers through which values enter a trip.
    resumed: Vec<(Reg, LastValue)>,
    /// The registers that are read after the loop. `None` if it cannot be skipped.
    outputs: Option<Vec<(Reg, LastValue)>>,
}

impl Split {
    /// Studies a loop that has a preheader and one latch. `trips` need hold only where the predicates do.
    pub(crate) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        id: LoopId,
        trips: &Trips,
    ) -> Result<Split, Refusal> {
        let (flow, chains) = (induction.flow, induction.chains);
        let body = Body::new(func, flow, id)?;
        let count = TripCount::new(func, induction, &body, trips)?;
        if body.is_convergent(func) {
            return Err(Refusal::CONVERGENT);
        }
        let not_split = Refusal::new("not-in-form", "it carries a register that cannot be renamed");
        let mut resumed = Vec::new();
        for reg in induction.header_registers(func, id) {
            let [_, (next, latch)] = induction.merged_leaves(func, id, reg).ok_or(not_split)?;
            let merge = chains.merge_behind(func, reg).ok_or(not_split)?;
            resumed.push((chains[merge].reg, last_value(func, induction, id, next, latch)));
        }
        let is_resumed = |reg: Reg| resumed.iter().any(|&(known, _)| known == reg);
        if !chains.merges(body.header).iter().all(|&merge| is_resumed(chains[merge].reg)) {
            return Err(not_split);
        }
        let ends_with_trip = trips.exit_edges == 1 && count.exit.inside == body.header;
        let outputs = if ends_with_trip { find_outputs(func, induction, id, count.exit.block) } else { None };
        Ok(Split { body, count, resumed, outputs })
    }

    /// The tail that there will be if this one is asked for. Only a loop with one exit, at its bottom, can
    /// be skipped.
    pub(crate) fn possible(&self, tail: Tail) -> Tail {
        if self.outputs.is_some() { tail } else { Tail::AtLeastOne }
    }

    /// The registers of the loop whose last values the client must supply, perhaps with repeats.
    pub(crate) fn wanted(&self, tail: Tail) -> impl Iterator<Item = Reg> {
        let outputs = if tail == Tail::MayBeEmpty { self.outputs.as_deref() } else { None };
        self.resumed.iter().chain(outputs.unwrap_or_default()).filter_map(|(_, value)| match value {
            LastValue::FromClient(reg) => Some(*reg),
            _ => None,
        })
    }

    /// Puts an empty loop of groups of `size` trips, at least 2, in front. It is skipped if there are too
    /// few trips or a predicate fails. It takes over the hints, and the original becomes a remainder.
    pub(crate) fn insert(
        self,
        func: &mut Function,
        atoms: &Atoms,
        size: u32,
        tail: Tail,
        predicates: Predicates,
        expected_trips: f64,
    ) -> GroupLoop {
        let (original, tail) = (&self.body, self.possible(tail));
        let mut emitter = Emitter::new(original.origin(func));
        let rounds = self.count.groups(func, &mut emitter, atoms, size, tail);
        original.push_before(func, emitter.code);

        let rest = original.new_block(func, "rest", [Inst::jump(original.header)]);
        let exit = original.new_block(func, "grouped", [Inst::jump(rest)]);
        let body = original.new_block(func, "group", []);
        let preheader = original.new_block(func, "groups", [Inst::jump(body)]);
        let first_test = predicates.emit(func, preheader, rest);
        let expected = expected_trips / f64::from(size);
        let (start, latch) = rounds.count_down(func, original, [first_test, rest], [body, exit], expected);
        func.push(body, Inst::jump(latch).at(original.origin(func)));
        original.enter_at(func, start);
        // Reports know a loop by the origin of its exit test.
        let (test, model) = (func.terminator(latch), func.terminator(self.count.exit.block));
        func[test].origin = func[model].origin;

        func[body].hints = LoopHints { alias_domain: None, ..func[original.header].hints };
        mark_remainder(func, original.header);
        weigh_exit(func, &self.count.exit, f64::from(size) / 2.0);
        let (count, counters) = (rounds.count, HashMap::default());
        GroupLoop { preheader, body, latch, exit, rest, split: self, size, tail, count, counters }
    }
}

fn last_value(func: &Function, induction: &mut Induction<'_>, id: LoopId, leaf: ExprId, latch: BlockId) -> LastValue {
    let (flow, chains) = (induction.flow, induction.chains);
    let varies = |&reg: &Reg| chains.ssa_value(reg).is_some_and(|value| chains.is_defined_in(flow, value, id));
    let Some(reg) = func.as_reg(leaf).filter(varies) else { return LastValue::Invariant(leaf) };
    induction.recurrence(func, id, leaf, latch, Reading::Wrapping).map_or(LastValue::FromClient(reg), LastValue::Affine)
}

fn find_outputs(
    func: &Function,
    induction: &mut Induction<'_>,
    id: LoopId,
    latch: BlockId,
) -> Option<Vec<(Reg, LastValue)>> {
    let outputs = outputs_of(func, induction.flow, induction.chains, id)?;
    Some(outputs.into_iter().map(|(reg, leaf)| (reg, last_value(func, induction, id, leaf, latch))).collect())
}

/// The registers that the loop sets for the code after it, each with the leaf whose last value it has: itself if it is
/// SSA, or else the SSA leaf that it is a copy of. `None` if one is neither.
pub(crate) fn outputs_of(func: &Function, flow: &Flow, chains: &Chains, id: LoopId) -> Option<Vec<(Reg, ExprId)>> {
    let is_outside = |&user: &User| match user {
        User::Inst(inst) => chains.block_of(inst).is_some_and(|block| !flow.loops.contains(id, block)),
        User::Merge(merge) => !chains.is_defined_in(flow, merge, id),
    };
    let mut outputs = IndexMap::default();
    for &block in flow.loops.blocks(id) {
        let set = func[block].insts.iter().flat_map(|&inst| chains.defs(inst));
        for value in chains.merges(block).iter().copied().chain(set) {
            if chains.users(value).iter().any(is_outside) {
                let reg = chains[value].reg;
                let leaf = if chains.is_ssa(reg) { func.reg(reg) } else { chains.leaf_behind(func, value)? };
                outputs.insert(reg, leaf);
                // The forms of a later loop see through the copy, so code made from them may read its source.
                let is_inside =
                    |source| chains.ssa_value(source).is_some_and(|value| chains.is_defined_in(flow, value, id));
                if let Some(source) = func.as_reg(leaf).filter(|&source| is_inside(source)) {
                    outputs.insert(source, leaf);
                }
            }
        }
    }
    Some(outputs.into_iter().collect())
}

/// The new loop. Each of its blocks ends in a terminator already.
#[must_use = "the original loop resumes rightly only after `finish`"]
pub(crate) struct GroupLoop {
    /// Runs once, when it is certain that a group will.
    pub(crate) preheader: BlockId,
    /// The header. It jumps to the latch, and the client may put more blocks between them.
    pub(crate) body: BlockId,
    pub(crate) latch: BlockId,
    /// Runs after the last group.
    pub(crate) exit: BlockId,
    /// The preheader of the original loop.
    rest: BlockId,
    split: Split,
    size: u32,
    tail: Tail,
    /// How many groups run.
    count: ExprId,
    counters: HashMap<(Recurrence, Mode), Reg>,
}

impl GroupLoop {
    /// A register that holds, in the body, the value of a recurrence on the group's first trip.
    pub(crate) fn counter(&mut self, func: &mut Function, atoms: &Atoms, value: &Recurrence, mode: Mode) -> ExprId {
        let counter = *self.counters.entry((value.clone(), mode)).or_insert_with(|| {
            let (counter, origin) = (func.new_reg(mode), self.split.body.origin(func));
            let mut emitter = Emitter::new(origin);
            let start = emitter.form(func, atoms, &value.start, mode);
            let step = emitter.form(func, atoms, &value.step.scaled(self.size.into()), mode);
            for inst in emitter.code.into_iter().chain([Inst::set(counter, start).at(origin)]) {
                func.push_before_terminator(self.preheader, inst);
            }
            let stepped = func.binary(Op::Add, func.reg(counter), step);
            func.push_before_terminator(self.latch, Inst::set(counter, stepped).at(origin));
            counter
        });
        func.reg(counter)
    }

    /// Makes the original loop resume where the groups end, or be skipped. `last` is asked once for each
    /// [wanted](Split::wanted) register, and gives a flat tree that has, at the end of `exit`, the value of
    /// that register on the last trip made.
    pub(crate) fn finish(self, func: &mut Function, atoms: &Atoms, last: impl FnMut(&mut Function, Reg) -> ExprId) {
        let mut emitter = Emitter::new(self.split.body.origin(func));
        let made = emitter.scaled(func, self.count, self.size.into());
        let odds = (self.tail == Tail::MayBeEmpty).then_some([self.size - 1, 1]);
        self.split.resume(func, atoms, Resumption { exit: self.exit, rest: self.rest, emitter, made, odds }, last);
    }
}

/// Where special code ends, and the original loop goes on.
pub(super) struct Resumption {
    pub(super) exit: BlockId,
    /// The preheader of the original loop.
    pub(super) rest: BlockId,
    /// Holds the code for `made`, the number of trips made.
    pub(super) emitter: Emitter,
    pub(super) made: ExprId,
    /// The weights of some trips' remaining and of none's, unless some always do.
    pub(super) odds: Option<[u32; 2]>,
}

impl Split {
    pub(super) fn resume(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        Resumption { exit, rest, mut emitter, made, odds }: Resumption,
        mut last: impl FnMut(&mut Function, Reg) -> ExprId,
    ) {
        let Split { body, count, resumed, outputs, .. } = self;
        let mut supplied = HashMap::default();
        let mut copies = |func: &mut Function, values: &[(Reg, LastValue)]| -> Vec<Inst> {
            let mut copies = Vec::new();
            for (reg, value) in values {
                let mode = func[*reg].mode();
                let leaf = match value {
                    LastValue::Invariant(leaf) => *leaf,
                    LastValue::FromClient(source) => *supplied.entry(*source).or_insert_with(|| {
                        let (tree, held) = (last(func, *source), func.new_reg(mode));
                        emitter.code.push(Inst::set(held, tree).at(body.origin(func)));
                        func.reg(held)
                    }),
                    LastValue::Affine(Recurrence { start, step }) => {
                        let before_first = emitter.form(func, atoms, &start.minus(step), mode);
                        let (step, made) =
                            (emitter.form(func, atoms, step, mode), emitter.resized(func, made, mode, false));
                        let travel = emitter.binary(func, Op::Mul, made, step);
                        emitter.binary(func, Op::Add, before_first, travel)
                    }
                };
                copies.push(Inst::set(*reg, leaf));
            }
            copies
        };

        let resuming = copies(func, resumed);
        let resume = body.new_block(func, "resume", resuming.into_iter().chain([Inst::jump(rest)]));
        let mut onward = Inst::jump(resume);
        if let (Some(odds), Some(outputs)) = (odds, outputs) {
            let skipping = copies(func, outputs);
            let skip = body.new_block(func, "done", skipping.into_iter().chain([Inst::jump(count.exit.outside)]));
            let trips = count.emit(func, &mut emitter, atoms, 1);
            onward = weighed_branch(func.cmp(Cond::Ne, made, trips), [resume, skip], odds);
        }
        for inst in emitter.code {
            func.push_before_terminator(exit, inst);
        }
        let terminator = func.terminator(exit);
        func[terminator].kind = onward.kind;
    }
}
