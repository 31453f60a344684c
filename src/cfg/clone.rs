//! Copies blocks: the one mechanism behind inversion, peeling, unrolling, unswitching and versioning.
//!
//! Copies set the same registers as their originals, so values that swap in a header or are used
//! after a loop need no repair. `copy-prop` renames them apart afterwards.

use super::can_redirect;
use crate::rtl::{AliasGroup, BlockId, Function, HashMap};

/// The copy of each block of a region.
pub(crate) struct Cloned {
    copies: HashMap<BlockId, BlockId>,
}

impl Cloned {
    /// The copy of a block of the region; any other block stands for itself. A copy has its
    /// instructions in the order of the original.
    pub(crate) fn of(&self, block: BlockId) -> BlockId {
        *self.copies.get(&block).unwrap_or(&block)
    }
}

/// Refuses a region that must not be copied, with the reason. Whether a convergent operation
/// allows it depends on the use, and is the caller's to judge.
pub(crate) fn can_clone(func: &Function, blocks: &[BlockId]) -> Result<(), &'static str> {
    for &block in blocks {
        if func[block].label.is_some() || !can_redirect(func, block) {
            return Err("it has a computed goto or a label whose address is taken");
        }
        if func[block].insts.iter().any(|&inst| func[inst].effects().is_some_and(|effects| effects.returns_twice)) {
            return Err("it calls a function that returns twice");
        }
        if func[block].insts.iter().any(|&inst| func[inst].assembly().is_some_and(|text| text.defines_name())) {
            return Err("it has assembly that defines a name");
        }
    }
    Ok(())
}

/// Copies `blocks` to the end of the layout. Edges within the region lead to copies, and edges out
/// of it lead where they did.
///
/// Overlap tests hold for one execution of a loop, so each copied loop gets a new alias domain,
/// except that of `same_loop`: name its header when the copies are more trips of that loop.
pub(crate) fn clone_blocks(func: &mut Function, blocks: &[BlockId], same_loop: Option<BlockId>) -> Cloned {
    let cloned = Cloned { copies: blocks.iter().map(|&block| (block, func.new_block())).collect() };
    let mut domains = HashMap::default();
    for &block in blocks {
        let copy = cloned.of(block);
        func[copy].name = func[block].name.clone();
        func[copy].copy_of = Some(block);
        if Some(block) != same_loop {
            func[copy].hints = func[block].hints;
            if let Some(old) = func[block].hints.alias_domain {
                let new = func.new_alias_domain();
                domains.insert(old, new);
                func[copy].hints.alias_domain = Some(new);
            }
        }
    }
    for &block in blocks {
        let copy = cloned.of(block);
        for place in 0..func[block].insts.len() {
            let mut inst = func[func[block].insts[place]].clone();
            inst.map_targets(|target| cloned.of(target));
            let id = func.push(copy, inst);
            if !domains.is_empty() {
                func.map_mems(id, |func, access| {
                    let mut mem = func[access.mem];
                    let renewed = |group: AliasGroup| *domains.get(&group.domain).unwrap_or(&group.domain);
                    mem.group = mem.group.map(|group| AliasGroup { domain: renewed(group), ..group });
                    func.intern_mem(mem)
                });
            }
        }
    }
    cloned
}
