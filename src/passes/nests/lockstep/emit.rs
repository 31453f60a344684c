//! The code that lanes in step have in common.
//!
//! ```text
//! group:  %outer = %made                        ; the trip of the first lane
//!         for each segment:
//!             its uniform instructions
//!             THE CLIENT'S CODE FOR THE LANES
//!             its uniform phi copies, and its branch
//!         %made = add %made, N
//!         branch (N more trips remain), group, next
//! ```
//!
//! A lane's copy of a segment sets the original registers. It takes its inputs from wherever the client
//! keeps them, and gives its outputs back, so nothing needs renaming until the next `copy-prop`.

use super::{Lockstep, Order, Segment};
use crate::analysis::dependence::nest::{Affine, NestLoop};
use crate::analysis::induction::{Atom, Atoms, Emitter, Induction, Recurrence};
use crate::cfg::clone_blocks;
use crate::passes::loops::body::settle;
use crate::passes::loops::guard::Predicates;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::{Split, Stretch, weigh_exit, weighed_branch};
use crate::rtl::{
    BlockId, Cond, ExprId, Function, HashMap, HashSet, Inst, InstId, InstKind, LoopHints, Mem, Mode, Op, Origin, Reg,
    UnrollHint, VectorHint,
};

/// The weights of there being another group, and none.
const GROUP_ODDS: [u32; 2] = [7, 1];
/// The trips that the original loop is taken to make once groups go before it.
const TRIPS_LEFT: f64 = 2.0;
/// The weights of each test of a guard that lets only large sizes pass. Small ones are common, so the original stays hot.
const SIZE_ODDS: [u32; 2] = [3, 1];

/// What a loop of groups does about the last trips.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It leaves them.
    Leave,
    /// Its last group ends with the last trip, and so repeats some.
    Overlap,
    /// Its last group has fewer lanes.
    Short,
}

/// A lockstep whose order has been checked, ready to be written out.
pub(crate) struct GroupEmitter {
    pub(crate) lockstep: Lockstep,
    pub(crate) order: Order,
    pub(crate) origin: Origin,
    /// For each shared loop, the number of its trip; for the outer one, that of the first lane.
    pub(super) trips: Vec<Reg>,
    /// Each affine register in the first lane, and from lane to lane.
    pub(crate) indices: HashMap<Reg, Recurrence>,
    /// The back edges of the shared loops whose own exit tests vary.
    pub(super) counts: HashMap<usize, Recurrence>,
    /// For each shared loop with a fringe, the back edges that all lanes take.
    pub(super) common_counts: Vec<Reg>,
    /// The uniform instructions that set phi registers.
    pub(super) phi_copies: HashSet<InstId>,
}

impl GroupEmitter {
    pub(crate) fn new(
        func: &mut Function,
        induction: &mut Induction<'_>,
        lockstep: Lockstep,
        order: Order,
    ) -> Result<Self, Obstacle> {
        let (nest, chains) = (&lockstep.nest, induction.chains);
        let trips = nest.loops.iter().map(|_| func.named_reg(Mode::I64, "trip")).collect();
        let common_counts = nest.loops.iter().map(|_| func.new_reg(Mode::I64)).collect();
        let origin = func[func.terminator(nest.loops[0].exit.block)].origin;
        let sets_phi = |&inst: &InstId| func[inst].as_set().is_some_and(|(reg, _)| !chains.is_ssa(reg));
        let phi_copies = nest.insts(func).map(|(_, inst)| inst).filter(sets_phi).collect();
        let (indices, counts) = Default::default();
        let mut this = GroupEmitter { lockstep, order, origin, trips, indices, counts, common_counts, phi_copies };

        let too_large = Obstacle::new("too-large", "one of its indices has too many terms");
        for reg in this.lockstep.segments.iter().flat_map(|segment| segment.indices.clone()).collect::<Vec<Reg>>() {
            let index = this.across_lanes(func, induction, &this.lockstep.affine[&reg]).ok_or(too_large)?;
            this.indices.insert(reg, index);
        }
        for (place, each) in this.lockstep.nest.loops.iter().enumerate().skip(1) {
            if this.lockstep.is_shared[place] && !this.lockstep.is_uniform_inst(func, func.terminator(each.exit.block))
            {
                let count = each.back_edges.as_ref().and_then(|count| this.across_lanes(func, induction, count));
                this.counts.insert(place, count.ok_or(too_large)?);
            }
        }
        Ok(this)
    }

