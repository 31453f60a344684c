//! Chooses the slots to split, and cuts each into cells, so that every access covers whole cells.

use std::collections::BTreeSet;

use super::{MOST_CELLS, only_access};
use crate::analysis::memory::{Pointers, Root, RootAccess};
use crate::dataflow::{Chains, User};
use crate::passes::{Context, Remark};
use crate::rtl::{Function, Id, IdMap, InstId, Mode, Op, Reg, SlotId, pieces};

/// Through how many copies in a row the shape of one slot is passed on to others.
const COPY_ROUNDS: usize = 4;
/// What it costs to join two cells or to part them, beside what it saves to take an access out of memory. A joint is two
/// or three instructions, and an access is one, and a long wait if it loads what several stores wrote.
const JOINT_COST: usize = 3;
const ACCESS_COST: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub slot: SlotId,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub offset: u64,
    pub mode: Mode,
    pub reg: Reg,
}

/// What the accesses to one slot say of its parts.
#[derive(Clone, Default)]
struct Shape {
    /// Each access: its instruction, offset and mode.
    accesses: Vec<(InstId, u64, Mode)>,
    cuts: BTreeSet<u64>,
    /// The offset and size of each float.
    floats: BTreeSet<(u64, u32)>,
}

impl Shape {
    /// Takes on the [parts](Shape::parts) of another slot, which are copied from or to this one.
    fn learn(&mut self, at: u64, (cuts, floats): &(Vec<u64>, Vec<(u64, u32)>)) {
        self.cuts.extend(cuts.iter().map(|cut| at + cut));
        self.floats.extend(floats.iter().map(|&(offset, size)| (at + offset, size)));
    }

    /// The cuts and the floats within some bytes, from their start.
    fn parts(&self, at: u64, size: u64) -> (Vec<u64>, Vec<(u64, u32)>) {
        let floats = self.floats.range((at, 0)..(at + size, 0)).map(|&(offset, size)| (offset - at, size));
        (self.cuts.range(at..at + size).map(|cut| cut - at).collect(), floats.collect())
    }

    /// The offset and mode of each cell.
    fn cells(&self) -> Vec<(u64, Mode)> {
        let mut cells = BTreeSet::new();
        for &(_, start, mode) in &self.accesses {
            let cuts: Vec<u64> = self.cuts.range(start..=start + u64::from(mode.bytes())).copied().collect();
            for pair in cuts.windows(2) {
                cells.extend(pieces(pair[1] - pair[0], Mode::I64).map(|(offset, mode)| (pair[0] + offset, mode)));
            }
        }
        let as_used = |(offset, mode): (u64, Mode)| match mode {
            Mode::I32 if self.floats.contains(&(offset, 4)) => (offset, Mode::F32),
            Mode::I64 if self.floats.contains(&(offset, 8)) => (offset, Mode::F64),
            _ => (offset, mode),
        };
        cells.into_iter().map(as_used).collect()
    }
}

/// The slots that are split, and how.
#[derive(Default)]
pub(super) struct Layouts {
    cells: IdMap<SlotId, Option<Vec<Cell>>>,
    places: IdMap<InstId, Option<Place>>,
    /// For the load of a copy, its store; for its store, its load.
    stores: IdMap<InstId, Option<InstId>>,
    loads: IdMap<InstId, Option<InstId>>,
    count: usize,
}

impl Layouts {
    pub fn plan(func: &mut Function, cx: &mut Context<'_>, chains: &Chains, pointers: &Pointers) -> Layouts {
        let mut layouts = Layouts::default();
        let mut shapes = layouts.gather(func, cx, pointers);
        let copies = layouts.find_copies(func, chains, &shapes);
        for _ in 0..COPY_ROUNDS {
            for &(load, store, size) in &copies {
                let Some((from, to)) = layouts.places[load].zip(layouts.places[store]) else { continue };
                for (teacher, learner) in [(from, to), (to, from)] {
                    let parts = shapes[teacher.slot.index()].parts(teacher.offset, size);
                    shapes[learner.slot.index()].learn(learner.offset, &parts);
                }
            }
        }
        for (slot, shape) in func.slots().zip(&shapes).filter(|(_, shape)| !shape.accesses.is_empty()) {
            layouts.choose(func, cx, slot, shape);
        }
        for (load, store, _) in copies {
            if !layouts.can_cut_copy(func, load, store) {
                (layouts.stores[load], layouts.loads[store]) = (None, None);
            }
        }
        layouts
    }

    /// The shape of each slot, which is empty if it must stay in memory.
    fn gather(&mut self, func: &Function, cx: &mut Context<'_>, pointers: &Pointers) -> Vec<Shape> {
        let mut shapes = vec![Shape::default(); func.slots().len()];
        let mut obstacles: IdMap<SlotId, Option<InstId>> = IdMap::default();
        for &RootAccess { inst, access, root, offset } in &pointers.accesses {
            let Root::Slot(slot) = root else { continue };
            let size = u64::from(access.mode.bytes());
            let offset = offset.and_then(|offset| u64::try_from(offset).ok());
            match offset.filter(|offset| offset + size <= func[slot].size) {
                Some(offset) if only_access(func, inst).is_some() => {
                    let shape = &mut shapes[slot.index()];
                    shape.accesses.push((inst, offset, access.mode));
                    shape.cuts.extend([offset, offset + size]);
                    shape.floats.extend(access.mode.is_float().then_some((offset, access.mode.bytes())));
                }
                _ => obstacles[slot] = obstacles[slot].or(Some(inst)),
            }
        }
        for (slot, shape) in func.slots().zip(&mut shapes) {
            if let Some(inst) = obstacles[slot] {
                let (why, globals) = ("is not accessed only plainly, at constant offsets", cx.globals);
                cx.remark(func, || noted(slot, "varying", why).blaming(func, globals, inst));
                *shape = Shape::default();
            }
            shape.accesses.iter().for_each(|&(inst, offset, _)| self.places[inst] = Some(Place { slot, offset }));
        }
        shapes
    }

