//! States conditions on machine integers as linear formulas over unbounded ones.
//!
//! A term of `w` bits stands for a class of integers modulo `2^w`. Its signed or unsigned *reading* is any member of the
//! class, less `2^w` times a new unknown, and is confined to the range of that reading. What cannot be stated is left
//! unknown, which only admits more solutions.

use super::linear::{Formula, Linear, Problem, Unknown};
use super::terms::{Node, Term, Terms};
use crate::rtl::{HashMap, Mode, Op};

/// Operations below this depth are unknowns.
const DEPTH: u32 = 7;
/// So is all that comes after this many unknowns.
const MOST_UNKNOWNS: usize = 64;
/// A mask may have this many runs of ones.
const MOST_RUNS: u32 = 3;

pub(super) fn translate(terms: &mut Terms, conditions: &[Term]) -> Problem {
    let (members, readings) = (HashMap::default(), HashMap::default());
    let mut translator = Translator { terms, problem: Problem::default(), members, readings, depth: 0 };
    for &condition in conditions {
        let formula = translator.condition(condition);
        translator.problem.formulas.push(formula);
    }
    translator.problem
}

struct Translator<'a> {
    terms: &'a mut Terms,
    problem: Problem,
    /// A member of the class of each value, and 0 or 1 for each condition that is left unknown.
    members: HashMap<Term, Linear>,
    readings: HashMap<(Term, bool), Linear>,
    depth: u32,
}

/// The least value of a reading, and how many values it has.
fn window(mode: Mode, signed: bool) -> (i128, i128) {
    let size = 1i128 << mode.bits();
    (if signed { -size / 2 } else { 0 }, size)
}

fn between(value: &Linear, least: i128, most: i128) -> Formula {
    Formula::All(vec![Formula::NotNegative(value.offset(-least)), Formula::NotNegative(value.negated().offset(most))])
}

fn outside(value: &Linear, least: i128, most: i128) -> Formula {
    let (below, above) = (value.negated().offset(least - 1), value.offset(-most - 1));
    Formula::Any(vec![Formula::NotNegative(below), Formula::NotNegative(above)])
}

