//! Finds the partner of each new block: the old block that it stands for. A wrong one only makes the proof fail.

use crate::cfg::Flow;
use crate::check::prove::terms::Side;
use crate::check::prove::{Kinship, Proof, require};
use crate::rtl::{BlockId, Function, HashMap, IdMap, InstId};

pub(super) fn partners(old: &Function, new: Side<'_>, kinship: Kinship) -> Proof<IdMap<BlockId, Option<BlockId>>> {
    let (func, Flow { cfg, loops, .. }) = (new.func, &new.analysis.flow);
    let names: HashMap<&str, BlockId> = match kinship {
        Kinship::Edited => HashMap::default(),
        Kinship::Separate => old.layout().iter().filter_map(|&id| Some((old[id].name.as_deref()?, id))).collect(),
    };
    let mut partners = IdMap::default();
    for &block in loops.order() {
        partners[block] = match kinship {
            Kinship::Edited => original(old, func, block),
            Kinship::Separate => func[block].name.as_deref().and_then(|name| namesake(&names, name)),
        };
    }
    for &block in loops.order() {
        // A new block that heads a loop, and only leads on, takes the partner of the next.
        if let (None, Some(_), &[next]) = (partners[block], loops.headed_by(block), cfg.succs(block))
            && cfg.preds(next).len() == 1
        {
            partners[block] = partners[next].take();
        }
        let partner = partners[block];
        let keeps_label = func[block].label.is_none() || partner.is_some_and(|id| old[id].label == func[block].label);
        require(keeps_label, "a label has moved", None)?;
        // This is what makes the old version move on each trip.
        require(partner.is_some() || loops.headed_by(block).is_none(), "a loop is new", func.terminator(block))?;
    }
    Ok(partners)
}

/// Whether a load or a store may have moved, come or gone, other than with its block. If none has, what memory held need
/// not be remembered round a loop, which is most of the work.
pub(super) fn moves_accesses([old, new]: [Side<'_>; 2], kinship: Kinship) -> bool {
    let accesses = |side: Side<'_>, id: InstId| {
        let block = side.analysis.chains.block_of(id).filter(|_| side.func.has_inst(id))?;
        let mut count = 0;
        side.func.for_each_access(&side.func[id], |_| count += 1);
        (count > 0).then(|| (count, side.analysis.flow.loops.block_depth(block)))
    };
    let differs = |id: InstId| accesses(old, id) != accesses(new, id);
    let is_copy = |block: BlockId| !old.func.has_block(block) && new.func[block].copy_of.is_some();
    kinship == Kinship::Separate
        || old.func.all_insts().any(|(block, id)| new.func.has_block(block) && differs(id))
        || new.func.all_insts().any(|(block, id)| !is_copy(block) && differs(id))
}

/// The block itself, or the one that a pass says that it has copied.
fn original(old: &Function, new: &Function, block: BlockId) -> Option<BlockId> {
    let copied = |&block: &BlockId| if new.has_block(block) { new[block].copy_of } else { None };
    std::iter::successors(Some(block), copied).take(new.layout().len() + 1).find(|&block| old.has_block(block))
}

/// Copies of `loop` are printed as `loop.1`, `loop.2` and so on.
fn namesake(names: &HashMap<&str, BlockId>, name: &str) -> Option<BlockId> {
    let stem = name.rsplit_once('.').filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(stem, _)| stem);
    names.get(name).or_else(|| names.get(stem?)).copied()
}
