//! A rough measure of code size that needs no target, for policies that copy code.

use crate::rtl::{BlockId, Function, Inst, InstKind, Op};

/// About how many machine instructions one becomes. Copies and jumps mostly vanish.
pub(crate) fn inst_size(func: &Function, inst: &Inst) -> usize {
    match &inst.kind {
        InstKind::Jump(_) => 0,
        InstKind::Call(call) => 2 + call.arguments.len(),
        InstKind::Opaque(opaque) if inst.makes_call() => 2 + opaque.inputs.len(),
        InstKind::Opaque(_) if let Some(assembly) = inst.assembly() => assembly.statements().count(),
        InstKind::Switch(switch) => 2 + switch.cases.len(),
        InstKind::Table { targets, .. } => 2 + targets.len(),
        _ => match inst.as_set().map(|(_, src)| (func[src].op, func.tree_size(src))) {
            Some((_, 1)) => 0,
            Some((Op::Select, _)) => 2,
            Some((_, nodes)) => nodes.div_ceil(4),
            None => 1,
        },
    }
}

pub(crate) fn block_size(func: &Function, block: BlockId) -> usize {
    func[block].insts.iter().map(|&inst| inst_size(func, &func[inst])).sum()
}
