//! Packs of loads. A vector load reads only bytes that scalar loads of the block read.

use super::address::Place;
use super::block::Load;
use super::tree::{Grower, Packed};
use crate::rtl::{Access, ExprId, Function, Mem, Mode};

/// How far back the start of a run of adjacent loads is looked for, in elements.
const LONGEST_RUN: i64 = 64;

/// The address of `first`, in terms of that of another access of its stream.
pub(super) fn vector_address(func: &mut Function, access: Access, place: Place, first: Place) -> ExprId {
    let (base, offset) = func.split_offset(access.address);
    func.with_offset(base, offset.wrapping_add(first.offset.wrapping_sub(place.offset)))
}

/// What holds of all these accesses of one stream, with the alignment of the first.
pub(super) fn vector_mem(func: &Function, accesses: impl Iterator<Item = Access>) -> Mem {
    let merge = |whole: Mem, next: Mem| Mem {
        read_only: whole.read_only && next.read_only,
        type_tag: if whole.type_tag == next.type_tag { whole.type_tag } else { None },
        group: if whole.group == next.group { whole.group } else { None },
        ..whole
    };
    accesses.map(|access| func[access.mem]).reduce(merge).unwrap_or_default()
}

impl Grower<'_> {
    /// One load, and a permutation if the lanes are in another order.
    pub(super) fn load(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        let loaded = self.load_around(mode, lanes)?;
        let rearranged = self.rearranged(mode, lanes)?;
        Some(Packed { net_price: loaded.net_price + rearranged.net_price, ..rearranged })
    }

    /// A vector load that has all of `scalars` among its lanes.
    pub(super) fn load_around(&mut self, mode: Mode, scalars: &[ExprId]) -> Option<Packed> {
        let wanted: Vec<Load> = scalars.iter().map(|&scalar| self.block.load_of(scalar)).collect::<Option<_>>()?;
        let loads = self.adjacent_loads(&wanted, mode.count().into())?;
        let (position, model) = self.load_position(&loads)?;
        if self.order.stalls(self.seed, &loads, position) {
            return None;
        }
        let func = &mut *self.builder.func;
        let address = vector_address(func, model.access, model.place, loads[0].place);
        let mem = vector_mem(func, loads.iter().map(|load| load.access));
        let vector = self.builder.load(mode, address, mem);
        let packed = self.add(vector, &[], &[]);
        let lanes: Vec<ExprId> = loads.iter().map(|load| load.value).collect();
        let node = self.holding(packed, &lanes);
        (node.position, node.is_load) = (position, true);
        Some(self.replacing(packed, &lanes))
    }

    /// `count` loads from adjacent places, with `wanted` among them. If there is a choice, runs are cut up
    /// from their start, so that neighbours choose alike.
    fn adjacent_loads(&self, wanted: &[Load], count: i64) -> Option<Vec<Load>> {
        let lowest = wanted.iter().map(|load| load.place).min_by_key(|place| place.offset)?;
        let starting_at = |first: Place| {
            let is_inside =
                |load: &Load| first.elements_to(load.place).is_some_and(|index| (0..count).contains(&index));
            if !wanted.iter().all(is_inside) {
                return None;
            }
            let load_from =
                |place| wanted.iter().copied().find(|load| load.place == place).or_else(|| self.block.load_from(place));
            (0..count).map(|index| load_from(first.advanced(index))).collect::<Option<Vec<Load>>>()
        };
        let before =
            (1..LONGEST_RUN).take_while(|&back| self.block.load_from(lowest.advanced(-back)).is_some()).count();
        starting_at(lowest.advanced(-(before as i64 % count))).or_else(|| starting_at(lowest))
    }

    /// Where one load sees what each of these saw, and a load whose address can be used there. The later it
    /// is, the shorter the vector lives.
    fn load_position(&self, loads: &[Load]) -> Option<(usize, Load)> {
        let first = *loads.iter().min_by_key(|load| load.position)?;
        let last = *loads.iter().max_by_key(|load| load.position)?;
        let can_move = |load: &Load, to| self.order.obstacle(self.builder.func, self.seed, load.position, to).is_none();
        // A neighbour that is loaded only after the seed may see its stores.
        if last.position > self.position {
            return None;
        }
        [(self.position, first), (last.position, last), (first.position, first)]
            .into_iter()
            .find(|&(to, _)| loads.iter().all(|load| can_move(load, to)))
    }
}
