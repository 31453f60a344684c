//! Holds a claim to the log of one run: it works out when the new order would make each access, and compares that with
//! the accesses that really came before it at the same bytes.

use smallvec::{SmallVec, smallvec};

use super::region::{Region, start_of};
use crate::cfg::LoopId;
use crate::interp::{Event, Touch};
use crate::passes::claim::Turn;
use crate::rtl::{BlockId, Function, Globals, HashMap, InstId};

/// When an access is made in the new order. Times compare as words do, and accesses at one time keep their order.
type Time = SmallVec<[u64; 8]>;

/// How a claim is wrong. Each access is given with the trip that makes it.
pub(super) enum Fault {
    Reversed([(InstId, u64); 2]),
    Repeated([(InstId, u64); 2]),
    Lost(InstId),
}

impl Fault {
    /// What is wrong, and the instruction at which.
    pub(super) fn describe(&self, func: &Function, globals: &Globals) -> (String, String) {
        let show = |inst: InstId| func.show(globals, inst).to_string();
        let (wrong, [(earlier, trip), (later, later_trip)]) = match *self {
            Fault::Reversed(pair) => ("the new order reverses a dependence", pair),
            Fault::Repeated(pair) => ("trips may be repeated despite a dependence", pair),
            Fault::Lost(store) => return ("the new order leaves out a store".to_owned(), show(store)),
        };
        (format!("{wrong} from `{}` on trip {trip} to trip {later_trip}", show(earlier)), show(later))
    }
}

/// An access that was made.
struct Made {
    touch: Touch,
    /// Of the grouped loop.
    trip: u64,
    /// For each shared loop around it, the stage and the trip.
    path: Time,
    /// The place in `sweeps` of the innermost of those.
    sweep: Option<usize>,
}

/// One execution of a shared loop by one lane.
struct Sweep {
    id: LoopId,
    /// The lane's trip, and the path to the loop with its own stage at the end.
    trip: u64,
    path: Time,
    count: u64,
}

/// One execution of the region.
#[derive(Default)]
struct Execution {
    made: Vec<Made>,
    sweeps: Vec<Sweep>,
    /// The places in `sweeps` of the shared loops that are running.
    running: Vec<usize>,
    trip: u64,
}

/// Whether the run has put the claim to the test.
pub(super) fn check(region: &Region<'_>, log: &[Event]) -> Result<bool, Fault> {
    let (start, mut is_tested) = (start_of(region.claim), false);
    let (mut current, mut previous): (Option<Execution>, _) = (None, region.func.entry());
    for event in log {
        match *event {
            Event::Block(block) => {
                if let Some(ended) = current.take_if(|_| region.roots.is_empty() || !region.contains(block)) {
                    is_tested |= ended.check(region, true)?;
                }
                if let Some(execution) = &mut current {
                    execution.enter(region, previous, block);
                } else if block == start && region.claim.guard.is_none_or(|guard| guard == previous) {
                    current = Some(Execution::default());
                }
                previous = block;
            }
            Event::Access(touch) if touch.outermost => current.iter_mut().for_each(|execution| execution.note(touch)),
            Event::Access(_) => {}
        }
    }
    let is_last_tested = current.map_or(Ok(false), |unfinished| unfinished.check(region, region.roots.is_empty()))?;
    Ok(is_tested || is_last_tested)
}

impl Execution {
    fn enter(&mut self, region: &Region<'_>, from: BlockId, block: BlockId) {
        let loops = &region.flow.loops;
        self.running.retain(|&sweep| loops.contains(self.sweeps[sweep].id, block));
        let Some(id) = loops.headed_by(block) else { return };
        let goes_round = loops.contains(id, from);
        if region.roots.contains(&id) {
            self.trip = if goes_round { self.trip + 1 } else { 0 };
        } else if let Some(shared) = region.shared(id) {
            if !goes_round {
                let mut path = self.path();
                path.push(shared.stage.into());
                self.running.push(self.sweeps.len());
                self.sweeps.push(Sweep { id, trip: self.trip, path, count: 0 });
            }
            self.sweeps[self.running[self.running.len() - 1]].count += 1;
        }
    }

    fn path(&self) -> Time {
        let Some(&innermost) = self.running.last() else { return Time::new() };
        let Sweep { path, count, .. } = &self.sweeps[innermost];
        path.iter().copied().chain([count - 1]).collect()
    }

    fn note(&mut self, touch: Touch) {
        self.made.push(Made { touch, trip: self.trip, path: self.path(), sweep: self.running.last().copied() });
    }

    /// If it is not `complete`, the run has ended within its last trip, which is then ignored.
    fn check(mut self, region: &Region<'_>, complete: bool) -> Result<bool, Fault> {
        if !complete && region.roots.len() == 1 {
            self.made.retain(|made| made.trip < self.trip);
            self.sweeps.retain(|sweep| sweep.trip < self.trip);
        }
        let schedule = Schedule::new(region, &self);
        let mut bytes: HashMap<u64, History> = HashMap::default();
        let mut trips_in_groups = None;
        let mut timed: Vec<(&Made, [Time; 2])> = Vec::new();
        for made in &self.made {
            let Some(times) = schedule.times(made)? else { continue };
            let (touch, is_grouped) = (made.touch, schedule.group(made.trip).is_some());
            timed.push((made, times));
            for address in touch.address..touch.address + u64::from(touch.mode.bytes()) {
                bytes.entry(address).or_default().add(&timed, region.claim.repeats && is_grouped)?;
            }
            if is_grouped {
                trips_in_groups.get_or_insert([made.trip; 2])[1] = made.trip;
            }
        }
        Ok(trips_in_groups.is_some_and(|[first, last]| first != last || region.roots.is_empty()))
    }
}

