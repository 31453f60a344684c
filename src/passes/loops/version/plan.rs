//! Decides which spans are worth telling apart: what each would free, against what its tests cost.

use std::collections::BTreeSet;

use super::spans::{Footprint, Touch};
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::rtl::{Function, InstId};

/// Instructions for one test, and as many again, as it may fail and it costs code.
const TEST_COST: f32 = 9.0;
/// A hoisted load usually takes some arithmetic with it.
const LOAD_GAIN: f32 = 1.5;
/// A relay is read by the body, and is usually its bound too.
const RELAY_GAIN: f32 = 3.0;
/// A load that an earlier trip has made can be carried, or is shared after unrolling.
const REUSE_GAIN: f32 = 0.7;

/// Two spans, the lesser index first.
pub(super) type Pair = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
enum Separation {
    /// The addresses show it.
    Proven,
    Testable,
    Impossible,
}

/// What to test, and what that shows.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) tested: BTreeSet<Pair>,
    /// The tested pairs and the proven ones.
    pub(super) apart: BTreeSet<Pair>,
    /// Instructions saved per trip.
    pub(super) gain: f32,
    /// An access that would have gained, and the one that cannot be told apart from it.
    pub(super) obstacle: Option<(InstId, InstId)>,
    /// The gain that was left because its tests cost more.
    pub(super) forgone: f32,
}

pub(super) struct Planner<'a> {
    pub(super) func: &'a Function,
    pub(super) induction: &'a Induction<'a>,
    pub(super) alias: Alias<'a>,
    pub(super) footprint: &'a Footprint,
}

