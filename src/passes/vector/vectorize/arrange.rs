//! Puts the code for a group in order, and estimates its time.
//!
//! The emitter makes all parts of one node before the next node, which would keep them all in registers at
//! once. Here each value is computed just before it is needed, and what is invariant goes before the loop.

use super::emit::{CarriedRegister, GroupCode};
use crate::passes::vector::lower::Priced;
use crate::passes::vector::price::{self, SLOTS_PER_CYCLE};
use crate::rtl::{ExprId, Function, HashMap, HashSet, Reg};
use crate::target::Target;

/// The slots for counting and branching, and for stepping each pointer, which addressing often saves.
const LOOP_SLOTS: f64 = 2.0;
const POINTER_SLOTS: f64 = 0.25;
/// The slots that a value costs on each trip when no register is left for it.
const SPILL_SLOTS: f64 = 1.5;

/// A group's code with nothing dead in it.
pub(super) struct Arranged {
    pub(super) before: Vec<Priced>,
    pub(super) code: GroupCode,
}

/// Lists instructions after those that set their operands.
struct Scheduler<'a> {
    func: &'a Function,
    waiting: Vec<Option<Priced>>,
    place_of: HashMap<Reg, usize>,
    listed: Vec<Priced>,
}

impl<'a> Scheduler<'a> {
    fn new(func: &'a Function, code: Vec<Priced>) -> Self {
        let place_of =
            code.iter().enumerate().filter_map(|(place, each)| Some((each.inst.as_set()?.0, place))).collect();
        Scheduler { func, waiting: code.into_iter().map(Some).collect(), place_of, listed: Vec::new() }
    }

    /// The places of the instructions that set what this one reads.
    fn inputs(&self, place: usize) -> Vec<usize> {
        let mut inputs = Vec::new();
        if let Some(each) = &self.waiting[place] {
            self.func.for_each_use(&each.inst, |reg, _| inputs.extend(self.place_of.get(&reg)));
        }
        inputs
    }

    fn list(&mut self, root: usize) {
        let mut stack = vec![root];
        while let Some(&place) = stack.last() {
            match self.inputs(place).into_iter().find(|&input| self.waiting[input].is_some()) {
                Some(input) => stack.push(input),
                None => self.listed.extend(stack.pop().and_then(|place| self.waiting[place].take())),
            }
        }
    }
}

/// Keeps the stores, and what the `needed` registers depend on. Adds the registers that it reads.
fn without_dead(func: &Function, code: &[Priced], needed: &mut HashSet<Reg>) -> Vec<Priced> {
    let mut kept = Vec::new();
    for each in code.iter().rev() {
        if each.inst.as_set().is_none_or(|(reg, _)| needed.contains(&reg)) {
            func.for_each_use(&each.inst, |reg, _| _ = needed.insert(reg));
            kept.push(each.clone());
        }
    }
    kept.reverse();
    kept
}

/// Stores keep their order, and no load passes one.
fn in_order_of_need(func: &Function, code: Vec<Priced>) -> Vec<Priced> {
    let is_store: Vec<bool> = code.iter().map(|each| each.inst.as_set().is_none()).collect();
    let is_load: Vec<bool> =
        code.iter().map(|each| each.inst.as_set().is_some_and(|set| func.has_load(set.1))).collect();
    let (mut scheduler, mut start) = (Scheduler::new(func, code), 0);
    for run in is_store.chunk_by(|a, b| a == b) {
        let places = start..start + run.len();
        if run[0] {
            places
                .clone()
                .flat_map(|place| scheduler.inputs(place))
                .collect::<Vec<usize>>()
                .into_iter()
                .for_each(|input| scheduler.list(input));
            (0..start).filter(|&place| is_load[place]).chain(places).for_each(|place| scheduler.list(place));
        }
        start += run.len();
    }
    // What nothing here reads is for the next group, or for the code after the loop.
    let read: HashSet<usize> = (0..is_store.len()).flat_map(|place| scheduler.inputs(place)).collect();
    (0..is_store.len()).filter(|place| !read.contains(place)).for_each(|place| scheduler.list(place));
    scheduler.listed
}

