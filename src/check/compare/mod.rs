//! Compares two versions of a module by running both.
//!
//! The second must *refine* the first: where the first gives poison the second may give anything,
//! and a run in which the first has an error says nothing at all.

mod boundaries;
mod edges;
mod endless;
mod facts;
mod input;
mod logs;
mod mock;
mod outcome;
mod pointers;
#[cfg(feature = "cli")]
mod portable;
#[cfg(feature = "cli")]
mod recording;

use std::borrow::Cow;
use std::fmt;

use self::facts::{Audit, Broken};
use self::input::{Input, Maker};
use self::outcome::{End, Outcome, Pair, is_defined};
#[cfg(feature = "cli")]
pub(super) use self::{
    portable::with_portable_calls,
    recording::{RecordedObject, Recording},
};
use crate::interp::{self, Area, Cause, Coverage, Interpreter, Stop, Value};
use crate::rtl::{BlockId, Function, Globals, HashSet, InstId, InstKind, Linkage, Mode, Module, Names, SymbolKind};
use crate::target::Target;

/// How often a run is tried again to find what memory it needs.
const MOST_TRIALS: usize = 10;
/// How many times the original's instructions another version may run before it is taken not to end.
const FUEL_FACTOR: u64 = 100;
/// By how many bytes the stack is moved to see whether a run depends on its addresses. Low bits change too.
const STACK_SHIFT: u64 = 4096 + 40;

/// How hard to look for a difference.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckOptions {
    /// How many random inputs each function gets. The search for inputs at the boundaries of its
    /// comparisons takes time in proportion.
    pub runs: u32,
    /// Picks the random inputs.
    pub seed: u64,
    /// The most instructions in one run of a function.
    pub fuel: u64,
    /// The most instructions in the run of `main`.
    pub main_fuel: u64,
    /// Whether to run `main`, if there is one, and not each function.
    pub use_main: bool,
}

impl Default for CheckOptions {
    fn default() -> CheckOptions {
        CheckOptions { runs: 24, seed: 0, fuel: 100_000, main_fuel: 4_000_000_000, use_main: true }
    }
}

/// A run in which two versions behave differently.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The function that was called.
    pub function: String,
    /// What it was called with.
    pub arguments: Vec<String>,
    /// What differs.
    pub what: String,
    /// The instruction of the second version that fails or states a false fact, if one does.
    pub instruction: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}({}): {}", self.function.escape_debug(), self.arguments.join(", "), self.what)?;
        self.instruction.iter().try_for_each(|instruction| write!(out, ", at `{instruction}`"))
    }
}

/// Code of the first version that no conclusive run got to, so that the comparison says nothing about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Untested {
    /// The function that it is in.
    pub function: String,
    /// A branch that runs did reach, and the block to which none went; `None` if no run entered the function.
    pub edge: Option<(String, String)>,
    /// The source line of that branch; 0 when unknown.
    pub line: u32,
}

impl fmt::Display for Untested {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.escape_debug();
        match (&self.edge, self.line) {
            (None, _) => write!(out, "`{function}`: no run entered it"),
            (Some((branch, to)), 0) => write!(out, "`{function}`: no run went to `{to}` from `{branch}`"),
            (Some((branch, to)), line) => {
                write!(out, "`{function}`, line {line}: no run went to `{to}` from `{branch}`")
            }
        }
    }
}

/// The outcome of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// How many inputs were tried.
    pub runs: u32,
    /// In how many of them the first version has a meaning to hold the second to.
    pub conclusive: u32,
    /// The first difference found.
    pub difference: Option<Difference>,
    /// Why the first inconclusive run was so.
    pub obstacle: Option<String>,
    /// The branches that no conclusive run took, and the functions that none entered.
    pub untested: Vec<Untested>,
}

impl Comparison {
    /// Whether some run was conclusive and none differed.
    pub fn passed(&self) -> bool {
        self.conclusive > 0 && self.difference.is_none()
    }

    pub(crate) fn absorb(&mut self, other: Comparison) {
        self.runs += other.runs;
        self.conclusive += other.conclusive;
        self.difference = self.difference.take().or(other.difference);
        self.obstacle = self.obstacle.take().or(other.obstacle);
        self.untested.extend(other.untested);
    }
}

