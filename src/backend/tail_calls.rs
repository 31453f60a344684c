//! Puts the return of each call that must be a jump right after it, where the passes may have left copies and jumps.

use std::borrow::Cow;

use super::Refusal;
use crate::rtl::{Function, InstKind};

pub(super) fn isolate(func: &Function) -> Result<Cow<'_, Function>, Refusal> {
    let mut isolated = Cow::Borrowed(func);
    for (block, place) in func.must_tail_calls() {
        func.check_must_tail(block, place).map_err(|rule| format!("a `musttail` call must {rule}"))?;
        let InstKind::Call(call) = &func[func[block].insts[place]].kind else { continue };
        if call.no_track {
            return Err("a `musttail` call cannot be `nocf_check`".into());
        }
        let new = isolated.to_mut();
        new[block].insts.split_off(place + 1).into_iter().for_each(|id| new.free_inst(id));
        new.push(block, InstKind::Return(call.results.iter().map(|&reg| func.reg(reg)).collect()).into());
    }
    Ok(isolated)
}
