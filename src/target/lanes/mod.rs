//! Legality and cost of instructions on four-lane values, which patterns do not describe. They come
//! from the `[lanes]` table of a target file. A target without one has all such instructions if it
//! has singles and no backend.

mod flaws;
mod rules;

pub(crate) use flaws::{Flaw, is_presubtraction};
pub(crate) use rules::LaneRules;

use super::{Cost, Target};
use crate::rtl::{Dest, ExprId, Function, Inst, InstKind, LaneMask, Mode, Op, Reg};

impl Target {
    /// Whether an instruction computes a four-lane value, or takes a lane out of one.
    #[inline]
    pub(crate) fn has_lanes(func: &Function, inst: &Inst) -> bool {
        inst.any_tree(|tree| is_on_lanes(func, tree))
    }

    /// Whether selected code may have four-lane instructions.
    pub(crate) fn takes_lanes(&self) -> bool {
        let has_floats = self.holds(Mode::F32) || self.holds(Mode::V4F32);
        self.abi.is_none() && (self.lanes.is_some() || has_floats || self.pattern_count() == 0)
    }

    /// What the `[lanes]` table says, if there is one.
    pub(crate) fn lanes(&self) -> Option<&LaneRules> {
        self.lanes.as_ref()
    }

    /// Whether a register is a parameter that the machine keeps in an input register, which is in no
    /// class and cannot be set. `lane-rename` and `copy-prop` leave no parameter that is set.
    #[inline]
    pub(crate) fn is_input(&self, func: &Function, reg: Reg) -> bool {
        let inputs = self.lanes.as_ref().map_or(0, |rules| rules.inputs as usize);
        func.signature.params.iter().take(inputs).any(|param| param.reg == reg)
    }

    pub(super) fn is_legal_on_lanes(&self, func: &Function, inst: &Inst) -> bool {
        match &self.lanes {
            Some(rules) => rules.lacks(func, inst).is_none() && rules.flaws(func, inst).is_empty(),
            None => self.takes_lanes(),
        }
    }

    pub(super) fn cost_on_lanes(&self, func: &Function, inst: &Inst) -> Cost {
        let Some(rules) = &self.lanes else { return Cost::SIMPLE };
        let own = match &inst.kind {
            InstKind::Set { src, .. } => rules.cost(func[*src].op),
            InstKind::Parallel(sets) => sets.iter().fold(Cost::ZERO, |sum, set| sum + rules.cost(func[set.1].op)),
            InstKind::Opaque(opaque) => Cost { speed: opaque.cost, ..Cost::SIMPLE },
            _ => Cost::SIMPLE,
        };
        rules.flaws(func, inst).iter().fold(own, |sum, flaw| sum + self.cost_of_mending(rules, func, flaw, own))
    }

    fn cost_of_mending(&self, rules: &LaneRules, func: &Function, flaw: &Flaw, own: Cost) -> Cost {
        match *flaw {
            Flaw::Lanes(ref groups) => own * (groups.len() as u32 - 1),
            Flaw::Operand { tree, .. } if !is_on_lanes(func, tree) => Cost::SIMPLE,
            Flaw::Operand { tree, lanes, .. } => {
                let own = rules.cost(func[tree].op);
                let flaws = rules.flaws_of_value(func, tree, lanes);
                flaws.iter().fold(own, |sum, flaw| sum + self.cost_of_mending(rules, func, flaw, own))
            }
        }
    }
}

#[inline]
fn is_on_lanes(func: &Function, tree: ExprId) -> bool {
    func[tree].mode == Mode::V4F32 || matches!(func[tree].op, Op::Extract(_))
}

impl Dest {
    /// The lanes of a four-lane value that it takes.
    pub(crate) fn lanes(self) -> LaneMask {
        if let Dest::Lanes { mask, .. } = self { mask } else { LaneMask::ALL }
    }

    /// Whether it clamps the value first.
    pub(crate) fn saturates(self) -> bool {
        matches!(self, Dest::Lanes { saturate: true, .. })
    }
}