/// Checks that `after` behaves as `before`; both must verify. It runs `main`. If there is none, or
/// that run is inconclusive, it calls each function on generated arguments and memory, but for an
/// internal one that has been dropped or given other parameters.
pub fn compare(before: &Module, after: &Module, target: &Target, options: &CheckOptions) -> Comparison {
    let globals = [with_symbols_of(&before.globals, &after.globals), with_symbols_of(&after.globals, &before.globals)];
    let before = Program { globals: &globals[0], functions: before.functions.iter().collect() };
    let after = Program { globals: &globals[1], functions: after.functions.iter().collect() };
    let mut comparison = Comparison::default();
    if let Some(main) = Baseline::of_main(&before, target, options) {
        comparison = main.compare(&after);
        if comparison.conclusive > 0 {
            comparison.untested = main.untested();
            return comparison;
        }
    }
    for function in (0..before.functions.len()).filter(|&index| !before.may_differ(index, &after)) {
        let mut baseline = Baseline::of_function(&before, function, target, options);
        baseline.add_boundaries_of(&after, options);
        comparison.absorb(Comparison { untested: baseline.untested(), ..baseline.compare(&after) });
    }
    comparison
}

/// Adds the symbols that only the other module has, so that the rest get the same addresses in both.
fn with_symbols_of<'a>(own: &'a Globals, other: &Globals) -> Cow<'a, Globals> {
    let mut globals = Cow::Borrowed(own);
    for mut symbol in other.symbols().filter(|&id| own.find(other[id].name()).is_none()).map(|id| other[id].clone()) {
        if let SymbolKind::Data(data) = &mut symbol.kind {
            data.relocations.clear();
            data.unescaped = true;
        }
        if symbol.defined_by().is_some() {
            symbol.kind = SymbolKind::Function;
        }
        globals.to_mut().declare(symbol);
    }
    globals
}

/// A module whose functions may come from different stages of a compilation.
#[derive(Clone)]
pub(crate) struct Program<'a> {
    pub(crate) globals: &'a Globals,
    pub(crate) functions: Vec<&'a Function>,
}

impl<'a> Program<'a> {
    pub(crate) fn of(module: &'a Module) -> Program<'a> {
        Program { globals: &module.globals, functions: module.functions.iter().collect() }
    }

    /// The same program with another version of one function.
    pub(crate) fn with(&self, index: usize, func: &'a Function) -> Program<'a> {
        let mut changed = self.clone();
        changed.functions[index] = func;
        changed
    }

    fn function(&self, name: &str) -> Option<&'a Function> {
        let symbol = self.globals.find(name)?;
        self.functions.iter().copied().find(|func| func.symbol == symbol)
    }

    /// Whether a function is no longer the same thing in another version, and need not be, as only this module calls it.
    fn may_differ(&self, index: usize, other: &Program<'_>) -> bool {
        let (func, symbol) = (self.functions[index], &self.globals[self.functions[index].symbol]);
        let passings = |func: &Function| func.signature.params.iter().map(|param| param.passing).collect::<Vec<_>>();
        match other.function(symbol.name()) {
            Some(changed) => symbol.linkage == Linkage::Internal && passings(func) != passings(changed),
            None => symbol.linkage == Linkage::Internal || symbol.attributes.discardable,
        }
    }

    /// Whether the slots of another version may lie elsewhere, as they do after inlining.
    fn may_move_slots(&self, other: &Program<'_>) -> bool {
        let sizes = |func: &&Function| func.slots().map(|slot| func[slot].size).collect::<Vec<_>>();
        let slots = |program: &Program<'_>| program.functions.iter().map(sizes).collect::<Vec<_>>();
        slots(self) != slots(other)
    }

    fn show(&self, function: &str, inst: Option<InstId>) -> Option<String> {
        let (func, inst) = self.function(function).zip(inst)?;
        Some(func.show(self.globals, inst).to_string())
    }
}

/// The conclusive runs of one entry to a program, for other versions to be held to.
pub(crate) struct Baseline<'a> {
    program: Program<'a>,
    target: &'a Target,
    name: &'a str,
    /// Whether the entry is the start of the whole program.
    whole: bool,
    fuel: u64,
    runs: Vec<(Input, Outcome)>,
    /// The inputs whose runs ran out of fuel, and those whose runs never end.
    unfinished: Vec<Input>,
    endless: Vec<Input>,
    inconclusive: Comparison,
    /// Whether the run of the whole program calls each function.
    called: Vec<bool>,
    /// The ways that branches went in the conclusive runs.
    edges: HashSet<(usize, InstId, BlockId)>,
}

