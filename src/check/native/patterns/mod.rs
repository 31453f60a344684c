//! Runs every pattern of a target, and every alternative of its forms, on boundary values.
//!
//! The samples are made from the shapes, so a new pattern needs no new test. One counts for a pattern only if the
//! backend does use that pattern for it, and the interpreter's run is conclusive.

mod harness;
mod saved;
mod values;

use std::fmt::Write;

use self::harness::{Harness, harness};
pub(crate) use self::saved::SavedSamples;
use super::batch::{self, Verdict};
use super::program::{Placement, Program};
use super::{Machine, ToolError};
use crate::backend::BackendOptions;
use crate::check::compare::Recording;
use crate::check::passes::catching;
use crate::rtl::{HashSet, IndexMap, Module};
use crate::target::{Action, RuleId, Sample, Sampler, Target, Tree};

/// How many samples are linked into one program.
const BATCH: usize = 2000;

/// What became of the patterns.
#[derive(Default)]
pub(crate) struct PatternReport {
    /// By shape and templates, so that one which several CPUs share counts once: its description, and whether it has run.
    patterns: IndexMap<String, (String, bool)>,
    pub(crate) samples: usize,
    /// The first fault of each pattern that has any.
    pub(crate) faults: Vec<String>,
    /// If it is there, it is given each sample.
    pub(crate) saved: Option<SavedSamples>,
}

impl PatternReport {
    pub(crate) fn count(&self) -> usize {
        self.patterns.len()
    }

    /// The patterns that no sample has run.
    pub(crate) fn unreached(&self) -> impl Iterator<Item = &str> {
        self.patterns.values().filter(|pattern| !pattern.1).map(|pattern| pattern.0.as_str())
    }

    /// Runs those of a target's patterns that no earlier target has. Call it for each CPU.
    pub(crate) fn check(&mut self, target: &Target) -> Result<(), ToolError> {
        let (machine, sampler) = (Machine::new(target)?, Sampler::new(target));
        let saved = self.saved.as_mut();
        let mut checker =
            Checker { target, programs: Vec::new(), subjects: Vec::new(), faults: IndexMap::default(), saved };
        for id in target.rule_ids() {
            let rule = target.grammar.rule(id);
            let description = target.describe_rule(id);
            let key = format!("{description} {:?} {:?}", rule.setup, rule.text);
            let (_, has_run) = self.patterns.entry(key).or_insert((description, false));
            if *has_run {
                continue;
            } else if rule.is_alternative() {
                *has_run = checker.add_alternative(&sampler, id, false);
                // Only a branch is laid out both ways round.
                if rule.can_invert() || !*has_run {
                    *has_run |= checker.add_alternative(&sampler, id, true);
                }
            } else {
                *has_run = checker.add_all(id, sampler.samples(id));
            }
            if checker.programs.len() >= BATCH {
                self.samples += checker.run(&machine)?;
            }
        }
        self.samples += checker.run(&machine)?;
        let cpu = target.cpu().unwrap_or(target.name()).escape_debug();
        self.faults.extend(
            checker.faults.iter().map(|(&id, fault)| format!("on {cpu}, {}: {fault}", target.describe_rule(id))),
        );
        Ok(())
    }
}

struct Checker<'a> {
    target: &'a Target,
    /// The samples that are yet to run, and for each its pattern and its RTL.
    programs: Vec<Program>,
    subjects: Vec<(RuleId, Module)>,
    faults: IndexMap<RuleId, String>,
    saved: Option<&'a mut SavedSamples>,
}

impl Checker<'_> {
    /// Samples an alternative in the first branch, or the first other pattern, with which the backend uses it.
    fn add_alternative(&mut self, sampler: &Sampler<'_>, alternative: RuleId, in_branch: bool) -> bool {
        let grammar = &self.target.grammar;
        let suits = |&id: &RuleId| !grammar.rule(id).is_alternative() && grammar.rule(id).is_branch() == in_branch;
        self.target.rule_ids().filter(suits).any(|pattern| {
            // The pattern's own modes are varied in its own samples.
            let mut seen = HashSet::default();
            let mut samples = sampler.samples_through(pattern, alternative);
            samples.retain(|sample| seen.insert(part(sample, alternative).map(|tree| tree.kind.clone())));
            self.add_all(alternative, samples)
        })
    }

    /// Returns whether any sample uses the rule. The samples take turns to keep their operands, and the first does both.
    fn add_all(&mut self, rule: RuleId, samples: Vec<Sample>) -> bool {
        let mut added = 0;
        for sample in &samples {
            let keeps_operands = added % 2 == 1;
            let is_added = self.add(rule, sample, keeps_operands);
            let is_other_added = (added == 0 || !is_added) && self.add(rule, sample, !keeps_operands);
            added += usize::from(is_added) + usize::from(is_other_added);
        }
        added > 0
    }

    fn add(&mut self, id: RuleId, sample: &Sample, keeps_operands: bool) -> bool {
        let target = self.target;
        let Some(Harness { module, table, inst }) = harness(target, sample, keeps_operands) else { return false };
        let (func, number) = (&module.functions[0], self.programs.len());
        let compile =
            || Program::new(number, module.clone(), func.symbol, Placement::AtEnd, target, &BackendOptions::default());
        let mut program = match catching(compile).and_then(|program| program.map_err(|error| error.to_string())) {
            Ok(program) => program,
            Err(message) => {
                self.faults.entry(id).or_insert_with(|| format!("{message}\n{module}"));
                return false;
            }
        };
        // Calls and conversions that need no instruction leave no trace in the last form.
        let rule = target.grammar.rule(id);
        let is_unprinted = !rule.is_alternative() && (rule.notes.call || rule.text.is_empty());
        let is_used = match is_unprinted {
            true => target.pattern_of(func, &module.globals, &inst) == Some(id),
            false => program.rules.contains(&id),
        };
        if !is_used {
            return false;
        }
        let Some(run) = Recording::on_buffer(&module, target, table) else { return false };
        program.runs.push(run);
        if let Some(saved) = &mut self.saved {
            saved.offer(&module, &program, &target.describe_rule(id));
        }
        self.programs.push(program);
        self.subjects.push((id, module));
        true
    }

    /// Runs the samples so far, and returns how many they were.
    fn run(&mut self, machine: &Machine) -> Result<usize, ToolError> {
        let programs = std::mem::take(&mut self.programs);
        for (verdict, (id, module)) in batch::run(machine, &programs)?.into_iter().zip(self.subjects.drain(..)) {
            let fault = match verdict {
                Verdict::Rejected(message) => Some(format!("its assembly is refused: {message}")),
                Verdict::Ran(differences) => differences.into_iter().next().map(|(_, what)| what),
            };
            if let Some(mut fault) = fault {
                _ = write!(fault, "\n{module}");
                self.faults.entry(id).or_insert(fault);
            }
        }
        Ok(programs.len())
    }
}

/// The part of a sample that is this alternative.
fn part(sample: &Sample, alternative: RuleId) -> Option<&Tree> {
    sample.iter().find_map(|action| match action {
        Action::Store(address, value) => address.find(alternative).or_else(|| value.find(alternative)),
        Action::Value(tree) | Action::Branch(tree) | Action::Table(tree) | Action::Goto(tree) => tree.find(alternative),
    })
}
