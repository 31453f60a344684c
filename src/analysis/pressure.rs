//! Register pressure: how many values of each class are live at once.

use smallvec::{SmallVec, smallvec};

use crate::cfg::{Flow, LoopId};
use crate::dataflow::Liveness;
use crate::rtl::{BlockId, Function, IdLists, IdMap, Inst, InstId, LaneMask, Reg};
use crate::target::Target;

/// The registers of one class that some code needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// The most values that are live at one point.
    pub peak: u32,
    /// The most that are live across one call; `None` if there is no call.
    pub across_calls: Option<u32>,
}

impl Demand {
    /// Raises this to cover `other`, with `more` further values live throughout it.
    pub(crate) fn cover(&mut self, other: Demand, more: u32) {
        self.peak = self.peak.max(other.peak + more);
        self.across_calls = self.across_calls.max(other.across_calls.map(|live| live + more));
    }
}

/// One entry for each of the target's register classes.
pub(crate) type PerClass<T> = SmallVec<[T; 4]>;

/// The class whose allocatable registers the register competes for.
pub(crate) fn class_of(func: &Function, target: &Target, reg: Reg) -> Option<usize> {
    if target.is_input(func, reg) {
        return None;
    }
    if func[reg].is_hard() {
        target.hard_register(func[reg].name()?).filter(|hard| !hard.reserved).map(|hard| hard.class)
    } else {
        target.class_of(func[reg].mode())
    }
}

/// Measures blocks one at a time, reusing its tables.
#[derive(Default)]
pub(crate) struct Gauge {
    marks: IdMap<Reg, Mark>,
    walk: u32,
    /// For each class, how many registers are live at the point reached.
    now: PerClass<u32>,
}

/// The state of one register. Each number is that of the last walk in which the fact held.
#[derive(Clone, Copy, Default)]
struct Mark {
    live: (u32, LaneMask),
    written_later: u32,
    read_later: u32,
}

impl Gauge {
    /// The demand of a block, counting just the registers for which `class_of` gives a class.
    /// `before` is shown each instruction, with the counts just before it.
    pub(crate) fn measure(
        &mut self,
        func: &Function,
        block: BlockId,
        live_out: impl Iterator<Item = (Reg, LaneMask)>,
        classes: usize,
        class_of: impl Fn(Reg) -> Option<usize>,
        mut before: impl FnMut(InstId, &[u32]),
    ) -> PerClass<Demand> {
        self.walk += 1;
        self.now = smallvec![0; classes];
        let mut demand: PerClass<Demand> = smallvec![Demand::default(); classes];
        let record = |demand: &mut [Demand], now: &[u32]| {
            demand.iter_mut().zip(now).for_each(|(demand, &now)| demand.peak = demand.peak.max(now));
        };
        live_out.for_each(|(reg, lanes)| self.update(class_of(reg), reg, lanes, true));
        self.share_final_copies(func, block, &class_of);
        for &id in func[block].insts.iter().rev() {
            let inst = &func[id];
            let is_call = inst.makes_call();
            if let Some((reg, src)) = inst.as_plain_set()
                && func[reg].mode().lanes() == 1
            {
                // The usual instruction. The count after it has been recorded, unless its result is dead.
                let class = class_of(reg);
                if let Some(class) = class
                    && !self.is_live(reg)
                    && func.as_reg(src).is_none()
                {
                    demand[class].peak = demand[class].peak.max(self.now[class] + 1);
                }
                self.update(class, reg, LaneMask::X, false);
            } else {
                // What is written needs a register even if nothing reads it.
                if !is_call {
                    func.for_each_write(inst, |reg, lanes| self.update(class_of(reg), reg, lanes, true));
                    record(&mut demand, &self.now);
                }
                func.for_each_write(inst, |reg, lanes| self.update(class_of(reg), reg, lanes, false));
            }
            if is_call {
                for (demand, &now) in demand.iter_mut().zip(&self.now) {
                    demand.across_calls = demand.across_calls.max(Some(now));
                }
            }
            func.for_each_use(inst, |reg, lanes| self.update(class_of(reg), reg, lanes, true));
            record(&mut demand, &self.now);
            before(id, &self.now);
        }
        demand
    }

    #[inline]
    fn update(&mut self, class: Option<usize>, reg: Reg, lanes: LaneMask, live: bool) {
        let Some(class) = class else { return };
        let entry = &mut self.marks[reg].live;
        let before = if entry.0 == self.walk { entry.1 } else { LaneMask::NONE };
        *entry = (self.walk, if live { before | lanes } else { before & !lanes });
        self.now[class] = self.now[class] + u32::from(!entry.1.is_empty()) - u32::from(!before.is_empty());
    }

