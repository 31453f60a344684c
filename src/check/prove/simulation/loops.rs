//! Finds an invariant for each loop. A trip is run from a hopeful *hypothesis*, which is weakened and tried again until it
//! holds both on entry and on each back edge. Only that last trip counts.

use super::candidates::{Candidate, Trip};
use super::joins::Class;
use super::memory::{History, remove_cell};
use super::state::{NEW, OLD, Place, State};
use super::value::Value;
use super::{Checker, Proof};
use crate::cfg::LoopId;
use crate::check::prove::logic::Term;
use crate::rtl::{HashMap, HashSet, Mode};

/// How often a step may be guessed anew in one search.
const MOST_GUESSES: u32 = 3;

/// How the value of a class moves from trip to trip.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Shape {
    pub(super) step: Step,
    pub(super) poison: Poison,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Step {
    #[default]
    Zero,
    /// This is added on each trip, and does not change.
    By(Term),
    Unknown,
}

/// When it is poison, compared with the entry.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Poison {
    #[default]
    Same,
    Also,
    Unknown,
}

/// What is claimed at the head of a loop. Places that it does not list keep the values with which they enter.
#[derive(Default)]
pub(super) struct Hypothesis {
    pub(super) classes: Vec<Class>,
    /// By the first member of each class.
    pub(super) shapes: HashMap<Place, Shape>,
    /// Places with no value on some back edge.
    lost: HashSet<Place>,
    histories: HashMap<(Term, Mode), History>,
    /// The cells that are dirty on a back edge.
    dirty: Vec<(Value, Mode)>,
    pub(super) candidates: Vec<Candidate>,
    pub(super) refuted: Vec<Candidate>,
    /// How many variables there were before the loop. Terms mean the same only while that does not change.
    variables: u32,
}

impl Hypothesis {
    /// Keeps the steps and the guesses, but is hopeful again about all that facts may help with.
    pub(super) fn start_afresh(&mut self) {
        self.candidates.append(&mut self.refuted);
        self.forget_cells();
        self.lost.clear();
        // Facts may show a new value to refine an old one, or not to be poison.
        let mut is_unmatched = false;
        for class in self.classes.iter().filter(|class| class[0].side() == NEW) {
            let shape = self.shapes.entry(class[0]).or_default();
            shape.poison = Poison::Same;
            is_unmatched |= shape.step == Step::Unknown;
        }
        if is_unmatched {
            let is_unknown = |class: &mut Class| self.shapes.get(&class[0]).is_some_and(|it| it.step == Step::Unknown);
            let merged: Class = self.classes.extract_if(.., is_unknown).flatten().collect();
            merged.iter().for_each(|&place| self.shapes.entry(place).or_default().step = Step::Unknown);
            self.classes.push(merged);
        }
    }

    fn forget_cells(&mut self) {
        self.classes.iter_mut().for_each(|class| class.retain(|place| !matches!(place, Place::Cell(..))));
        self.classes.retain(|class| !class.is_empty());
        self.shapes.retain(|place, _| !matches!(place, Place::Cell(..)));
        self.histories.clear();
        self.dirty.clear();
    }
}

