//! Draws inputs from the boundaries of the comparisons in the code, which random numbers seldom reach.
//!
//! The search starts from the random inputs and changes one *variable* at a time: an argument, or a
//! number that the run loaded. It tries the limits of the variable's mode, which provoke overflows, and
//! the value that would close the gap at each comparison. Where a comparison comes out differently for two
//! values, it bisects for the point between them. An input is kept if it brings some comparison into a
//! relation not seen before, and is then searched from in turn, so tests behind tests are reached too.

use std::collections::VecDeque;

use super::input::{Input, Maker, Variable};
use super::outcome::is_defined;
use super::{Baseline, CheckOptions, Program};
use crate::interp::{Approach, Area, Interpreter, Site, Stop, Value, ordinal};
use crate::rtl::{HashMap, HashSet, Mode};

/// For each random run, the search may add so many inputs, and execute this share of a run's fuel.
const INPUTS_PER_RUN: usize = 3;
const SHARE_PER_RUN: u64 = 6;
/// One trial may take this share of a run's fuel. Limits of a mode often make a loop very long.
const SHARE_FOR_TRIAL: u64 = 8;
/// Setting up a trial takes about as long as so many instructions, and one more for so many bytes of data.
const FUEL_OF_SET_UP: u64 = 1500;
const BYTES_PER_INSTRUCTION: u64 = 64;
/// For how many comparisons one variable is moved to close the gap.
const MOST_GAPS: usize = 8;

/// Sets of [`Approach::relations`].
const BELOW: u8 = 0b00011;
const EQUAL: u8 = 0b00100;
const ABOVE: u8 = 0b11000;
const BOUNDARY: u8 = 0b01110;

/// An input, and what its run showed.
#[derive(Clone)]
struct Trial {
    input: Input,
    /// In order of their sites.
    comparisons: Vec<(Site, Approach)>,
    variables: Vec<Variable>,
}

/// Two values of a variable, of which only the second brings a comparison to one of these `sides`.
struct Crossing {
    input: Input,
    variable: Variable,
    values: [i128; 2],
    site: Site,
    sides: u8,
}

struct Search<'a, 'b> {
    baseline: &'b Baseline<'a>,
    maker: Maker<'b>,
    interpreter: Interpreter<'b>,
    /// Whether a run with an error is of use, as it is when the code is not the original.
    accepts_errors: bool,
    fuel_left: u64,
    seen: HashMap<Site, u8>,
    to_vary: VecDeque<Trial>,
    crossings: Vec<Crossing>,
    found: Vec<Input>,
}

/// Further inputs for a baseline, from the comparisons of `guide`: its own program, or another version.
pub(super) fn inputs<'a: 'b, 'b>(
    baseline: &'b Baseline<'a>,
    guide: &'b Program<'b>,
    is_original: bool,
    options: &CheckOptions,
) -> Result<Vec<Input>, Stop> {
    let mut search = Search {
        baseline,
        maker: Maker::new(guide, baseline.target.pointer_mode()),
        interpreter: baseline.load(guide)?,
        accepts_errors: !is_original,
        fuel_left: u64::MAX,
        seen: HashMap::default(),
        to_vary: VecDeque::new(),
        crossings: Vec::new(),
        found: Vec::new(),
    };
    for (input, _) in &baseline.runs {
        search.try_input(input.clone());
    }
    search.found.clear();
    search.fuel_left = options.fuel.saturating_mul(options.runs.into()) / SHARE_PER_RUN;
    let most_inputs = options.runs as usize * INPUTS_PER_RUN;
    // Bisection takes many trials, and so waits until no quicker step is left.
    let mut bisected = HashSet::default();
    while search.fuel_left > 0 && search.found.len() < most_inputs {
        if let Some(trial) = search.to_vary.pop_front() {
            trial.variables.iter().for_each(|&variable| search.vary(&trial, variable));
        } else if let Some(crossing) = search.crossings.pop() {
            if !search.is_done(crossing.site) && bisected.insert((crossing.site, crossing.values[1] > 0)) {
                search.bisect(&crossing);
            }
        } else {
            break;
        }
    }
    search.found.truncate(most_inputs);
    Ok(search.found)
}

impl Search<'_, '_> {
    fn is_done(&self, site: Site) -> bool {
        self.seen.get(&site).is_some_and(|&seen| seen & BOUNDARY == BOUNDARY)
    }