    /// The load, store and size of each copy to or from a slot that may be split.
    fn find_copies(&mut self, func: &Function, chains: &Chains, shapes: &[Shape]) -> Vec<(InstId, InstId, u64)> {
        let mut copies = Vec::new();
        for &(inst, _, mode) in shapes.iter().flat_map(|shape| &shape.accesses) {
            let load = match func.store_of(&func[inst]) {
                Some((_, value)) => func.as_reg(value).and_then(|reg| chains.def_inst(reg)),
                None => Some(inst),
            };
            if let Some(load) = load.filter(|&load| self.stores[load].is_none())
                && let Some(store) = only_store_of(func, chains, load)
            {
                (self.stores[load], self.loads[store]) = (Some(store), Some(load));
                copies.push((load, store, mode.bytes().into()));
            }
        }
        copies
    }

    /// Gives a slot its cells, if that pays.
    fn choose(&mut self, func: &mut Function, cx: &mut Context<'_>, slot: SlotId, shape: &Shape) {
        let cells = shape.cells();
        let joints = |&(inst, start, mode): &(InstId, u64, Mode)| {
            let is_copy = self.stores[inst].is_some() || self.ends_copy(inst);
            let is_constant = func.store_of(&func[inst]).is_some_and(|(_, value)| func.as_int(value).is_some());
            if is_copy || is_constant {
                0
            } else {
                shape.cuts.range(start + 1..start + u64::from(mode.bytes())).count()
            }
        };
        let joints: usize = shape.accesses.iter().map(joints).sum();
        let can_join = || [Op::Shl, Op::LShr, Op::Or].iter().all(|&op| cx.target.has_op(op, cx.target.widest_int()));
        // Parts are joined in an integer, and a machine's floats may be wider than any that it has.
        let lacks_integer = |&(_, start, mode): &(InstId, u64, Mode)| {
            mode.is_float()
                && mode.bits() > cx.target.widest_int().bits()
                && cells.binary_search(&(start, mode)).is_err()
        };
        let is_possible = (joints == 0 || can_join()) && !shape.accesses.iter().any(lacks_integer);
        if cells.len() as u64 > cx.setting(&MOST_CELLS) {
            cx.remark(func, || noted(slot, "too-large", "has too many parts").figure("parts", cells.len() as u32));
        } else if joints * JOINT_COST > ACCESS_COST * shape.accesses.len() || !is_possible {
            cx.remark(func, || noted(slot, "mixed", "is accessed in parts of different sizes"));
        } else if cx.allow("slots") {
            let message = || format!("slot #{} lives in registers", slot.index());
            cx.remark(func, || Remark::note("split", message()).figure("parts", cells.len() as u32));
            let cells = cells.into_iter().map(|(offset, mode)| Cell { offset, mode, reg: func.new_reg(mode) });
            self.cells[slot] = Some(cells.collect());
            self.count += 1;
            func[slot].size = 0;
        }
    }

    /// Whether a copy has a side that is split, and each cell that it reads covers whole cells where it is written.
    fn can_cut_copy(&self, func: &Function, load: InstId, store: InstId) -> bool {
        match (self.place_of(load), self.place_of(store), only_access(func, load)) {
            (Some(from), Some(to), Some(access)) => self.cells_in(from, access.mode).iter().all(|cell| {
                let start = to.offset + cell.offset - from.offset;
                self.cells_in(to, access.mode).iter().any(|other| other.offset == start)
            }),
            (from, to, _) => from.or(to).is_some(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn cells_of(&self, slot: SlotId) -> Option<&[Cell]> {
        self.cells[slot].as_deref()
    }

    /// The cells that an access covers.
    pub fn cells_in(&self, Place { slot, offset }: Place, mode: Mode) -> &[Cell] {
        let cells = self.cells_of(slot).unwrap_or_default();
        let before = |end: u64| cells.partition_point(|cell| cell.offset < end);
        &cells[before(offset)..before(offset + u64::from(mode.bytes()))]
    }

    /// Where an instruction loads or stores, if that is in a slot that is split.
    pub fn place_of(&self, inst: InstId) -> Option<Place> {
        self.places[inst].filter(|place| self.cells[place.slot].is_some())
    }

    /// The store of the copy that starts with this load.
    pub fn store_of_copy(&self, load: InstId) -> Option<InstId> {
        self.stores[load]
    }

    pub fn ends_copy(&self, store: InstId) -> bool {
        self.loads[store].is_some()
    }
}

/// The store that is the only reader of a load's value, and does not need it for its address.
fn only_store_of(func: &Function, chains: &Chains, load: InstId) -> Option<InstId> {
    only_access(func, load)?;
    let (reg, _) = func[load].as_set()?;
    let &[User::Inst(store)] = chains.users(chains.ssa_value(reg)?) else { return None };
    let access = only_access(func, store).filter(|access| access.is_store)?;
    (!func.regs_read(access.address).contains(&reg)).then_some(store)
}

/// Slots belong to no loop, and most stay in memory for good reasons, so these are findings and not refusals.
fn noted(slot: SlotId, code: &'static str, why: &str) -> Remark {
    Remark::note(code, format!("slot #{} stays in memory: it {why}", slot.index()))
}
