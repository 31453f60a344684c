//! Makes a `precise` instruction trap where the machine's own instruction would not.

use std::borrow::Cow;

use super::Unit;
use crate::cfg::{has_testable_failure, spell_traps};
use crate::rtl::{Function, Inst, InstKind};

pub(super) fn add_tests(unit: &Unit<'_>, func: &mut Cow<'_, Function>) {
    let division_traps = unit.machine.division_traps();
    let needs_test = |func: &Function, inst: &Inst| {
        has_testable_failure(func, inst) && !(division_traps && matches!(inst.kind, InstKind::Set { .. }))
    };
    if func.all_insts().any(|(_, id)| needs_test(func, &func[id])) {
        spell_traps(func.to_mut(), needs_test);
    }
}
