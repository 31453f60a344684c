//! Hides the values that have a home from regalloc2, and puts them back into its result.
//!
//! An operand that can be in its home is simply there. For any other, a short-lived value is loaded from the home
//! or stored to it, by an instruction that stands for that move:
//!
//! ```text
//! v2 = add v1, v7          ; v1 and v2 live in slot 0         v9 = slot 0
//!                          ; v7 lives in r12            =>    v2 = add v9, r12
//!                                                             slot 0 = v2
//! ```

use regalloc2::{
    Allocation, Block, Edit, Function as _, Inst, InstOrEdit, Operand, OperandConstraint, OperandKind, Output, PReg,
    ProgPoint, RegClass, SpillSlot, VReg,
};
use smallvec::SmallVec;

use super::homes::Homes;
use super::webs::Webs;
use crate::backend::code::{Code, Kind, MachineInst, since};

/// For so many instructions after a value has come from its slot or gone there, it is read from the register.
const REUSE_DISTANCE: usize = 6;

/// One end of a move.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Home(Allocation),
    /// A value that regalloc2 places.
    Value(VReg),
}

/// What an instruction of the rewritten code stands for.
#[derive(Clone, Copy)]
enum Role {
    Original(Inst),
    Move { from: End, to: End },
}

pub(super) struct Rewritten {
    pub(super) code: Code,
    roles: Vec<Role>,
    /// For each operand that is hidden, its home.
    hidden: Vec<Option<Allocation>>,
}

struct Rewriter<'a> {
    old: &'a Code,
    webs: &'a Webs,
    homes: &'a Homes,
    new: Rewritten,
    /// Values in slots that are in a register too: each with its stand-in, and the instruction that last named it.
    recent: Vec<(VReg, VReg, usize)>,
}

impl Rewritten {
    pub(super) fn new(old: &Code, webs: &Webs, homes: &Homes) -> Rewritten {
        let mut code = old.clone();
        code.insts.clear();
        code.operands.clear();
        code.vregs_listed.clear();
        let new = Rewritten { code, roles: Vec::new(), hidden: Vec::new() };
        let mut rewriter = Rewriter { old, webs, homes, new, recent: Vec::new() };
        (0..old.num_blocks()).for_each(|block| rewriter.block(Block::new(block)));
        rewriter.new
    }

    /// The allocation of the `original` code, given that of this. The homes take the first `slots` slots.
    pub(super) fn allocation_of(&self, original: &Code, rest: &Output, slots: usize) -> Output {
        let shifted = |place: Allocation| match place.as_stack() {
            Some(slot) => Allocation::stack(SpillSlot::new(slots + slot.index())),
            None => place,
        };
        let mut output = Output { num_spillslots: slots + rest.num_spillslots, stats: rest.stats, ..Output::default() };
        output.allocs.reserve(original.operands.len());
        let blocks = (0..self.code.num_blocks()).map(Block::new);
        for step in blocks.flat_map(|block| rest.block_insts_and_edits(&self.code, block)) {
            let (from, to) = match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => (shifted(from), shifted(to)),
                InstOrEdit::Inst(inst) => match self.roles[inst.index()] {
                    Role::Original(old) => {
                        debug_assert_eq!(old.index(), output.inst_alloc_offsets.len());
                        output.inst_alloc_offsets.push(output.allocs.len() as u32);
                        let hidden = &self.hidden[self.code.insts[inst.index()].operands.start as usize..];
                        let places = rest.inst_allocs(inst).iter().zip(hidden);
                        output.allocs.extend(places.map(|(&place, home)| home.unwrap_or(shifted(place))));
                        continue;
                    }
                    Role::Move { from, to } => {
                        let place =
                            |end| if let End::Home(home) = end { home } else { shifted(rest.inst_allocs(inst)[0]) };
                        (place(from), place(to))
                    }
                },
            };
            if from != to {
                let next = Inst::new(output.inst_alloc_offsets.len());
                output.edits.push((ProgPoint::before(next), Edit::Move { from, to }));
            }
        }
        output
    }
}