/// The accesses to one byte that the next must follow, by their places among all. The others follow from these.
#[derive(Default)]
struct History {
    store: Option<usize>,
    /// Of the loads, the one that the new order makes last.
    load: Option<usize>,
    /// A load and a store of trips that may be repeated.
    repeated: [Option<usize>; 2],
}

impl History {
    /// Adds the last of these accesses, each of which has its earliest and its latest time.
    fn add(&mut self, all: &[(&Made, [Time; 2])], may_repeat: bool) -> Result<(), Fault> {
        let place = all.len() - 1;
        let (made, [earliest, latest]) = &all[place];
        let pair = |other: usize| [all[other].0, made].map(|made| (made.touch.inst, made.trip));
        let is_store = made.touch.is_store;
        let mut earlier = self.store.into_iter().chain(self.load.filter(|_| is_store));
        if let Some(other) = earlier.find(|&other| all[other].1[1] > *earliest) {
            return Err(Fault::Reversed(pair(other)));
        }
        if is_store {
            self.store = Some(place);
        } else if self.load.is_none_or(|other| all[other].1[1] < *latest) {
            self.load = Some(place);
        }
        if may_repeat {
            self.repeated[usize::from(is_store)] = Some(place);
            if let Some(other) = self.repeated[usize::from(!is_store)] {
                return Err(Fault::Repeated(pair(other)));
            }
        }
        Ok(())
    }
}

/// The new order of one execution.
struct Schedule<'a> {
    region: &'a Region<'a>,
    execution: &'a Execution,
    /// By instruction, and whether it is its store.
    turns: HashMap<(InstId, bool), [Turn; 2]>,
    /// By group and path, the trips of a shared loop that all lanes make.
    common_counts: HashMap<(Option<u64>, &'a Time), u64>,
}

impl<'a> Schedule<'a> {
    fn new(region: &'a Region<'a>, execution: &'a Execution) -> Schedule<'a> {
        let mut schedule = Schedule { region, execution, turns: HashMap::default(), common_counts: HashMap::default() };
        for (site, own) in region.sites.iter().filter_map(|site| Some((site, site.turns?))) {
            // The log does not tell two loads of one instruction apart, so each gets the benefit of the doubt.
            let turns = schedule.turns.entry((site.inst, site.access.is_store)).or_insert(own);
            *turns = [turns[0].max(own[0]), turns[1].min(own[1])];
        }
        for sweep in &execution.sweeps {
            let key = (schedule.group(sweep.trip), &sweep.path);
            let common = schedule.common_counts.entry(key).or_insert(sweep.count);
            *common = sweep.count.min(*common);
        }
        schedule
    }

    /// `None` for a trip that is left out.
    fn group(&self, trip: u64) -> Option<u64> {
        let [keeps_first, keeps_last] = self.region.claim.left_out;
        if keeps_last && trip == self.execution.trip {
            return None;
        }
        Some(trip.checked_sub(keeps_first.into())? / self.region.claim.width)
    }

    /// The earliest and the latest time of an access, unless it is a dead load.
    fn times(&self, made: &Made) -> Result<Option<[Time; 2]>, Fault> {
        let Touch { inst, is_store, .. } = made.touch;
        match (self.turns.get(&(inst, is_store)), self.group(made.trip)) {
            (_, None) => {
                let time: Time = smallvec![if made.trip == 0 { 1 } else { u64::MAX }];
                Ok(Some([time.clone(), time]))
            }
            (Some(turns), Some(group)) => Ok(Some(turns.map(|turn| self.time(made, group, turn)))),
            (None, _) if is_store => Err(Fault::Lost(inst)),
            (None, _) => Ok(None),
        }
    }

    fn time(&self, made: &Made, group: u64, mut turn: Turn) -> Time {
        let mut path = made.path.clone();
        if let Some(sweep) = made.sweep.map(|place| &self.execution.sweeps[place])
            && let Some(fringe) = self.region.shared(sweep.id).and_then(|shared| shared.fringe)
            && turn != Turn::First
        {
            let (common, last) = (self.common_counts[&(Some(group), &sweep.path)], path.len() - 1);
            let skipped = if fringe < turn { sweep.count - common } else { 0 };
            match path[last].checked_sub(skipped).filter(|&trip| trip < common) {
                Some(trip) => path[last] = trip,
                None => {
                    path.truncate(last - 1);
                    turn = fringe;
                }
            }
        }
        match turn {
            Turn::First => smallvec![0],
            Turn::At { stage, rank } => {
                [2 + group].into_iter().chain(path).chain([stage.into(), rank.into()]).collect()
            }
        }
    }
}
