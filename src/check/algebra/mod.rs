//! Checks every algebraic rule on the code that applies it. This is built for tests only.
//!
//! A [`Shape`] is a tree with holes for constants. Each *case* of it fills the holes and picks a set of flags. The
//! real pass rewrites the case, and both versions are evaluated: on every input at 8 bits, poison included, and on
//! boundary values where there are too many. Each test ends by asking that every [named rule](crate::passes::rule)
//! of its files was applied in a case that had a result to keep.

mod expansions;
mod fold;
mod inputs;
mod names;
mod planted;
mod program;
mod shape;
mod simd;

use std::collections::BTreeSet;

use self::inputs::Inputs;
pub(crate) use self::names::Area;
use self::program::Program;
pub(crate) use self::shape::Shape;
use super::random::Random;
use crate::passes::rule::APPLIED;
use crate::passes::{Context, Pass, Settings};
use crate::rtl::{Flags, Function, Globals, HashMap, InstKind, Mode};
use crate::target::Target;

type Rewriter<'a> = Box<dyn Fn(&mut Function, &Globals) + 'a>;

/// Holds some code that rewrites functions to the cases that it is given.
pub(crate) struct Checker<'a> {
    rewriters: Vec<Rewriter<'a>>,
    random: Random,
    /// The rules that were applied in a case with a result.
    checked: BTreeSet<&'static str>,
    /// The first wrong case of each shape that has one.
    faults: Vec<String>,
    cases: u64,
    inputs: u64,
}

/// A version that was found right for some constants.
struct Verified {
    /// The original's flags, a bit for each that it might have. More of them only allow more.
    flags: u32,
    has_result: bool,
}