impl Translator<'_> {
    fn unknown(&mut self, least: i128, most: i128, counts_wraps: bool) -> Linear {
        self.problem.unknowns.push(Unknown { least, most, counts_wraps });
        Linear::unknown(self.problem.unknowns.len() - 1)
    }

    fn any_value(&mut self, mode: Mode, signed: bool) -> Linear {
        let (least, size) = window(mode, signed);
        self.unknown(least, least + size - 1, false)
    }

    fn require(&mut self, formula: Formula) {
        self.problem.formulas.push(formula);
    }

    /// Looks inside a term, unless that has gone too far.
    fn inside<T>(&mut self, look: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEPTH || self.problem.unknowns.len() > MOST_UNKNOWNS {
            return None;
        }
        self.depth += 1;
        let found = look(self);
        self.depth -= 1;
        found
    }

    fn condition(&mut self, condition: Term) -> Formula {
        let holds = !condition.is_negated();
        self.inside(|this| this.interpret_condition(condition.positive(), holds)).unwrap_or_else(|| {
            if !self.members.contains_key(&condition.positive()) {
                let truth = self.unknown(0, 1, false);
                self.members.insert(condition.positive(), truth);
            }
            let truth = &self.members[&condition.positive()];
            Formula::NotNegative(if holds { truth.offset(-1) } else { truth.negated() })
        })
    }

    fn interpret_condition(&mut self, condition: Term, holds: bool) -> Option<Formula> {
        Some(match self.terms[condition].clone() {
            Node::Any(list) => {
                let parts = list.iter().map(|&each| self.condition(each.negated_if(!holds))).collect();
                if holds { Formula::Any(parts) } else { Formula::All(parts) }
            }
            Node::Zero(term) if holds => Formula::Zero(self.reading(term, false)),
            Node::Zero(term) => Formula::NotNegative(self.reading(term, false).offset(-1)),
            Node::Less { signed, left, right } => {
                let excess = self.reading(left, signed).plus(&self.reading(right, signed), -1)?;
                Formula::NotNegative(if holds { excess.negated().offset(-1) } else { excess })
            }
            Node::Overflows { op, signed, left, right } => {
                let (a, b) = (self.reading(left, signed), self.reading(right, signed));
                let exact = match op {
                    Op::Add => a.plus(&b, 1)?,
                    Op::Sub => a.plus(&b, -1)?,
                    _ if b.parts.is_empty() => a.times(b.constant)?,
                    _ => return None,
                };
                let (least, size) = window(self.terms.mode(left), signed);
                if holds { outside(&exact, least, least + size - 1) } else { between(&exact, least, least + size - 1) }
            }
            _ => return None,
        })
    }

    fn reading(&mut self, term: Term, signed: bool) -> Linear {
        if let Some(known) = self.readings.get(&(term, signed)) {
            return known.clone();
        }
        let (mode, member) = (self.terms.mode(term), self.member(term));
        let reading = self.confine(&member, mode, signed).unwrap_or_else(|| self.any_value(mode, signed));
        self.readings.insert((term, signed), reading.clone());
        reading
    }

    fn confine(&mut self, member: &Linear, mode: Mode, signed: bool) -> Option<Linear> {
        let ((least, size), (low, high)) = (window(mode, signed), member.range(&self.problem.unknowns)?);
        let (fewest, most) = ((low - least).div_euclid(size), (high - least).div_euclid(size));
        if fewest == most {
            return member.plus(&Linear::constant(fewest), -size);
        }
        let reading = member.plus(&self.unknown(fewest, most, true), -size)?;
        self.require(between(&reading, least, least + size - 1));
        Some(reading)
    }

    fn member(&mut self, term: Term) -> Linear {
        if let Some(known) = self.members.get(&term) {
            return known.clone();
        }
        let mode = self.terms.mode(term);
        let found = match self.terms[term].clone() {
            Node::Sum { constant, parts, .. } => {
                let start = Linear::constant(constant.into());
                parts.iter().try_fold(start, |sum, &(part, factor)| sum.plus(&self.member(part), factor.into()))
            }
            Node::Select(condition, then, otherwise) => self.inside(|this| this.select(condition, then, otherwise)),
            Node::Apply { op, operands, .. } => self.inside(|this| match operands[..] {
                [only] => this.unary(op, mode, only),
                [left, right] => this.binary(op, mode, left, right),
                _ => None,
            }),
            _ => None,
        };
        let member = found.unwrap_or_else(|| self.any_value(mode, true));
        self.members.insert(term, member.clone());
        member
    }

    fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Option<Linear> {
        let (least, size) = window(self.terms.mode(then), true);
        let arms = [self.reading(then, true), self.reading(otherwise, true)];
        let (a, b) = (arms[0].range(&self.problem.unknowns)?, arms[1].range(&self.problem.unknowns)?);
        let result = self.unknown(a.0.min(b.0).max(least), a.1.max(b.1).min(least + size - 1), false);
        let mut ways = Vec::new();
        for (condition, arm) in [condition, !condition].into_iter().zip(arms) {
            ways.push(Formula::All(vec![self.condition(condition), Formula::Zero(result.plus(&arm, -1)?)]));
        }
        self.require(Formula::Any(ways));
        Some(result)
    }

    fn unary(&mut self, op: Op, mode: Mode, operand: Term) -> Option<Linear> {
        match op {
            Op::SExt | Op::ZExt => Some(self.reading(operand, op == Op::SExt)),
            Op::Trunc => Some(self.member(operand)),
            Op::Clz | Op::Ctz | Op::Popcount => Some(self.unknown(0, mode.bits().into(), false)),
            _ => None,
        }
    }

    fn binary(&mut self, op: Op, mode: Mode, left: Term, right: Term) -> Option<Linear> {
        let constant = self.terms.as_int(right).map(|value| i128::from(mode.unsigned(value)));
        let is_positive = |value: i128| (1..=mode.signed_max().into()).contains(&value);
        match (op, constant) {
            (Op::LShr | Op::AShr, Some(count)) if count < mode.bits().into() => {
                let value = self.reading(left, op == Op::AShr);
                self.quotient(&value, mode, op == Op::AShr, 1 << count)
            }
            (Op::UDiv, Some(divisor @ 1..)) => {
                let value = self.reading(left, false);
                self.quotient(&value, mode, false, divisor)
            }
            (Op::SDiv, Some(divisor)) if is_positive(divisor) => self.signed_quotient(left, mode, divisor),
            (Op::URem | Op::SRem, Some(divisor)) if is_positive(divisor) => {
                let quotient = self.terms.apply(if op == Op::URem { Op::UDiv } else { Op::SDiv }, mode, &[left, right]);
                self.member(left).plus(&self.member(quotient), -divisor)
            }
            (Op::And, Some(mask)) if (mask & !(mask << 1)).count_ones() <= MOST_RUNS => self.masked(left, mode, mask),
            (Op::And | Op::URem, _) => {
                let (result, divisor) = (self.any_value(mode, false), self.reading(right, false));
                let room = divisor.plus(&result, -1)?;
                if op == Op::And {
                    let other = self.reading(left, false).plus(&result, -1)?;
                    self.require(Formula::All(vec![Formula::NotNegative(room), Formula::NotNegative(other)]));
                    // Their `or` fits too.
                    let union = self.reading(left, false).plus(&divisor, 1)?.plus(&result, -1)?;
                    self.require(Formula::NotNegative(union.negated().offset(mode.mask().into())));
                } else {
                    self.require(Formula::Any(vec![Formula::NotNegative(room.offset(-1)), Formula::Zero(divisor)]));
                }
                Some(result)
            }
            (Op::Or | Op::Xor, _) => {
                let both = self.terms.apply(Op::And, mode, &[left, right]);
                let sum = self.reading(left, false).plus(&self.reading(right, false), 1)?;
                sum.plus(&self.reading(both, false), if op == Op::Or { -1 } else { -2 })
            }
            _ => None,
        }
    }

    /// Of a reading and a positive divisor, rounded down.
    fn quotient(&mut self, value: &Linear, mode: Mode, signed: bool, divisor: i128) -> Option<Linear> {
        let ((least, size), (low, high)) = (window(mode, signed), value.range(&self.problem.unknowns)?);
        let (low, high) = (low.max(least), high.min(least + size - 1));
        let quotient = self.unknown(low.div_euclid(divisor), high.div_euclid(divisor), false);
        self.require(between(&value.plus(&quotient, -divisor)?, 0, divisor - 1));
        Some(quotient)
    }

    /// Rounded towards zero.
    fn signed_quotient(&mut self, dividend: Term, mode: Mode, divisor: i128) -> Option<Linear> {
        let (value, (least, size)) = (self.reading(dividend, true), window(mode, true));
        let quotient = self.unknown(least / divisor, (least + size - 1) / divisor, false);
        let rest = value.plus(&quotient, -divisor)?;
        let way = |value: Linear, rest: Linear| {
            Formula::All(vec![Formula::NotNegative(value), between(&rest, 0, divisor - 1)])
        };
        self.require(between(&rest, 1 - divisor, divisor - 1));
        self.require(Formula::Any(vec![way(value.negated().offset(-1), rest.negated()), way(value, rest)]));
        Some(quotient)
    }

    /// The bits from `low` up to `high` are the value without its lowest `low` bits, less that without its lowest `high`.
    fn masked(&mut self, term: Term, mode: Mode, mask: i128) -> Option<Linear> {
        let (mut sum, edges) = (Linear::default(), mask ^ mask << 1);
        for bit in (0..mode.bits()).filter(|bit| edges >> bit & 1 != 0) {
            let count = self.terms.int(mode, bit.into());
            let shifted = self.terms.apply(Op::LShr, mode, &[term, count]);
            let sign = if mask >> bit & 1 != 0 { 1 } else { -1 };
            sum = sum.plus(&self.reading(shifted, false), sign << bit)?;
        }
        // An unknown of its own has the range that intervals would miss.
        let result = self.unknown(0, mask, false);
        self.require(Formula::Zero(sum.plus(&result, -1)?));
        Some(result)
    }
}