    /// A sum that [can be rebuilt](Lockstep::can_rebuild), in the first lane and from lane to lane.
    pub(crate) fn across_lanes(
        &self,
        func: &Function,
        induction: &mut Induction<'_>,
        sum: &Affine,
    ) -> Option<Recurrence> {
        let (loops, mut start) = (&induction.flow.loops, sum.base.clone());
        for ((step, &trip), each) in sum.steps.iter().zip(&self.trips).zip(&self.lockstep.nest.loops) {
            let trip = induction
                .atoms
                .intern_at(Atom::Leaf { leaf: func.reg(trip), signed: true }, loops.place(loops.header(each.id)));
            start.add_scaled(&induction.atoms.multiply(&trip.into(), step)?, 1);
        }
        Some(Recurrence { start, step: sum.steps[0].clone() })
    }

    /// Puts the guard before the outer loop, for loops of at least so many trips.
    pub(crate) fn begin(&self, func: &mut Function, atoms: &Atoms, split: Split, least_trips: u32) -> Stretch {
        let mut predicates = Predicates::new(self.origin);
        if self.order.tests_size {
            predicates.odds = SIZE_ODDS;
        }
        predicates.require_for_nest(func, atoms, &self.lockstep.nest, &self.order.conditions);
        let left_out = self.lockstep.nest.left_out;
        split.stretch(func, atoms, least_trips, left_out, predicates)
    }

    /// Marks the original loop as one that makes few trips, and that no pass on nests need look at again.
    pub(crate) fn retire_original(&self, func: &mut Function) {
        let hints = &mut func[self.lockstep.nest.blocks[0]].hints;
        (hints.unroll, hints.vectorize) = (UnrollHint::Disable, VectorHint::Disable);
        weigh_exit(func, &self.lockstep.nest.loops[0].exit, TRIPS_LEFT);
    }

    pub(crate) fn block(&self, func: &mut Function, insts: impl IntoIterator<Item = Inst>) -> BlockId {
        let block = func.new_block();
        self.fill(func, block, insts);
        block
    }

    pub(super) fn fill(&self, func: &mut Function, block: BlockId, insts: impl IntoIterator<Item = Inst>) {
        for inst in insts {
            let origin = if inst.origin == Origin::default() { self.origin } else { inst.origin };
            func.push(block, inst.at(origin));
        }
    }

    /// A loop of groups of `size` lanes that goes on to `next`, and its first block. `lanes` is given the place
    /// of a segment, the number of the last lane and the block to go on to, and makes the code for the lanes.
    pub(crate) fn groups(
        &self,
        func: &mut Function,
        (atoms, stretch): (&Atoms, &Stretch),
        (size, ending, domain): (u32, Ending, u32),
        next: BlockId,
        mut lanes: impl FnMut(&mut Function, usize, ExprId, BlockId) -> BlockId,
    ) -> BlockId {
        let (made, back_edges) = (func.reg(stretch.made), stretch.back_edges);
        let (mut before, mut top) = (Emitter::new(self.origin), Emitter::new(self.origin));
        let full = func.int(Mode::I64, i64::from(size) - 1);
        let last_start = before.offset(func, back_edges, 1 - i64::from(size));
        let (first, last_lane) = match ending {
            Ending::Leave => (made, full),
            Ending::Overlap => (top.binary(func, Op::SMin, made, last_start), full),
            Ending::Short => {
                let left = top.binary(func, Op::Sub, back_edges, made);
                (made, top.binary(func, Op::UMin, left, full))
            }
        };
        let more = func.cmp(Cond::Le, made, if ending == Ending::Leave { last_start } else { back_edges });
        let header = func.new_block();
        let again = weighed_branch(more, [header, next], if ending == Ending::Short { [1, 1] } else { GROUP_ODDS });

        let mut bottom = Emitter::new(self.origin);
        let count = bottom.offset(func, last_lane, 1);
        let advance = Inst::set(stretch.made, func.binary(Op::Add, first, count));
        let latch = self.block(func, bottom.code.into_iter().chain([advance, again]));
        let body = self
            .shared_code(func, atoms, (last_lane, latch), |func, segment, next| lanes(func, segment, last_lane, next));
        self.fill(func, header, top.code.into_iter().chain([Inst::set(self.trips[0], first), Inst::jump(body)]));
        let original = &func[self.lockstep.nest.blocks[0]];
        let (name, hints) = (original.name.clone(), original.hints);
        func[header].name = name;
        func[header].hints = LoopHints {
            unroll: UnrollHint::Disable,
            vectorize: VectorHint::Disable,
            alias_domain: Some(domain),
            ..hints
        };
        self.block(func, before.code.into_iter().chain([weighed_branch(more, [header, next], GROUP_ODDS)]))
    }

