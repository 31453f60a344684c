//! Spills the values that are cheapest to reload, so that the register allocator does not pick a busier
//! one. A value is stored once, where it is made, and its load is then [rematerialised](super::rematerialise).
//!
//! ```text
//!       %k = sdiv %a, %b                  %k = sdiv %a, %b
//!                              =>         store $slot, %k
//! loop: %y = mul %x, %k             loop: %y = mul %x, (load $slot)
//! ```

use smallvec::SmallVec;

use super::Summary;
use super::rematerialise::Remat;
use crate::analysis::pressure::{PerClass, class_of};
use crate::cfg::LoopId;
use crate::dataflow::User;
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::choose::Policy;
use crate::rtl::{ExprId, HashMap, IdMap, Inst, Mem, Mode, Object, Reg, SlotId};

/// The size at which a slot for spilled values is full.
const SLOT_SIZE: u64 = 128;
/// A value with more readers than this is not evicted by an inner loop.
const MOST_READERS: usize = 16;

pub(super) const RELOADED: &str = "no register is free for it, so the loop reads it from the stack";

/// Where in the frame the spilled values are.
#[derive(Default)]
pub(super) struct SpillSlots {
    loads: IdMap<Reg, Option<ExprId>>,
    /// The slot that is being filled with each mode. Some machines load two neighbours at once.
    open: HashMap<Mode, SlotId>,
}

impl SpillSlots {
    /// Spills registers that are set before the loop, and returns how to reload them.
    pub(super) fn spill_inputs(&mut self, licm: &mut Licm<'_, '_>, mut regs: Vec<Reg>) -> Vec<Remat> {
        regs.sort_unstable();
        let mut reloads = Vec::new();
        for reg in regs {
            // The store goes where the value is made, which must be no hotter than the loop.
            let home = licm.placement.definition(reg).and_then(|inst| licm.placement.block(inst));
            if licm.per_trip(home.unwrap_or(licm.func.entry())) <= 1.0
                && let Some(reload) = self.spill(licm, reg)
            {
                licm.report_relief(reg, "reloaded", RELOADED);
                reloads.push(reload);
            }
        }
        reloads
    }

    /// Has what follows each inner loop reload the values that it has [evicted](evicted_by).
    pub(super) fn spill_around_inner_loops(&mut self, licm: &mut Licm<'_, '_>, evicted: &[(Reg, LoopId)]) {
        let loops = &licm.flow.loops;
        let mut pending = Vec::new();
        for &(reg, inner) in evicted {
            if let Some(reload) = self.spill(licm, reg) {
                licm.report_relief(reg, "reloaded", "an inner loop needs its register, so it waits on the stack");
                pending.push((loops.place(loops.header(inner)), reload));
            }
        }
        let (mut pending, mut reloads) = (pending.into_iter().peekable(), Vec::<Remat>::new());
        for block in licm.own_blocks() {
            while let Some((_, reload)) = pending.next_if(|&(inner, _)| inner < loops.place(block)) {
                if let Err(index) = reloads.binary_search_by_key(&reload.reg, |known| known.reg) {
                    reloads.insert(index, reload);
                }
            }
            licm.rematerialise_in(block, &reloads);
        }
    }

    /// Has a register stored where it is made, unless it is already, and returns how to reload it.
    fn spill(&mut self, licm: &mut Licm<'_, '_>, reg: Reg) -> Option<Remat> {
        if !licm.placement.is_ssa(reg) || licm.func[reg].mode().lanes() > 1 {
            return None;
        }
        if self.loads[reg].is_none() {
            let (load, store) = self.allocate(licm, reg);
            if licm.is_legal(&Inst::set(reg, load)) && licm.is_legal(&store) && licm.cx.allow("reloaded") {
                licm.placement.insert_after_definition(reg, store);
                self.loads[reg] = Some(load);
            }
        }
        self.loads[reg].map(|tree| Remat { reg, tree, cost: licm.cost(&Inst::set(reg, tree)) })
    }

    /// The load and the store of a new place for a register.
    fn allocate(&mut self, Licm { func, target, .. }: &mut Licm<'_, '_>, reg: Reg) -> (ExprId, Inst) {
        let mode = func[reg].mode();
        let slot = match self.open.get(&mode) {
            Some(&slot) if func[slot].size < SLOT_SIZE => slot,
            _ => func.new_slot(0, mode.bytes()),
        };
        self.open.insert(mode, slot);
        let (start, offset) = (func.slot_address(target.pointer_mode(), slot), func[slot].size);
        func[slot].size += u64::from(mode.bytes());
        let address = func.with_offset(start, offset as i64);
        let mem = Mem { align: mode.bytes(), private: true, object: Object::Slot(slot), ..Mem::default() };
        (func.load(mode, address, mem), Inst::store(address, func.intern_mem(mem), func.reg(reg)))
    }
}

/// Of the loop's own values that are `passing` an inner loop, those for which it leaves no register.
///
/// Left to itself, an allocator may keep a counter of the outer loop in a register, as its life is short,
/// and reload on every inner trip an input whose life is long.
pub(super) fn evicted_by(licm: &Licm<'_, '_>, inner: LoopId, summary: &Summary, passing: &[Reg]) -> SmallVec<[Reg; 4]> {
    let (classes, mut evicted) = (licm.target.classes(), SmallVec::new());
    if licm.policy != Policy::Cut || licm.cx.for_size {
        return evicted;
    }
    let class_of = |reg: Reg| class_of(licm.func, licm.target, reg);
    let mut needed: PerClass<u32> = summary.demand.iter().map(|demand| demand.peak).collect();
    needed.resize(classes.len(), 0);
    summary.inputs.iter().chain(passing).filter_map(|&reg| class_of(reg)).for_each(|class| needed[class] += 1);
    let mut fewest_reloads_first: SmallVec<[(usize, Reg); 8]> =
        passing.iter().filter_map(|&reg| Some((reads_after(licm, inner, reg)?, reg))).collect();
    fewest_reloads_first.sort_unstable();
    for (_, reg) in fewest_reloads_first {
        if let Some(class) = class_of(reg)
            && classes[class].can_spill
            && needed[class] > classes[class].allocatable
        {
            needed[class] -= 1;
            evicted.push(reg);
        }
    }
    evicted
}

/// How often an SSA register is read after an inner loop, if only the loop's own blocks do so.
fn reads_after(licm: &Licm<'_, '_>, inner: LoopId, reg: Reg) -> Option<usize> {
    let (loops, users) = (&licm.flow.loops, licm.chains.users(licm.chains.ssa_value(reg)?));
    if users.len() > MOST_READERS {
        return None;
    }
    users.iter().try_fold(0, |count, &user| {
        let User::Inst(user) = user else { return None };
        let block = licm.placement.block(user)?;
        if loops.place(block) < loops.place(loops.header(inner)) {
            return Some(count);
        }
        (loops.loop_of(block) == Some(licm.current.id)).then_some(count + 1)
    })
}
