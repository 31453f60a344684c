//! Takes each function through its passes, and owns timing, dumps and verification.

use std::ops::ControlFlow;
use std::time::Instant;

use super::options::LIMIT;
use super::table::{EARLY, LATE, Stage};
use super::{Dump, Error, Level, Options, Outcome, PASSES, Step};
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
    mut observer: Option<Observer<'_>>,
) -> Result<Outcome, Error> {
    crate::rtl::verify(module).map_err(Error::InvalidInput)?;
    if options.level > Level::O0 {
        crate::analysis::infer_effects(module);
    }
    let driver = Driver { turns: schedule(target, options), target, globals: &module.globals, options };
    let mut limit = options.settings.get(&LIMIT);
    let mut whole = Outcome::default();
    #[cfg(feature = "parallel")]
    if options.threads > 1
        && observer.is_none()
        && limit == LIMIT.default
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(options.threads).build()
    {
        use rayon::prelude::*;
        let each = |(index, func)| driver.run(index, func, &mut limit.clone(), &mut None);
        for part in pool.install(|| module.functions.par_iter_mut().enumerate().map(each).collect::<Vec<_>>()) {
            whole.absorb(part?.0);
        }
        return Ok(whole);
    }
    for (index, func) in module.functions.iter_mut().enumerate() {
        let (part, next) = driver.run(index, func, &mut limit, &mut observer)?;
        whole.absorb(part);
        if next.is_break() {
            break;
        }
    }
    Ok(whole)
}

fn built_in(name: &str) -> Option<Pass> {
    PASSES.iter().find(|pass| pass.name == name).copied()
}

/// A pass in its place in the schedule.
struct Turn {
    pass: Pass,
    /// It is skipped unless the schedule has transformed something since this place.
    follows: Option<usize>,
    /// It is part of the loop stages, which a function without a loop skips whole.
    for_loops: bool,
}

fn schedule(target: &Target, options: &Options) -> Vec<Turn> {
    let mut turns = Vec::new();
    let add = |turns: &mut Vec<Turn>, pass: Option<Pass>, follows, for_loops| {
        let is_enabled =
            |pass: &Pass| !options.disabled.contains(&pass.name) && !options.disabled.contains(&pass.family);
        turns.extend(pass.filter(is_enabled).map(|pass| Turn { pass, follows, for_loops }));
    };
    if let Some(passes) = &options.passes {
        passes.iter().for_each(|&pass| add(&mut turns, Some(pass), None, false));
        return turns;
    }
    let add_stages = |turns: &mut Vec<Turn>, stages: &[Stage]| {
        for stage in stages.iter().filter(|stage| stage.from <= options.level) {
            let (start, for_loops) = (turns.len(), stage.from >= Level::O2);
            stage.passes.iter().for_each(|name| add(turns, built_in(name), None, for_loops));
            stage.follow_up.iter().for_each(|name| add(turns, built_in(name), Some(start), for_loops));
        }
    };
    add_stages(&mut turns, EARLY);
    add(&mut turns, built_in("select").filter(|_| options.level >= Level::O2), None, false);
    add_stages(&mut turns, LATE);
    // Our own backend rebuilds SSA, so carriers cost it nothing.
    let hands_back_rtl = !options.select || target.abi().is_none();
    add(&mut turns, built_in("coalesce").filter(|_| options.level >= Level::O1 && hands_back_rtl), None, false);
    turns
}

struct Driver<'a> {
    turns: Vec<Turn>,
    target: &'a Target,
    globals: &'a Globals,
    options: &'a Options,
}

impl Driver<'_> {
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
        let mut outcome = Outcome::default();
        let mut next = ControlFlow::Continue(());
        // The passes that have run since the function last changed.
        let mut settled: Vec<&str> = Vec::new();
        let mut before = observer.is_some().then(|| func.clone());
        let last_select = built_in("select").filter(|_| self.options.select).map(|pass| Turn {
            pass,
            follows: None,
            for_loops: false,
        });
        let (mut last_transformed, mut had_loops) = (None, None);
        for (place, Turn { pass, follows, for_loops }) in self.turns.iter().chain(&last_select).enumerate() {
            let is_spare = place == self.turns.len() && func.selected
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
