//! Takes each function through its passes, and owns timing, dumps and verification.

use std::ops::ControlFlow;
use std::time::Instant;

use super::audit::{Snapshot, audit};
use super::options::LIMIT;
use super::{Dump, Error, Level, Options, Outcome, SCHEDULE, Stage, Step};
use crate::cfg::LoopForest;
use crate::passes::machine::select;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, Globals, Module};
use crate::target::Target;

type Observer<'a> = &'a mut dyn FnMut(Step<'_>) -> ControlFlow<()>;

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
    observer: Option<Observer<'_>>,
) -> Result<Outcome, Error> {
    crate::rtl::verify(module).map_err(Error::InvalidInput)?;
    study(module, options);
    let driver = Driver::new(&module.globals, target, options);
    Ok(driver.run_all(&mut module.functions, observer, |_, _| ())?.0)
}

/// The part of [`optimise`] that needs the whole of a verified module.
pub(crate) fn study(module: &mut Module, options: &Options) {
    if options.level > Level::O0 {
        crate::analysis::infer_effects(module);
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

/// The part of [`optimise`] that takes one function at a time.
pub(crate) struct Driver<'a> {
    target: &'a Target,
    globals: &'a Globals,
    options: &'a Options,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(globals: &'a Globals, target: &'a Target, options: &'a Options) -> Driver<'a> {
        Driver { target, globals, options }
    }

    /// Optimises functions, and hands each to `finish` with its place while it is still in the cache.
    pub(crate) fn run_all<T: Send>(
        &self,
        functions: &mut [Function],
        mut observer: Option<Observer<'_>>,
        finish: impl Fn(usize, &mut Function) -> T + Sync,
    ) -> Result<(Outcome, Vec<T>), Error> {
        let mut limit = self.options.settings.get(&LIMIT);
        let (mut whole, mut results) = (Outcome::default(), Vec::with_capacity(functions.len()));
        #[cfg(feature = "parallel")]
        if self.options.threads > 1
            && observer.is_none()
            && limit == LIMIT.default
            && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(self.options.threads).build()
        {
            use rayon::prelude::*;
            let each = |(index, func): (usize, &mut Function)| {
                self.run(index, func, &mut limit.clone(), &mut None).map(|(part, _)| (part, finish(index, func)))
            };
            for done in pool.install(|| functions.par_iter_mut().enumerate().map(each).collect::<Vec<_>>()) {
                let (part, result) = done?;
                whole.absorb(part);
                results.push(result);
            }
            return Ok((whole, results));
        }
        for (index, func) in functions.iter_mut().enumerate() {
            let (part, next) = self.run(index, func, &mut limit, &mut observer)?;
            whole.absorb(part);
            if next.is_break() {
                break;
            }
            results.push(finish(index, func));
        }
        Ok((whole, results))
    }

    fn run(
        &self,
        index: usize,
        func: &mut Function,
        limit: &mut u64,
        observer: &mut Option<Observer<'_>>,
    ) -> Result<(Outcome, ControlFlow<()>), Error> {
        let symbol = &self.globals[func.symbol];
        let target = if self.options.simd || func.has_simd() {
            self.target.for_attributes(&symbol.attributes, true)
        } else {
            self.target.at_most_default(&symbol.attributes)
        };
        let target = target.map_err(|error| Error::Pass {
            pass: select::PASS.name,
            function: symbol.name().to_owned(),
            cause: error.to_string(),
        })?;
        let mut cx = Context::new(target, self.globals, &self.options.settings);
        cx.has_chosen_cpu = self.options.simd || self.target.simd_bytes() > 0;
        cx.for_size = self.options.level == Level::Os;
        cx.keeps_remarks = self.options.remarks;
        cx.transformations_left = *limit;
        let before = observer.is_some().then(|| func.clone());
        let (options, outcome, settled) = (self.options, Outcome::default(), Vec::new());
        let mut run = Run { options, index, func, cx, outcome, settled, observer, before };
        let next = match run.all_passes() {
            Ok(()) => ControlFlow::Continue(()),
            Err(Stop::Asked) => ControlFlow::Break(()),
            Err(Stop::Failed(error)) => return Err(error),
        };
        *limit = run.cx.transformations_left;
        Ok((Outcome { statistics: run.cx.statistics, remarks: run.cx.remarks, ..run.outcome }, next))
    }
}

/// Why a function's passes end early.
enum Stop {
    /// The observer broke off.
    Asked,
    Failed(Error),
}

/// One function on its way through the passes.
struct Run<'a, 'o> {
    options: &'a Options,
    index: usize,
    func: &'a mut Function,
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
            let flow = self.cx.flow(self.func);
            doubt_progress_in_irreducible_cycles(self.func, &flow.loops);
        }
        match &options.passes {
            Some(passes) => _ = self.passes(passes)?,
            None => self.stages(options.schedule.as_deref().unwrap_or(SCHEDULE))?,
        }
        if options.select && !self.func.selected {
            self.pass(&select::PASS)?;
        }
        Ok(())
    }

    fn stages(&mut self, stages: &[Stage]) -> Result<(), Stop> {
        let backend_follows = self.options.select && self.cx.target.abi().is_some();
        let mut had_loops = None;
        for stage in stages {
            let is_skipped = stage.from > self.options.level
                || stage.for_embedders && backend_follows
                || stage.for_lanes && !self.func.has_lane_regs()
                || stage.for_loops && !*had_loops.get_or_insert_with(|| !self.cx.flow(self.func).loops.is_empty());
            if !is_skipped && self.passes(stage.passes)? {
                self.passes(stage.follow_up)?;
            }
        }
        Ok(())
    }

    /// Runs those that are enabled and may have work, and returns whether any reported a change.
    fn passes(&mut self, passes: &[Pass]) -> Result<bool, Stop> {
        let options = self.options;
        let is_disabled =
            |pass: &Pass| options.disabled.contains(&pass.name) || options.disabled.contains(&pass.family);
        let mut reported = false;
        for pass in passes.iter().filter(|pass| !is_disabled(pass)) {
            if pass.parts.iter().any(is_disabled) {
                reported |= self.passes(pass.parts)?;
            } else if options.passes.is_some() || !self.settled.contains(&pass.name) {
                reported |= self.pass(pass)?;
            }
        }
        Ok(reported)
    }

    /// Returns whether the pass reported a change. Giving loops their preheaders is none of its own.
    fn pass(&mut self, pass: &Pass) -> Result<bool, Stop> {
        let Run { options, func, cx, outcome, .. } = self;
        let snapshot = options.verify_each.then(|| Snapshot::of(func));
        let was_selected = func.selected;
        let start = options.time_passes.then(Instant::now);
        let changed = cx.run(pass, func);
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
            let step = Step { pass: pass.name, index: self.index, globals: self.cx.globals, before, after: self.func };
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