    /// A copy that only later blocks read, such as the input of a phi, shares the register of its source.
    fn share_final_copies(&mut self, func: &Function, block: BlockId, class_of: impl Fn(Reg) -> Option<usize>) {
        let walk = self.walk;
        let insts = func[block].insts.iter().map(|&id| &func[id]);
        let first_copy = insts.clone().position(|inst| as_copy(func, inst).is_some_and(|copy| self.is_live(copy.0)));
        for inst in insts.skip(first_copy.unwrap_or(usize::MAX)).rev() {
            if let Some((copy, source)) = as_copy(func, inst)
                && self.is_live(copy)
                && class_of(source).is_some()
                && [self.marks[copy].written_later, self.marks[copy].read_later, self.marks[source].written_later]
                    .iter()
                    .all(|&mark| mark != walk)
            {
                self.update(class_of(copy), copy, LaneMask::ALL, false);
                self.update(class_of(source), source, LaneMask::of(func[source].mode()), true);
            }
            func.for_each_write(inst, |reg, _| self.marks[reg].written_later = walk);
            func.for_each_use(inst, |reg, _| self.marks[reg].read_later = walk);
        }
    }

    fn is_live(&self, reg: Reg) -> bool {
        let (walk, lanes) = self.marks[reg].live;
        walk == self.walk && !lanes.is_empty()
    }
}

/// The register that an instruction sets, and the one that it copies.
fn as_copy(func: &Function, inst: &Inst) -> Option<(Reg, Reg)> {
    inst.as_plain_set().and_then(|(dest, src)| Some((dest, func.as_reg(src)?)))
}

/// The pressure on one class in one loop, inner loops included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopPressure {
    /// Of every live value.
    pub demand: Demand,
    /// How many of those the loop never reads or sets. They are cheap to spill.
    pub passing_through: u32,
}

impl LoopPressure {
    /// The registers needed to run the loop without a spill inside it.
    pub fn needed(&self) -> u32 {
        self.demand.peak.saturating_sub(self.passing_through)
    }
}

/// The pressure in every loop of a function.
#[derive(Clone, Debug)]
pub struct Pressure {
    loops: IdMap<LoopId, PerClass<LoopPressure>>,
}

impl Pressure {
    /// Measures every loop, in time proportional to the size of the liveness solution.
    pub fn new(func: &Function, flow: &Flow, liveness: &Liveness, target: &Target) -> Pressure {
        let (forest, classes) = (&flow.loops, target.classes().len());
        let class = |reg: Reg| class_of(func, target, reg);
        let mut loops: IdMap<LoopId, PerClass<LoopPressure>> =
            IdMap::filled(forest.len(), smallvec![LoopPressure::default(); classes]);
        let (mut gauge, mut mentions) = (Gauge::default(), Vec::new());
        for &block in forest.order() {
            let Some(id) = forest.loop_of(block) else { continue };
            let demand = gauge.measure(func, block, liveness.live_out(flow, block), classes, class, |_, _| {});
            loops[id].iter_mut().zip(demand).for_each(|(own, demand)| own.demand.cover(demand, 0));
            for &inst in &func[block].insts {
                func.for_each_use(&func[inst], |reg, _| mentions.push((reg, forest.place(block))));
                func.for_each_def(&func[inst], |reg, _| mentions.push((reg, forest.place(block))));
            }
        }
        let mentions = IdLists::group(func.reg_bound(), mentions.iter().copied());
        for id in forest.all().rev() {
            let first = forest.place(forest.header(id));
            let end = first + forest.blocks(id).len() as u32;
            for (reg, _) in liveness.live_in(flow, forest.header(id)) {
                let next = mentions[reg].get(mentions[reg].partition_point(|&place| place < first));
                if next.is_none_or(|&place| place >= end)
                    && let Some(class) = class(reg)
                {
                    loops[id][class].passing_through += 1;
                }
            }
            if let Some(parent) = forest.parent(id) {
                let inner = loops[id].clone();
                loops[parent].iter_mut().zip(inner).for_each(|(outer, inner)| outer.demand.cover(inner.demand, 0));
            }
        }
        Pressure { loops }
    }

    /// The pressure in a loop on each of the target's [classes](Target::classes).
    pub fn of(&self, id: LoopId) -> &[LoopPressure] {
        &self.loops[id]
    }
}
