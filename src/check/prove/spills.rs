//! Turns the slots that only the new version has back into registers, so that neither proof needs to know of spills.
//!
//! ```text
//! store [#new + 8], %k                    %spill = %k
//! %y = mul %x, load [#new + 8]     =>     %y = mul %x, %spill
//! ```

use std::collections::BTreeMap;

use crate::rtl::{Access, Dest, Function, Id, InstKind, Mem, Mode, Object, Op, Reg, SlotId};

/// `None` if nothing is spilled, or if a new slot is used as anything but cells that lie apart and cannot fail.
pub(super) fn in_registers(before: &Function, after: &Function) -> Option<Function> {
    let is_new = |slot: &SlotId| slot.index() >= before.slots().len();
    after.slots().find(is_new)?;
    let mut func = after.clone();
    let mut cells: BTreeMap<(SlotId, u64), Reg> = BTreeMap::new();
    let mut register = |func: &mut Function, access: Access| {
        let cell = cell_of(func, access).filter(|cell| is_new(&cell.0))?;
        let reg = *cells.entry(cell).or_insert_with(|| func.new_reg(access.mode));
        (func[reg].mode() == access.mode).then_some(reg)
    };
    for (_, inst) in after.all_insts() {
        func.map_inst_trees(inst, |func, tree| {
            func.rewrite(tree, &mut |func, node| {
                let reg = super::memory::as_load(func, node).and_then(|load| register(func, load));
                reg.map_or(node, |reg| func.reg(reg))
            })
        });
        if let (InstKind::Set { .. }, Some((store, src))) = (&func[inst].kind, func.store_of(&func[inst]))
            && let Some(reg) = register(&mut func, store)
        {
            func[inst].kind = InstKind::Set { dest: Dest::Reg(reg), src };
        }
    }
    let ends = cells.iter().map(|(&(slot, start), &reg)| (slot, start + u64::from(func[reg].mode().bytes())));
    let are_apart = ends.zip(cells.keys().skip(1)).all(|(end, &next)| end <= next);
    (!cells.is_empty() && are_apart && !func.used_slots().iter().any(is_new)).then_some(func)
}

/// The slot and offset of an access that lies inside it, and states nothing that could be false.
fn cell_of(func: &Function, access: Access) -> Option<(SlotId, u64)> {
    let ((base, offset), mem) = (func.split_offset(access.address), func[access.mem]);
    let (Op::Slot(slot), Ok(offset)) = (func[base].op, u64::try_from(offset)) else { return None };
    let is_plain = mem == Mem { align: mem.align, private: true, object: Object::Slot(slot), ..Mem::default() };
    let is_aligned = func[slot].align >= mem.align && offset.is_multiple_of(mem.align.into());
    let is_inside = offset + u64::from(access.mode.bytes()) <= func[slot].size;
    (is_plain && is_aligned && is_inside && access.mode != Mode::Flags).then_some((slot, offset))
}