    /// Runs an input, and keeps it if it shows something new. Nothing if the run is of no use.
    fn try_input(&mut self, input: Input) -> Option<Trial> {
        if self.fuel_left == 0 {
            return None;
        }
        self.maker.resume(input);
        let end =
            self.baseline.settle(&mut self.maker, &mut self.interpreter, self.baseline.fuel / SHARE_FOR_TRIAL).ok()?;
        let state = &mut self.interpreter.state;
        let data: u64 = state.memory.objects(Area::Data).iter().map(|object| object.bytes.len() as u64).sum();
        self.fuel_left =
            self.fuel_left.saturating_sub(FUEL_OF_SET_UP + data / BYTES_PER_INSTRUCTION + state.fuel_used());
        let is_of_use = is_defined(&end) || self.accepts_errors && end != Err(Stop::OutOfFuel);
        if !is_of_use {
            return None;
        }
        let mut comparisons: Vec<_> = state.coverage.take()?.comparisons.into_iter().collect();
        comparisons.sort_unstable_by_key(|&(site, _)| site);
        let mut is_new = false;
        for &(site, approach) in &comparisons {
            let seen = self.seen.entry(site).or_default();
            is_new |= approach.relations & !*seen != 0;
            *seen |= approach.relations;
        }
        let variables = self.maker.variables(state.log.as_deref()?, &state.memory);
        let trial = Trial { input: std::mem::take(&mut self.maker.input), comparisons, variables };
        if is_new {
            self.found.push(trial.input.clone());
            self.to_vary.push_front(trial.clone());
        }
        Some(trial)
    }

    fn try_value(&mut self, input: &Input, variable: Variable, value: i128) -> Option<Trial> {
        self.try_input(input.with(variable, from_ordinal(variable.mode, value)))
    }

    /// Tries the promising values of one variable.
    fn vary(&mut self, start: &Trial, variable: Variable) {
        // A comparison that has shown all its relations may still feed one that has not.
        let mut comparisons = start.comparisons.clone();
        comparisons.sort_by_key(|&(site, _)| self.is_done(site));
        if comparisons.first().is_none_or(|&(site, _)| self.is_done(site)) {
            return;
        }
        let Some(now) = start.input.value_of(variable, self.baseline, &mut self.interpreter) else { return };
        let (now, [least, greatest]) = (ordinal(variable.mode, now), limits(variable.mode));
        // One step shows which comparisons depend on the variable, and by how much.
        let stepped = self.try_value(&start.input, variable, now + 1);
        let mut values = Vec::new();
        for &(site, approach) in &comparisons {
            let slope = stepped.as_ref().and_then(|stepped| stepped.at(site)).map_or(0, |next| next.gap - approach.gap);
            if slope != 0 && values.len() < 3 * MOST_GAPS {
                let root = now - approach.gap / slope;
                values.extend([root, root - 1, root + 1]);
            }
        }
        for value in values.into_iter().chain([greatest, least, -1]) {
            let Some(trial) = self.try_value(&start.input, variable, value) else { continue };
            for &(site, approach) in &comparisons {
                let sides = trial.at(site).map_or(0, |other| sides(other.relations)) & !sides(approach.relations);
                if sides != 0 && !self.is_done(site) {
                    self.crossings.push(Crossing {
                        input: start.input.clone(),
                        variable,
                        values: [now, value],
                        site,
                        sides,
                    });
                }
            }
        }
    }

    /// Keeps the two neighbouring values between which a comparison changes.
    fn bisect(&mut self, &Crossing { ref input, variable, values: [mut near, mut far], site, sides }: &Crossing) {
        while (far - near).abs() > 1 && self.fuel_left > 0 {
            let middle = near.midpoint(far);
            let trial = self.try_value(input, variable, middle);
            // A run that is of no use counts as too far.
            let has_crossed = trial.is_none_or(|trial| trial.at(site).is_none_or(|there| there.relations & sides != 0));
            if has_crossed { far = middle } else { near = middle }
        }
        for value in [near, far] {
            let known = self.found.len();
            let trial = self.try_value(input, variable, value);
            if self.found.len() == known {
                self.found.extend(trial.map(|trial| trial.input));
            }
        }
    }
}

impl Trial {
    fn at(&self, site: Site) -> Option<Approach> {
        self.comparisons.binary_search_by_key(&site, |&(site, _)| site).ok().map(|index| self.comparisons[index].1)
    }
}

/// All the relations that are on the same side of equality as one of these.
fn sides(relations: u8) -> u8 {
    [BELOW, EQUAL, ABOVE].into_iter().filter(|side| side & relations != 0).sum()
}

/// The [`ordinal`]s of a mode's least and greatest values.
fn limits(mode: Mode) -> [i128; 2] {
    if mode.is_int() {
        return [mode.signed_min().into(), mode.signed_max().into()];
    }
    [f64::NEG_INFINITY, f64::INFINITY]
        .map(|limit| Value::float(mode, limit).bits().map_or(0, |bits| ordinal(mode, bits)))
}

fn from_ordinal(mode: Mode, ordinal: i128) -> Value {
    if mode.is_int() {
        return Value::int(mode, ordinal as i64);
    }
    let sign = u64::from(ordinal < 0) << (mode.bits() - 1);
    Value::from_bits(mode, ordinal.abs().min(limits(mode)[1]) as u64 | sign)
}
