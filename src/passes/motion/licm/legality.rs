//! Whether code with invariant operands may run before its loop. It must have no effect, read no memory
//! that the loop writes, and add no error: what can fail must have been certain to execute, or else be
//! a load that is speculatable.

use smallvec::SmallVec;

use super::Licm;
use super::invariants::Motion;
use crate::analysis::memory::{Conflict, Speculation, reads_unnamed};
use crate::analysis::must_execute::Obstacle;
use crate::passes::scalar::dce::moves_frame;
use crate::rtl::{Access, BlockId, Dest, ExprId, Inst, InstId, Reg};
use crate::target::HardRegister;

/// Why an instruction may not leave its loop. [`report`](super::report) puts each in words.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// An operand changes from trip to trip, as most do.
    Varies,
    /// It reads the result of this instruction, which stays.
    OperandStays(InstId),
    Branch,
    Effect,
    NotOneResult,
    PartOfRegister,
    CannotCopy,
    HardRegister,
    ClobberIsLive,
    JustACopy,
    MayAlias(Conflict),
    MayFail(Obstacle),
    NoSuchInstruction,
}

/// An instruction in one of the loop's own blocks.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) block: BlockId,
    pub(super) inst: InstId,
    /// The first instruction before it in its block that may not fall through.
    pub(super) earlier_stop: Option<InstId>,
}

impl Licm<'_, '_> {
    /// The one register that an instruction sets, and how the instruction could move.
    pub(super) fn motion_of(&self, inst: &Inst) -> Result<(Reg, Motion), Refusal> {
        let func = &*self.func;
        if inst.is_terminator() {
            return Err(Refusal::Branch);
        } else if func.has_effect(inst) || moves_frame(func, self.target, inst) {
            return Err(Refusal::Effect);
        }
        let mut dests = SmallVec::<[Dest; 2]>::new();
        inst.for_each_dest(|dest| dests.push(dest));
        let (reg, motion) = match *dests {
            [Dest::Reg(reg)] if self.placement.is_ssa(reg) => (reg, Motion::Whole(reg)),
            [Dest::Reg(reg)] => (reg, Motion::Renamed(reg)),
            [Dest::Lanes { reg, mask, .. }] if self.placement.are_ssa_lanes(reg, mask) => (reg, Motion::Whole(reg)),
            [_] => return Err(Refusal::PartOfRegister),
            _ => return Err(Refusal::NotOneResult),
        };
        if !self.target.can_copy(func[reg].mode()) {
            Err(Refusal::CannotCopy)
        } else if func[reg].is_hard() {
            Err(Refusal::HardRegister)
        } else if func[inst.clobbers].iter().any(|&clobbered| self.is_live_on_entry(clobbered)) {
            Err(Refusal::ClobberIsLive)
        } else {
            Ok((reg, motion))
        }
    }

    /// Checks that an instruction gives the same result before the loop, and adds no error there.
    /// Returns the proof for its loads if they are speculated.
    pub(super) fn check_instruction(&self, at: Point) -> Result<Option<Speculation>, Refusal> {
        let inst = &self.func[at.inst];
        if reads_unnamed(inst)
            && let Some(writer) = self.memory().feeder_in(self.func, inst, self.current.id)
        {
            return Err(Refusal::MayAlias(writer));
        }
        if inst.effects().is_some_and(|effects| effects.may_fail || effects.reads_memory) {
            self.require_must_execute(at)?;
        }
        let mut trees = SmallVec::<[ExprId; 2]>::new();
        inst.for_each_tree(|tree| trees.push(tree));
        self.check_trees(at, &trees)
    }

    /// The same check for some of the instruction's trees.
    pub(super) fn check_trees(&self, at: Point, trees: &[ExprId]) -> Result<Option<Speculation>, Refusal> {
        let mut loads = SmallVec::<[Access; 2]>::new();
        for &tree in trees {
            if self.func.has_volatile(tree) {
                return Err(Refusal::Effect);
            } else if self.func.has_unsafe_division(tree) {
                self.require_must_execute(at)?;
            }
            self.func.for_each_load(tree, &mut |load| loads.push(load));
        }
        let mut speculation = None;
        for load in loads {
            let (memory, id) = (self.memory(), self.current.id);
            let location = memory.alias.locate(self.func, load);
            if let Some(writer) = memory.writer_in(self.func, &location, id) {
                return Err(Refusal::MayAlias(writer));
            }
            if let Some(obstacle) = self.obstacle(at) {
                let proof = memory.speculatable_before(self.func, &location, id, self.must_execute());
                // Only `select` can split a load whose alignment was known under its guard alone.
                let must_align = self.func.selected && self.cx.globals[self.func.symbol].attributes.strict_align;
                let proof = proof.filter(|proof| !must_align || proof.align >= location.size);
                speculation = Some(proof.ok_or(Refusal::MayFail(obstacle))?.and(speculation));
            }
        }
        Ok(speculation)
    }

    /// What may keep the first trip from getting to a point; `None` if the point must execute.
    pub(super) fn obstacle(&self, at: Point) -> Option<Obstacle> {
        self.must_execute().before_block(at.block).or(at.earlier_stop.map(Obstacle::Stop))
    }

    fn require_must_execute(&self, at: Point) -> Result<(), Refusal> {
        self.obstacle(at).map_or(Ok(()), |obstacle| Err(Refusal::MayFail(obstacle)))
    }

    fn is_live_on_entry(&self, reg: Reg) -> bool {
        self.liveness.as_ref().is_none_or(|liveness| liveness.is_live_in(self.flow, self.current.header, reg))
    }

    pub(super) fn hard_register(&self, reg: Reg) -> Option<HardRegister> {
        if self.func[reg].is_hard() { self.target.hard_register(self.func[reg].name()?) } else { None }
    }
}
