//! Removes stores that nothing can read: those overwritten on every path, and those to a stack slot
//! that is not read again.

use crate::analysis::memory::{Alias, Location};
use crate::cfg::{EditCursor, Flow};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ClobberSet, ExprId, Function, IdMap, Inst, InstKind, Object, SlotId};

pub(crate) const PASS: Pass =
    Pass::new("dse", "removes stores that are overwritten or never read", run).assuming_single_return();

/// The most instructions examined after one store.
const SEARCH_LIMIT: usize = 64;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let alias = cx.alias(&flow, &chains);
    let mut stores = Vec::new();
    let mut stores_to: IdMap<ExprId, u32> = IdMap::default();
    let mut is_read: IdMap<SlotId, bool> = IdMap::default();
    for &block in flow.loops.order() {
        for (place, &id) in func[block].insts.iter().enumerate() {
            func.for_each_access(&func[id], |access| match func[access.mem].object {
                _ if access.is_store => {
                    stores_to[access.address] += 1;
                    stores.push((block, place, access));
                }
                Object::Slot(slot) => is_read[slot] = true,
                _ => {}
            });
        }
    }

    let mut edits = EditCursor::default();
    let mut search = Search { func, flow: &flow, alias, blocks: Vec::new() };
    for (block, place, store) in stores {
        let (id, mem) = (func[block].insts[place], &func[store.mem]);
        let slot = if let Object::Slot(slot) = mem.object { Some(slot) } else { None };
        if mem.volatile || !only_stores(func, &func[id]) {
            continue;
        }
        let never_read = mem.private && slot.is_some_and(|slot| !is_read[slot]);
        let may_be_dead = slot.is_some() || stores_to[store.address] > 1;
        let dead = never_read || (may_be_dead && search.is_dead(&alias.locate(func, store), block, place));
        if dead && cx.allow("stores") {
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

struct Search<'a> {
    func: &'a Function,
    flow: &'a Flow,
    alias: Alias<'a>,
    blocks: Vec<BlockId>,
}

impl Search<'_> {
    /// Whether every path from a store overwrites its bytes, or ends their life, before they can be
    /// seen. It follows forward edges only, so each register that the address needs keeps its value.
    fn is_dead(&mut self, at: &Location, start: BlockId, place: usize) -> bool {
        let (func, loops) = (self.func, &self.flow.loops);
        let mut work = 0;
        self.blocks.clear();
        self.blocks.push(start);
        let mut done = 0;
        'paths: while let Some(&block) = self.blocks.get(done) {
            let skipped = if done == 0 { place + 1 } else { 0 };
            done += 1;
            let within = loops.loop_of(start).filter(|&id| loops.contains(id, block));
            for &id in &func[block].insts[skipped..] {
                let inst = &func[id];
                work += 1;
                let may_leave = inst.precise || inst.effects().is_some_and(|effects| !effects.falls_through());
                let returns = matches!(inst.kind, InstKind::Return(_));
                let outlives = !matches!(at.mem.object, Object::Slot(_));
                let seen_outside = (returns && outlives) || (may_leave && (outlives || !at.mem.private));
                if work > SEARCH_LIMIT || seen_outside || self.alias.may_read(func, inst, at, within) {
                    return false;
                }
                if func.store_of(inst).is_some_and(|(later, _)| covers(&self.alias.locate(func, later), at)) {
                    continue 'paths;
                }
            }
            for &next in self.flow.cfg.succs(block) {
                if loops.place(next) <= loops.place(block) || self.blocks.len() > SEARCH_LIMIT {
                    return false;
                } else if !self.blocks.contains(&next) {
                    self.blocks.push(next);
                }
            }
        }
        true
    }
}

fn covers(later: &Location, earlier: &Location) -> bool {
    let room = i64::from(later.size) - i64::from(earlier.size);
    later.base.is_some()
        && later.base == earlier.base
        && (0..=room).contains(&earlier.offset.wrapping_sub(later.offset))
}
