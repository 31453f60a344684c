//! A loop over the lanes of a segment. What one segment hands to another waits in an array on the stack,
//! with an element for each lane (*scalar expansion*).

use super::{GroupEmitter, Lockstep, Segment};
use crate::analysis::induction::{Atoms, Emitter};
use crate::rtl::{
    BlockId, Cond, Expr, ExprId, Flags, Function, HashMap, Inst, InstId, LoopHints, Mem, Mode, Object, Op, Reg, SlotId,
};

/// Where the value of a register at the end of a segment comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// A constant, or what a register held at the start.
    Leaf(ExprId),
    Inst(InstId, Reg),
}

/// Follows the copies in a segment.
struct Sources(HashMap<Reg, Source>);

impl Sources {
    fn new(func: &Function, lockstep: &Lockstep, segment: &Segment) -> Sources {
        let mut sources = Sources(HashMap::default());
        let [before, after] = segment.fringes.map(|fringe| fringe.map(|place| &lockstep.segments[place]));
        for (part, is_own) in [(before, false), (Some(segment), true), (after, false)] {
            part.into_iter().for_each(|part| sources.follow(func, part, is_own));
        }
        sources
    }

    /// `runs_once` is false for a fringe, which may make any number of trips.
    fn follow(&mut self, func: &Function, segment: &Segment, runs_once: bool) {
        for &block in &segment.blocks {
            for &inst in func[block].insts.iter().filter(|&inst| segment.work.contains(inst)) {
                let copied = func[inst]
                    .as_plain_set()
                    .filter(|&(_, src)| func[src].is_leaf() && runs_once && segment.certain.contains(&block));
                let source =
                    copied.map(|(_, src)| func.as_reg(src).map_or(Source::Leaf(src), |reg| self.of(func, reg)));
                func.for_each_write(&func[inst], |reg, _| {
                    _ = self.0.insert(reg, source.unwrap_or(Source::Inst(inst, reg)))
                });
            }
        }
    }

    fn of(&self, func: &Function, reg: Reg) -> Source {
        self.0.get(&reg).copied().unwrap_or(Source::Leaf(func.reg(reg)))
    }
}

impl Lockstep {
    /// The registers that segments hand on, in sets that can share an array: a sum and its phis are one set.
    pub(crate) fn array_sets(&self, func: &Function) -> Vec<Vec<Reg>> {
        let mut clashes = Vec::new();
        for segment in &self.segments {
            let sources = Sources::new(func, self, segment);
            for &output in &segment.outputs {
                let others =
                    segment.live_out.iter().filter(|&&other| sources.of(func, other) != sources.of(func, output));
                clashes.extend(others.flat_map(|&other| [(output, other), (other, output)]));
            }
        }
        let mut regs: Vec<Reg> =
            self.segments.iter().flat_map(|segment| segment.inputs.iter().chain(&segment.outputs)).copied().collect();
        regs.sort_unstable();
        regs.dedup();
        let mut sets: Vec<Vec<Reg>> = Vec::new();
        for reg in regs {
            let fits = |&other: &Reg| func[other].mode() == func[reg].mode() && !clashes.contains(&(reg, other));
            match sets.iter_mut().find(|set| set.iter().all(fits)) {
                Some(set) => set.push(reg),
                None => sets.push(vec![reg]),
            }
        }
        sets
    }
}

pub(crate) struct LaneArrays {
    slots: HashMap<Reg, SlotId>,
}

impl LaneArrays {
    pub(crate) fn new(func: &mut Function, sets: &[Vec<Reg>], lanes: u32) -> LaneArrays {
        let mut slots = HashMap::default();
        for set in sets {
            let size = func[set[0]].mode().bytes();
            let slot = func.new_slot((size * lanes).into(), 16);
            slots.extend(set.iter().map(|&reg| (reg, slot)));
        }
        LaneArrays { slots }
    }