    /// One group's way through the segments to `latch`, and its first block. Each segment has a *head* before the
    /// code of the lanes, and a *tail* after it.
    fn shared_code(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        (last_lane, latch): (ExprId, BlockId),
        mut lanes: impl FnMut(&mut Function, usize, BlockId) -> BlockId,
    ) -> BlockId {
        let Lockstep { segments, nest, .. } = &self.lockstep;
        let heads: HashMap<BlockId, BlockId> =
            segments.iter().map(|segment| (segment.blocks[0], func.new_block())).collect();
        let next_trips: Vec<Reg> = nest.loops.iter().map(|_| func.new_reg(Mode::I64)).collect();
        let headed_by = |block: BlockId| (1..nest.loops.len()).find(|&place| nest.loops[place].exit.inside == block);
        for (place, segment) in segments.iter().enumerate() {
            let (head, tail) = (heads[&segment.blocks[0]], func.new_block());
            if let Some(inner) = headed_by(segment.blocks[0]) {
                func[head].name = func[segment.blocks[0]].name.clone();
                func[head].hints = LoopHints { alias_domain: None, ..func[segment.blocks[0]].hints };
                self.fill(func, head, [Inst::set(self.trips[inner], func.reg(next_trips[inner]))]);
            }
            for inst in segment.insts(func).filter(|&inst| self.is_shared_work(func, inst)).collect::<Vec<InstId>>() {
                let copy = func.push(if self.phi_copies.contains(&inst) { tail } else { head }, func[inst].clone());
                func.map_mems(copy, |func, access| func.intern_mem(func[access.mem].outside_its_loop()));
            }
            let entered = match func[func.terminator(segment.exit())].kind {
                InstKind::Jump(next) => headed_by(next),
                _ => None,
            };
            if let Some(inner) = entered.filter(|&inner| nest.slope(inner).is_some()) {
                let code = self.common_count(func, atoms, inner, last_lane);
                self.fill(func, head, code);
            }
            let first = lanes(func, place, tail);
            self.fill(func, head, [Inst::jump(first)]);

            let mut end = match nest.settled.get(&segment.exit()) {
                _ if place == self.lockstep.last_segment() => Inst::jump(latch),
                Some(&way) => Inst::jump(way),
                None => func[func.terminator(segment.exit())].clone(),
            };
            let (mut emitter, inner) = (Emitter::new(self.origin), segment.in_loop);
            if inner != 0 && segment.exit() == nest.loops[inner].exit.block {
                let step = if nest.loops[inner].counts_down { -1 } else { 1 };
                let next_trip = emitter.offset(func, func.reg(self.trips[inner]), step);
                emitter.code.push(Inst::set(next_trips[inner], next_trip));
                if let Some(test) = self.shared_exit_test(func, atoms, &mut emitter, inner, next_trip) {
                    end = test.at(end.origin);
                }
            }
            if let Some(inner) = entered {
                let first_trip = if nest.loops[inner].counts_down {
                    func.reg(self.common_counts[inner])
                } else {
                    func.int(Mode::I64, 0)
                };
                emitter.code.push(Inst::set(next_trips[inner], first_trip));
            }
            end.map_targets(|target| *heads.get(&target).unwrap_or(&target));
            self.fill(func, tail, emitter.code.into_iter().chain([end]));
        }
        heads[&nest.blocks[0]]
    }

