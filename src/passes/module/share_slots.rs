//! Stack colouring: slots whose [lifetimes](Lifetime) never meet become one, and the marks of lifetimes go.
//!
//! ```text
//! start #a                       call @use(#a)
//! call @use(#a)           =>     call @use(#a)
//! end #a
//! start #b
//! call @use(#b)
//! end #b
//! ```
//!
//! This comes before any pass moves an access. As the two are then one object, none can move from one life into the other.

use crate::analysis::memory::{Pointers, Root};
use crate::cfg::Flow;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Function, Id, IdMap, Inst, InstId, Lifetime, Mem, Object, Op, SlotId};

pub(crate) const PASS: Pass =
    Pass { run, ..Pass::of_module("share-slots", "lets stack slots whose lifetimes never meet share their memory") };

/// What runs in its place when it is not wanted.
pub(crate) const FORGET: Pass = Pass { run: |func, _| Changed::Instructions.when(func.remove_lifetimes()), ..PASS };

/// A set of the slots that may be shared. Only the largest take part, which keeps the time linear.
type SlotSet = u128;

/// A slot up to this many bytes that does not escape stays apart, as it may yet be split into registers.
const SMALL: u64 = 256;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (slots, is_private) = candidates(func, cx);
    if slots.len() > 1 {
        let conflicts = Lifetimes::new(func, &slots).conflicts(&cx.flow(func));
        // The slot of each colour, and the candidates that it holds. The largest comes first.
        let mut colours: Vec<(SlotId, SlotSet)> = Vec::new();
        let mut homes: IdMap<SlotId, Option<SlotId>> = IdMap::default();
        for (index, &slot) in slots.iter().enumerate() {
            let suits = |home: SlotId, members| members & conflicts[index] == 0 && is_private[home] == is_private[slot];
            match colours.iter_mut().find(|colour| suits(colour.0, colour.1)) {
                Some((home, members)) if cx.allow("slots") => {
                    let message = || format!("slot #{} shares the memory of #{}", slot.index(), home.index());
                    cx.remark(func, || Remark::note("shared", message()));
                    *members |= 1 << index;
                    (homes[slot], homes[*home]) = (Some(*home), Some(*home));
                    func[*home].align = func[*home].align.max(func[slot].align);
                    func[*home].array |= func[slot].array;
                    func[slot].size = 0;
                }
                _ => colours.push((slot, 1 << index)),
            }
        }
        if colours.len() < slots.len() {
            move_slots(func, &homes, &is_private);
        }
    }
    Changed::Instructions.when(func.remove_lifetimes())
}

/// The slots that have a start and are worth sharing, largest first; and whether all accesses to each are private.
fn candidates(func: &Function, cx: &mut Context<'_>) -> (Vec<SlotId>, IdMap<SlotId, bool>) {
    let mut has_start: IdMap<SlotId, bool> = IdMap::default();
    for (_, id) in func.all_insts() {
        match Lifetime::marked_by(&func[id]).map(|(mark, address)| (mark, func[address].op)) {
            Some((mark, Op::Slot(slot))) => has_start[slot] |= mark == Lifetime::Start,
            // It could be the mark of any slot.
            Some(_) => return Default::default(),
            None => {}
        }
    }
    let mut slots = func.used_slots();
    slots.retain(|&slot| has_start[slot] && !func[slot].scratch);
    // After a second return, a slot is in use where its marks say that it is not.
    if slots.len() < 2 || func.calls_returns_twice() {
        return Default::default();
    }
    let pointers = Pointers::new(func, &cx.flow(func), &cx.chains(func));
    slots.retain(|&slot| func[slot].size > SMALL || pointers.escapes(Root::Slot(slot)));
    slots.sort_by_key(|&slot| std::cmp::Reverse(func[slot].size));
    slots.truncate(SlotSet::BITS as usize);
    let mut is_private = IdMap::default();
    slots.iter().for_each(|&slot| is_private[slot] = !pointers.escapes(Root::Slot(slot)));
    for each in &pointers.accesses {
        if let Root::Slot(slot) = each.root {
            is_private[slot] &= func[each.access.mem].private;
        }
    }
    (slots, is_private)
}

struct Lifetimes<'a> {
    func: &'a Function,
    bits: IdMap<SlotId, SlotSet>,
    count: usize,
}

impl<'a> Lifetimes<'a> {
    fn new(func: &'a Function, slots: &[SlotId]) -> Lifetimes<'a> {
        let mut bits = IdMap::default();
        slots.iter().enumerate().for_each(|(index, &slot)| bits[slot] = 1 << index);
        Lifetimes { func, bits, count: slots.len() }
    }

    /// What an instruction marks, if that is the lifetime of a candidate, and the set of just that one.
    fn mark(&self, inst: &Inst) -> Option<(Lifetime, SlotSet)> {
        let (mark, address) = Lifetime::marked_by(inst)?;
        let Op::Slot(slot) = self.func[address].op else { return None };
        (self.bits[slot] != 0).then_some((mark, self.bits[slot]))
    }

    /// For each candidate, those that may be in use when it starts, or that start while it may be.
    fn conflicts(&self, flow: &Flow) -> Vec<SlotSet> {
        let mut conflicts = vec![0; self.count];
        let mut at_start: IdMap<BlockId, SlotSet> = IdMap::default();
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for &block in flow.cfg.rpo() {
                let mut in_use = at_start[block];
                for (mark, slot) in self.func[block].insts.iter().filter_map(|&id| self.mark(&self.func[id])) {
                    if mark == Lifetime::Start {
                        conflicts[slot.trailing_zeros() as usize] |= in_use;
                        in_use |= slot;
                    } else {
                        in_use &= !slot;
                    }
                }
                for &next in flow.cfg.succs(block) {
                    let is_news = in_use & !at_start[next] != 0;
                    is_settled &= !is_news || flow.cfg.rpo_number(next) > flow.cfg.rpo_number(block);
                    at_start[next] |= in_use;
                }
            }
        }
        for (first, second) in (0..self.count).flat_map(|first| (0..self.count).map(move |second| (first, second))) {
            conflicts[first] |= (conflicts[second] >> first & 1) << second;
        }
        conflicts
    }
}

/// Puts each slot's home in its place, in addresses and in the facts of accesses.
fn move_slots(func: &mut Function, homes: &IdMap<SlotId, Option<SlotId>>, is_private: &IdMap<SlotId, bool>) {
    let insts: Vec<InstId> = func.all_insts().map(|(_, id)| id).collect();
    for id in insts {
        func.map_inst_trees(id, |func, tree| {
            func.rewrite(tree, &mut |func, node| match func[node].op {
                Op::Slot(slot) if let Some(home) = homes[slot] => func.slot_address(func[node].mode, home),
                _ => node,
            })
        });
    }
    func.map_all_mems(|mem| match mem.object {
        // What was true of one life need not be of the other.
        Object::Slot(slot) if let Some(home) = homes[slot] => {
            Mem { object: Object::Slot(home), private: is_private[slot], read_only: false, ..mem }
        }
        _ => mem,
    });
}