impl<'a> Baseline<'a> {
    fn empty(program: &Program<'a>, name: &'a str, whole: bool, target: &'a Target, fuel: u64) -> Baseline<'a> {
        Baseline {
            program: program.clone(),
            target,
            name,
            whole,
            fuel,
            runs: Vec::new(),
            unfinished: Vec::new(),
            endless: Vec::new(),
            inconclusive: Comparison::default(),
            called: Vec::new(),
            edges: HashSet::default(),
        }
    }

    pub(crate) fn of_main(program: &Program<'a>, target: &'a Target, options: &CheckOptions) -> Option<Baseline<'a>> {
        if !options.use_main || program.function("main").is_none() {
            return None;
        }
        let mut baseline = Baseline::empty(program, "main", true, target, options.main_fuel);
        let run = baseline.load(program).map(|mut interpreter| {
            let end = baseline.run(&mut interpreter, &Input::default(), 0, baseline.fuel, Some(Coverage::default()));
            baseline.keep(Input::default(), end, &interpreter);
            baseline.called = interpreter.called().collect();
        });
        run.unwrap_or_else(|stop| baseline.give_up(stop.to_string()));
        Some(baseline)
    }

    pub(crate) fn of_function(program: &Program<'a>, index: usize, target: &'a Target, options: &CheckOptions) -> Self {
        let name = program.globals[program.functions[index].symbol].name();
        let mut baseline = Baseline::empty(program, name, false, target, options.fuel);
        let mut maker = Maker::new(program, target.pointer_mode());
        let runs = baseline.load(program).and_then(|mut interpreter| {
            (0..options.runs).try_for_each(|run| {
                interpreter.reset(baseline.options(0, 0))?;
                maker.start(index, options.seed, run, &mut interpreter)?;
                baseline.add_run(&mut maker, &mut interpreter)
            })
        });
        runs.and_then(|()| baseline.add_boundaries(program, true, options))
            .unwrap_or_else(|stop| baseline.give_up(stop.to_string()));
        baseline
    }

    /// Adds runs at the boundaries of another version's comparisons, which the original need not have.
    pub(crate) fn add_boundaries_of(&mut self, other: &Program<'_>, options: &CheckOptions) {
        // If it cannot be loaded, comparing it will say so.
        _ = self.add_boundaries(other, false, options);
    }

    fn add_boundaries(&mut self, guide: &Program<'_>, is_original: bool, options: &CheckOptions) -> Result<(), Stop> {
        if self.runs.is_empty() {
            return Ok(());
        }
        let (inputs, program) = (boundaries::inputs(self, guide, is_original, options)?, self.program.clone());
        let (mut maker, mut interpreter) = (Maker::new(&program, self.target.pointer_mode()), self.load(&program)?);
        inputs.into_iter().try_for_each(|input| {
            maker.resume(input);
            self.add_run(&mut maker, &mut interpreter)
        })
    }

    /// What the conclusive runs left out: of the whole program, or else of the function that they call.
    /// Code that lies behind an untaken branch is not listed itself.
    pub(crate) fn untested(&self) -> Vec<Untested> {
        let (globals, mut untested) = (self.program.globals, Vec::new());
        let reached: HashSet<_> = self.edges.iter().map(|&(function, branch, _)| (function, branch)).collect();
        for (index, func) in self.program.functions.iter().enumerate() {
            let function = globals[func.symbol].name();
            if !self.whole && function != self.name {
                continue;
            } else if self.runs.is_empty() || self.whole && !self.calls(index) {
                untested.push(Untested { function: function.to_owned(), edge: None, line: 0 });
                continue;
            }
            let names = Names::new(func);
            for (_, branch) in func.all_insts().filter(|&(_, inst)| reached.contains(&(index, inst))) {
                let mut listed = HashSet::default();
                func[branch].for_each_target(|to| {
                    // To get to `unreachable` is an error, so no conclusive run can.
                    let is_possible = func[func[to].insts[0]].kind != InstKind::Unreachable;
                    if is_possible && !self.edges.contains(&(index, branch, to)) && listed.insert(to) {
                        let shown = func.show(globals, branch).with_names(&names).to_string();
                        let edge = Some((shown, func.show(globals, to).with_names(&names).to_string()));
                        untested.push(Untested { function: function.to_owned(), edge, line: func[branch].origin.line });
                    }
                });
            }
        }
        untested
    }

