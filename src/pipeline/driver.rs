//! Takes each function through its passes, and owns timing, dumps and verification.

use std::ops::ControlFlow;
use std::time::Instant;

use super::audit::{Snapshot, audit};
use super::options::LIMIT;
use super::own::{Turn, Turns};
use super::{Dump, Error, Form, Level, Options, Outcome, Stage, Step};
use crate::analysis::call_graph::CallGraph;
use crate::analysis::memory::infer_effects_and_regions;
use crate::cfg::LoopForest;
use crate::passes::collector::list::list_references;
use crate::passes::loops::checks::has_checks;
use crate::passes::machine::select;
use crate::passes::module::share_slots;
use crate::passes::{Changed, Context, Pass, Work};
use crate::rtl::{Function, Globals, IdMap, Module, is_block_function};
use crate::target::Target;

pub(crate) type Observer<'a> = &'a mut dyn FnMut(Step<'_>) -> ControlFlow<()>;

/// Optimises a module for a target. The result is the same for any number of threads.
pub fn optimise(module: &mut Module, target: &Target, options: &Options) -> Result<Outcome, Error> {
    drive(module, target, options, None)
}

/// As [`optimise`], on one thread, showing `observer` each run of a pass that changed something.
/// If it breaks, the module stays as that run left it.
pub fn optimise_observed(
    module: &mut Module,
    target: &Target,
    options: &Options,
    mut observer: impl FnMut(Step<'_>) -> ControlFlow<()>,
) -> Result<Outcome, Error> {
    drive(module, target, options, Some(&mut observer))
}

fn drive(
    module: &mut Module,
    target: &Target,
    options: &Options,
    mut observer: Option<Observer<'_>>,
) -> Result<Outcome, Error> {
    crate::rtl::verify(module).map_err(Error::InvalidInput)?;
    let mut compilation = Compilation::new(target, options);
    for phase in Phase::ALL {
        let places = compilation.input_places.clone();
        let next = match &mut observer {
            Some(observer) => {
                let place_in_input = |index| places.get(index).copied().unwrap_or(index);
                let mut observer = |step: Step<'_>| observer(Step { index: place_in_input(step.index), ..step });
                compilation.run(phase, module, Some(&mut observer))?
            }
            None => compilation.run(phase, module, None)?,
        };
        if next.is_break() {
            break;
        }
    }
    Ok(compilation.outcome)
}

/// The parts of [`optimise`], in order. A checker can hold each to the module that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Each step keeps the meaning of its function.
    Inline,
    /// Functions go and parameters change, so only the phase as a whole keeps the meaning of the module.
    Interfaces,
    /// Each function goes through its own passes, and each step keeps its meaning.
    Functions,
}

impl Phase {
    pub(crate) const ALL: [Phase; 3] = [Phase::Inline, Phase::Interfaces, Phase::Functions];
}

/// One verified module on its way through the phases.
pub(crate) struct Compilation<'a> {
    pub(super) target: &'a Target,
    pub(super) options: &'a Options,
    /// How many more transformations may be made.
    limit: u64,
    pub(crate) outcome: Outcome,
    /// From one phase of the module stage to the next.
    pub(super) graph: Option<CallGraph>,
    pub(super) has_stale_effects: bool,
    /// Once functions have been dropped, the place that each of the others had.
    pub(super) input_places: Vec<usize>,
    /// Whether the module has its own `memset`, `memcpy`, `memmove`, `memcmp` or `bcmp`.
    defines_library: bool,
}

fn defines_library(globals: &Globals, functions: &[Function]) -> bool {
    functions.iter().any(|func| is_block_function(globals[func.symbol].name()))
}

