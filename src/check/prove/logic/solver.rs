//! Refutes linear formulas over the integers: it narrows the bounds of the unknowns, eliminates them as Fourier and
//! Motzkin did, rounding each inequality as Pugh's Omega test does, and splits cases. It never looks for a solution.

use super::linear::{Formula, Linear, Problem, Unknown, add_product};

/// The most cases, and the most inequalities in one.
const MOST_CASES: usize = 48;
const MOST_ROWS: usize = 160;
/// Bounds may creep towards each other for ever.
const NARROWINGS: usize = 4;

/// Whether the problem is shown to have no solution, and the steps that this took.
pub(super) fn refute(problem: &Problem) -> (bool, usize) {
    let unknowns = problem.unknowns.clone();
    let mut case = Case { unknowns, rows: Vec::new(), equations: Vec::new(), choices: Vec::new() };
    problem.formulas.iter().for_each(|formula| case.add(formula));
    let mut search = Search { cases_left: MOST_CASES, steps: 0 };
    (search.refute(case), search.steps)
}

#[derive(Clone)]
struct Case<'a> {
    unknowns: Vec<Unknown>,
    /// None of these is negative.
    rows: Vec<Linear>,
    /// These are zero.
    equations: Vec<Linear>,
    /// One formula of each list holds.
    choices: Vec<Vec<&'a Formula>>,
}

/// What was assumed cannot be.
struct Contradiction;

struct Search {
    cases_left: usize,
    steps: usize,
}

impl Search {
    fn refute(&mut self, mut case: Case<'_>) -> bool {
        if self.cases_left == 0 {
            return false;
        }
        self.cases_left -= 1;
        self.steps += case.rows.len() + case.equations.len();
        if case.simplify().is_err() || self.eliminate(&case).is_err() {
            return true;
        }
        if !case.choices.is_empty() {
            return case.choices.remove(0).into_iter().all(|formula| {
                let mut narrower = case.clone();
                narrower.add(formula);
                self.refute(narrower)
            });
        }
        // Elimination is inexact where two such unknowns meet.
        let is_open = |unknown: &Unknown| unknown.counts_wraps && (1..=2).contains(&(unknown.most - unknown.least));
        let Some(index) = case.unknowns.iter().position(is_open) else { return false };
        (case.unknowns[index].least..=case.unknowns[index].most).all(|value| {
            let mut narrower = case.clone();
            (narrower.unknowns[index].least, narrower.unknowns[index].most) = (value, value);
            self.refute(narrower)
        })
    }

    fn eliminate(&mut self, case: &Case<'_>) -> Result<(), Contradiction> {
        let (mut rows, mut equations) = (case.rows.clone(), case.equations.clone());
        let mut is_used = vec![false; case.unknowns.len()];
        rows.iter().chain(&equations).flat_map(|row| &row.parts).for_each(|part| is_used[part.0] = true);
        for (index, unknown) in case.unknowns.iter().enumerate().filter(|each| is_used[each.0]) {
            let value = Linear::unknown(index);
            rows.extend([value.offset(-unknown.least), value.negated().offset(unknown.most)]);
        }
        loop {
            while let Some(equation) = equations.pop() {
                self.steps += rows.len() / 4;
                solve(equation, &case.unknowns, &mut rows, &mut equations)?;
            }
            tidy(&mut rows)?;
            self.steps += rows.len() / 2;
            let Some(index) = cheapest_unknown(&rows, &case.unknowns) else { return Ok(()) };
            let bounds: Vec<Linear> = rows.extract_if(.., |row| row.factor_of(index) != 0).collect();
            let (lower, upper): (Vec<_>, Vec<_>) = bounds.iter().partition(|row| row.factor_of(index) > 0);
            if rows.len() + lower.len() * upper.len() > MOST_ROWS {
                continue;
            }
            for low in &lower {
                for high in &upper {
                    let (up, down) = (low.factor_of(index), -high.factor_of(index));
                    let mut factors = Linear { parts: vec![(0, up), (1, down)], constant: 0 };
                    factors.reduce();
                    rows.extend(low.times(factors.parts[1].1).and_then(|row| row.plus(high, factors.parts[0].1)));
                }
            }
        }
    }
}

/// Removes an unknown by an equation. Failing a factor of one, it takes a step of Euclid's algorithm towards that.
fn solve(
    mut equation: Linear,
    unknowns: &[Unknown],
    rows: &mut Vec<Linear>,
    equations: &mut Vec<Linear>,
) -> Result<(), Contradiction> {
    if !equation.reduce() {
        return Err(Contradiction);
    }
    let smallest = equation.parts.iter().min_by_key(|part| (part.1.abs(), unknowns[part.0].counts_wraps));
    let Some(&(index, factor)) = smallest else { return Ok(()) };
    // The unknown is replaced by itself less `shift`, which for a factor of one leaves none of it.
    let mut shift = if factor < 0 { equation.negated() } else { equation.clone() };
    if factor.abs() != 1 {
        shift.constant = 0;
        shift.parts.iter_mut().for_each(|part| part.1 = part.1.div_euclid(factor.abs()));
        shift.parts.retain(|part| part.0 != index && part.1 != 0);
        equations.push(equation);
    }
    for list in [rows, equations] {
        list.retain_mut(|row| match row.factor_of(index) {
            0 => true,
            times => row.plus(&shift, -times).map(|replaced| *row = replaced).is_some(),
        });
    }
    Ok(())
}