impl Arranged {
    pub(super) fn new(func: &Function, mut code: GroupCode) -> Arranged {
        let mut needed: HashSet<Reg> = code.results.iter().filter_map(|&leaf| func.as_reg(leaf)).collect();
        code.after = without_dead(func, &code.after, &mut needed);
        // A carried register that is read needs its next value, which may read another.
        let live = loop {
            let live = without_dead(func, &code.body, &mut needed);
            let is_read = |carried: &&CarriedRegister| needed.contains(&carried.reg);
            let leaves: Vec<ExprId> =
                code.carried.iter().filter(is_read).flat_map(|each| [each.first, each.next]).collect();
            let before = needed.len();
            needed.extend(leaves.into_iter().filter_map(|leaf| func.as_reg(leaf)));
            if needed.len() == before {
                break live;
            }
        };
        code.carried.retain(|carried| needed.contains(&carried.reg));
        code.counters.retain(|counter| needed.contains(&counter.1));

        let mut varying: HashSet<Reg> = code.carried.iter().map(|carried| carried.reg).collect();
        varying.extend(code.counters.iter().map(|counter| counter.1));
        let (body, before): (Vec<Priced>, Vec<Priced>) = live.into_iter().partition(|each| {
            let Some((reg, src)) = each.inst.as_set() else { return true };
            let mut varies = func.has_load(src);
            func.for_each_use(&each.inst, |read, _| varies |= varying.contains(&read));
            varies && varying.insert(reg)
        });
        code.body = in_order_of_need(func, body);
        Arranged { before, code }
    }

    pub(super) fn size(&self) -> usize {
        self.before.len() + self.code.body.len() + self.code.after.len()
    }

    /// The cycles spent once, before and after the loop.
    pub(super) fn setup_cycles(&self, func: &Function) -> f64 {
        self.before.iter().chain(&self.code.after).map(|each| price::slots(func, &each.inst, each.cost)).sum::<f64>()
            / SLOTS_PER_CYCLE
    }

    /// The cycles from the end of the last group until the results are ready.
    pub(super) fn final_latency(&self, func: &Function) -> f64 {
        let mut ready: HashMap<Reg, f64> = HashMap::default();
        for each in &self.code.after {
            let mut start: f64 = 0.0;
            func.for_each_use(&each.inst, |reg, _| start = start.max(ready.get(&reg).copied().unwrap_or(0.0)));
            ready.extend(each.inst.as_set().map(|(reg, _)| (reg, start + price::latency(each.cost))));
        }
        ready.into_values().fold(0.0, f64::max)
    }

    /// The cycles for one group: those to issue it, or those that a carried value takes, if more.
    pub(super) fn cycles(&self, func: &Function, target: &Target) -> f64 {
        let work: f64 = self.code.body.iter().map(|each| price::slots(func, &each.inst, each.cost)).sum();
        let overhead =
            LOOP_SLOTS + POINTER_SLOTS * self.code.counters.len() as f64 + SPILL_SLOTS * self.spills(func, target);
        let chains = self.code.carried.iter().map(|carried| self.chain_cycles(func, carried));
        chains.fold((work + overhead) / SLOTS_PER_CYCLE, f64::max)
    }

    fn chain_cycles(&self, func: &Function, carried: &CarriedRegister) -> f64 {
        let mut ready: HashMap<Reg, f64> = [(carried.reg, 0.0)].into_iter().collect();
        for each in &self.code.body {
            let mut start: Option<f64> = None;
            func.for_each_use(&each.inst, |reg, _| {
                start = start.into_iter().chain(ready.get(&reg).copied()).reduce(f64::max)
            });
            if let (Some(start), Some((reg, _))) = (start, each.inst.as_set()) {
                ready.insert(reg, start + price::latency(each.cost));
            }
        }
        func.as_reg(carried.next).and_then(|reg| ready.get(&reg).copied()).unwrap_or(0.0)
    }

    /// By how many the SIMD values that are live at once outnumber their registers.
    fn spills(&self, func: &Function, target: &Target) -> f64 {
        let is_simd = |reg: &Reg| func[*reg].mode().is_simd();
        let mut live: HashSet<Reg> =
            self.code.carried.iter().filter_map(|each| func.as_reg(each.next)).filter(is_simd).collect();
        let invariant: HashSet<Reg> = self.before.iter().filter_map(|each| Some(each.inst.as_set()?.0)).collect();
        let (mut most, mut fixed) = (live.len(), HashSet::default());
        for each in self.code.body.iter().rev() {
            each.inst.as_set().into_iter().for_each(|(reg, _)| _ = live.remove(&reg));
            func.for_each_use(&each.inst, |reg, _| {
                if is_simd(&reg) {
                    if invariant.contains(&reg) {
                        fixed.insert(reg)
                    } else {
                        live.insert(reg)
                    };
                }
            });
            most = most.max(live.len());
        }
        let class = self
            .code
            .body
            .iter()
            .filter_map(|each| Some(each.inst.as_set()?.0))
            .find(is_simd)
            .and_then(|reg| target.class_of(func[reg].mode()));
        let registers = class.map_or(0, |class| target.classes()[class].allocatable as usize);
        (most + fixed.len()).saturating_sub(registers) as f64
    }
}
