//! Dead-store elimination: removes stores that are overwritten on every path before anything may read
//! them, and those to a stack slot that is not read again.
//!
//! ```text
//! store [%p], 0
//! %x = add %a, %b       =>     %x = add %a, %b
//! store [%p], %x               store [%p], %x
//! ```

use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{ClobberSet, ExprId, Function, IdMap, Inst, InstKind, Object, SlotId};

pub(crate) const PASS: Pass =
    Pass::new("dse", "removes stores that are overwritten or never read", run).assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut stores = Vec::new();
    let mut stores_to: IdMap<ExprId, u32> = IdMap::default();
    let mut is_read: IdMap<SlotId, bool> = IdMap::default();
    let mut has_copy = false;
    for id in chains.insts() {
        has_copy |= func[id].bulk_addresses().is_some_and(|addresses| addresses.len() > 1);
        func.for_each_access(&func[id], |access| {
            if access.is_store {
                stores_to[access.address] += 1;
                stores.push((id, access));
            } else if let Object::Slot(slot) = func[access.mem].object {
                is_read[slot] = true;
            }
        });
    }

    let mut edits = EditCursor::default();
    for (id, store) in stores {
        let mem = &func[store.mem];
        let slot = if let Object::Slot(slot) = mem.object { Some(slot) } else { None };
        let may_be_dead = slot.is_some() || stores_to[store.address] > 1;
        if !may_be_dead || mem.volatile || !only_stores(func, &func[id]) {
            continue;
        }
        let is_never_read = mem.private && !has_copy && slot.is_some_and(|slot| !is_read[slot]);
        let memory = cx.memory(func, &flow, &chains);
        if (is_never_read || memory.is_never_seen(func, &memory.alias.locate(func, store), id)) && cx.allow("stores") {
            edits.remove(id);
        }
    }
    cx.finish(func, edits)
}

fn only_stores(func: &Function, inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Set { .. })
        && !inst.precise
        && inst.clobbers == ClobberSet::EMPTY
        && !inst.any_tree(|tree| func.has_volatile(tree))
}
