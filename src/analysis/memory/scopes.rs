//! Keeps a promise of no aliasing whose scope is less than a function, as that of an inlined `restrict` parameter is.
//!
//! Such a promise holds during each execution of any loop inside its scope, and that is what an alias domain states.
//! So it becomes the groups of such a loop, and says nothing across trips of a loop around the scope.

use crate::cfg::{LoopForest, LoopId};
use crate::rtl::{Access, AliasGroup, Function, InstId, Mem, Object};

/// As many as [`AliasGroup::apart_from`] has bits.
const MOST_GROUPS: usize = 32;

/// Gives a loop an alias domain in which accesses are grouped by their class. `are_apart` says whether no access of
/// one class overlaps any of another, where one of the two writes.
pub(crate) fn separate_in_loop<Class: Copy + PartialEq>(
    func: &mut Function,
    loops: &LoopForest,
    id: LoopId,
    class_of: impl Fn(InstId, &Mem) -> Option<Class>,
    are_apart: impl Fn(Class, Class) -> bool,
) {
    let header = loops.header(id);
    if func[header].hints.alias_domain.is_some() {
        return;
    }
    let insts: Vec<InstId> = loops.blocks(id).iter().flat_map(|&block| &func[block].insts).copied().collect();
    let mut accesses: Vec<(InstId, Access)> = Vec::new();
    insts.iter().for_each(|&inst| func.for_each_access(&func[inst], |access| accesses.push((inst, access))));
    let mut classes = Vec::new();
    for class in accesses.iter().filter_map(|&(inst, access)| class_of(inst, &func[access.mem])) {
        if classes.len() < MOST_GROUPS && !classes.contains(&class) {
            classes.push(class);
        }
    }
    let apart_from = |own: Class| {
        let others = classes.iter().enumerate().filter(|&(_, &other)| are_apart(own, other) || are_apart(other, own));
        others.fold(0, |bits, (index, _)| bits | 1 << index)
    };
    let masks: Vec<u32> = classes.iter().map(|&class| apart_from(class)).collect();
    let group_of = |inst: InstId, mem: &Mem| {
        let class = class_of(inst, mem).filter(|_| mem.group.is_none())?;
        classes.iter().position(|&each| each == class).filter(|&index| masks[index] != 0)
    };
    // A loop with a domain gets no overlap tests, so one whose stores would still need some is better off without.
    let (mut stored, mut touched) = (0u64, 0u64);
    for (inst, access) in accesses {
        let mem = &func[access.mem];
        if !matches!(mem.object, Object::Slot(_)) {
            let bit = 1 << group_of(inst, mem).unwrap_or(MOST_GROUPS);
            touched |= bit;
            stored |= if access.is_store { bit } else { 0 };
        }
    }
    let is_settled = |index: usize| masks.get(index).is_some_and(|&mask| touched & !u64::from(mask) == 1 << index);
    let needs_tests = (0..=MOST_GROUPS).any(|index| stored >> index & 1 != 0 && !is_settled(index));
    if masks.iter().all(|&mask| mask == 0) || loops.is_innermost(id) && needs_tests {
        return;
    }
    let domain = func.new_alias_domain();
    func[header].hints.alias_domain = Some(domain);
    for inst in insts {
        func.map_mems(inst, |func, access| {
            let mem = func[access.mem];
            let Some(index) = group_of(inst, &mem) else { return access.mem };
            let group = AliasGroup { domain, index: index as u8, apart_from: masks[index] };
            func.intern_mem(Mem { group: Some(group), ..mem })
        });
    }
}
