//! Legality and cost of instructions on four-lane values, which patterns do not describe.

use super::{Cost, Target};
use crate::rtl::{Function, Inst, Mode, Op};

impl Target {
    /// Whether an instruction computes a four-lane value, or takes a lane out of one.
    #[inline]
    pub(crate) fn has_lanes(func: &Function, inst: &Inst) -> bool {
        inst.any_tree(|tree| func[tree].mode == Mode::V4F32 || matches!(func[tree].op, Op::Extract(_)))
    }

    pub(super) fn is_legal_on_lanes(&self, _func: &Function, _inst: &Inst) -> bool {
        self.abi.is_none()
    }

    pub(super) fn cost_on_lanes(&self, _func: &Function, _inst: &Inst) -> Cost {
        Cost::SIMPLE
    }
}
