//! Where accesses may move. The stores of a seed sink to the last of them, and a vector load stands where it
//! sees what each scalar load saw. Each move is checked in the block as the earlier moves have left it.

use super::address::Place;
use super::block::{Block, Load, WINDOW};
use super::seeds::Store;
use crate::analysis::memory::{Location, Overlap};
use crate::rtl::{Access, Function, Inst, InstKind};

/// For how many trips of a loop a store is taken to be still on its way to the cache.
const TRIPS_IN_FLIGHT: i64 = 2;

/// Whether no access may move past an instruction: it is a call or the like, or is volatile or precise.
pub(super) fn is_barrier(func: &Function, inst: &Inst) -> bool {
    let mut is_volatile = false;
    func.for_each_access(inst, |access| is_volatile |= func[access.mem].volatile);
    is_volatile || inst.precise || !matches!(inst.kind, InstKind::Set { .. })
}

/// One access of the block.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub(super) place: Option<Place>,
    location: Location,
    is_store: bool,
    /// The position of the scalar instruction, which stays the same if the access moves.
    source: usize,
    /// The offset and size of the whole access, once this is a lane of a vector store.
    vector: Option<(i64, i64)>,
}

impl Touch {
    pub(super) fn new(func: &mut Function, block: &Block<'_>, access: Access, source: usize) -> Touch {
        let (place, location) = (Place::of(func, block.chains, access), block.alias.locate(func, access));
        Touch { place, location, is_store: access.is_store, source, vector: None }
    }

    /// Whether this access and a later one may change places.
    fn commutes(&self, func: &Function, block: &Block<'_>, later: &Touch) -> bool {
        if !self.is_store && !later.is_store {
            return true;
        }
        if let Some((first, second)) = self.place.zip(later.place)
            && first.stream.base == second.stream.base
        {
            return !overlaps((first.offset, first.size()), (second.offset, second.size()));
        }
        let earlier = if later.is_store { self.location.untyped() } else { self.location };
        block.alias.overlap(func, &earlier, &later.location, block.around) == Overlap::No
    }
}

/// Of two ranges of bytes, each an offset and a size.
fn overlaps(first: (i64, i64), second: (i64, i64)) -> bool {
    (1 - second.1..first.1).contains(&second.0.wrapping_sub(first.0))
}

/// The accesses at each position, with the moves made so far.
pub(super) struct Order<'a> {
    block: &'a Block<'a>,
    touches: Vec<Vec<Touch>>,
}

impl<'a> Order<'a> {
    pub(super) fn new(block: &'a Block<'a>) -> Self {
        Order { block, touches: block.touches.clone() }
    }

    /// What keeps the one access of the instruction at `from` from moving to just before `to`: the position of
    /// a barrier or of an access, or `to` if that is too far. The stores of `seed` are taken to have left.
    pub(super) fn obstacle(&self, func: &Function, seed: &[Store], from: usize, to: usize) -> Option<usize> {
        if from.abs_diff(to) > WINDOW {
            return Some(to);
        }
        let (block, moved) = (self.block, &self.block.touches[from][0]);
        for position in if from < to { from + 1..to } else { to..from } {
            if block.is_barrier[position] {
                return Some(position);
            }
            for other in &self.touches[position] {
                let (earlier, later) = if from < to { (moved, other) } else { (other, moved) };
                if !earlier.commutes(func, block, later) && seed.iter().all(|store| store.position != other.source) {
                    return Some(other.source);
                }
            }
        }
        None
    }

    /// Records that the stores of a seed have become one, at `position`.
    pub(super) fn sink(&mut self, seed: &[Store], position: usize) {
        let vector = extent(seed);
        for store in seed {
            self.touches[store.position].clear();
        }
        let lanes = seed.iter().map(|store| Touch { vector, ..self.block.touches[store.position][0] });
        self.touches[position].extend(lanes);
    }

    /// Records a vector load at `position`, which later stores must respect as they do the scalar ones.
    pub(super) fn add_load(&mut self, scalars: &[usize], position: usize) {
        self.touches[position].extend(scalars.iter().map(|&scalar| self.block.touches[scalar][0]));
    }

    /// Whether one load at `position` of all of `loads` would follow a recent store of only some of its bytes.
    /// A core cannot forward those, and waits until they reach the cache.
    pub(super) fn stalls(&self, seed: &[Store], loads: &[Load], position: usize) -> bool {
        let Load { place, step, .. } = loads[0];
        let size = place.size() * loads.len() as i64;
        let splits = |stored: (i64, i64), trips_ago: i64| {
            let start = place.offset.wrapping_add(step.unwrap_or(0).wrapping_mul(trips_ago));
            let is_covered = (0..=stored.1 - size).contains(&start.wrapping_sub(stored.0));
            overlaps(stored, (start, size)) && !is_covered
        };
        let splits_from_earlier_trip = |stored| step.is_some() && (1..=TRIPS_IN_FLIGHT).any(|ago| splits(stored, ago));

        let near = position.saturating_sub(WINDOW)..self.touches.len().min(position + WINDOW);
        for at in near {
            for touch in self.touches[at].iter().filter(|touch| touch.is_store) {
                let Some(own) = touch.place.filter(|own| own.stream.base == place.stream.base) else { continue };
                let is_seed = seed.iter().any(|store| store.position == touch.source);
                let vector = if is_seed { extent(seed) } else { touch.vector };
                let stored = vector.unwrap_or((own.offset, own.size()));
                if at < position && !is_seed && splits(stored, 0) || splits_from_earlier_trip(stored) {
                    return true;
                }
            }
        }
        let nearby = self.block.stores_nearby.iter().filter(|other| other.stream.base == place.stream.base);
        nearby
            .map(|other| (other.offset, other.size()))
            .any(|stored| splits(stored, 0) || splits_from_earlier_trip(stored))
    }
}

/// The offset and size of all the stores of a seed.
fn extent(seed: &[Store]) -> Option<(i64, i64)> {
    seed.first().map(|first| (first.place.offset, first.place.size() * seed.len() as i64))
}