impl<'a> Checker<'a> {
    pub(crate) fn new() -> Checker<'a> {
        let (rewriters, checked, faults) = Default::default();
        Checker { rewriters, random: Random::new(1, 0), checked, faults, cases: 0, inputs: 0 }
    }

    /// Adds one more way in which each case is rewritten.
    pub(crate) fn with(mut self, rewriter: impl Fn(&mut Function, &Globals) + 'a) -> Checker<'a> {
        self.rewriters.push(Box::new(rewriter));
        self
    }

    /// Forgets the rewriters so far, and keeps the findings.
    pub(crate) fn with_only(mut self, rewriter: impl Fn(&mut Function, &Globals) + 'a) -> Checker<'a> {
        self.rewriters.clear();
        self.with(rewriter)
    }

    fn of_pass(pass: Pass, targets: &'a [Target]) -> Checker<'a> {
        let add = |checker: Checker<'a>, target| checker.with(move |func, globals| run(&pass, func, globals, target));
        targets.iter().fold(Checker::new(), add)
    }

    /// Checks a shape with at most so many choices of constants, each with every set of flags.
    pub(crate) fn check(&mut self, shape: &Shape, most_constants: usize) {
        for constants in inputs::constants(&shape.hole_modes(), most_constants, &mut self.random) {
            if let Err(fault) = self.check_flags(shape, &constants) {
                return self.faults.push(fault);
            }
        }
    }

    fn check_flags(&mut self, shape: &Shape, constants: &[u64]) -> Result<(), String> {
        let mut verified: HashMap<Program, Vec<Verified>> = HashMap::default();
        for flags in shape.flag_sets(&mut self.random) {
            let original = shape.case(constants, flags);
            let before = Program::new(&original);
            for index in 0..self.rewriters.len() {
                let mut rewritten = original.clone();
                APPLIED.take();
                self.rewriters[index](&mut rewritten, &shape.globals);
                let (rules, after) = (APPLIED.take(), Program::new(&rewritten));
                if after == before {
                    // A rule that only moves elements is thus proved. A pass that left the code alone applied none.
                    if kinds(&rewritten).ne(kinds(&original)) {
                        self.checked.extend(rules);
                    }
                    continue;
                }
                self.cases += 1;
                let implies = |earlier: &&Verified| earlier.flags & !flags == 0;
                let has_result = match verified.get(&after).and_then(|all| all.iter().find(implies)) {
                    // The flags that this case adds may leave it no result.
                    Some(earlier) if earlier.flags == flags => earlier.has_result,
                    Some(_) if rules.iter().all(|rule| self.checked.contains(rule)) => continue,
                    _ => self.compare(&original, constants, &before, &after).map_err(|what| {
                        let [old, new] = [&original, &rewritten].map(|func| func.show(&shape.globals, func));
                        format!("{what}, after the rules {rules:?} made\n{old}into\n{new}")
                    })?,
                };
                verified.entry(after).or_default().push(Verified { flags, has_result });
                if has_result {
                    self.checked.extend(rules);
                }
            }
        }
        Ok(())
    }

    /// Fails at the first input on which `after` does what `before` rules out. Else says whether any had a result.
    fn compare(
        &mut self,
        func: &Function,
        constants: &[u64],
        before: &Program,
        after: &Program,
    ) -> Result<bool, String> {
        let inputs = Inputs::new(func, constants, &mut self.random);
        let (mut old, mut new, mut row) = (before.cells(), after.cells(), Vec::new());
        let mut has_result = false;
        for index in 0..inputs.rows() {
            inputs.fill(index, &mut row, &mut self.random);
            self.inputs += 1;
            if !before.run(&row, &mut old, index) {
                if before.is_precise && !row.contains(&None) && after.run(&row, &mut new, index) {
                    return Err(format!("on {row:x?} a trap is lost"));
                }
                continue;
            }
            if !after.run(&row, &mut new, index) {
                return Err(format!("on {row:x?} an error is added"));
            }
            for element in 0..before.results.len() {
                let Some(wanted) = old[before.results[element]] else { continue };
                let found = new[after.results[element]];
                has_result = true;
                if found != Some(wanted) && !found.is_some_and(|found| are_alike(before, wanted, found)) {
                    let found = found.map_or("poison".to_owned(), |bits| format!("{bits:#x}"));
                    return Err(format!("on {row:x?} element {element} is {found} and not {wanted:#x}"));
                }
            }
        }
        Ok(has_result)
    }

    /// Fails if a case was wrong, or if a rule of the area was never applied.
    pub(crate) fn finish(self, area: Area) {
        assert!(self.faults.is_empty(), "{} shapes are wrong:\n{}", self.faults.len(), self.faults.join("\n"));
        let rules = area.rules();
        let unchecked: Vec<_> = rules.iter().filter(|&rule| !self.checked.contains(rule.as_str())).collect();
        assert!(unchecked.is_empty(), "no case applies the rules {unchecked:#?}; add a shape for each");
        println!("{area:?}: {} rules, {} rewritten cases, {} inputs", rules.len(), self.cases, self.inputs);
    }
}

fn kinds(func: &Function) -> impl Iterator<Item = &InstKind> {
    func.all_insts().map(|(_, id)| &func[id].kind)
}

/// One NaN may become another, and under `nsz` one zero the other.
fn are_alike(before: &Program, wanted: u64, found: u64) -> bool {
    let [wanted, found] = match before.mode.element() {
        Mode::F32 => [wanted, found].map(|bits| f64::from(f32::from_bits(bits as u32))),
        Mode::F64 => [wanted, found].map(f64::from_bits),
        _ => return false,
    };
    wanted.is_nan() && found.is_nan() || before.flags.contains(Flags::NSZ) && wanted == found
}

/// Runs a pass as `compile` does.
fn run(pass: &Pass, func: &mut Function, globals: &Globals, target: &Target) {
    let settings = Settings::default();
    let mut cx = Context::new(target, globals, &settings);
    cx.backend_follows = target.abi().is_some();
    cx.run(pass, func);
}

fn builtin(name: &str) -> Target {
    Target::builtin(name).unwrap()
}

/// The target `tiny` with some of its text replaced.
fn variant_of_tiny(changes: &[(&str, &str)]) -> Target {
    let change = |text: String, &(old, new): &(&str, &str)| {
        assert!(text.contains(old), "`tiny` has no `{old}`");
        text.replace(old, new)
    };
    Target::from_toml(&changes.iter().fold(Target::builtin_text("tiny").unwrap().to_owned(), change), "variant")
        .unwrap()
}