impl<'a> Compilation<'a> {
    pub(crate) fn new(target: &'a Target, options: &'a Options) -> Compilation<'a> {
        let (limit, outcome) = (options.settings.get(&LIMIT), Outcome::default());
        Compilation {
            target,
            options,
            limit,
            outcome,
            graph: None,
            has_stale_effects: true,
            input_places: Vec::new(),
            defines_library: false,
        }
    }

    /// Runs the next phase, and says whether the observer broke it off.
    pub(crate) fn run(
        &mut self,
        phase: Phase,
        module: &mut Module,
        mut observer: Option<Observer<'_>>,
    ) -> Result<ControlFlow<()>, Error> {
        self.defines_library = defines_library(&module.globals, &module.functions);
        let result = match phase {
            Phase::Inline => self.own_passes_at_start(module, &mut observer).and_then(|()| {
                module.functions.iter_mut().for_each(list_references);
                self.graph = self.call_graph(module);
                self.infer_effects(module);
                self.inline(module, &mut observer).and_then(|()| {
                    self.drop_inline_only(module);
                    self.answer_object_sizes(module)
                })
            }),
            Phase::Interfaces => self.change_interfaces(module, &mut observer).map(|()| self.infer_effects(module)),
            Phase::Functions => self.functions(&module.globals, &mut module.functions, observer, |_, _| ()).map(drop),
        };
        if phase == Phase::Functions || result.is_err() {
            module.globals.regions = IdMap::default();
        }
        match result {
            Ok(()) => Ok(ControlFlow::Continue(())),
            Err(Stop::Asked) => Ok(ControlFlow::Break(())),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Runs the phases that need the whole module.
    pub(crate) fn module_stage(&mut self, module: &mut Module) -> Result<(), Error> {
        [Phase::Inline, Phase::Interfaces].into_iter().try_for_each(|phase| self.run(phase, module, None).map(drop))
    }

    /// Runs the last phase, and hands each function to `finish` with its place while it is still in the cache.
    #[cfg(feature = "cli")]
    pub(crate) fn finish_each<T: Send>(
        &mut self,
        globals: &Globals,
        functions: &mut [Function],
        finish: impl Fn(usize, &mut Function) -> T + Sync,
    ) -> Result<Vec<T>, Error> {
        self.defines_library = defines_library(globals, functions);
        match self.functions(globals, functions, None, finish) {
            Err(Stop::Failed(error)) => Err(error),
            results => Ok(results.unwrap_or_default()),
        }
    }

    fn infer_effects(&mut self, module: &mut Module) {
        if std::mem::take(&mut self.has_stale_effects) && self.options.level > Level::O0 {
            match &self.graph {
                Some(graph) => infer_effects_and_regions(module, graph),
                None => infer_effects_and_regions(module, &CallGraph::new(module)),
            }
        }
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.options.settings.get(&LIMIT) == LIMIT.default
    }

    fn functions<T: Send>(
        &mut self,
        globals: &Globals,
        functions: &mut [Function],
        mut observer: Option<Observer<'_>>,
        finish: impl Fn(usize, &mut Function) -> T + Sync,
    ) -> Result<Vec<T>, Stop> {
        let mut results = Vec::with_capacity(functions.len());
        #[cfg(feature = "parallel")]
        if self.options.threads > 1 && observer.is_none() && self.is_unlimited() {
            use rayon::prelude::*;
            let Compilation { target, options, defines_library, .. } = *self;
            let each = |(index, func): (usize, &mut Function)| {
                let mut part = Compilation { defines_library, ..Compilation::new(target, options) };
                part.on_function(globals, index, func, &mut None, |run| run.all_passes())?;
                Ok((part.outcome, finish(index, func)))
            };
            let all = || functions.par_iter_mut().enumerate().map(each).collect::<Vec<_>>();
            if let Some(parts) = crate::threads::on_threads(options.threads, all) {
                for done in parts {
                    let (part, result) = done?;
                    self.outcome.absorb(part);
                    results.push(result);
                }
                return Ok(results);
            }
        }
        for (index, func) in functions.iter_mut().enumerate() {
            self.on_function(globals, index, func, &mut observer, |run| run.all_passes())?;
            results.push(finish(index, func));
        }
        Ok(results)
    }

    /// Gives `work` the means to run passes on one function.
    pub(super) fn on_function(
        &mut self,
        globals: &Globals,
        index: usize,
        func: &mut Function,
        observer: &mut Option<Observer<'_>>,
        work: impl FnOnce(&mut Run<'_, '_>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let symbol = &globals[func.symbol];
        let target = if self.options.simd || func.has_simd() {
            self.target.for_attributes(&symbol.attributes, true)
        } else {
            self.target.at_most_default(&symbol.attributes)
        };
        let target = target.map_err(|error| {
            let (function, cause) = (symbol.name().to_owned(), error.to_string());
            Stop::Failed(Error::Pass { pass: select::PASS.name, function, cause })
        })?;
        let mut cx = Context::new(target, globals, &self.options.settings);
        cx.has_chosen_cpu = self.options.simd || self.target.simd_bytes() > 0;
        cx.backend_follows = self.options.simd && target.abi().is_some();
        cx.defines_library = self.defines_library;
        cx.for_size = self.options.level == Level::Os;
        cx.keeps_remarks = self.options.remarks;
        cx.transformations_left = self.limit;
        cx.claims = observer.is_some().then(Vec::new);
        let before = observer.is_some().then(|| func.clone());
        let (options, outcome, settled) = (self.options, Outcome::default(), Vec::new());
        let mut run = Run { options, index, func, cx, outcome, settled, observer, before };
        let result = work(&mut run);
        self.limit = run.cx.transformations_left;
        self.outcome.absorb(Outcome { statistics: run.cx.statistics, remarks: run.cx.remarks, ..run.outcome });
        result
    }
}

/// A cycle with several ways in becomes a loop when all but one go. It may then share the header of a
/// loop inside it, and must not inherit that loop's promise to end.
fn doubt_progress_in_irreducible_cycles(func: &mut Function, loops: &LoopForest) {
    if loops.has_irreducible() {
        for id in loops.all() {
            let is_clear = loops.parent(id).is_some_and(|outer| !loops.holds_irreducible(outer));
            func[loops.header(id)].hints.must_progress &= is_clear;
        }
    }
}

/// Why a function's passes end early.
pub(super) enum Stop {
    /// The observer broke off.
    Asked,
    Failed(Error),
}

/// One function on its way through the passes.
pub(super) struct Run<'a, 'o> {
    pub(super) options: &'a Options,
    index: usize,
    pub(super) func: &'a mut Function,
    cx: Context<'a>,
    outcome: Outcome,
    /// The passes that have run since the function last changed.
    settled: Vec<&'static str>,
    observer: &'a mut Option<Observer<'o>>,
    /// The function as the observer last saw it.
    before: Option<Function>,
}

impl Run<'_, '_> {
    fn all_passes(&mut self) -> Result<(), Stop> {
        let options = self.options;
        if options.level > Level::O0 || options.passes.is_some() {
            self.doubt_progress();
        }
        if self.func.has_lifetimes() {
            self.pass(if options.enables(&share_slots::PASS) { &share_slots::PASS } else { &share_slots::FORGET })?;
        }
        let own = options.turns()?;
        self.own_passes(&own, Turn::AfterModule, Form::Any)?;
        match &options.passes {
            Some(passes) => _ = self.passes(passes)?,
            None => self.stages(options.stages(), &own)?,
        }
        self.own_passes(&own, Turn::End, Form::Selected)?;
        if options.select && !self.func.selected {
            self.pass(&select::PASS)?;
        }
        Ok(())
    }

    pub(super) fn doubt_progress(&mut self) {
        let flow = self.cx.flow(self.func);
        doubt_progress_in_irreducible_cycles(self.func, &flow.loops);
    }

    pub(super) fn stages(&mut self, stages: &[Stage], own: &Turns<'_>) -> Result<(), Stop> {
        let backend_follows = self.options.select && self.cx.target.abi().is_some();
        let (mut had_loops, mut had_checks) = (None, None);
        for (index, stage) in stages.iter().enumerate() {
            self.own_passes(own, Turn::Before(index), stage.needs)?;
            let is_skipped = stage.from > self.options.level
                || stage.for_embedders && backend_follows
                || stage.for_lanes && !self.func.has_lane_regs()
                || stage.for_loops && !*had_loops.get_or_insert_with(|| !self.cx.flow(self.func).loops.is_empty())
                || stage.for_checks
                    && !*had_checks.get_or_insert_with(|| has_checks(self.func, &self.cx.flow(self.func)));
            if !is_skipped && self.passes(stage.passes)? {
                self.passes(stage.follow_up)?;
            }
            self.own_passes(own, Turn::After(index), stage.leaves)?;
        }
        Ok(())
    }

    /// Runs those that are enabled and may have work, and returns whether any reported a change.
    pub(super) fn passes(&mut self, passes: &[Pass]) -> Result<bool, Stop> {
        let options = self.options;
        let is_disabled = |pass: &Pass| options.disables(pass);
        let mut reported = false;
        for pass in passes.iter().filter(|pass| !is_disabled(pass) && !pass.on_module) {
            if pass.parts.iter().any(is_disabled) {
                reported |= self.passes(pass.parts)?;
            } else if options.passes.is_some() || !self.settled.contains(&pass.name) {
                reported |= self.pass(pass)?;
            }
        }
        Ok(reported)
    }

    /// Returns whether the pass reported a change. Giving loops their preheaders is none of its own.
    pub(super) fn pass(&mut self, pass: &Pass) -> Result<bool, Stop> {
        let options = self.options;
        self.pass_as(pass, &mut |func, cx| options.work(pass, func, cx))
    }

    /// The same, with `work` in place of the pass's own function.
    pub(super) fn pass_as(&mut self, pass: &Pass, work: Work<'_>) -> Result<bool, Stop> {
        let Run { options, func, cx, outcome, .. } = self;
        let snapshot = options.verify_each.then(|| Snapshot::of(func));
        let was_selected = func.selected;
        let start = options.time_passes.then(Instant::now);
        let changed = cx.run_as(pass, func, work);
        if let Some(start) = start {
            *outcome.times.entry(pass.name).or_default() += start.elapsed();
        }
        if let Some(cause) = cx.failure.take().or_else(|| audit(&snapshot?, func, changed, cx).err()) {
            let function = cx.globals[func.symbol].name().to_owned();
            return Err(Stop::Failed(Error::Pass { pass: pass.name, function, cause }));
        }
        if options.print_after.contains(&pass.name) {
            outcome.dumps.push(Dump { pass: pass.name, text: func.show(cx.globals, &**func).to_string() });
        }
        if changed != Changed::Nothing || func.selected != was_selected {
            self.settled.clear();
            self.show_observer(pass)?;
        }
        self.settled.push(pass.name);
        self.settled.extend(pass.parts.iter().map(|part| part.name));
        Ok(self.cx.reported() != Changed::Nothing)
    }

    fn show_observer(&mut self, pass: &Pass) -> Result<(), Stop> {
        if let (Some(observer), Some(before)) = (self.observer.as_mut(), &mut self.before) {
            let (globals, claims) = (self.cx.globals, &self.cx.claims.replace(Vec::new()).unwrap_or_default());
            let step = Step { pass: pass.name, index: self.index, globals, before, after: self.func, claims };
            if observer(step).is_break() {
                return Err(Stop::Asked);
            }
            before.clone_from(self.func);
        }
        Ok(())
    }
}

impl Outcome {
    fn absorb(&mut self, part: Outcome) {
        part.statistics.iter().for_each(|(pass, kind, count)| self.statistics.add(pass, kind, count));
        self.remarks.extend(part.remarks);
        self.dumps.extend(part.dumps);
        part.times.into_iter().for_each(|(pass, time)| *self.times.entry(pass).or_default() += time);
    }
}