    pub(crate) fn is_conclusive(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(crate) fn calls(&self, function: usize) -> bool {
        self.called.get(function) == Some(&true)
    }

    fn add_run(&mut self, maker: &mut Maker<'_>, interpreter: &mut Interpreter<'_>) -> Result<(), Stop> {
        let end = self.settle(maker, interpreter, self.fuel)?;
        let (input, end) = self.at_edge(std::mem::take(&mut maker.input), end, interpreter);
        self.keep(input, end, interpreter);
        Ok(())
    }

    /// Runs the maker's input until it has all the memory that it needs, and returns how the last run ended.
    fn settle(&self, maker: &mut Maker<'_>, interpreter: &mut Interpreter<'_>, fuel: u64) -> Result<End, Stop> {
        let mut trial = 1;
        loop {
            let end = self.run(interpreter, &maker.input, maker.input.unspecified, fuel, Some(Coverage::default()));
            let state = &mut interpreter.state;
            let last = trial == MOST_TRIALS || trial > 1 && end == Err(Stop::OutOfFuel);
            if last {
                return Ok(end);
            }
            let is_unreachable = matches!(&end, Err(Stop::Error(fault)) if fault.cause == Cause::Unreachable);
            if maker.refine(state.log.as_deref().unwrap_or_default(), &mut state.memory)? {
                maker.input.mock.ends_at = None;
            } else if !(is_unreachable && maker.input.end_at_last_call()) {
                return Ok(end);
            }
            trial += 1;
        }
    }

    fn keep(&mut self, input: Input, end: End, interpreter: &Interpreter<'_>) {
        if !is_defined(&end)
            && let Err(stop) = &end
        {
            self.give_up(stop.to_string());
            if self.is_endless(interpreter) && self.audit(&self.program, &input, interpreter, true).is_none() {
                self.endless.push(input);
            } else if *stop == Stop::OutOfFuel {
                self.unfinished.push(input);
            }
        } else if let Some(Broken { fact, .. }) = self.audit(&self.program, &input, interpreter, true) {
            self.give_up(format!("an access in `{}` is wrong about {fact}", self.name.escape_debug()));
        } else {
            self.edges.extend(interpreter.state.coverage.iter().flat_map(|coverage| &coverage.edges));
            self.runs.push((input, Outcome::new(end, &interpreter.state)));
        }
    }

    fn give_up(&mut self, why: String) {
        self.inconclusive.absorb(Comparison { runs: 1, obstacle: Some(why), ..Comparison::default() });
    }

    fn options(&self, unspecified: u64, fuel: u64) -> interp::Options {
        let usual =
            interp::Options { fuel, unspecified, trace_length: 1 << 16, external_size: 4096, ..Default::default() };
        if self.whole { usual } else { interp::Options { memory: 1 << 28, depth: 1000, ..usual } }
    }

    fn load<'b>(&self, program: &Program<'b>) -> Result<Interpreter<'b>, Stop>
    where
        'a: 'b,
    {
        Interpreter::from_parts(program.globals, program.functions.clone(), self.target, self.options(0, 0))
    }

    fn run(
        &self,
        interpreter: &mut Interpreter<'_>,
        input: &Input,
        unspecified: u64,
        fuel: u64,
        coverage: Option<Coverage>,
    ) -> End {
        self.prepare(interpreter, input, unspecified, fuel, coverage)?;
        self.start(interpreter, input)
    }

    fn prepare(
        &self,
        interpreter: &mut Interpreter<'_>,
        input: &Input,
        unspecified: u64,
        fuel: u64,
        coverage: Option<Coverage>,
    ) -> Result<(), Stop> {
        interpreter.reset(self.options(unspecified, fuel))?;
        interpreter.state.watch_floats = Some(self.target.float_rules());
        interpreter.state.coverage = coverage;
        input.load(interpreter)
    }

    fn start(&self, interpreter: &mut Interpreter<'_>, input: &Input) -> End {
        if self.whole {
            return interpreter.run_main(&["main"]).map(|status| vec![Value::int(Mode::I32, status.into())]);
        }
        interpreter.state.log = Some(Vec::new());
        interpreter.call(self.name, &input.arguments)
    }

