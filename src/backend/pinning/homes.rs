//! Chooses the home of each web that is live at a hub, by priority as Chow and Hennessy do ("The Priority-Based
//! Coloring Approach to Register Allocation", 1990). The busiest webs get registers, and the others slots.

use regalloc2::{Allocation, Block, Function as _, OperandConstraint, PReg, PRegSet, RegClass, SpillSlot, VReg};

use super::webs::Webs;
use super::{Allocatable, MEMORY_MOVE, MEMORY_OPERAND};
use crate::backend::code::{Code, Kind};

pub(super) struct Homes {
    /// By web.
    places: Vec<Option<Allocation>>,
    /// Each web that is in a register that calls overwrite, with that register and the slot that keeps it meanwhile.
    pub(super) saved_by_caller: Vec<(usize, PReg, Allocation)>,
    pub(super) withheld: PRegSet,
    /// How many slots there are. They are numbered from zero.
    pub(super) slots: usize,
}

/// What a web costs, for one call of the function.
#[derive(Clone, Copy)]
struct Costs {
    web: usize,
    in_slot: f64,
    /// In a register that must be saved and restored round each call.
    in_volatile: f64,
}

impl Homes {
    /// Leaves at least `left` integer registers unpinned.
    pub(super) fn choose(code: &Code, webs: &Webs, registers: Allocatable, left: usize) -> Homes {
        let integers = |set: PRegSet| set.into_iter().filter(|register| register.class() == RegClass::Int);
        let named = named_registers(code, registers.preserved);
        let [mut volatile, mut preserved] = [registers.volatile, registers.preserved]
            .map(|set| integers(set).filter(|&register| !named.contains(register)).collect::<Vec<_>>());
        let all = integers(registers.volatile).count() + integers(registers.preserved).count();
        let most_pinned = all.saturating_sub(left).min(volatile.len() + preserved.len());

        let mut ranked = costs(code, webs);
        ranked.sort_by(|a, b| b.in_slot.total_cmp(&a.in_slot));
        let others = ranked.split_off(most_pinned.min(ranked.len()));
        // A preserved register goes to the web that would pay most without it.
        ranked.sort_by(|a, b| b.in_slot.min(b.in_volatile).total_cmp(&a.in_slot.min(a.in_volatile)));
        let (places, saved_by_caller) = (vec![None; code.num_vregs()], Vec::new());
        let mut homes = Homes { places, saved_by_caller, withheld: PRegSet::empty(), slots: 0 };
        for Costs { web, in_slot, in_volatile } in ranked.into_iter().chain(others) {
            let register = if homes.withheld.into_iter().count() == most_pinned {
                None
            } else if in_volatile == 0.0 {
                volatile.pop().or_else(|| preserved.pop())
            } else {
                preserved.pop().or_else(|| if in_volatile < in_slot { volatile.pop() } else { None })
            };
            homes.places[web] = Some(register.map_or_else(|| homes.new_slot(), Allocation::reg));
            if let Some(register) = register {
                homes.withheld.add(register);
                if in_volatile > 0.0 && registers.volatile.contains(register) {
                    let slot = homes.new_slot();
                    homes.saved_by_caller.push((web, register, slot));
                }
            }
        }
        homes
    }

    fn new_slot(&mut self) -> Allocation {
        self.slots += 1;
        Allocation::stack(SpillSlot::new(self.slots - 1))
    }

    pub(super) fn of(&self, webs: &Webs, value: VReg) -> Option<Allocation> {
        // In a slot, each link of a tied chain would be stored and loaded again.
        self.places[webs.of(value)].filter(|place| place.is_reg() || !webs.is_tied_in[value.vreg()])
    }
}

/// The registers that some instruction needs for itself. Those that every call overwrites are not among them.
fn named_registers(code: &Code, preserved: PRegSet) -> PRegSet {
    let mut named = PRegSet::empty();
    for operand in &code.operands {
        if let OperandConstraint::FixedReg(register) = operand.constraint() {
            named.add(register);
        }
    }
    for inst in code.insts.iter().filter(|inst| !matches!(inst.kind, Kind::Call { .. })) {
        named.union_from(code.clobber_sets[inst.clobbers as usize]);
    }
    code.clobber_sets.iter().for_each(|&clobbered| named.union_from(clobbered & preserved));
    named
}

fn costs(code: &Code, webs: &Webs) -> Vec<Costs> {
    let mut in_slot = vec![0.0; code.num_vregs()];
    // In order, each call with its frequency.
    let mut calls: Vec<(usize, f64)> = Vec::new();
    for (index, block) in code.blocks.iter().enumerate() {
        for inst in code.block_insns(Block::new(index)).iter() {
            for operand in code.inst_operands(inst).iter().filter(|operand| !webs.is_tied_in[operand.vreg().vreg()]) {
                let cost = match operand.constraint() {
                    OperandConstraint::Any => MEMORY_OPERAND,
                    // From a register it would have to be moved too.
                    OperandConstraint::FixedReg(_) => MEMORY_MOVE - 1.0,
                    _ => MEMORY_MOVE,
                };
                in_slot[webs.of(operand.vreg())] += block.frequency * cost;
            }
            if matches!(code.insts[inst.index()].kind, Kind::Call { .. }) {
                calls.push((inst.index(), block.frequency));
            }
        }
    }
    let crossed = |web: usize| -> f64 {
        let place = |inst: usize| calls.partition_point(|call| call.0 < inst);
        let within = |insts: std::ops::Range<usize>| &calls[place(insts.start)..place(insts.end.max(insts.start))];
        webs.stretches(web).flat_map(within).map(|call| call.1).sum()
    };
    let at_hubs = (0..code.num_vregs()).filter(|&web| webs.is_at_hub[web]);
    at_hubs.map(|web| Costs { web, in_slot: in_slot[web], in_volatile: 2.0 * MEMORY_MOVE * crossed(web) }).collect()
}