impl Planner<'_> {
    /// The accesses that may meet this one, where either is a store.
    fn rivals<'t>(&'t self, touch: &'t Touch) -> impl Iterator<Item = &'t Touch> {
        self.footprint.touches.iter().filter(move |other| {
            (touch.access.is_store || other.access.is_store)
                && !std::ptr::eq(touch, *other)
                && self.alias.may_overlap_in(self.func, &touch.location, &other.location, self.footprint.id)
        })
    }

    fn separation(&self, (a, b): Pair) -> Separation {
        let footprint = self.footprint;
        let (first, second) = (&footprint.spans[a], &footprint.spans[b]);
        let (Some(first_base), Some(second_base)) = (&first.base, &second.base) else { return Separation::Impossible };
        let mut own = footprint.touches.iter().filter(|touch| touch.span == a);
        let same_start = first_base.start == second_base.start;
        let is_fixed = first_base.step.is_zero() && second_base.step.is_zero();
        let misses = |x: &Touch, y: &Touch| {
            same_start && is_fixed && (x.offset + x.extent <= y.offset || y.offset + y.extent <= x.offset)
                || footprint.interleave(self.func, self.induction, x, y)
        };
        if own.all(|touch| self.rivals(touch).filter(|rival| rival.span == b).all(|rival| misses(touch, rival))) {
            Separation::Proven
        } else if same_start && first.first < second.end && second.first < first.end
            || footprint.seems_swept(self.induction, first, second)
            || footprint.seems_swept(self.induction, second, first)
        {
            Separation::Impossible
        } else {
            Separation::Testable
        }
    }

    /// Adds the pairs that keep every rival from `touch`, and from the cells that those tests read. It
    /// comes with whether it was assumed to be fixed.
    fn isolate(&self, touch: (usize, bool), needed: &mut Plan, seen: &mut Vec<usize>) -> Result<(), InstId> {
        let mut pending = vec![touch];
        while let Some((index, is_assumed)) = pending.pop() {
            let touch = &self.footprint.touches[index];
            let mut spans = BTreeSet::from_iter(is_assumed.then_some(touch.span));
            for rival in self.rivals(touch) {
                let pair = (touch.span.min(rival.span), touch.span.max(rival.span));
                if touch.span == rival.span {
                    let meets =
                        touch.offset < rival.offset + rival.extent && rival.offset < touch.offset + touch.extent;
                    if self.footprint.spans[touch.span].base.is_none() || is_assumed && meets {
                        return Err(rival.inst);
                    }
                } else if needed.apart.insert(pair) {
                    match self.separation(pair) {
                        Separation::Impossible => return Err(rival.inst),
                        Separation::Testable => drop(needed.tested.insert(pair)),
                        Separation::Proven => {}
                    }
                    spans.extend(<[usize; 2]>::from(pair));
                }
            }
            for cell in spans.into_iter().flat_map(|span| self.footprint.cells_behind(self.induction, span)) {
                if !seen.contains(&cell) {
                    seen.push(cell);
                    pending.push((cell, true));
                }
            }
        }
        Ok(())
    }

    /// Whether a plan shows that an access, which was assumed to be fixed, is so.
    pub(super) fn confirms(&self, plan: &Plan, touch: usize) -> bool {
        let mut needed = Plan { apart: plan.apart.clone(), ..Plan::default() };
        self.isolate((touch, true), &mut needed, &mut Vec::new()).is_ok() && needed.apart.len() == plan.apart.len()
    }

    /// What a trip saves once nothing in another span can meet this access.
    fn gain(&self, index: usize) -> f32 {
        let touches = &self.footprint.touches;
        let (touch, span) = (&touches[index], &self.footprint.spans[touches[index].span]);
        let is_twin = |other: &Touch| {
            (other.span, other.offset, other.access.is_store) == (touch.span, touch.offset, touch.access.is_store)
        };
        if touches[..index].iter().any(is_twin) || self.rivals(touch).all(|rival| rival.span == touch.span) {
            return 0.0;
        }
        let step = span.base.as_ref().and_then(|base| base.step.as_constant()).filter(|_| !span.is_table);
        let leads = |other: &Touch, step: i64| {
            other.span == touch.span && [step, 2 * step].contains(&(other.offset - touch.offset))
        };
        let gain = match step {
            _ if span.is_cell() && touch.access.is_store => 1.0,
            _ if span.is_cell() => LOAD_GAIN,
            Some(step) if !touch.access.is_store && touches.iter().any(|other| leads(other, step)) => REUSE_GAIN,
            _ => 0.0,
        };
        let is_relayed = self.footprint.relays.iter().any(|relay| is_twin(&touches[relay.touch]));
        if is_relayed {
            LOAD_GAIN + RELAY_GAIN
        } else if touch.every_trip {
            gain
        } else {
            gain / 3.0
        }
    }

    pub(super) fn plan(&self, most_tests: usize, trips: f32) -> Plan {
        let footprint = self.footprint;
        // The loads of a span, and its stores, each stand or fall together.
        let mut wishes: Vec<((usize, bool), f32, Vec<usize>)> = Vec::new();
        for (index, touch) in footprint.touches.iter().enumerate() {
            let (key, gain) = ((touch.span, touch.access.is_store), self.gain(index));
            match wishes.iter_mut().find(|wish| wish.0 == key) {
                _ if gain == 0.0 => {}
                Some(wish) => {
                    wish.1 += gain;
                    wish.2.push(index);
                }
                None => wishes.push((key, gain, vec![index])),
            }
        }
        wishes.sort_by(|a, b| b.1.total_cmp(&a.1));

        let mut plan = Plan::default();
        for (_, gain, touches) in wishes {
            let mut wider = Plan { tested: plan.tested.clone(), apart: plan.apart.clone(), ..plan };
            let mut seen = Vec::new();
            let isolated = touches.iter().try_for_each(|&touch| {
                self.isolate((touch, false), &mut wider, &mut seen)
                    .map_err(|rival| (footprint.touches[touch].inst, rival))
            });
            let added = (wider.tested.len() - plan.tested.len()) as f32;
            match isolated {
                Err(obstacle) => plan.obstacle = plan.obstacle.or(Some(obstacle)),
                Ok(()) if wider.tested.len() > most_tests || gain * trips < added * TEST_COST => plan.forgone += gain,
                Ok(()) => plan = Plan { gain: plan.gain + gain, ..wider },
            }
        }
        plan
    }
}
