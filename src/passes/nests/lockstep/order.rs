//! Whether lanes in step keep every dependence.
//!
//! An access of a later lane now runs before one of an earlier lane if it is on an earlier trip of a shared
//! loop, or on the same trip in an earlier segment. Such a pair must never meet: those are the dependences
//! with directions `(<, >)`, and `(<, =)` against the order of segments.

use super::Lockstep;
use crate::analysis::dependence::nest::{Condition, Meeting, Nest, NestAccess, Prover};
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::passes::loops::obstacle::Obstacle;
use crate::rtl::{AliasGroup, Function, HashMap, Mem};

/// The most tests for overlap before one nest.
const MOST_TESTS: usize = 16;

/// What is known of two accesses, of which one at least is a store. Each says less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relation {
    /// Alias analysis tells them apart already.
    Unaliased,
    /// Their addresses never meet.
    Never,
    /// They meet only within one trip of the outer loop.
    SameLane,
    /// They may meet in different lanes, and keep their order.
    Kept,
}

/// The relations between the accesses of a nest, and what they rest on.
#[derive(Default)]
pub(crate) struct Order {
    /// By the places of two accesses, the lesser first.
    relations: HashMap<(usize, usize), Relation>,
    pub(crate) conditions: Vec<Condition>,
    /// Whether one of those is that the data outgrow a cache.
    pub(crate) tests_size: bool,
}

impl Lockstep {
    /// Checks groups of so many lanes. In the segments before `first_in_order` each instruction runs for all
    /// lanes before the next does, and in the others each lane runs before the next.
    pub(crate) fn order(
        &self,
        func: &Function,
        induction: &mut Induction<'_>,
        alias: Alias<'_>,
        lanes: u32,
        first_in_order: usize,
    ) -> Result<Order, Obstacle> {
        Order::new(func, induction, alias, &self.nest, |prover, a, b| {
            let mut relation = Relation::Never;
            // Between two accesses of one triangular loop, fringes reverse nothing that shared trips would not.
            let roles = if a.in_loop == b.in_loop { 1 } else { 2 };
            let (of_a, of_b) = (self.places_of(a).take(roles), self.places_of(b).take(roles));
            for places in of_a.flat_map(|first| of_b.clone().map(move |second| [first, second])) {
                let (pair, places) =
                    if places[0] <= places[1] { ([a, b], places) } else { ([b, a], [places[1], places[0]]) };
                relation = relation.max(self.relate(prover, pair, places, lanes, places[0] >= first_in_order)?);
            }
            Some(relation)
        })
    }

    /// The segments that make an access: its own, and the one with its fringe.
    fn places_of(&self, access: &NestAccess) -> impl Iterator<Item = usize> + Clone {
        let own = self.segment_of(access.block);
        std::iter::once(own).chain(self.segments.iter().position(|other| other.fringes.contains(&Some(own))))
    }

    /// Relates two accesses as the segments at these places make them. The first place is not after the second.
    fn relate(
        &self,
        prover: &mut Prover<'_, '_>,
        [a, b]: [&NestAccess; 2],
        places: [usize; 2],
        lanes: u32,
        is_in_order: bool,
    ) -> Option<Relation> {
        let nest = &self.nest;
        let [of_a, of_b] = places.map(|place| nest.path(self.segments[place].in_loop));
        let common: Vec<(usize, usize)> = of_a.into_iter().zip(of_b).take_while(|(a, b)| a == b).collect();
        let is_one_segment = places[0] == places[1];
        // Two stores that keep their order anyway are not worth a test, which they might fail.
        let keep_order = is_one_segment && is_in_order && common.len() == 1;
        if keep_order && a.access.is_store && b.access.is_store && a.address != b.address {
            return Some(Relation::Kept);
        }
        let Meeting::At(distances) = prover.meeting(a, b, &common) else { return Some(Relation::Never) };
        // With `sign` 1 it is `b` that is in the later lane.
        let is_reversed = |sign: i64| match distances.iter().zip(&common).skip(1).find(|each| *each.0 != Some(0)) {
            Some((distance, &(inner, _))) => {
                distance.is_none_or(|distance| (sign * distance < 0) != nest.loops[inner].counts_down)
            }
            None if is_one_segment => !is_in_order,
            None => sign < 0,
        };
        let is_kept = match distances[0] {
            Some(0) => return Some(Relation::SameLane),
            Some(distance) => distance.unsigned_abs() >= lanes.into() || !is_reversed(distance.signum()),
            None => !is_reversed(1) && !is_reversed(-1),
        };
        // Types show that a store cannot feed a load, which is enough if the load stays first.
        let stays_first = !a.access.is_store && !a.may_be_fed && places[1] == self.last_segment();
        let is_in_triangle = nest.slope(self.segments[places[0]].in_loop).is_some() && nest.slope(b.in_loop).is_none();
        (is_kept || stays_first || (is_in_triangle && prover.misses_on_common_trips(b, a))).then_some(Relation::Kept)
    }
}