impl Checker<'_> {
    pub(super) fn run_loop(&mut self, id: LoopId, mut arrivals: Vec<State>) -> Proof {
        let loops = &self.sides[NEW].analysis.flow.loops;
        let header = loops.header(id);
        arrivals.iter_mut().for_each(|state| self.enter_loop(id, state));
        // The first trip pays the debts, so it is run by itself.
        if arrivals.iter().any(|state| !state.debts.is_empty()) {
            self.arrivals[header] = arrivals;
            self.run_blocks(loops.blocks(id), Some(id))?;
            arrivals = std::mem::take(&mut self.arrivals[header]);
        }
        if arrivals.is_empty() { Ok(()) } else { self.run_trips(id, arrivals) }
    }

    fn enter_loop(&mut self, id: LoopId, state: &mut State) {
        let (old, loops) = (self.func(OLD), &self.sides[OLD].analysis.flow.loops);
        self.pay_by_facts(state);
        state.domains.retain(|pair| pair.0 != id);
        state.domains.push((id, loops.loop_of(state.block).and_then(|it| old[loops.header(it)].hints.alias_domain)));
    }

    /// Runs a trip that stands for all.
    fn run_trips(&mut self, id: LoopId, mut arrivals: Vec<State>) -> Proof {
        let [old_loops, loops] = self.sides.map(|side| &side.analysis.flow.loops);
        let header = loops.header(id);
        let mut joined = self.join(header, &mut arrivals)?;
        joined.route = 0;
        for index in (0..joined.cells.len()).rev().filter(|_| !self.moves_accesses) {
            if joined.cells[index].history.dirt.is_none() {
                remove_cell(&mut joined, index);
            }
        }
        let is_running = |other: LoopId| loops.contains(other, header);
        let has_domain = |other: LoopId| self.func(NEW)[loops.header(other)].hints.alias_domain.is_some();
        joined.domains.retain(|pair| is_running(pair.0) && has_domain(pair.0));
        joined.within.retain(|pair| is_running(pair.0) && pair.0 != id);
        joined.within.extend(old_loops.ancestors(old_loops.loop_of(joined.block)).map(|old| (id, old)));
        let mut hypothesis = self.hypotheses.remove(&header).unwrap_or_default();
        if std::mem::replace(&mut hypothesis.variables, self.variables) != self.variables {
            hypothesis.forget_cells();
        }
        let mut guesses = HashMap::default();
        loop {
            let marks = (self.trail.len(), self.doubts.len(), self.claims.mark());
            let mut entry = joined.clone();
            self.spend(4 * entry.size())?;
            hypothesis.dirty.retain(|cell| self.terms.newest_variable(cell.0.bits) <= hypothesis.variables);
            self.add_missing_cells(&mut entry, &hypothesis.dirty);
            let (mut head, number) = self.generalise(&mut hypothesis, &mut entry);
            let trip = Trip { entry: &entry, number, hypothesis: &hypothesis };
            let assumed =
                if self.is_thorough { self.assume_candidates(&trip, &arrivals, &mut head) } else { Vec::new() };

            self.arrivals[header].push(head.clone());
            self.run_blocks(loops.blocks(id), Some(id))?;
            let mut backs = std::mem::take(&mut self.arrivals[header]);
            self.current = Some(self.func(NEW).terminator(header));
            backs.iter_mut().for_each(|back| self.close_trip(id, &head, back));

            let has_new_cells = self.weaken_cells(&mut hypothesis, &head, &mut backs);
            let has_new_shapes = self.weaken_values(&mut hypothesis, &entry, &head, &backs, &mut guesses);
            if has_new_shapes && self.is_thorough {
                // What was refuted inside may have rested on what has just changed.
                for inner in loops.nest(id) {
                    self.hypotheses.get_mut(&loops.header(inner)).into_iter().for_each(Hypothesis::start_afresh);
                }
            }
            if !has_new_cells && !has_new_shapes {
                let trip = Trip { entry: &entry, number, hypothesis: &hypothesis };
                if !self.is_thorough {
                    hypothesis.candidates = self.guess_candidates(&trip, &head, &backs);
                    break;
                }
                let refuted = self.refute_candidates(&trip, assumed, &backs);
                if refuted.is_empty() {
                    break;
                }
                hypothesis.candidates.retain(|candidate| !refuted.contains(candidate));
                hypothesis.refuted.extend(refuted);
            }
            for block in self.trail.drain(marks.0..) {
                self.arrivals[block].pop();
            }
            self.doubts.truncate(marks.1);
            self.claims.go_back_to(marks.2);
            self.variables = hypothesis.variables;
        }
        self.hypotheses.insert(header, hypothesis);
        Ok(())
    }

    /// The state at the head on any trip, and the number of that trip, from 0.
    fn generalise(&mut self, hypothesis: &mut Hypothesis, entry: &mut State) -> (State, Term) {
        entry.values.retain(|place, _| !hypothesis.lost.contains(place));
        let (mut head, number) = (entry.clone(), self.variable(Mode::I64));
        for cell in &mut head.cells {
            hypothesis.histories.get(&cell.key()).into_iter().for_each(|history| cell.history.meet(history));
        }
        for mut class in std::mem::take(&mut hypothesis.classes) {
            class.retain(|place| entry.values.contains_key(place));
            hypothesis.classes.extend(self.split(&class, &[entry]));
        }
        for class in &hypothesis.classes {
            let start = self.simplified(&entry.facts, entry.values[&class[0]]);
            let (mode, shape) = (self.terms.mode(start.bits), hypothesis.shapes.entry(class[0]).or_default());
            if matches!(shape.step, Step::By(step) if self.terms.newest_variable(step) > hypothesis.variables) {
                shape.step = Step::Zero;
            }
            let bits = match shape.step {
                Step::Zero => start.bits,
                Step::By(step) => {
                    let trips = self.terms.truncate(number, mode);
                    let moved = self.terms.multiply(step, trips);
                    self.terms.add(start.bits, moved)
                }
                Step::Unknown => self.variable(mode),
            };
            let causes = match shape.poison {
                Poison::Same => vec![start.poison],
                Poison::Also => vec![start.poison, self.unknown_condition()],
                Poison::Unknown => vec![self.unknown_condition()],
            };
            let value = Value::new(bits, self.terms.any(&causes));
            head.values.extend(class.iter().map(|&place| (place, value)));
        }
        (head, number)
    }

    /// Checks what must hold on a back edge whatever the hypothesis.
    fn close_trip(&mut self, id: LoopId, head: &State, back: &mut State) {
        let [old, new] = self.sides;
        let is_bound = head.within.iter().all(|pair| pair.0 == id || back.within.contains(pair))
            && head.domains.iter().all(|pair| back.domains.contains(pair));
        self.demand(back, is_bound, "the original leaves its loop");
        // The old version has gone round the innermost loop that it has not left.
        let partner = back.within.iter().find(|pair| pair.0 == id);
        let old_must_end =
            partner.is_some_and(|pair| old.func[old.analysis.flow.loops.header(pair.1)].hints.must_progress);
        let new_must_end = new.func[new.analysis.flow.loops.header(id)].hints.must_progress;
        self.demand(back, old_must_end || !new_must_end, "it promises that a loop ends");
        // Only a loop that must end can put off the debts with which it was entered.
        if old_must_end {
            back.debts.retain(|debt| !head.debts.contains(debt));
        }
        self.settle(back);
    }

    /// Returns whether the hypothesis has changed.
    fn weaken_cells(&mut self, hypothesis: &mut Hypothesis, head: &State, backs: &mut [State]) -> bool {
        let (kept, mut changed) = (head.cells.iter().map(|cell| (cell.address, cell.mode)).collect::<Vec<_>>(), false);
        for back in backs {
            self.add_missing_cells(back, &kept);
            let mut cells: HashMap<_, _> = back.cells.iter().map(|cell| (cell.key(), cell)).collect();
            for cell in &head.cells {
                let mut weaker = cell.clone();
                match cells.remove(&cell.key()) {
                    Some(other) => weaker.meet(other),
                    None => self.demand(back, false, "it keeps too much in memory"),
                }
                if weaker.history != cell.history {
                    hypothesis.histories.entry(cell.key()).or_insert(cell.history.clone()).meet(&weaker.history);
                    changed = true;
                }
            }
            for cell in back.cells.iter().filter(|cell| cell.history.dirt.is_some() && cells.contains_key(&cell.key()))
            {
                if self.terms.newest_variable(cell.address.bits) <= hypothesis.variables {
                    hypothesis.dirty.push((cell.address, cell.mode));
                    changed = true;
                } else {
                    self.demand(back, false, "a store of the original may be seen to be missing");
                }
            }
        }
        changed
    }

    /// Returns whether the hypothesis has changed.
    fn weaken_values(
        &mut self,
        hypothesis: &mut Hypothesis,
        entry: &State,
        head: &State,
        backs: &[State],
        guesses: &mut HashMap<Place, u32>,
    ) -> bool {
        let mut varying: HashSet<Place> = hypothesis.classes.iter().flatten().copied().collect();
        let (before, lost) = ((varying.len(), hypothesis.classes.len()), hypothesis.lost.len());
        for (&place, &value) in &head.values {
            for back in backs {
                match back.values.get(&place) {
                    None => _ = hypothesis.lost.insert(place),
                    Some(&next) if next == value || self.are_same(back, value, next) => {}
                    Some(_) => _ = varying.insert(place),
                }
            }
        }
        if hypothesis.lost.len() > lost {
            return true;
        }
        // A step that is out of date would part values that belong together.
        let (has_new_shapes, has_new_steps) = self.weaken_shapes(hypothesis, entry, head, backs, guesses);
        if has_new_steps && varying.len() == before.0 {
            return true;
        }
        let leaders: Vec<Place> = hypothesis.classes.iter().map(|class| class[0]).collect();
        // A place that has begun to vary may belong with any other.
        let classes = match varying.len() > before.0 {
            true => vec![varying.iter().copied().collect()],
            false => std::mem::take(&mut hypothesis.classes),
        };
        let edges: Vec<&State> = [entry].into_iter().chain(backs).collect();
        hypothesis.classes = classes.iter().flat_map(|class| self.split(class, &edges)).collect();
        if (varying.len(), hypothesis.classes.len()) == before {
            return has_new_shapes;
        }
        // Those that led a class already have been dealt with.
        let known: Vec<_> = hypothesis.classes.extract_if(.., |class| leaders.contains(&class[0])).collect();
        self.weaken_shapes(hypothesis, entry, head, backs, guesses);
        hypothesis.classes.extend(known);
        true
    }

    /// Returns whether any shape has changed, and whether one step has taken the place of another.
    fn weaken_shapes(
        &mut self,
        hypothesis: &mut Hypothesis,
        entry: &State,
        head: &State,
        backs: &[State],
        guesses: &mut HashMap<Place, u32>,
    ) -> (bool, bool) {
        let (mut changed, mut has_new_steps) = (false, false);
        for leader in hypothesis.classes.iter().map(|class| class[0]) {
            let shape = hypothesis.shapes.entry(leader).or_default();
            let old = *shape;
            for back in backs {
                let [start, next] = [entry, back].map(|state| state.values[&leader]);
                shape.poison = shape.poison.max(self.poison_between(entry, back, start, next));
                let step = self.step_between(head.values[&leader], next, hypothesis.variables);
                if step != shape.step && shape.step != Step::Unknown {
                    let count = guesses.entry(leader).or_insert(0);
                    *count += 1;
                    shape.step = if *count > MOST_GUESSES || shape.step != old.step { Step::Unknown } else { step };
                }
            }
            changed |= *shape != old;
            has_new_steps |= shape.step != old.step && shape.step != Step::Unknown;
        }
        (changed, has_new_steps)
    }

    fn are_same(&mut self, state: &State, first: Value, second: Value) -> bool {
        first.bits == second.bits
            && self.simplified(&state.facts, first).poison == self.simplified(&state.facts, second).poison
    }

    fn poison_between(&mut self, entry: &State, back: &State, start: Value, next: Value) -> Poison {
        let start = self.simplified(&entry.facts, start);
        let [start, next] = [start, next].map(|value| self.simplified(&back.facts, value).poison);
        let later = self.terms.disjuncts(next);
        match start == next {
            true => Poison::Same,
            false if self.terms.disjuncts(start).iter().all(|cause| later.contains(cause)) => Poison::Also,
            false => Poison::Unknown,
        }
    }

    /// A step may use only the variables that are older than the loop.
    fn step_between(&mut self, now: Value, next: Value, variables: u32) -> Step {
        if now.bits == next.bits {
            return Step::Zero;
        } else if !self.terms.mode(now.bits).is_int() {
            return Step::Unknown;
        }
        let step = self.terms.subtract(next.bits, now.bits);
        if self.terms.newest_variable(step) <= variables { Step::By(step) } else { Step::Unknown }
    }
}
