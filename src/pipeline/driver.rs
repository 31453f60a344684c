//! Takes each function through its passes, and owns timing, dumps and verification.

use std::ops::ControlFlow;
use std::time::Instant;

use super::options::LIMIT;
use super::table::{EARLY, HAND_BACK, LATE, Stage};
use super::{Dump, Error, Level, Options, Outcome, PASSES, Step};
use crate::cfg::LoopForest;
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
fn doubt_progress_in_tangles(func: &mut Function, loops: &LoopForest) {
    for id in loops.all().filter(|_| loops.has_irreducible()) {
        func[loops.header(id)].hints.must_progress &=
            loops.parent(id).is_some_and(|outer| !loops.holds_irreducible(outer));
    }
}

fn built_in(name: &str) -> Option<Pass> {
    PASSES.iter().find(|pass| pass.name == name).copied()
}

/// A pass in its place in the schedule.
#[derive(Clone, Copy)]
struct Turn {
    pass: Pass,
    /// It is skipped unless the schedule has transformed something since this place.
    follows: Option<usize>,
    /// It is part of the loop stages, which a function without a loop skips whole.
    for_loops: bool,
    for_lanes: bool,
}

impl From<Pass> for Turn {
    fn from(pass: Pass) -> Turn {
        Turn { pass, follows: None, for_loops: false, for_lanes: false }
    }
}

fn schedule(target: &Target, options: &Options) -> Vec<Turn> {
    let is_disabled = |name: &str| options.disabled.contains(&name);
    // `tidy` stands for two passes, and gives way to one if the other is disabled.
    let enabled = |pass: Pass| match pass.name {
        name if is_disabled(name) || is_disabled(pass.family) => None,
        "tidy" if is_disabled("dce") => built_in("copy-prop").filter(|_| !is_disabled("copy-prop")),
        "tidy" if is_disabled("copy-prop") => built_in("dce"),
        _ => Some(pass),
    };
    if let Some(passes) = &options.passes {
        return passes.iter().copied().filter_map(enabled).map(Turn::from).collect();
    }
    let add_stages = |turns: &mut Vec<Turn>, stages: &[Stage]| {
        for stage in stages.iter().filter(|stage| stage.from <= options.level) {
            let (for_loops, for_lanes) = (stage.from >= Level::O2, stage.for_lanes);
            for (names, follows) in [(stage.passes, None), (stage.follow_up, Some(turns.len()))] {
                let passes = names.iter().filter_map(|name| built_in(name).and_then(enabled));
                turns.extend(passes.map(|pass| Turn { pass, follows, for_loops, for_lanes }));
            }
        }
    };
    let mut turns = Vec::new();
    add_stages(&mut turns, EARLY);
    turns.extend(built_in("select").and_then(enabled).filter(|_| options.level >= Level::O2).map(Turn::from));
    add_stages(&mut turns, LATE);
    if !options.select || target.abi().is_none() {
        add_stages(&mut turns, HAND_BACK);
    }
    turns
}

/// The part of [`optimise`] that takes one function at a time.
pub(crate) struct Driver<'a> {
    turns: Vec<Turn>,
    target: &'a Target,
    globals: &'a Globals,
    options: &'a Options,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(globals: &'a Globals, target: &'a Target, options: &'a Options) -> Driver<'a> {
        Driver { turns: schedule(target, options), target, globals, options }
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
        let mut cx = Context::new(self.target, self.globals, &self.options.settings);
        cx.for_size = self.options.level == Level::Os;
        cx.keeps_remarks = self.options.remarks;
        cx.transformations_left = *limit;
        if !self.turns.is_empty() {
            doubt_progress_in_tangles(func, &cx.flow(func).loops);
        }
        let mut outcome = Outcome::default();
        let mut next = ControlFlow::Continue(());
        // The passes that have run since the function last changed.
        let mut settled: Vec<&str> = Vec::new();
        let mut before = observer.is_some().then(|| func.clone());
        let last_select = built_in("select").filter(|_| self.options.select).map(Turn::from);
        let (mut last_transformed, mut had_loops) = (None, None);
        for (place, Turn { pass, follows, for_loops, for_lanes }) in self.turns.iter().chain(&last_select).enumerate() {
            let is_spare = place == self.turns.len() && func.selected
                || *for_lanes && !func.has_lane_regs()
                || *follows > last_transformed
                || *for_loops && !*had_loops.get_or_insert_with(|| !cx.flow(func).loops.is_empty());
            if is_spare || (self.options.passes.is_none() && settled.contains(&pass.name)) {
                continue;
            }
            let left = cx.transformations_left;
            let was_selected = func.selected;
            let changed = self.run_pass(pass, func, &mut cx, &mut outcome)? != Changed::Nothing;
            if changed || func.selected != was_selected {
                settled.clear();
            }
            settled.push(pass.name);
            if pass.name == "tidy" {
                settled.extend(["copy-prop", "dce"]);
            }
            if cx.transformations_left < left {
                last_transformed = Some(place);
            }
            if let (Some(observer), Some(before), true) =
                (observer.as_mut(), &mut before, changed || func.selected != was_selected)
            {
                next = observer(Step { pass: pass.name, index, globals: self.globals, before, after: func });
                if next.is_break() {
                    break;
                }
                before.clone_from(func);
            }
        }
        *limit = cx.transformations_left;
        Ok((Outcome { statistics: cx.statistics, remarks: cx.remarks, ..outcome }, next))
    }

    fn run_pass(
        &self,
        pass: &Pass,
        func: &mut Function,
        cx: &mut Context<'_>,
        outcome: &mut Outcome,
    ) -> Result<Changed, Error> {
        let start = self.options.time_passes.then(Instant::now);
        let changed = cx.run(pass, func);
        if let Some(start) = start {
            *outcome.times.entry(pass.name).or_default() += start.elapsed();
        }
        if self.options.verify_each && cx.failure.is_none() {
            cx.failure = super::audit::audit(func, cx).err();
        }
        if let Some(cause) = cx.failure.take() {
            return Err(Error::Pass { pass: pass.name, function: self.globals[func.symbol].name().to_owned(), cause });
        }
        if self.options.print_after.contains(&pass.name) {
            outcome.dumps.push(Dump { pass: pass.name, text: func.show(self.globals, &*func).to_string() });
        }
        Ok(changed)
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
