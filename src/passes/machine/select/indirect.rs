//! Leads all indirect jumps through one, so that each label has one edge on which a backend can
//! move values.

use crate::cfg::spell_traps;
use crate::passes::Context;
use crate::rtl::{BlockId, Dest, Function, IdMap, Inst, InstKind, Op};

/// Returns whether anything changed.
pub(super) fn merge(func: &mut Function, cx: &Context<'_>) -> bool {
    let is_indirect = |inst: &Inst| matches!(inst.kind, InstKind::IndirectJump { .. });
    let jumping = |func: &Function| -> Vec<BlockId> {
        func.layout().iter().copied().filter(|&block| is_indirect(&func[func.terminator(block)])).collect()
    };
    if jumping(func).len() < 2 || cx.target.abi().is_none() {
        return false;
    }
    // The shared jump lists the labels of all, so it could not tell that one has failed.
    spell_traps(func, |_, inst| inst.precise && is_indirect(inst));
    let (blocks, mode) = (jumping(func), cx.target.pointer_mode());
    let (shared, dispatch) = (func.new_reg(mode), func.new_block());
    let (mut all, mut seen) = (Vec::new(), IdMap::filled(func.block_bound(), false));
    for block in blocks {
        let id = func.terminator(block);
        let InstKind::IndirectJump { address, targets } = &func[id].kind else { continue };
        all.extend(targets.iter().copied().filter(|&target| !std::mem::replace(&mut seen[target], true)));
        let address = *address;
        let src = if func[address].mode == mode { address } else { func.convert(Op::ZExt, mode, address) };
        func[id].kind = InstKind::Set { dest: Dest::Reg(shared), src };
        func.push(block, Inst::jump(dispatch).at(func[id].origin));
    }
    func.push(dispatch, InstKind::IndirectJump { address: func.reg(shared), targets: all.into() }.into());
    true
}