    /// The address of a register's array, and the facts of an access to it.
    pub(crate) fn array(&self, func: &mut Function, reg: Reg) -> (ExprId, Mem) {
        let slot = self.slots[&reg];
        let mem = Mem { align: func[reg].mode().bytes(), private: true, object: Object::Slot(slot), ..Mem::default() };
        (func.slot_address(Mode::I64, slot), mem)
    }

    fn element(&self, func: &mut Function, emitter: &mut Emitter, reg: Reg, lane: ExprId) -> (ExprId, Mem) {
        let (array, mem) = self.array(func, reg);
        let offset = emitter.scaled(func, lane, func[reg].mode().bytes().into());
        (emitter.binary(func, Op::Add, array, offset), mem)
    }

    /// The outputs of a segment whose arrays do not hold them yet, one for each array.
    fn to_save(&self, func: &Function, lockstep: &Lockstep, segment: &Segment) -> Vec<Reg> {
        let (sources, mut saved) = (Sources::new(func, lockstep, segment), Vec::new());
        for &output in &segment.outputs {
            let shares_array = |other: &Reg| self.slots[other] == self.slots[&output];
            let is_there =
                |input: &Reg| shares_array(input) && sources.of(func, output) == Source::Leaf(func.reg(*input));
            if !segment.inputs.iter().any(is_there) && !saved.iter().any(shares_array) {
                saved.push(output);
            }
        }
        saved
    }
}

impl GroupEmitter {
    /// Runs a segment for each lane from 0 to `last_lane`, and gives the first block.
    pub(crate) fn lane_loop(
        &self,
        func: &mut Function,
        (atoms, arrays): (&Atoms, &LaneArrays),
        place: usize,
        facts: &[Vec<Mem>],
        last_lane: ExprId,
        next: BlockId,
    ) -> BlockId {
        let segment = &self.lockstep.segments[place];
        let saved = arrays.to_save(func, &self.lockstep, segment);
        let only_computes =
            segment.fringes == [None; 2] && segment.work.iter().all(|&inst| func[inst].as_set().is_some());
        if saved.is_empty() && only_computes && !(place == self.lockstep.last_segment() && self.lockstep.ends_in_order)
        {
            return next;
        }
        let [first, counter, following] = [(); 3].map(|()| func.new_reg(Mode::I64));
        let (lane, trip) = (func.reg(counter), self.trips[0]);
        let (mut before, mut after) = (Emitter::new(self.origin), Emitter::new(self.origin));
        before.code.push(Inst::set(trip, func.binary(Op::Add, func.reg(first), lane)));
        for &reg in &segment.inputs {
            let (address, mem) = arrays.element(func, &mut before, reg, lane);
            before.code.push(Inst::set(reg, func.load(func[reg].mode(), address, mem)));
        }
        for reg in saved {
            let (address, mem) = arrays.element(func, &mut after, reg, lane);
            after.code.push(Inst::store(address, func.intern_mem(mem), func.reg(reg)));
        }

        let (latch, zero, one) = (func.new_block(), func.int(Mode::I64, 0), func.int(Mode::I64, 1));
        let header =
            self.copy_segment(func, atoms, (place, 0), |access| facts[access][0], [before.code, after.code], latch);
        func[header].hints = LoopHints { vectorize: func[segment.blocks[0]].hints.vectorize, ..LoopHints::default() };
        let done = self.block(func, [Inst::set(trip, func.reg(first)), Inst::jump(next)]);
        let step = func.intern(Expr::new(Op::Add, Mode::I64, &[lane, one]).with_flags(Flags::NSW | Flags::NUW));
        let more = Inst::branch(func.cmp(Cond::Le, func.reg(following), last_lane), header, done);
        self.fill(func, latch, [Inst::set(following, step), Inst::set(counter, func.reg(following)), more]);
        self.block(func, [Inst::set(first, func.reg(trip)), Inst::set(counter, zero), Inst::jump(header)])
    }
}