impl Rewriter<'_> {
    fn home(&self, value: VReg) -> Option<Allocation> {
        self.homes.of(self.webs, value)
    }

    fn block(&mut self, block: Block) {
        let (old, first_inst, first_listed) = (self.old, self.new.code.insts.len(), self.new.code.vregs_listed.len());
        self.recent.clear();
        let params: Vec<VReg> =
            old.block_params(block).iter().copied().filter(|&each| self.home(each).is_none()).collect();
        self.new.code.vregs_listed.extend(params);
        self.new.code.blocks[block.index()].params = since(first_listed, &self.new.code.vregs_listed);
        let insts = old.block_insns(block);
        for inst in insts.iter() {
            if inst == insts.last() {
                self.pass_values(block);
            }
            self.instruction(inst);
        }
        self.new.code.blocks[block.index()].insts = since(first_inst, &self.new.code.insts);
    }

    fn push(&mut self, role: Role, inst: MachineInst, operands: &[(Operand, Option<Allocation>)]) {
        let Rewritten { code, roles, hidden } = &mut self.new;
        code.operands.extend(operands.iter().map(|operand| operand.0));
        hidden.extend(operands.iter().map(|operand| operand.1));
        code.insts.push(MachineInst { operands: since(code.operands.len() - operands.len(), &code.operands), ..inst });
        roles.push(role);
    }

    /// At most one end is a value, and they are not both slots.
    fn push_move(&mut self, from: End, to: End) {
        let operand = match (from, to) {
            (End::Value(value), End::Home(home)) if home.is_reg() => Some(Operand::any_use(value)),
            (End::Value(value), _) => Some(Operand::reg_use(value)),
            (_, End::Value(value)) => Some(Operand::reg_def(value)),
            _ => None,
        };
        let inst = MachineInst::define(0..0);
        self.push(Role::Move { from, to }, inst, operand.map(|operand| (operand, None)).as_slice());
    }

    /// A value that regalloc2 places, and that equals `value` just before the instruction.
    fn stand_in(&mut self, value: VReg, inst: Inst) -> VReg {
        let Some(home) = self.home(value) else { return value };
        if let Some(known) = self.recent.iter_mut().find(|known| known.0 == value) {
            known.2 = inst.index();
            return known.1;
        }
        let modes = &mut self.new.code.modes;
        modes.push(modes[value.vreg()]);
        let fresh = VReg::new(modes.len() - 1, RegClass::Int);
        self.push_move(End::Home(home), End::Value(fresh));
        self.recent.extend(home.is_stack().then_some((value, fresh, inst.index())));
        fresh
    }

    /// Hands the next block its parameters. All are read before any home is overwritten.
    fn pass_values(&mut self, block: Block) {
        let (old, jump) = (self.old, self.old.block_insns(block).last());
        let params = old.block_succs(block).first().map_or(&[][..], |&next| old.block_params(next));
        let (mut passed, mut copies) = (Vec::new(), Vec::new());
        for (&value, &param) in old.branch_blockparams(block, jump, 0).iter().zip(params) {
            match self.home(param) {
                None => passed.push(self.stand_in(value, jump)),
                Some(home) if self.home(value) == Some(home) => {}
                Some(home) => copies.push((value, home)),
            }
        }
        let mut sources = Vec::new();
        for &(value, to) in &copies {
            let is_intact = |from: &Allocation| copies.iter().all(|copy| copy.1 != *from);
            sources.push(match self.home(value).filter(is_intact) {
                Some(from) if from.is_reg() || to.is_reg() => Some(End::Home(from)),
                // From slot to slot, the load can wait for its store.
                Some(_) => None,
                None => Some(End::Value(self.stand_in(value, jump))),
            });
        }
        for (source, (value, to)) in sources.into_iter().zip(copies) {
            let from = source.unwrap_or_else(|| End::Value(self.stand_in(value, jump)));
            self.push_move(from, End::Home(to));
        }
        let code = &mut self.new.code;
        code.vregs_listed.extend(&passed);
        code.blocks[block.index()].passed = since(code.vregs_listed.len() - passed.len(), &code.vregs_listed);
    }

    fn instruction(&mut self, inst: Inst) {
        let (old, clobbers) = (self.old, self.old.inst_clobbers(inst));
        self.recent.retain(|known| inst.index() - known.2 <= REUSE_DISTANCE);
        let mut operands: SmallVec<[_; 8]> = old.inst_operands(inst).iter().map(|&each| (each, None)).collect();
        let mut is_tied: SmallVec<[bool; 8]> = SmallVec::from_elem(false, operands.len());
        for result in 0..operands.len() {
            if let OperandConstraint::Reuse(input) = operands[result].0.constraint() {
                let home = self.work_in_place(inst, result, input);
                (operands[result].1, operands[input].1, is_tied[input]) = (home, home, true);
            }
        }
        let mut stores: SmallVec<[(VReg, Allocation); 2]> = SmallVec::new();
        for ((operand, hidden), is_tied) in operands.iter_mut().zip(is_tied) {
            let (value, constraint) = (operand.vreg(), operand.constraint());
            let Some(home) = self.home(value).filter(|_| hidden.is_none()) else { continue };
            let takes_home = match constraint {
                OperandConstraint::Any => self.recent.iter().all(|known| known.0 != value),
                OperandConstraint::Reg => home.is_reg(),
                _ => false,
            };
            if takes_home && !is_tied {
                *hidden = Some(home);
            } else if operand.kind() == OperandKind::Use {
                *operand = Operand::new(self.stand_in(value, inst), constraint, operand.kind(), operand.pos());
            } else {
                stores.push((value, home));
            }
        }
        // regalloc2 passes over an operand that is in a register which it never allocates, whichever that is.
        let passed_over = Operand::fixed_nonallocatable(PReg::new(PReg::MAX, RegClass::Int));
        operands.iter_mut().filter(|operand| operand.1.is_some()).for_each(|operand| operand.0 = passed_over);

        let is_at_risk = |&&(web, register, _): &&_| clobbers.contains(register) && self.webs.lives_across(web, inst);
        let saved: Vec<(usize, PReg, Allocation)> =
            self.homes.saved_by_caller.iter().filter(is_at_risk).copied().collect();
        for &(_, register, slot) in &saved {
            self.push_move(End::Home(Allocation::reg(register)), End::Home(slot));
        }
        self.push(Role::Original(inst), old.insts[inst.index()].clone(), &operands);
        if matches!(old.insts[inst.index()].kind, Kind::Call { .. }) {
            self.recent.clear();
        }
        for (value, home) in stores {
            self.push_move(End::Value(value), End::Home(home));
            self.recent.extend(home.is_stack().then_some((value, value, inst.index())));
        }
        for (_, register, slot) in saved {
            self.push_move(End::Home(slot), End::Home(Allocation::reg(register)));
        }
    }

    /// The register in which a two-address instruction can work, if its result lives in one. Its input is put there.
    fn work_in_place(&mut self, inst: Inst, result: usize, input: usize) -> Option<Allocation> {
        let operands = self.old.inst_operands(inst);
        let home = self.home(operands[result].vreg()).filter(|home| home.is_reg())?;
        let mut others = (0..operands.len()).filter(|&index| index != result && index != input);
        if others.any(|index| self.home(operands[index].vreg()) == Some(home)) {
            return None;
        }
        let value = operands[input].vreg();
        self.push_move(self.home(value).map_or(End::Value(value), End::Home), End::Home(home));
        Some(home)
    }
}