    fn audit(
        &self,
        program: &Program<'_>,
        input: &Input,
        interpreter: &Interpreter<'_>,
        original: bool,
    ) -> Option<Broken> {
        let audit = Audit { program, func: program.function(self.name)?, input, interpreter, original };
        audit.broken_fact(interpreter.state.log.as_ref()?)
    }

    /// Runs another version on every conclusive input.
    pub(crate) fn compare(&self, after: &Program<'_>) -> Comparison {
        let mut comparison = self.inconclusive.clone();
        let mut interpreter = self.load(after);
        for (input, before) in &self.runs {
            let verdict = match &mut interpreter {
                Ok(interpreter) => self.judge(input, before, after, interpreter),
                Err(stop) => Err(stop.to_string()),
            };
            comparison.absorb(match verdict {
                Ok(difference) => Comparison { runs: 1, conclusive: 1, difference, ..Comparison::default() },
                Err(why) => Comparison { runs: 1, obstacle: Some(why), ..Comparison::default() },
            });
            if comparison.difference.is_some() {
                return comparison;
            }
        }
        comparison.difference =
            interpreter.ok().and_then(|mut interpreter| self.ends_too_soon(after, &mut interpreter));
        comparison
    }

    /// The difference in one run, or why the run is inconclusive after all.
    fn judge(
        &self,
        input: &Input,
        before: &Outcome,
        after: &Program<'_>,
        interpreter: &mut Interpreter<'_>,
    ) -> Result<Option<Difference>, String> {
        let fuel = before.fuel_used.saturating_mul(FUEL_FACTOR).saturating_add(100_000);
        let end =
            self.run(interpreter, input, input.unspecified, fuel.min(self.fuel.saturating_mul(FUEL_FACTOR / 10)), None);
        let (rules, globals) = (self.target.float_rules(), after.globals);
        let (what, instruction) =
            match (Pair { before, end: &end, after: interpreter, globals, input, rules }.difference(), &end) {
                (_, Err(stop @ (Stop::OutOfMemory | Stop::TooDeep))) => return Err(stop.to_string()),
                (Some(what), Err(Stop::Error(fault) | Stop::Trap(fault))) => {
                    (what, after.show(&fault.function, fault.inst))
                }
                (Some(what), _) => (what, None),
                (None, _) => match self.audit(after, input, interpreter, false) {
                    Some(Broken { fact, inst }) => {
                        (format!("after, an access is wrong about {fact}"), after.show(self.name, inst))
                    }
                    None => return Ok(None),
                },
            };
        if before.doubtful {
            return Err("the run depends on bits of a float that may change".to_owned());
        }
        if self.depends_on_unspecified(input, before) {
            return Err("the run depends on an unset register, fresh memory or frozen poison".to_owned());
        }
        if self.program.may_move_slots(after) && self.depends_on_stack_addresses(input, before) {
            return Err("the run shows the address of a slot, which may move".to_owned());
        }
        let arguments = input.arguments.iter().map(|&argument| input.describe(argument)).collect();
        Ok(Some(Difference { function: self.name.to_owned(), arguments, what, instruction }))
    }

    /// Whether the original itself does something else when its stack starts elsewhere.
    fn depends_on_stack_addresses(&self, input: &Input, before: &Outcome) -> bool {
        let Ok(mut interpreter) = self.load(&self.program) else { return false };
        let (rules, globals) = (self.target.float_rules(), self.program.globals);
        let end = self.prepare(&mut interpreter, input, input.unspecified, self.fuel, None).and_then(|()| {
            interpreter.state.memory.add(Area::Stack, STACK_SHIFT, 1)?;
            self.start(&mut interpreter, input)
        });
        Pair { before, end: &end, after: &interpreter, globals, input, rules }.difference().is_some()
    }

    /// Whether the original itself does something else when its unspecified values are others.
    fn depends_on_unspecified(&self, input: &Input, before: &Outcome) -> bool {
        let Ok(mut interpreter) = self.load(&self.program) else { return false };
        let (rules, globals) = (self.target.float_rules(), self.program.globals);
        (0..if self.whole { 4 } else { 12 }).filter(|&seed| seed != input.unspecified).any(|seed| {
            let end = self.run(&mut interpreter, input, seed, self.fuel, None);
            Pair { before, end: &end, after: &interpreter, globals, input, rules }.difference().is_some()
        })
    }
}
