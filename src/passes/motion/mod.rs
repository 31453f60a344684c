//! The passes that move work to where it runs less often. Start at [`licm`].

pub(crate) mod delay;
pub(crate) mod licm;
pub(crate) mod once;
pub(crate) mod pre;
pub(crate) mod promote;
pub(crate) mod reassociate;
pub(crate) mod sink;

use crate::rtl::{Function, Inst};
use crate::target::Target;

/// Whether the target can copy all that an instruction reads and sets. If not, moving it down could
/// keep two such values live at once, and a machine has only one set of condition flags.
fn has_copyable_registers(func: &Function, target: &Target, inst: &Inst) -> bool {
    let mut can_copy = true;
    func.for_each_use(inst, |reg, _| can_copy &= target.can_copy(func[reg].mode()));
    func.for_each_def(inst, |reg, _| can_copy &= target.can_copy(func[reg].mode()));
    can_copy
}