    /// The branch that counts the trips of a shared loop, if its own exit test is not uniform.
    fn shared_exit_test(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        emitter: &mut Emitter,
        inner: usize,
        next_trip: ExprId,
    ) -> Option<Inst> {
        let (nest, count) = (&self.lockstep.nest, self.counts.get(&inner)?);
        let NestLoop { exit, counts_down, .. } = &nest.loops[inner];
        let beyond = match nest.slope(inner) {
            _ if *counts_down => func.int(Mode::I64, -1),
            Some(_) => emitter.offset(func, func.reg(self.common_counts[inner]), 1),
            None => emitter.form(func, atoms, &count.start.offset(1), Mode::I64),
        };
        Some(Inst::branch(func.cmp(Cond::Ne, next_trip, beyond), exit.inside, exit.outside))
    }

    pub(super) fn is_shared_work(&self, func: &Function, inst: InstId) -> bool {
        func[inst]
            .as_set()
            .is_some_and(|(reg, _)| self.lockstep.is_uniform(reg) && !self.lockstep.nest.is_invariant(reg))
    }

    /// Whether the lanes have anything to do in a segment.
    pub(crate) fn has_work(&self, place: usize) -> bool {
        let segment = &self.lockstep.segments[place];
        let is_last = place == self.lockstep.last_segment();
        !segment.work.is_empty() || segment.fringes != [None; 2] || (is_last && self.lockstep.ends_in_order)
    }

    /// One lane's copy of a segment, between code of the client's, and its first block. `facts` is given the
    /// place of an access in the nest.
    pub(crate) fn copy_segment(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        (place, lane): (usize, u32),
        facts: impl Fn(usize) -> Mem,
        [before, after]: [Vec<Inst>; 2],
        next: BlockId,
    ) -> BlockId {
        let fringes = self.lockstep.segments[place].fringes;
        let mut first = self.block(func, after.into_iter().chain([Inst::jump(next)]));
        if let Some(triangle) = fringes[1] {
            first = self.fringe(func, atoms, (triangle, lane), &facts, first);
        }
        first = self.copy_work(func, atoms, (place, lane), &facts, first);
        if let Some(triangle) = fringes[0] {
            first = self.fringe(func, atoms, (triangle, lane), &facts, first);
        }
        self.block(func, before.into_iter().chain([Inst::jump(first)]))
    }

    /// One lane's copy of a segment without its fringes, after the code for its indices, and its first block.
    pub(super) fn copy_work(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        (place, lane): (usize, u32),
        facts: &impl Fn(usize) -> Mem,
        next: BlockId,
    ) -> BlockId {
        let (segment, nest): (&Segment, _) = (&self.lockstep.segments[place], &self.lockstep.nest);
        let cloned = clone_blocks(func, &segment.blocks, None);
        for &block in &segment.blocks {
            let copy = cloned.of(block);
            let original_of: HashMap<InstId, InstId> =
                func[copy].insts.iter().copied().zip(func[block].insts.iter().copied()).collect();
            func.retain_insts(copy, |id, inst| inst.is_terminator() || segment.work.contains(&original_of[&id]));
            if let Some(&way) = nest.settled.get(&block) {
                settle(func, copy, cloned.of(way));
            }
            for inst in func[copy].insts.clone() {
                func.map_mems(inst, |func, access| {
                    let known = nest.place_of_access(original_of[&inst], access);
                    func.intern_mem(known.map_or(func[access.mem].outside_its_loop(), facts))
                });
            }
            func[copy].hints.alias_domain = None;
        }
        let first = cloned.of(segment.blocks[0]);
        (func[first].name, func[first].hints) = (None, LoopHints::default());
        settle(func, cloned.of(segment.exit()), next);

        let mut emitter = Emitter::new(self.origin);
        for &reg in &segment.indices {
            let index = &self.indices[&reg];
            let value = emitter.form(func, atoms, &index.start.plus_scaled(&index.step, lane.into()), func[reg].mode());
            emitter.code.push(Inst::set(reg, value));
        }
        if place == self.lockstep.last_segment() {
            emitter.code.extend(self.lockstep.serial.iter().map(|&copy| func[copy].clone()));
        }
        self.block(func, emitter.code.into_iter().chain([Inst::jump(first)]))
    }
}