/// Rounds the inequalities, and keeps the strongest of those that differ only in their constants.
fn tidy(rows: &mut Vec<Linear>) -> Result<(), Contradiction> {
    for row in rows.iter_mut() {
        row.reduce();
        if row.parts.is_empty() && row.constant < 0 {
            return Err(Contradiction);
        }
    }
    rows.retain(|row| !row.parts.is_empty());
    rows.sort_unstable();
    rows.dedup_by(|later, kept| later.parts == kept.parts);
    Ok(())
}

/// Small factors go first, since rounding is what decides the unknowns with large ones.
fn cheapest_unknown(rows: &[Linear], unknowns: &[Unknown]) -> Option<usize> {
    let mut uses = vec![(0i64, 0i64, 0i128); unknowns.len()];
    for &(index, factor) in rows.iter().flat_map(|row| &row.parts) {
        let (lower, upper, largest) = &mut uses[index];
        *if factor > 0 { lower } else { upper } += 1;
        *largest = factor.abs().max(*largest);
    }
    let used = uses.iter().enumerate().filter(|(_, each)| each.2 > 0);
    let cheapest = used.min_by_key(|&(_, &(lower, upper, largest))| (largest.ilog2(), lower * upper - lower - upper));
    cheapest.map(|(index, _)| index)
}

impl<'a> Case<'a> {
    fn add(&mut self, formula: &'a Formula) {
        match formula {
            Formula::NotNegative(row) => self.rows.push(row.clone()),
            Formula::Zero(equation) => self.equations.push(equation.clone()),
            Formula::All(parts) => parts.iter().for_each(|part| self.add(part)),
            Formula::Any(parts) => self.choices.push(parts.iter().collect()),
        }
    }

    /// Whether the bounds alone make a formula true, or false.
    fn decide(&self, formula: &Formula) -> Option<bool> {
        match formula {
            Formula::NotNegative(row) => {
                let (low, high) = row.range(&self.unknowns)?;
                (low >= 0 || high < 0).then_some(low >= 0)
            }
            Formula::Zero(equation) => match equation.range(&self.unknowns)? {
                (0, 0) => Some(true),
                (low, high) => (low > 0 || high < 0).then_some(false),
            },
            Formula::All(parts) | Formula::Any(parts) => {
                let deciding = matches!(formula, Formula::Any(_));
                let mut outcome = Some(!deciding);
                for part in parts {
                    match self.decide(part) {
                        Some(value) if value == deciding => return Some(deciding),
                        Some(_) => {}
                        None => outcome = None,
                    }
                }
                outcome
            }
        }
    }

    /// Narrows the bounds, makes the choices that they leave no room in, and drops what they imply.
    fn simplify(&mut self) -> Result<(), Contradiction> {
        let mut has_chosen = true;
        while std::mem::take(&mut has_chosen) {
            self.narrow()?;
            for mut choice in std::mem::take(&mut self.choices) {
                if choice.iter().any(|formula| self.decide(formula) == Some(true)) {
                    continue;
                }
                choice.retain(|formula| self.decide(formula).is_none());
                match choice[..] {
                    [] => return Err(Contradiction),
                    [only] => {
                        self.add(only);
                        has_chosen = true;
                    }
                    _ => self.choices.push(choice),
                }
            }
        }
        let Case { unknowns, rows, equations, .. } = self;
        rows.retain(|row| row.range(unknowns).is_none_or(|(low, _)| low < 0));
        for Linear { parts, constant } in rows.iter_mut().chain(equations) {
            parts.retain(|&(index, factor)| {
                let Unknown { least, most, .. } = unknowns[index];
                least != most || add_product(*constant, factor, least).map(|sum| *constant = sum).is_none()
            });
        }
        Ok(())
    }

    fn narrow(&mut self) -> Result<(), Contradiction> {
        let negated: Vec<Linear> = self.equations.iter().map(Linear::negated).collect();
        for _ in 0..NARROWINGS {
            let mut has_narrowed = false;
            for row in self.rows.iter().chain(&self.equations).chain(&negated) {
                let Some((_, slack)) = row.range(&self.unknowns) else { continue };
                if slack < 0 {
                    return Err(Contradiction);
                }
                // No unknown can be further from its best value than the slack allows.
                for &(index, factor) in &row.parts {
                    let (unknown, reach) = (&mut self.unknowns[index], slack / factor.abs());
                    if unknown.most - unknown.least > reach {
                        if factor > 0 {
                            unknown.least = unknown.most - reach
                        } else {
                            unknown.most = unknown.least + reach
                        }
                        has_narrowed = true;
                    }
                }
            }
            if !has_narrowed {
                break;
            }
        }
        Ok(())
    }
}
