//! Puts the return of each call that must or may be a jump right after it, where the passes have left copies and jumps.

use std::borrow::Cow;

use super::Refusal;
use crate::rtl::{BlockId, ClobberSet, Function, InstId, InstKind, Reg};

/// The most copies and jumps between a call and a return that it shares with other paths.
const FARTHEST_RETURN: usize = 16;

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
    // A callee may be given the address of a slot, and then needs the frame to stay.
    let sharing: Vec<_> =
        func.layout().iter().filter_map(|&block| Some((block, shared_return(func, block)?))).collect();
    if !sharing.is_empty() && func.used_slots().is_empty() {
        for (block, results) in sharing {
            let (new, jump) = (isolated.to_mut(), func.terminator(block));
            new[jump].kind = InstKind::Return(results.into_iter().map(|reg| func.reg(reg)).collect());
        }
    }
    Ok(isolated)
}

/// If a block ends with a call and a jump to where the function returns that call's result or nothing, those results.
fn shared_return(func: &Function, block: BlockId) -> Option<Vec<Reg>> {
    let insts = &func[block].insts;
    let is_copy = |id: InstId| func[id].as_plain_set().is_some_and(|(_, src)| func[src].is_leaf());
    let InstKind::Jump(_) = func[*insts.last()?].kind else { return None };
    let place = insts[..insts.len() - 1].iter().rposition(|&id| !is_copy(id))?;
    let InstKind::Call(call) = &func[insts[place]].kind else { return None };
    if call.must_tail || call.no_tail || call.named_arguments.is_some() || call.results.len() > 1 {
        return None;
    }
    // The registers that hold the result.
    let mut holders: Vec<Reg> = call.results.to_vec();
    let mut rest = &insts[place + 1..];
    for _ in 0..FARTHEST_RETURN {
        let (&id, later) = rest.split_first()?;
        let is_result = |tree| func.as_reg(tree).is_some_and(|reg| holders.contains(&reg));
        rest = later;
        match &func[id].kind {
            _ if func[id].clobbers != ClobberSet::EMPTY => return None,
            InstKind::Jump(next) => rest = &func[*next].insts,
            InstKind::Return(returned) if returned.is_empty() => return Some(Vec::new()),
            InstKind::Return(returned) if returned.len() == 1 && is_result(returned[0]) => {
                return Some(call.results.to_vec());
            }
            _ => {
                let (dest, src) = func[id].as_plain_set().filter(|_| is_copy(id))?;
                if is_result(src) {
                    holders.push(dest);
                } else if call.results.contains(&dest) {
                    return None;
                } else {
                    holders.retain(|&reg| reg != dest);
                }
            }
        }
    }
    None
}