impl Order {
    /// `relate` is given each pair that may alias, the earlier first, and says `None` if its order would change.
    pub(crate) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        alias: Alias<'_>,
        nest: &Nest,
        mut relate: impl FnMut(&mut Prover<'_, '_>, &NestAccess, &NestAccess) -> Option<Relation>,
    ) -> Result<Order, Obstacle> {
        let scope = nest.scope(induction.flow);
        let mut prover =
            Prover::new(func, induction, nest).ok_or(Obstacle::new("may-wrap", "one of its indices may wrap"))?;
        let mut relations = HashMap::default();
        for (first, a) in nest.accesses.iter().enumerate() {
            for (second, b) in
                nest.accesses.iter().enumerate().skip(first).filter(|(_, b)| a.access.is_store || b.access.is_store)
            {
                let (here, there) = (a.location.untyped(), b.location.untyped());
                let relation = if !nest.may_overlap(func, alias, [&here, &there], None) {
                    Some(Relation::Unaliased)
                } else if !nest.may_overlap(func, alias, [&here, &there], scope) {
                    Some(Relation::Never)
                } else {
                    relate(&mut prover, a, b).or_else(|| prover.require_own_parts(a, b).map(|()| Relation::Never))
                };
                relations.insert((first, second), relation.ok_or_else(|| forbidden(a, b))?);
            }
            if overlap_tests(&prover.conditions) > MOST_TESTS {
                let reason = "too many pairs of its arrays may overlap; `restrict` would rule that out";
                return Err(Obstacle::new("many-tests", reason));
            }
        }
        Ok(Order { tests_size: false, relations, conditions: prover.conditions })
    }

    /// How many pairs of arrays are tested for overlap.
    pub(crate) fn tests(&self) -> usize {
        overlap_tests(&self.conditions)
    }

    pub(crate) fn relation(&self, a: usize, b: usize) -> Option<Relation> {
        self.relations.get(&(a.min(b), a.max(b))).copied()
    }

    pub(crate) fn relations(&self) -> impl Iterator<Item = (usize, usize, Relation)> {
        self.relations.iter().map(|(&(a, b), &relation)| (a, b, relation))
    }

    /// The facts of each access in each of so many copies, with groups that tell later passes what is known here.
    pub(crate) fn alias_groups(&self, func: &Function, nest: &Nest, domain: u32, copies: usize) -> Vec<Vec<Mem>> {
        let accesses = &nest.accesses;
        // Accesses with one address share a group, and have one for each copy if lanes keep apart.
        let is_alike = |a: &NestAccess, b: &NestAccess| {
            a.address.is_some() && (&a.address, a.access.mode) == (&b.address, b.access.mode)
        };
        let leaders: Vec<usize> = (0..accesses.len())
            .map(|place| (0..place).find(|&other| is_alike(&accesses[other], &accesses[place])).unwrap_or(place))
            .collect();
        let mut weakest: HashMap<(usize, usize), Relation> = HashMap::default();
        for (a, b, relation) in self.relations().filter(|each| each.2 != Relation::Unaliased) {
            let known = weakest.entry((leaders[a].min(leaders[b]), leaders[a].max(leaders[b]))).or_insert(relation);
            *known = relation.max(*known);
        }
        let is_split = |leader: usize| {
            weakest
                .iter()
                .any(|(pair, &relation)| relation == Relation::SameLane && (pair.0 == leader || pair.1 == leader))
        };
        let mut groups: Vec<(usize, Option<usize>)> = Vec::new();
        for leader in (0..accesses.len()).filter(|&place| leaders[place] == place) {
            match is_split(leader) {
                true => groups.extend((0..copies).map(|copy| (leader, Some(copy)))),
                false => groups.push((leader, None)),
            }
        }
        groups.truncate(u32::BITS as usize);
        let are_apart =
            |a: (usize, Option<usize>), b: (usize, Option<usize>)| match weakest.get(&(a.0.min(b.0), a.0.max(b.0))) {
                Some(Relation::Never) => a.0 != b.0,
                Some(Relation::SameLane) => a.1 != b.1,
                _ => false,
            };
        let facts = |place: usize, copy: usize| {
            let index =
                groups.iter().position(|group| group.0 == leaders[place] && group.1.is_none_or(|own| own == copy));
            let group = index.map(|index| {
                let apart_from =
                    groups.iter().rev().fold(0, |bits, &other| bits << 1 | u32::from(are_apart(groups[index], other)));
                AliasGroup { domain, index: index as u8, apart_from }
            });
            Mem {
                group: group.filter(|group| group.apart_from != 0),
                ..func[accesses[place].access.mem].outside_its_loop()
            }
        };
        (0..accesses.len()).map(|place| (0..copies).map(|copy| facts(place, copy)).collect()).collect()
    }
}

fn overlap_tests(conditions: &[Condition]) -> usize {
    conditions.iter().filter(|condition| matches!(condition, Condition::Apart(_))).count()
}

fn forbidden(a: &NestAccess, b: &NestAccess) -> Obstacle {
    let reason = if a.address.is_some() && b.address.is_some() {
        "these two accesses may touch one element on different trips, and would change places"
    } else {
        "these two accesses would change places, and one has an address that no test before the nest can bound"
    };
    Obstacle::new("dependence", reason).about(b.inst).blaming(a.inst)
}
